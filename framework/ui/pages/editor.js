// Writing a definition, with its faults shown where they are.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { lineOf } from "../lib/json.js";
import { go, link, ownerLink } from "../lib/route.js";
import { mayChange, ownTeams } from "../lib/session.js";
import { codeLines } from "../parts/code.js";
import { Draft, show, storedDefinition, written } from "../parts/draft.js";
import { button, empty, heading, notice } from "../parts/layout.js";
import { withCode } from "../parts/why.js";

const EXAMPLES = {
  app: {
    id: "/hello",
    cmd: "while true; do date; sleep 5; done",
    instances: 1,
    cpus: 0.1,
    mem: 64,
    gpus: 0,
  },
  job: {
    id: "hello",
    run: { cmd: "date", cpus: 0.1, mem: 64, disk: 0, gpus: 0 },
    schedules: [{ id: "hourly", cron: "0 * * * *" }],
  },
  "video work": {
    id: "/cameras/frames",
    instances: 1,
    cpus: 1,
    mem: 1024,
    gpus: 1,
    video: {
      inputs: ["/data/recordings"],
      output: "/data/frames",
      cpuFallback: true,
      thumbnails: { width: 320 },
      fps: 2,
    },
  },
};

let open = null; // the draft that is on the screen
addEventListener("hashchange", () => (open = null));

const keyOf = ({ app, job, copy, example }) => JSON.stringify([app, job, copy, example]);
const named = (id) => (id.startsWith("/") ? { app: id } : { job: id });

export const follows = ({ app, job }) => ({ apps: [app], jobs: [job] });

export async function load({ query }) {
  const draft = (open ??= new Draft(keyOf(query), query));
  const before = draft.verdict && draft.text;
  draft.follow(
    await firstText(query).catch((error) => {
      if (error.status !== 404 || !draft.isChanged) throw error; // else the text would be lost
    }),
  );
  if (mayEdit(draft) && draft.text !== before) draft.check();
  return draft;
}

const mayEdit = ({ app, job }) => mayChange(...[app ?? job].filter(Boolean));

async function firstText({ app, job, copy, example }) {
  if (app || job) return storedDefinition({ app, job });
  if (copy) return copyOf(await storedDefinition(named(copy)), copy);
  const definition = Object.hasOwn(EXAMPLES, example) ? EXAMPLES[example] : EXAMPLES.app;
  const [team] = ownTeams();
  if (!team) return definition;
  return { ...definition, id: `${definition.run ? `${team}.` : `/${team}`}${definition.id}` };
}

/** Under another id, and without the service ports of the original. */
function copyOf(definition, original) {
  const copy = structuredClone(definition);
  if (copy.id === original) copy.id += "-copy";
  if (!copy.requirePorts) {
    delete copy.ports;
    for (const each of copy.portDefinitions ?? []) each.port = 0;
  }
  for (const each of copy.container?.portMappings ?? []) each.servicePort = 0;
  return copy;
}

/** The text as it is becomes a new definition, and the original stays as it is stored. */
function duplicate(draft, original) {
  const query = { copy: original };
  const copy = Object.assign(new Draft(keyOf(query), query), { base: draft.base });
  try {
    copy.type(written(copyOf(JSON.parse(draft.text), original)));
  } catch {
    copy.type(draft.text); // the editor will say what is wrong with it
  }
  draft.forget();
  go(link("editor", "", query));
}

function cancel(draft, { app, job, copy, example }) {
  const lists = { job: "jobs", "video work": "video" };
  const owner = app ?? job ?? copy;
  draft.forget();
  go(owner ? ownerLink(owner) : link(lists[example] ?? "apps"));
}

function draftNotice(draft) {
  const edited = draft.app ?? draft.job;
  if (edited && !draft.current)
    return notice("bad", `${edited} has been removed`, "Duplicate makes a new one from this text.");
  const discard = draft.current && button("Discard my changes", () => draft.discard(), "small");
  const changes = draft.overtaken();
  if (changes) {
    const text = "Your text still has the old values, and would put them back.";
    return [notice("warn", `${edited} has changed since you began`, text, discard), changes];
  }
  return (
    draft.isResumed && notice("busy", "This text has changes that you have not sent", "", discard)
  );
}

export function view(draft, { query }) {
  if (!mayEdit(draft)) return empty("Only an admin of its team can change a definition");
  const { text, verdict } = draft;
  const edited = draft.app ?? draft.job;
  const findings = verdict?.findings ?? [];
  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) draft.submit();
  }
  return [
    heading(edited ? `Edit ${edited}` : "New definition", {
      about:
        "An app, a group or a job, in the JSON of Marathon and Metronome. It is checked as you type.",
      actions: [
        button("Cancel", () => cancel(draft, query)),
        edited && button("Duplicate", () => duplicate(draft, edited)),
        button(
          draft.app ? "Deploy" : draft.job ? "Save" : "Create",
          () => draft.submit(),
          "primary",
        ),
      ],
    }),
    h(".draft", draftNotice(draft)),
    h(
      ".columns.wide-first",
      { key: "editor" },
      h(
        ".editor",
        h("pre.code", { "aria-hidden": true }, codeLines(text, findings)),
        h("textarea", {
          "aria-label": "Definition",
          "aria-describedby": "findings",
          "aria-invalid": Boolean(verdict && !verdict.kind),
          spellcheck: "false",
          autocapitalize: "off",
          value: text,
          oninput: (event) => draft.type(event.target.value),
          onkeydown,
        }),
      ),
      h(
        "section.panel.findings",
        { id: "findings", "aria-live": "polite" },
        h("h2", summary(verdict)),
        draft.overtaken() && h("p.caution", "It has changed since you began: see above."),
        findings.map((finding) =>
          h(
            "button",
            { class: finding.level, onclick: () => show(finding) },
            h(
              "small",
              `Line ${lineOf(text, finding.offset)}`,
              finding.steps.length > 0 && [" · ", h("code", finding.path)],
            ),
            h("span", withCode(finding.message)),
          ),
        ),
        h("p.about", h("kbd", "Ctrl"), h("kbd", "Enter"), " submits it."),
      ),
    ),
  ];
}

function summary(verdict) {
  if (!verdict) return h("span.state", "Checking");
  if (verdict.kind) return h("span.state.good", `A valid ${verdict.kind}`);
  return h(
    "span.state.bad",
    count(verdict.findings.filter((each) => each.level === "error").length, "fault"),
  );
}
