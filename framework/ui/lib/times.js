// The times of a camera's day, which are in seconds from its start. They are shown in the output's
// time zone, as its file names have them. Recordings with no clock are timed from 0:00.

import { duration, timecode } from "./format.js";

const STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200];
const dates = (options) => new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", ...options });
const [LONG, SHORT] = [dates({ dateStyle: "full" }), dates({ day: "numeric", month: "short" })];

export const cameraName = (name) => name || "No camera";

/** A length of it, which is never given in days. */
export const footage = (seconds) =>
  seconds < 86_370 ? duration(seconds) : `${Math.round(seconds / 3600)} h`;

export function dayName({ name, hasClock }, isShort) {
  if (!hasClock) return name === "1" ? "No date" : `No date, part ${name}`;
  return (isShort ? SHORT : LONG).format(new Date(name));
}

/** Returns a function of a time, and of whether its seconds may be left out. */
export function clockOf({ hasClock, origin }, timeZone) {
  if (!hasClock) return (time) => timecode(Math.floor(time));
  const clock = new Intl.DateTimeFormat("en-GB", { timeZone, timeStyle: "medium" });
  return (time, isShort) => clock.format((origin + time) * 1000).slice(0, isShort ? 5 : 8);
}

/** At most twelve round stretches, of which the first and the last may be cut short. */
export function stretches(start, end) {
  const step = STEPS.find((each) => (end - start) / each <= 12.5) ?? STEPS.at(-1);
  const first = Math.floor(start / step);
  return Array.from({ length: Math.ceil(end / step) - first }, (_, i) => ({
    start: Math.max((first + i) * step, start),
    end: Math.min((first + i + 1) * step, end),
    isRound: (first + i) * step >= start,
    step,
  }));
}
