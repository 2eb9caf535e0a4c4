// One camera's day: its gaps, its motion, what the plugins found, and the events of a filter.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { baseName, count, duration, number, sum } from "../lib/format.js";
import { go, link, variant } from "../lib/route.js";
import { redraw } from "../lib/screen.js";
import { mayChange } from "../lib/session.js";
import { cameraName, clockOf, dayName, footage } from "../lib/times.js";
import { loadCameras, timelineLink } from "../parts/cameras.js";
import { lanes } from "../parts/lanes.js";
import { facts, heading, linkButton } from "../parts/layout.js";
import { onePage, pager } from "../parts/lists.js";
import { momentOf, play } from "../parts/moment.js";
import { followedWork, trailTo } from "../parts/recordings.js";

const EVENTS_A_PAGE = 48;
const MOST_GAPS = 8;

// What outlasts a load: the cursor, a filter that is being typed, and the last filter's events.
let [cursor, typed, listed] = [null, null, null];

export const isCostly = () => true;
export const follows = ({ of }) => followedWork(of);

const markOf = ([time, value, key, frame, last]) => ({ time, value, key, frame, last });

export async function load({ query: { of, camera, day, start, end, where } }) {
  const { timezone, cameras } = await loadCameras(of);
  const timeline = await get("v2/dashboard/cameras/timeline", { of, camera, day, start, end });
  timeline.motion = timeline.motion.map(markOf);
  for (const lane of timeline.lanes) lane.marks = lane.marks.map(markOf);
  const place = JSON.stringify([of, camera, timeline.day]);
  const isLost = !(cursor?.time >= timeline.start && cursor.time <= timeline.end);
  if (cursor?.place !== place || isLost) cursor = { ...liveliest(timeline), place };
  if (where && mayChange(of)) loadEvents({ of, camera, day: timeline.day, where });
  else listed = null;
  return { of, place, timeline, cameras: cameras ?? [], timezone };
}

function liveliest({ motion, lanes, start }) {
  const marks = lanes.find((lane) => lane.marks.length)?.marks ?? motion;
  return marks.reduce((a, b) => (b.value > a.value ? b : a), marks[0]) ?? { time: start };
}

/** Beside the page, which a slow filter must not hold up. */
async function loadEvents(query) {
  const id = JSON.stringify(query);
  if (listed?.id !== id) listed = { id };
  const own = listed;
  if (own.isLoading) return;
  own.isLoading = true;
  const found = await get("v2/dashboard/cameras/events", query).then(
    ({ total, events }) => ({ total, events: events.map(markOf), trouble: null }),
    ({ message }) => ({ events: null, trouble: message }),
  );
  Object.assign(own, found, { isLoading: false });
  redraw();
}

addEventListener("hashchange", () => (typed = null));

export function view(data, { query }) {
  const { of, place, timeline, timezone } = data;
  const clock = clockOf(timeline, timezone);
  const day = { name: timeline.day, hasClock: timeline.hasClock };
  const mayLook = mayChange(of);
  const acts = {
    onMove(mark) {
      cursor = { ...mark, place };
      redraw();
    },
    onPlay({ time, last, key, frame }) {
      const title = [cameraName(timeline.camera), day.hasClock && day.name, clock(time)];
      const seconds = last == null ? null : Math.ceil(last - time);
      if (key && mayLook) play(title.filter(Boolean).join(" · "), { of, key, frame, seconds });
    },
  };
  const isWhole = timeline.start === 0 && timeline.end === timeline.length;
  const whole = { start: 0, end: Math.ceil(timeline.length) };
  return [
    heading(cameraName(timeline.camera), {
      trail: trailTo(of, "cameras"),
      about: day.hasClock
        ? `${dayName(day)} · times in ${timezone}`
        : "These recordings have no date, so they are laid end to end, by name.",
      actions: choices(data, query),
    }),
    h(
      "section.panel.timeline",
      moment(data, clock, acts),
      h(
        "header",
        h("h2", isWhole ? "Timeline" : `${clock(timeline.start)} to ${clock(timeline.end)}`),
        !isWhole && h("a", { href: variant(wider(timeline)) }, "Zoom out"),
        !isWhole && h("a", { href: variant(whole) }, day.hasClock ? "Whole day" : "All"),
        h("span.end", `Choose a time to zoom in.${mayLook ? " Click a moment to play it." : ""}`),
      ),
      lanes(timeline, { clock, cursor, events: listed?.events, mayFilter: mayLook, ...acts }),
      coverage(data, clock),
    ),
    mayLook && filter(timeline, query, clock, acts),
  ];
}

function wider({ start, end, length }) {
  const more = 2.5 * (end - start);
  return {
    start: Math.floor(Math.max(start - more, 0)),
    end: Math.ceil(Math.min(end + more, length)),
  };
}

function choices({ of, timeline, cameras }, { where }) {
  const daysOf = (name) => cameras.find((each) => each.name === name)?.days ?? [];
  const to = (camera, day) => {
    const known = daysOf(camera).some((each) => each.name === day);
    return timelineLink(of, camera, known ? day : null, where);
  };
  const select = (label, value, options, href) =>
    options.length > 1 &&
    h(
      "select",
      { key: label, "aria-label": label, value, onchange: ({ target }) => go(href(target.value)) },
      options.map(([name, text]) => h("option", { key: name, value: name }, text)),
    );
  const days = daysOf(timeline.camera);
  const index = days.findIndex((each) => each.name === timeline.day);
  const turn = (text, label, day) =>
    days.length > 1 &&
    h(
      "a.button",
      { href: day && to(timeline.camera, day.name), "aria-label": label, "aria-disabled": !day },
      text,
    );
  const names = cameras.map(({ name }) => [name, cameraName(name)]);
  const dates = days.map((day) => [day.name, day.hasClock ? day.name : dayName(day)]);
  return [
    select("Camera", timeline.camera, names, (camera) => to(camera, timeline.day)),
    turn("‹", "The day before", days[index - 1]),
    select("Day", timeline.day, dates, (day) => to(timeline.camera, day)),
    turn("›", "The day after", days[index + 1]),
  ];
}

function moment({ of }, clock, { onPlay }) {
  const { time, key, frame } = cursor;
  const mayLook = mayChange(of);
  const seen = key && mayLook ? momentOf({ of, key, frame }, () => onPlay(cursor)) : {};
  const name = seen.recording ? baseName(seen.recording) : "Open it";
  return h(
    ".moment",
    seen.picture ?? (mayLook && h(".screen", h("span", "Nothing was recorded at this time"))),
    h(
      "div",
      h("p.time", clock(time)),
      facts([
        ["Recording", key && h("a", { href: link("video", key, { of, frame }) }, name)],
        ["Frame", key && number(frame)],
        ...(seen.found ?? []),
      ]),
    ),
  );
}

function coverage({ of, timeline: { spans, failed, recordings, hasClock, length } }, clock) {
  const gaps = spans.slice(1).map(([to], i) => [spans[i][1], to]);
  const longest = gaps.toSorted((a, b) => b[1] - b[0] - (a[1] - a[0])).slice(0, MOST_GAPS);
  const around = (from, to) => variant(wider({ start: from, end: to, length }));
  const recorded = footage(sum(spans, ([from, to]) => to - from));
  const ends = hasClock && spans.length > 0;
  const more = (total) => total > MOST_GAPS && h("small", `and ${number(total - MOST_GAPS)} more`);
  return h(
    "footer",
    h(
      "span",
      `${recorded} in ${count(recordings, "recording")}`,
      ends && `, from ${clock(spans[0][0])} to ${clock(Math.min(spans.at(-1)[1], length - 0.5))}`,
      ends && `, with ${gaps.length ? count(gaps.length, "gap") : "no gap"}`,
    ),
    gaps
      .filter((gap) => longest.includes(gap))
      .map(([from, to]) =>
        h("a.tag.gap", { href: around(from, to) }, `${clock(from)} · ${duration(to - from)}`),
      ),
    more(gaps.length),
    failed
      .slice(0, MOST_GAPS)
      .map(([time, key]) =>
        h("a.tag.bad", { href: link("video", key, { of }) }, `${clock(time)} · failed`),
      ),
    more(failed.length),
  );
}

function filter(timeline, query, clock, { onMove, onPlay }) {
  const { total, events, trouble } = listed ?? {};
  const example =
    timeline.lanes[0]?.where ?? (timeline.isArea ? "motion_area > 0.02" : "motion > 2");
  function onsubmit(event) {
    event.preventDefault();
    go(variant({ where: (typed ?? query.where ?? "").trim() }));
  }
  const item = (each) =>
    h(
      "button",
      {
        key: `${each.key} ${each.frame}`,
        "aria-current": each.key === cursor.key && each.frame === cursor.frame,
        onpointermove: () => onMove(each),
        onfocus: () => onMove(each),
        onclick: () => onPlay(each),
      },
      h("b", clock(each.time)),
      h(
        "small",
        each.last - each.time < 1 ? count(each.value, "frame") : duration(each.last - each.time),
      ),
    );
  return h(
    "section.panel.events",
    h(
      "form",
      { onsubmit },
      h("h2", "Events", events && h("span.count", number(total))),
      h("input", {
        type: "search",
        "aria-label": "Filter",
        placeholder: `A condition in SQL, such as ${example}`,
        spellcheck: "false",
        value: typed ?? query.where ?? "",
        oninput: ({ target }) => (typed = target.value),
      }),
      h("button.button", "List events"),
      query.where && linkButton("Clear", variant({ where: null })),
    ),
    trouble && h("p.trouble", { role: "alert" }, trouble),
    listed && !events && !trouble && h("p.about", "Searching…"),
    events?.length === 0 && h("p.about", "No frame of this day meets that condition."),
    events?.length > 0 && h(".list", onePage(events, query, EVENTS_A_PAGE).map(item)),
    total > events?.length && h("p.about", `Only the first ${number(events.length)} are listed.`),
    events && pager(events.length, query, EVENTS_A_PAGE),
  );
}
