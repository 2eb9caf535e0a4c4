// Motion over time, with scene cuts, and a cursor for the pointer or the arrow keys.

import { h } from "../lib/dom.js";
import { number, timecode } from "../lib/format.js";
import { nearest, pointedAt, steppedTo, timeAt } from "./pointing.js";

const SIDE = 1000; // of the drawing, which is stretched to fit; labels stay outside it
const TIME_STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 1.5, 2, 2.5, 5, 10].find((factor) => factor * power >= value);
}

const multiples = (step, end) =>
  Array.from({ length: Math.floor(end / step + 1e-9) + 1 }, (_, i) => i * step);

/** Points, cuts and the cursor each have `frame`, `time` and the `value` of their motion. */
export function plot(points, cuts, cursor, onMove) {
  const marks = [...points, ...cuts].sort((a, b) => a.frame - b.frame);
  const end = Math.max(marks.at(-1).time, 0.1);
  const motionStep = roundUp(Math.max(...points.map((point) => point.value), 0.1) / 4);
  const top = 4 * motionStep;
  const timeStep = TIME_STEPS.find((step) => end / step <= 8) ?? 3600 * roundUp(end / 8 / 3600);

  const x = (time) => Math.round((SIDE * time * 10) / end) / 10;
  const y = (motion) => Math.round(SIDE * (1 - Math.min(motion / top, 1)));
  const share = (position) => `${(100 * position) / SIDE}%`;
  const trace = points.map((point) => `${x(point.time)},${y(point.value)}`).join(" ");

  // A cut is higher than any movement beside it, so it counts here only if it is all that is near.
  function onpointermove(event) {
    onMove(pointedAt(event, points, 0, end) ?? nearest(marks, timeAt(event, 0, end)));
  }

  function onkeydown(event) {
    const mark = steppedTo(event, cursor, marks, cuts);
    if (mark) onMove(mark);
  }

  return h(
    ".plot",
    {
      tabindex: 0,
      role: "slider",
      "aria-label": "Motion over time",
      "aria-valuemin": 0,
      "aria-valuemax": end,
      "aria-valuenow": cursor.time,
      "aria-valuetext": `${timecode(cursor.time, 1)}, motion ${number(cursor.value, 1)}`,
      onpointermove,
      onpointerdown: onpointermove,
      onkeydown,
    },
    h(
      "svg",
      { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none", "aria-hidden": true },
      h("path.grid", {
        d: multiples(motionStep, top)
          .map((level) => `M0 ${y(level)}H${SIDE}`)
          .join(""),
      }),
      h("polygon.area", {
        points: `${x(points[0].time)},${SIDE} ${trace} ${x(points.at(-1).time)},${SIDE}`,
      }),
      h("polyline.trace", { points: trace }),
      h("path.cuts", { d: cuts.map((cut) => `M${x(cut.time)} 0V${SIDE}`).join("") }),
      h("path.cursor", { d: `M${x(cursor.time)} 0V${SIDE}` }),
    ),
    multiples(motionStep, top).map((level) =>
      h("span.amount", { style: { top: share(y(level)) } }, number(level)),
    ),
    multiples(timeStep, end).map((time) =>
      h("span.moment", { style: { left: share(x(time)) } }, timecode(time, timeStep < 1 ? 1 : 0)),
    ),
    h("i.dot", { style: { left: share(x(cursor.time)), top: share(y(cursor.value)) } }),
  );
}
