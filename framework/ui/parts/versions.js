// An app's earlier versions, and what going back to one would change.

import { get, path, unlessGone } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { date, when } from "../lib/format.js";
import { variant } from "../lib/route.js";
import { mayChange } from "../lib/session.js";
import { definitionOf } from "./configuration.js";
import { ask, changeApp } from "./dialogs.js";
import { difference } from "./difference.js";
import { button, empty, panel } from "./layout.js";

const versionOf = (id, version) =>
  get(path`v2/apps${id}/versions/${version}`, { embed: "app.video" });
const between = (app, past) =>
  difference(["Now", definitionOf(app)], ["In that version", definitionOf(past)]);

/** After a rollback, the current version need not be the newest. */
export async function loadVersions(app, query) {
  const { versions } = await get(path`v2/apps${app.id}/versions`);
  const other = versions.find((each) => each !== app.version);
  const version = versions.includes(query.version) ? query.version : other;
  return { versions, past: version && (await versionOf(app.id, version).catch(unlessGone)) };
}

export async function versionDifference(id, version) {
  const { app } = await get(path`v2/apps${id}`, { embed: "app.video" });
  return between(app, await versionOf(id, version));
}

export function versionsView(app, { versions, past }) {
  if (!past)
    return empty(
      "This is the only version",
      "Each change makes a new one, which can be rolled back here.",
    );
  const list = versions.map((version) =>
    h(
      "a.row-link",
      { key: version, href: variant({ version }), "aria-current": version === past.version },
      date(version),
      h("small", version === app.version ? "current" : when(version)),
    ),
  );
  return h(
    ".columns.narrow-first",
    h("nav.panel.choices", { "aria-label": "Versions" }, list),
    panel(`Version of ${date(past.version)}`, comparison(app, past)),
  );
}

function comparison(app, past) {
  const changes = between(app, past);
  if (!changes) return h("p.about", "It does not differ from the current definition.");
  const back = button("Roll back to this version", () => rollBack(app.id, past.version), "primary");
  return [changes, mayChange(app.id) && h(".actions", back)];
}

async function rollBack(id, version, changes) {
  const body = [
    h("p", `This deploys the definition of ${date(version)} as a new version.`),
    changes,
  ];
  if (await ask({ title: `Roll back ${id}?`, body, verb: "Roll back" }))
    changeApp(`Rolling back ${id}`, "PUT", id, { version });
}

export async function rollBackToServed(id) {
  const { version } = await get(path`v2/rollback${id}`);
  if (version) return rollBack(id, version, await versionDifference(id, version));
  return tellOfNoVersion();
}

export const tellOfNoVersion = () =>
  ask({
    title: "There is no version to go back to",
    body: "No earlier one has served. Edit the definition, or choose one under Versions.",
  });
