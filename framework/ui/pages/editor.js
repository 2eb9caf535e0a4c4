// Writing a definition, with its faults shown where they are.

import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { lineOf } from "../lib/json.js";
import { go, link, ownerLink } from "../lib/route.js";
import { mayChange } from "../lib/screen.js";
import { codeLines } from "../parts/code.js";
import { definitionOf } from "../parts/configuration.js";
import { Draft, show } from "../parts/draft.js";
import { button, empty, heading } from "../parts/layout.js";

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

// What has been typed is kept while other pages are looked at.
const drafts = new Map();

export async function load({ query: { app, job, example = "app" } }) {
  const key = JSON.stringify([app, job, example]);
  if (!drafts.get(key)?.isOpen()) {
    const value = app
      ? (await get(path`v2/apps${app}`, { embed: "app.video" })).app
      : job
        ? await get(path`v1/jobs/${job}`, { embed: "schedules" })
        : (EXAMPLES[example] ?? EXAMPLES.app);
    drafts.set(key, new Draft(JSON.stringify(definitionOf(value), null, 2), app, job));
  }
  return drafts.get(key);
}

export function view(draft) {
  if (!mayChange()) return empty("Only an admin can change definitions");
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
        button("Cancel", () => {
          drafts.forEach((each, key) => each === draft && drafts.delete(key));
          go(edited ? ownerLink(edited) : link("apps"));
        }),
        button(
          draft.app ? "Deploy" : draft.job ? "Save" : "Create",
          () => draft.submit(),
          "primary",
        ),
      ],
    }),
    h(
      ".columns.wide-first",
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
        findings.map((finding) =>
          h(
            "button",
            { class: finding.level, onclick: () => show(finding) },
            h(
              "small",
              `Line ${lineOf(text, finding.offset)}`,
              finding.steps.length > 0 && [" · ", h("code", finding.path)],
            ),
            finding.message,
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
