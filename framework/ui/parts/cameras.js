// The cameras in an output, each with its latest days.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, number, sum } from "../lib/format.js";
import { link } from "../lib/route.js";
import { cameraName, dayName, footage } from "../lib/times.js";
import { bar } from "./figures.js";
import { empty } from "./layout.js";
import { matches, noMatch, onePage, pager, search, toolbar } from "./lists.js";

const MOST_DAYS = 14; // a timeline has a menu of them all
const FEW_CAMERAS = 6;

export const loadCameras = (of) => get("v2/dashboard/cameras", { of });
export const timelineLink = (of, camera, day, where) =>
  link("video", "timeline", { of, camera, day, where });

export function camerasView(of, { trouble, cameras }, query) {
  if (trouble) return empty("There are no timelines to show", `The cause: ${trouble}.`);
  if (!cameras.length)
    return empty("No recording has frames yet", "The list of recordings has any that failed.");
  const found = cameras.filter((each) => matches(query, cameraName(each.name)));
  const isUndated = cameras.some(({ days }) => days.some((day) => !day.hasClock));
  return [
    cameras.length > FEW_CAMERAS && toolbar(search("Search cameras")),
    found.length ? onePage(found, query).map((each) => camera(of, each)) : noMatch(),
    pager(found.length, query),
    isUndated &&
      h(
        "p.about",
        "Recordings with no date are laid end to end, by name. A ",
        h("code", "pathPattern"),
        " gives them their cameras and times.",
      ),
  ];
}

function camera(of, { name, days }) {
  const recorded = footage(sum(days, (day) => day.recorded));
  const dated = days.filter((day) => day.hasClock).length;
  return h(
    "section.panel.camera",
    { key: name },
    h(
      "header",
      h("h2", h("a", { href: timelineLink(of, name) }, cameraName(name))),
      h("span.end", `${recorded} recorded${dated ? ` on ${count(dated, "day")}` : ""}`),
    ),
    h(
      ".days",
      days
        .slice(-MOST_DAYS)
        .map((day) =>
          h(
            "a",
            { key: day.name, href: timelineLink(of, name, day.name), title: dayName(day) },
            h("b", dayName(day, true)),
            bar(count(day.recordings, "recording"), [["busy", day.recorded]], day.length),
            h("small", footage(day.recorded)),
            day.failed > 0 && h("small.failed", `${number(day.failed)} failed`),
          ),
        ),
    ),
  );
}
