// A definition that is being written: checking it, and sending it.

import { path, request } from "../lib/api.js";
import { locate, offsetOf } from "../lib/json.js";
import { go, link, ownerLink } from "../lib/route.js";
import { mayChange, redraw } from "../lib/screen.js";
import { change } from "./dialogs.js";

const TYPING_PAUSE = 250;
const COLLECTIONS = { app: "v2/apps", group: "v2/groups", job: "v1/jobs" };

export class Draft {
  verdict = null; // on the text as it is
  #state = "untouched";
  #timer;

  constructor(text, app, job) {
    Object.assign(this, { text, app, job });
    if (mayChange()) this.check();
  }

  isOpen() {
    const isShown = document.querySelector(".editor textarea")?.value === this.text;
    return (
      this.#state === "changed" ||
      this.#state === "sending" ||
      (this.#state === "untouched" && isShown)
    );
  }

  type(text) {
    [this.text, this.verdict, this.#state] = [text, null, "changed"];
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.check(), TYPING_PAUSE);
    redraw();
  }

  async check() {
    const { text, app } = this;
    const verdict = await request("POST", "v2/dashboard/check", { app }, text).then(
      (reply) => reply.json(),
      ({ message }) => ({ findings: [{ level: "error", steps: [], message }] }),
    );
    if (text !== this.text) return;
    this.verdict = {
      ...verdict,
      findings: verdict.findings.map((finding) => placed(finding, text)),
    };
    redraw();
  }

  async submit() {
    if (this.#state === "sending") return;
    this.#state = "sending";
    await this.check();
    const { kind, id } = this.verdict ?? {};
    this.#state = kind && (await this.#send(kind, id)) ? "sent" : "changed";
    if (!kind) show(this.verdict?.findings[0]);
    if (this.#state === "sent")
      go(kind === "group" ? link("apps", "", { text: id }) : ownerLink(this.job ?? id));
  }

  #send(kind, id) {
    const { app, job, text: body } = this;
    if (app)
      return change(`Deploying ${app}`, "PUT", path`v2/apps${app}`, {
        query: { partialUpdate: false },
        body,
      });
    if (job) return change(`Saved ${job}`, "PUT", path`v0/scheduled-jobs/${job}`, { body });
    return change(`Created ${id}`, "POST", COLLECTIONS[kind], { body });
  }
}

/** Text that is not JSON has its line and column in the message. The rest goes by its path. */
function placed(finding, text) {
  const [, line, column, message] = finding.message.match(/^line (\d+), column (\d+): (.*)/s) ?? [];
  if (line) return { ...finding, message, offset: offsetOf(text, +line, +column) };
  return { ...finding, offset: finding.steps.length ? locate(text, finding.steps) : 0 };
}

/** Put the caret there. */
export function show(finding) {
  const field = document.querySelector(".editor textarea");
  if (!finding || !field) return;
  field.setSelectionRange(finding.offset, finding.offset);
  field.focus();
}
