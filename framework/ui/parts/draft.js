// A definition that is being written: keeping it, checking it, and sending it.

import { get, path, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { locate, offsetOf, tokens } from "../lib/json.js";
import { go, link, ownerLink } from "../lib/route.js";
import { redraw } from "../lib/screen.js";
import { withStorage } from "../lib/storage.js";
import { definitionOf } from "./configuration.js";
import { ask, change, changeApp } from "./dialogs.js";
import { difference } from "./difference.js";

const TYPING_PAUSE = 250;
const COLLECTIONS = { app: "v2/apps", group: "v2/groups", job: "v1/jobs" };

export const written = (definition) => JSON.stringify(definition, null, 2);

export async function storedDefinition({ app, job }) {
  return definitionOf(
    app
      ? (await get(path`v2/apps${app}`, { embed: "app.video" })).app
      : await get(path`v1/jobs/${job}`, { embed: "schedules" }),
  );
}

export class Draft {
  text = "";
  base = null; // the definition that the text began as
  current = null; // that definition as it is now, unless it has been removed
  verdict = null; // on the text as it is
  #isSending = false;
  #timer;

  /** What was typed under `key` comes back. With no `app` or `job` it is a new definition. */
  constructor(key, { app, job }) {
    Object.assign(this, { key: `framework.draft ${location.pathname} ${key}`, app, job });
    const kept = withStorage(() => JSON.parse(sessionStorage.getItem(this.key)));
    Object.assign(this, kept, { isResumed: Boolean(kept) });
  }

  get isChanged() {
    return this.base !== null && this.text !== written(this.base);
  }

  /** An untouched text follows the definition. */
  follow(current) {
    this.current = current;
    if (current && !this.isChanged) [this.base, this.text] = [current, written(current)];
  }

  /** What has been changed elsewhere since the text began, if anything has. */
  overtaken() {
    const { base, current } = this;
    const isOfStored = (this.app || this.job) && current;
    return isOfStored && difference(["When you began", base], ["Now", current]);
  }

  type(text) {
    [this.text, this.verdict] = [text, null];
    const kept = JSON.stringify({ text, base: this.base });
    if (this.isChanged) withStorage(() => sessionStorage.setItem(this.key, kept));
    else this.forget();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.check(), TYPING_PAUSE);
    redraw();
  }

  forget() {
    this.isResumed = false;
    withStorage(() => sessionStorage.removeItem(this.key));
  }

  discard() {
    this.base = this.current;
    this.type(written(this.base));
  }

  async check() {
    const { text, app, job } = this;
    const verdict = await request("POST", "v2/dashboard/check", { app, job }, text).then(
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
    if (this.#isSending) return;
    this.#isSending = true;
    await this.check();
    const { text, verdict } = this;
    const { kind, id } = verdict ?? {};
    const isSent = kind && (await this.#mayReplace()) && (await this.#send(kind, id, text));
    this.#isSending = false;
    if (!kind) show(verdict?.findings[0]);
    if (!isSent) return;
    this.forget();
    go(kind === "group" ? link("apps", "", { text: id }) : ownerLink(id));
  }

  /** It looks again after each answer, as a dialog may stay open for long. */
  async #mayReplace() {
    let accepted = this.base;
    while (this.app || this.job) {
      const now = await storedDefinition(this).catch(({ message }) => {
        ask({ title: "Nothing was sent", body: message });
      });
      if (!now) return false;
      const changes = difference(["When you began", accepted], ["Now", now]);
      if (!changes) break;
      const body = [h("p", "Your text replaces all of it, these changes too."), changes];
      const title = `${now.id} has changed since you began`;
      if (!(await ask({ title, body, verb: "Replace it", danger: true }))) return false;
      accepted = now;
    }
    return true;
  }

  #send(kind, id, body) {
    const { app, job } = this;
    if (app) return changeApp(`Deploying ${app}`, "PUT", app, body, { partialUpdate: false });
    if (job) return change(`Saved ${job}`, "PUT", path`v0/scheduled-jobs/${job}`, { body });
    return change(`Created ${id}`, "POST", COLLECTIONS[kind], { body });
  }
}

/** Text that is not JSON has its line and column in the message. The rest goes by its path. */
function placed(finding, text) {
  const [, line, column, message] = finding.message.match(/^line (\d+), column (\d+): (.*)/s) ?? [];
  if (line) return { ...finding, message, offset: offsetOf(text, +line, +column) };
  const offset = finding.steps.length ? locate(text, finding.steps) : named(finding.message, text);
  return { ...finding, offset };
}

/** Marathon gives some faults no path. They go on the first key that their message names. */
function named(message, text) {
  const keys = tokens(text).filter((token) => token.kind === "key");
  const found = message.split(/\W+/).map((word) => keys.find((key) => key.text === `"${word}"`));
  return found.find(Boolean)?.start ?? 0;
}

/** Put the caret there. */
export function show(finding) {
  const field = document.querySelector(".editor textarea");
  if (!finding || !field) return;
  field.setSelectionRange(finding.offset, finding.offset);
  field.focus();
}
