// A deployment that is under way.

import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, date, number } from "../lib/format.js";
import { mayChange } from "../lib/session.js";
import { ask, change, tellOfRefusal } from "./dialogs.js";
import { button, facts } from "./layout.js";
import { tellOfNoVersion, versionDifference } from "./versions.js";

const MOST_NAMED = 10;
const VERBS = {
  StartApplication: "Starting",
  ScaleApplication: "Scaling",
  RestartApplication: "Replacing the tasks of",
  StopApplication: "Removing",
};

export const doing = (action) => VERBS[action] ?? action;

export function deploymentButtons(deployment) {
  if (!mayChange(...deployment.affectedApps)) return [];
  return [
    button("Roll back", () => rollBack(deployment).catch(tellOfRefusal), "small"),
    button("Stop", () => stop(deployment), "small"),
  ];
}

async function stop({ id, affectedApps: apps }) {
  const what = apps.length === 1 ? apps[0] : count(apps.length, "app");
  const body = `This unlocks ${what}. The new definition stays, and its tasks are still launched.`;
  if (await ask({ title: "Stop this deployment?", body, verb: "Stop", danger: true }))
    change("The deployment was stopped", "DELETE", path`v2/deployments/${id}`, {
      query: { force: true },
    });
}

function fate({ before, version }) {
  if (!before) return "is removed";
  if (!version) return `goes back to ${date(before)}, though no version has served`;
  return `goes back to ${date(version)}${version === before ? "" : ", the last that served"}`;
}

/** Cancelling it would put each app back as it was, though that version may have failed too. */
async function rollBack({ id }) {
  const { apps } = await get(path`v2/dashboard/deployments/${id}/rollback`);
  if (apps.every(({ before, version }) => before && !version)) return tellOfNoVersion();
  const [only] = apps.length === 1 ? apps : [];
  const body = [
    facts(apps.slice(0, MOST_NAMED).map((app) => [app.id, fate(app)])),
    apps.length > MOST_NAMED && h("p", `And ${number(apps.length - MOST_NAMED)} more.`),
    only?.exists && only.version && (await versionDifference(only.id, only.version)),
  ];
  const title = "Roll back this deployment?";
  if (!(await ask({ title, body, verb: "Roll back", danger: true }))) return;

  const cancel = () => change("Rolling back", "DELETE", path`v2/deployments/${id}`);
  if (apps.every(({ before, version }) => !version || version === before)) return cancel();
  const versions = apps.filter((app) => app.version).map(({ id, version }) => ({ id, version }));
  // Only cancelling removes an app that it added, or brings back one that it removed.
  if (apps.every((app) => app.version && app.exists) || (await cancel()))
    change("Rolling back", "PUT", "v2/apps", { query: { force: true }, body: versions });
}
