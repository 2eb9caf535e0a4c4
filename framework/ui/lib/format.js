// Numbers, sizes and times, for people.

import { h } from "./dom.js";

const formats = [0, 1, 2, 3].map((n) => new Intl.NumberFormat("en", { maximumFractionDigits: n }));
const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const NONE = "–";
export const number = (value, digits = 3) => (value == null ? NONE : formats[digits].format(value));
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (part, whole) => `${whole ? Math.floor((100 * part) / whole) : 0}%`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sum = (rows, of) => rows.reduce((total, row) => total + of(row), 0);

// Only a URL has a query. In a path, "?" is a character like any other.
const IS_URL = /^([a-z][\w+.-]*::)*[a-z][\w+.-]*:\/\//i;
export const baseName = (location) =>
  (IS_URL.test(location) ? location.split("?")[0] : location).split("/").pop();

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

/** In the unit that suits `like`. */
export function bytes(amount, like = amount) {
  if (amount == null) return NONE;
  const power = Math.min(Math.floor(Math.log2(Math.max(like, 1)) / 10), UNITS.length - 1);
  return `${number(amount / 1024 ** power, 1)} ${UNITS[power]}`;
}

export const mebibytes = (amount, like = amount) => bytes(amount * 2 ** 20, like * 2 ** 20);

export function resources({ cpus, mem, gpus }) {
  return [gpus && count(gpus, "GPU"), count(cpus, "CPU"), mebibytes(mem)]
    .filter(Boolean)
    .map((amount) => amount.replace(" ", "\u00a0"))
    .join(" · ");
}

export function duration(seconds) {
  const whole = Math.max(Math.round(seconds), 0);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min`;
  if (whole < 86400) return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
  return `${Math.floor(whole / 86400)} d ${Math.floor((whole % 86400) / 3600)} h`;
}

/** A place in a recording: 1:02:03, or 2:03.4 with one digit. */
export function timecode(seconds, digits = 0) {
  const rounded = Number(seconds.toFixed(digits));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

// Ages go by the scheduler's clock, since the browser's may be wrong.
let skew = 0;
const parsed = (instant) => Date.parse(instant.replace("+0000", "Z"));

export function setClock(instant) {
  skew = parsed(instant) - Date.now();
}

export const secondsBetween = (from, to) =>
  ((to ? parsed(to) : Date.now() + skew) - parsed(from)) / 1000;

export const date = (instant) => dates.format(parsed(instant));

export function when(instant) {
  if (!instant) return NONE;
  const age = secondsBetween(instant);
  const text = age < -1 ? `in ${duration(-age)}` : age < 2 ? "just now" : `${duration(age)} ago`;
  return h("time", { datetime: instant, title: date(instant) }, text);
}

/** Nodes that share a host are told apart by the ends of their ids. */
export const nodeName = ({ id, hostname }, sharesItsHost) =>
  sharesItsHost ? `${hostname} (${id.split("-").at(-1)})` : hostname;
