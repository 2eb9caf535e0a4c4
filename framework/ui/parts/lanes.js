// A camera's time from left to right: what was recorded, its motion, and a lane for each finding.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { variant } from "../lib/route.js";
import { stretches } from "../lib/times.js";
import { nearest, pointedAt, steppedTo, timeAt } from "./pointing.js";

const [WIDTH, HEIGHT] = [720, 100]; // of a drawing, which has a unit for each mark
const SHORTEST_VIEW = 10; // seconds

/** `onMove` gets a mark, or only a `time` where nothing was recorded. */
export function lanes(timeline, { clock, cursor, events, mayFilter, onMove, onPlay }) {
  const { start, end, spans, failed, motion, isArea } = timeline;
  const part = (time) => Math.min(Math.max((time - start) / (end - start), 0), 1);
  const left = (time) => `${100 * part(time)}%`;
  const isShown = (from, to) => to >= start && from <= end;
  const blocks = (pairs) =>
    pairs
      .filter(([from, to]) => isShown(from, to))
      .map(([from, to]) => [WIDTH * part(from), WIDTH * part(to)])
      .map(([from, to]) => `M${from} 0H${Math.max(to, from + 1)}V${HEIGHT}H${from}z`)
      .join("");
  const peakOf = (marks) => Math.max(...marks.map((mark) => Math.abs(mark.value)), 0);

  function bars(marks, lowest) {
    const peak = peakOf(marks) || 1;
    const top = (mark) => (HEIGHT - lowest) * (1 - Math.abs(mark.value) / peak);
    const bar = (mark) =>
      `M${Math.floor(WIDTH * part(mark.time) + 1e-3)} ${HEIGHT}V${top(mark).toFixed(1)}h1V${HEIGHT}z`;
    return h("path.bars", { d: marks.map(bar).join("") });
  }

  function markAt(event, marks) {
    const time = timeAt(event, start, end);
    const isRecorded = spans.some(([from, to]) => from <= time && time <= to);
    const own = pointedAt(event, marks, start, end) ?? pointedAt(event, motion, start, end);
    return own ?? (isRecorded ? nearest(motion, time) : null) ?? { time };
  }

  function lane(kind, name, label, marks, ...drawing) {
    const point = (event) => onMove(markAt(event, marks));
    function onkeydown(event) {
      if (event.key === "Enter") return (event.preventDefault(), onPlay(cursor));
      const mark = steppedTo(event, cursor, marks, events ?? []);
      if (mark) onMove(mark);
    }
    return h(
      ".lane",
      { key: name, class: kind },
      h(".name", label),
      h(
        ".strip",
        {
          tabindex: 0,
          role: "slider",
          "aria-label": name,
          "aria-valuemin": start,
          "aria-valuemax": end,
          "aria-valuenow": cursor.time,
          "aria-valuetext": clock(cursor.time),
          onpointermove: point,
          onpointerdown: point,
          // A finger cannot point without pressing, so it plays from the picture.
          onclick: (event) => event.pointerType === "touch" || onPlay(markAt(event, marks)),
          onkeydown,
        },
        h(
          "svg",
          { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true },
          h("path.recorded", { d: blocks(spans) }),
          drawing,
        ),
        isShown(cursor.time, cursor.time) && h("i.cursor", { style: { left: left(cursor.time) } }),
      ),
    );
  }

  function tick(stretch) {
    const text = clock(stretch.start, stretch.step >= 60);
    const to = { start: stretch.start, end: Math.ceil(stretch.end) };
    return h(
      "a",
      {
        href: end - start > SHORTEST_VIEW && variant(to),
        "aria-label": `Zoom in on ${text}`,
        style: { left: left(stretch.start), right: `${100 - 100 * part(stretch.end)}%` },
      },
      stretch.isRound && part(stretch.start) < 0.95 && h("span", text),
    );
  }

  const peak = (marks, unit = "") =>
    h("small", marks.length ? `up to ${number(peakOf(marks), 1)}${unit}` : "none");
  const failures = h("path.failed", { d: blocks(failed.map(([time]) => [time, time])) });
  return h(
    ".lanes",
    h(
      ".lane",
      h(".name"),
      h("nav.axis", { "aria-label": "Zoom" }, stretches(start, end).map(tick)),
    ),
    lane("coverage", "Recorded", "Recorded", [], failures),
    lane("moving", "Motion", ["Motion", peak(motion, isArea ? "%" : "")], motion, bars(motion, 0)),
    timeline.lanes.map(({ name, where, marks }) => {
      const href = mayFilter && variant({ where });
      const label = [h("a", { href, title: name }, name), peakOf(marks) !== 1 && peak(marks)];
      return lane("found", name, label, marks, bars(marks, 25));
    }),
    events &&
      lane(
        "matched",
        "Events",
        "Events",
        events,
        h("path.bars", { d: blocks(events.map((each) => [each.time, each.last])) }),
      ),
  );
}
