// The event stream. An event has, for each topic that has changed, the ids that have.

import { address } from "./api.js";

const EVENT = "dashboard_event";
const RETRY = 2000;
const LONGEST_LIST = 2500; // characters of ids, which must fit in an address

/** In place of all the topics, or of all the ids of one. */
export const ANYTHING = null;

/** `followed` is shaped as `changes`. A job's id also stands for its runs, which are JOB/RUN. */
export function concerns(changes, followed) {
  if (changes === ANYTHING || followed === ANYTHING) return true;
  return Object.entries(followed).some(([topic, ids]) => {
    const changed = changes[topic];
    if (changed === undefined) return false;
    if (changed === ANYTHING || ids === ANYTHING) return true;
    return changed.some((id) => ids.includes(id) || ids.includes(id.split("/")[0]));
  });
}

/** Those of the `followed` topics in all these events, or ANYTHING if they are too many to name. */
export function changedIds(events, followed) {
  if (events.includes(ANYTHING)) return ANYTHING;
  const lists = events.flatMap((changes) => Object.keys(followed).map((topic) => changes[topic]));
  if (lists.includes(ANYTHING)) return ANYTHING;
  const ids = [...new Set(lists.filter(Boolean).flat())];
  return ids.join("&id=").length > LONGEST_LIST ? ANYTHING : ids;
}

/** `rows`, with `fresh` in place of those that have these ids, in the order of their ids. */
export function replaced(rows, ids, fresh) {
  const stale = new Set(ids);
  return [...rows.filter((row) => !stale.has(row.id)), ...fresh].sort((a, b) =>
    a.id > b.id ? 1 : -1,
  );
}

/** Returns a function that stops it. */
export function follow(onChanges) {
  let source, retry;

  function disconnect() {
    source?.close();
    clearTimeout(retry);
  }

  // A browser has six connections to a host, so hidden tabs must not each keep one.
  function connect() {
    disconnect();
    if (document.hidden) return;
    source = new EventSource(address("v2/events", { event_type: EVENT }));
    source.addEventListener(EVENT, ({ data }) => onChanges(JSON.parse(data).changed));
    source.onopen = () => onChanges(ANYTHING); // there is no replay
    source.onerror = () => {
      source.close(); // by itself it would give up at a proxy's first 502
      retry = setTimeout(connect, RETRY);
      onChanges(ANYTHING);
    };
  }

  document.addEventListener("visibilitychange", connect);
  connect();
  return () => {
    document.removeEventListener("visibilitychange", connect);
    disconnect();
  };
}
