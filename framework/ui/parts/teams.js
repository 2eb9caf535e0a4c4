// A team's GPUs: against its quota, and over time.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, number, sum } from "../lib/format.js";
import { session } from "../lib/session.js";
import { bar } from "./figures.js";
import { menu } from "./lists.js";

const HOUR = 3_600_000;
const USE_KEPT_FOR = 60_000; // milliseconds; it moves slowly, and is costly to add up
const SPANS = {
  "24h": { name: "Last 24 hours", step: "hour", length: HOUR, steps: 24 },
  "7d": { name: "Last 7 days", step: "day", length: 24 * HOUR, steps: 7 },
  "30d": { name: "Last 30 days", step: "day", length: 24 * HOUR, steps: 30 },
};
// The scheduler's days are those of UTC.
const LABELS = {
  hour: new Intl.DateTimeFormat(undefined, { hour: "2-digit", minute: "2-digit" }),
  day: new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short", timeZone: "UTC" }),
};

export const NO_QUOTA = { gpus: null, limit: null, heldGpus: 0, borrowedGpus: 0, waitingGpus: 0 };

const spanKey = (query) => (Object.hasOwn(SPANS, query.span) ? query.span : "24h");

export function spanMenu(query) {
  const choices = Object.entries(SPANS).map(([key, { name }]) => [key, name]);
  return menu("Period", "span", choices, spanKey(query));
}

const kept = new Map();

/** The items of /v2/usage, with the `starts` of the steps that they cover. */
export async function loadUse(query, options) {
  const key = JSON.stringify([spanKey(query), options]);
  if (kept.get(key)?.until > performance.now()) return kept.get(key);
  const { step, length, steps } = SPANS[spanKey(query)];
  const now = Date.parse(session.status.now);
  const starts = Array.from(
    { length: steps },
    (_, index) => (Math.floor(now / length) - steps + 1 + index) * length,
  );
  const since = new Date(starts[0]).toISOString();
  const { usage } = await get("v2/usage", { since, step: options.by ? null : step, ...options });
  kept.set(key, { usage, starts, step, length, now, until: performance.now() + USE_KEPT_FOR });
  return kept.get(key);
}

export const gpuHours = (items, key = "gpuSeconds") => sum(items, (each) => each[key]) / 3600;

/** Held GPUs on a scale of `most`, with a mark at the guarantee and one at the limit. */
export function quotaBar({ gpus, limit, heldGpus, borrowedGpus, waitingGpus }, most) {
  const mark = (kind, at) =>
    at !== null &&
    h("span.mark", {
      key: kind,
      class: kind,
      title: `Its ${kind} is ${count(at, "GPU")}`,
      style: { left: `${(100 * at) / most}%` },
    });
  const parts = [
    ["used", heldGpus - borrowedGpus],
    ["borrowed", borrowedGpus],
    ["wanted", Math.min(waitingGpus, most - heldGpus)],
  ];
  const label = `${heldGpus} held, of which ${borrowedGpus} borrowed; ${waitingGpus} waiting`;
  return h(".quota", bar(label, parts, most), mark("guarantee", gpus), mark("limit", limit));
}

/** Waiting GPUs may be without number, so they stretch the scale only so far. */
export function scaleOf({ gpus, limit, heldGpus, waitingGpus }) {
  const firm = Math.max(gpus, limit, heldGpus, 1);
  return Math.max(firm, Math.min(heldGpus + waitingGpus, 1.25 * firm));
}

export const keyOf = (...kinds) =>
  h(
    "p.key",
    kinds.map(([kind, name]) => h("span", h("i", { class: kind }), name)),
  );

/** The mean number of GPUs in each step. The last step has only begun. */
function means({ usage, starts, step, length, now }, team) {
  const own = Map.groupBy(
    usage.filter((each) => each.team === team),
    (each) => Date.parse(each.start),
  );
  return starts.map((start) => {
    const hours = Math.max(Math.min(length, now - start), 1000) / HOUR;
    const mean = (key) => gpuHours(own.get(start) ?? [], key) / hours;
    const [idle, unmeasured] = ["idleGpuSeconds", "unmeasuredGpuSeconds"].map(mean);
    return { label: LABELS[step].format(start), held: mean(), idle, unmeasured };
  });
}

function columns(steps, most) {
  const part = (kind, amount) =>
    h("span", { class: kind, style: { height: `${(100 * amount) / most}%` } });
  return steps.map(({ label, held, idle, unmeasured }) => {
    const rest = unmeasured < 0.05 ? "" : `, ${number(unmeasured, 1)} not measured`;
    return h(
      ".step",
      { title: `${label}: ${number(held, 1)} GPUs held, ${number(idle, 1)} idle${rest}` },
      part("unmeasured", unmeasured),
      part("idle", idle),
      part("used", held - idle - unmeasured),
    );
  });
}

export function sparkline(use, { team, gpus }) {
  const steps = means(use, team);
  const most = Math.max(...steps.map((each) => each.held), gpus, 1);
  return h(".steps.small", { role: "img", "aria-label": "Use over time" }, columns(steps, most));
}

export function useChart(use, { team, gpus, limit }) {
  const steps = means(use, team);
  const most = 2 * Math.ceil(Math.max(...steps.map((each) => each.held), gpus, limit, 1) / 2);
  const level = (kind, at) =>
    at !== null &&
    h(".level", { key: kind, class: kind, style: { bottom: `${(100 * at) / most}%` } });
  const labelled = [steps[0], steps[steps.length >> 1], steps.at(-1)];
  return h(
    "figure.chart",
    h(
      ".scale",
      [most, most / 2, 0].map((amount) => h("small", number(amount))),
    ),
    h(
      ".steps",
      { role: "img", "aria-label": `The mean number of GPUs held in each ${use.step}` },
      columns(steps, most),
      level("guarantee", gpus),
      level("limit", limit),
    ),
    h(
      ".times",
      labelled.map(({ label }) => h("small", label)),
    ),
  );
}
