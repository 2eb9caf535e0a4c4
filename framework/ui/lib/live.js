// The event stream. An event has, for each topic that has changed, the ids that have.

import { address } from "./api.js";

const EVENT = "dashboard_event";
const RETRY = 2000;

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

export function follow(onChanges) {
  let source, retry;

  // A browser has six connections to a host, so hidden tabs must not each keep one.
  function connect() {
    source?.close();
    clearTimeout(retry);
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
}
