// The loop: read the address, load the page's data, draw it, and again whenever something changes.
//
// A page is a module with `load(route)` and `view(data, route)`. `follows(data)` names the changes
// that concern it. It may set `filtersItself` if its data does not depend on the query, and have
// `isUnfinished(data)` for data that moves on with no word of a change.

import { Refusal, get } from "./api.js";
import { render } from "./dom.js";
import { setClock } from "./format.js";
import { ANYTHING, concerns, follow } from "./live.js";
import { currentRoute } from "./route.js";

// Milliseconds between loads. A first change shows at once, and a stream of them at a slower pace.
const [QUICKEST, STEADY] = [200, 1600];
const LONGEST = 30_000; // with no word of a change, in case a proxy holds it back
const REST = 4; // times as long as a load took, so that a busy scheduler is asked less
const LONGEST_REST = 5000;
const TICK = 1000; // for ages, such as "5 s ago"

export const session = { status: null, user: null, trouble: null };
export const mayChange = () => session.user?.role === "admin";

let frame, pageFor, shown, timer;
let [turn, isLoading, pause, calmAt] = [0, false, QUICKEST, 0];
let heard = []; // during a load: only its data can tell whether these changes concern the page

export function start(drawFrame, findPage) {
  [frame, pageFor] = [drawFrame, findPage];
  addEventListener("hashchange", onNavigation);
  follow(onChanges);
  setInterval(() => document.hidden || redraw(), TICK);
  refresh();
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
  if (!(isShown(route) && shown.page?.filtersItself)) {
    document.body.classList.add("loading");
    return refresh();
  }
  shown = { ...shown, route };
  redraw();
}

function isConcerned(changes) {
  const { page, data, error } = shown;
  return concerns(changes, error ? ANYTHING : { status: ANYTHING, ...page?.follows?.(data) });
}

function onChanges(changes) {
  if (isLoading) heard.push(changes);
  else if (isConcerned(changes)) loadAt(calmAt);
}

function loadAt(time) {
  clearTimeout(timer);
  if (!document.hidden) timer = setTimeout(reload, time - performance.now());
}

function reload() {
  const wasQuiet = performance.now() > calmAt + pause;
  pause = wasQuiet ? QUICKEST : Math.min(2 * pause, STEADY);
  load();
}

/** At once, since it is for something that the user did. */
export function refresh() {
  pause = QUICKEST;
  load();
}

async function load() {
  const [ownTurn, began, route] = [++turn, performance.now(), currentRoute()];
  const page = pageFor(route);
  clearTimeout(timer);
  [isLoading, heard] = [true, []];
  session.user ??= await get("v2/whoami").catch(() => null);
  const [status, loaded] = await Promise.allSettled([
    get("v2/dashboard/status"),
    page?.load(route),
  ]);
  if (ownTurn !== turn) return;

  const hasMoved = shown && !isShown(route);
  isLoading = false;
  document.body.classList.remove("loading");
  keep(route, page, status, loaded);
  planNextLoad(performance.now() - began);
  redraw();
  if (hasMoved) {
    scrollTo(0, 0);
    document.querySelector("main").focus({ preventScroll: true });
  }
}

function keep(route, page, status, loaded) {
  const isNew = !isShown(route);
  const isInterrupted =
    !isNew && !shown.error && (loaded.reason?.status === 0 || loaded.reason?.status >= 502);
  session.trouble = status.reason ?? (isInterrupted ? loaded.reason : null);
  session.status = status.value ?? session.status;
  if (status.value) setClock(status.value.now);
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

function planNextLoad(took) {
  const { page, data, error } = shown;
  const now = performance.now();
  const isUnfinished =
    session.trouble || (error ? error.status !== 404 : page?.isUnfinished?.(data));
  calmAt = now + Math.max(pause, Math.min(REST * took, LONGEST_REST));
  loadAt(
    heard.some(isConcerned) ? calmAt : Math.max(calmAt, now + (isUnfinished ? STEADY : LONGEST)),
  );
}
