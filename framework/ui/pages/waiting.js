// What waits to be launched, why, and what would help.

import { get } from "../lib/api.js";
import { ANYTHING } from "../lib/live.js";
import { empty, heading } from "../parts/layout.js";
import { noMatch, pageOf, pager, search, toolbar } from "../parts/lists.js";
import { waitingCard } from "../parts/why.js";

export const isCostly = () => true;

export function follows({ waiting }) {
  const ids = waiting.map((item) => item.id);
  return { waiting: ANYTHING, nodes: ANYTHING, why: ids, apps: ids, jobs: ids };
}

export const isUnfinished = ({ waiting }) => waiting.some((item) => item.delayed); // it counts down
export const load = ({ query }) =>
  get("v2/dashboard/waiting", { text: query.text, page: pageOf(query) });

export function view({ waiting, total, pageSize }, { query }) {
  const top = heading("Waiting", {
    about: "Apps, runs and arrays that want more tasks than they have, longest first.",
  });
  if (!total && !query.text)
    return [
      top,
      empty("Nothing is waiting", "Every app and every run has the tasks that it wants."),
    ];
  return [
    top,
    toolbar(search("Search waiting work")),
    total ? waiting.map(waitingCard) : noMatch(),
    pager(total, query, pageSize),
  ];
}
