// The loop: read the address, load the page's data, draw it, and again whenever something changes.
//
// A page is a module with `load(route)` and `view(data, route)`. `follows(data)` names the changes
// that concern it. It may set `filtersItself` if its data does not depend on the query, and have
// `isUnfinished(data)` for data that moves on with no word of a change.
//
// A page is loaded less often while `isCostly(data)`. If it has `update(data, ids)`, that fetches
// only what has changed.

import { Refusal, get } from "./api.js";
import { render } from "./dom.js";
import { setClock } from "./format.js";
import { ANYTHING, changedIds, concerns, follow } from "./live.js";
import { Pace } from "./pace.js";
import { currentRoute } from "./route.js";
import { session } from "./session.js";

// Milliseconds between loads.
const [STEADY, COSTLY] = [1600, 10_000]; // while changes keep coming
const LONGEST = 30_000; // with no word of a change, in case a proxy holds it back
const LONGEST_UPDATED = 120_000; // between whole loads
const TICK = 1000; // for ages, such as "5 s ago"

let frame, pageFor, shown, timer, stopFollowing, steady, costly;
let [turn, isLoading, wholeAt] = [0, false, 0];
let heard = []; // since the last load began: only its data can tell which concern the page

export function start(drawFrame, findPage) {
  [frame, pageFor] = [drawFrame, findPage];
  addEventListener("hashchange", onNavigation);
  stopFollowing = follow(onChanges);
  setInterval(() => document.hidden || redraw(), TICK);
  refresh();
}

/** Ask for nothing more, since each request would count as a failed login. */
export function end(cause) {
  session.ended = cause;
  stopFollowing();
  clearTimeout(timer);
  document.body.classList.remove("loading");
  shown = { route: currentRoute() };
  redraw();
}

export function redraw() {
  if (!shown) return;
  const focused = document.activeElement;
  render(document.getElementById("frame"), frame(shown));
  if (focused !== document.activeElement && focused.isConnected) focused.focus(); // it was moved
}

const isShown = (route) => shown?.route.section === route.section && shown.route.id === route.id;

function onNavigation() {
  const route = currentRoute();
  if (session.ended) return;
  if (!(isShown(route) && shown.page?.filtersItself)) {
    document.body.classList.add("loading");
    return refresh();
  }
  shown = { ...shown, route };
  redraw();
}

const followed = () => shown.page?.follows?.(shown.data) ?? {};

function isConcerned(changes) {
  return concerns(changes, shown.error ? ANYTHING : { status: ANYTHING, ...followed() });
}

function onChanges(changes) {
  if (isLoading) return heard.push(changes);
  if (!isConcerned(changes)) return;
  heard.push(changes);
  loadAt(paceFor(idsToUpdate()).dueAt);
}

/** ANYTHING if the page must be loaded whole. */
function idsToUpdate() {
  const isSound = !shown.error && !session.trouble && performance.now() < wholeAt + LONGEST_UPDATED;
  return isSound && heard.length && shown.page?.update ? changedIds(heard, followed()) : ANYTHING;
}

function paceFor(ids) {
  const isSound = !shown.error && !session.trouble;
  return isSound && ids === ANYTHING && shown.page?.isCostly?.(shown.data) ? costly : steady;
}

function loadAt(time) {
  clearTimeout(timer);
  if (!document.hidden) timer = setTimeout(() => load(idsToUpdate()), time - performance.now());
}

/** At once, since it is for something that the user did. */
export function refresh() {
  [steady, costly] = [new Pace(STEADY), new Pace(COSTLY)];
  if (!session.ended) load(ANYTHING);
}

async function loadStatus() {
  session.status = await get("v2/dashboard/status");
  setClock(session.status.now);
}

async function load(ids) {
  const [ownTurn, began, route] = [++turn, performance.now(), currentRoute()];
  const page = pageFor(route);
  clearTimeout(timer);
  [isLoading, heard] = [true, []];
  const asked = loadStatus();
  if (!session.status) await asked.catch(() => {}); // what a page loads depends on who is looking
  const [status, loaded] = await Promise.allSettled([
    asked,
    ids === ANYTHING || page !== shown.page ? page?.load(route) : updated(page, ids),
  ]);
  if (ownTurn !== turn || session.ended) return;
  if (status.reason?.status === 401) return end("Your credentials are no longer accepted");

  const hasMoved = shown && !isShown(route);
  isLoading = false;
  if (ids === ANYTHING) wholeAt = began;
  document.body.classList.remove("loading");
  keep(route, page, status, loaded);
  paceFor(ids).noteLoad(began, performance.now());
  planNextLoad();
  redraw();
  if (hasMoved) {
    scrollTo(0, 0);
    document.querySelector("main").focus({ preventScroll: true });
  }
}

const updated = (page, ids) => (ids.length ? page.update(shown.data, ids) : shown.data);

function keep(route, page, status, loaded) {
  const isNew = !isShown(route);
  const isInterrupted =
    !isNew && !shown.error && (loaded.reason?.status === 0 || loaded.reason?.status >= 502);
  session.trouble = status.reason ?? (isInterrupted ? loaded.reason : null);
  if (loaded.reason && !(loaded.reason instanceof Refusal)) reportError(loaded.reason);
  // In an outage, what was last known is of more use than an empty page.
  if (isNew || !session.trouble) {
    const error = loaded.reason ?? (session.status ? null : session.trouble);
    shown = {
      route: page?.filtersItself ? currentRoute() : route,
      page,
      data: loaded.value,
      error,
    };
  }
}

function planNextLoad() {
  const { page, data, error } = shown;
  const isUnfinished =
    session.trouble || (error ? error.status !== 404 : page?.isUnfinished?.(data));
  heard = heard.filter(isConcerned);
  const unprompted = performance.now() + (isUnfinished ? STEADY : LONGEST);
  loadAt(Math.max(paceFor(idsToUpdate()).dueAt, heard.length ? 0 : unprompted));
}
