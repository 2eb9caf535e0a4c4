// States, bars and large numbers.

import { h } from "../lib/dom.js";
import { capital, mebibytes, number, sum } from "../lib/format.js";

const TONES = {
  good: ["running", "succeeded", "healthy", "finished", "ok", "ready"],
  busy: ["deploying", "starting", "staging", "killing", "scheduled"],
  warn: ["waiting", "delayed", "unreachable", "outdated", "draining", "deactivated", "maintenance"],
  bad: [
    "unhealthy",
    "failed",
    "error",
    "lost",
    "gone",
    "dropped",
    "failing",
    "stuck",
    "down",
    "cannot start",
  ],
};

/** For the state of an app, a task, a run, a node or a recording. */
export function badge(state) {
  const name = state.replace("TASK_", "").replaceAll("_", " ").toLowerCase();
  const tone = Object.keys(TONES).find((each) => TONES[each].includes(name));
  return h("span.badge.state", { class: tone }, name === "ok" ? "Done" : capital(name));
}

/** Each part is a class and an amount. What they leave of `whole` stays empty. */
export function bar(label, parts, whole) {
  const width = (amount) => `${(100 * amount) / Math.max(whole, amount)}%`;
  return h(
    "span.bar",
    { role: "img", "aria-label": label, title: label },
    parts
      .filter(([, amount]) => amount > 0)
      .map(([kind, amount]) =>
        h("span", { key: kind, class: kind, style: { width: width(amount) } }),
      ),
  );
}

export function tile(name, value, rest, ...below) {
  return h(
    "section.tile",
    h("h2", name),
    h("p.value", value, rest && [" ", h("small", rest)]),
    below,
  );
}

/** The sum of `amount(node, key)` for each kind of resource. */
export const added = (nodes, amount) =>
  Object.fromEntries(
    ["cpus", "mem", "gpus"].map((key) => [key, sum(nodes, (node) => amount(node, key))]),
  );

/** What is unallocated on the nodes that take no task. */
export const offlineOf = (nodes) =>
  added(nodes, ({ state, total, used }, key) => (state === "ready" ? 0 : total[key] - used[key]));

/** The cpus and the memory of a node, or of several together. */
export function loads(used, total, offline = {}) {
  return [
    ["cpus", "CPUs", (amount) => number(amount, 1)],
    ["mem", "Memory", mebibytes],
  ].map(([key, name, show]) => {
    const [value] = show(used[key], total[key]).split(" "); // the unit follows the whole
    const whole = show(total[key]);
    const unusable = offline[key] ?? 0;
    const free = show(Math.max(total[key] - used[key] - unusable, 0));
    return {
      name,
      value,
      whole,
      rest: `${free} free${unusable ? ` · ${show(unusable)} offline` : ""}`,
      bar: bar(`${name}: ${value} of ${whole} in use`, [["load", used[key]]], total[key]),
    };
  });
}

export const loadTiles = (used, total, offline) =>
  loads(used, total, offline).map((load) =>
    tile(load.name, load.value, `of ${load.whole}`, load.bar, h("p", load.rest)),
  );

export function healthBar({ instances, running, healthy, unhealthy, staged }) {
  const parts = [
    ["good", healthy],
    ["plain", running - healthy - unhealthy],
    ["bad", unhealthy],
    ["busy", staged],
  ];
  const label = `${running} running (${healthy} healthy, ${unhealthy} unhealthy), ${staged} starting`;
  return bar(label, parts, Math.max(instances, running + staged));
}
