// States, bars and large numbers.

import { h } from "../lib/dom.js";
import { capital, mebibytes, number } from "../lib/format.js";

const TONES = {
  good: ["running", "succeeded", "healthy", "finished", "ok"],
  busy: ["deploying", "starting", "staging", "killing", "scheduled"],
  warn: ["waiting", "delayed", "unreachable"],
  bad: ["unhealthy", "failed", "error", "lost", "gone", "dropped"],
};

/** For the state of an app, a task, a run or a recording. */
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

/** The cpus and the memory of a node, or of several together. */
export function loads(used, total) {
  return [
    ["cpus", "CPUs", (amount) => number(amount, 1)],
    ["mem", "Memory", mebibytes],
  ].map(([key, name, show]) => {
    const [value] = show(used[key], total[key]).split(" "); // the unit follows the whole
    const [whole, free] = [show(total[key]), show(Math.max(total[key] - used[key], 0))];
    return {
      name,
      value,
      whole,
      free,
      bar: bar(`${name}: ${value} of ${whole} in use`, [["load", used[key]]], total[key]),
    };
  });
}

export const loadTiles = (used, total) =>
  loads(used, total).map((load) =>
    tile(load.name, load.value, `of ${load.whole}`, load.bar, h("p", `${load.free} free`)),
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
