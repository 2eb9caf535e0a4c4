// What waits to be launched, why, and what would help.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { capital, count, duration, resources, secondsBetween } from "../lib/format.js";
import { ANYTHING } from "../lib/live.js";
import { ownerLink } from "../lib/route.js";
import { badge } from "../parts/figures.js";
import { empty, heading } from "../parts/layout.js";
import { noMatch, pageOf, pager, rowLink, search, toolbar } from "../parts/lists.js";
import { cureText } from "../parts/why.js";

const REFUSALS = {
  UnfulfilledRole: "wrong role",
  UnfulfilledConstraint: "constraint not met",
  NoCorrespondingReservationFound: "its reservation is elsewhere",
  AgentMaintenance: "in maintenance",
  InsufficientCpus: "too few CPUs",
  InsufficientMemory: "too little memory",
  InsufficientDisk: "too little disk",
  InsufficientGpus: "too few GPUs",
  InsufficientPorts: "ports taken",
  DeclinedScarceResources: "kept for GPU work",
};

export function follows({ waiting }) {
  const ids = waiting.map((item) => item.id);
  return { waiting: ANYTHING, nodes: ANYTHING, why: ids, apps: ids, jobs: ids };
}

export const isUnfinished = ({ waiting }) => waiting.some((item) => item.delayed); // it counts down
export const load = ({ query }) =>
  get("v2/dashboard/waiting", { text: query.text, page: pageOf(query) });

export function view({ waiting, total, pageSize }, { query }) {
  const top = heading("Waiting", {
    about: "Apps and runs that want more tasks than they have, longest first.",
  });
  if (!total && !query.text)
    return [
      top,
      empty("Nothing is waiting", "Every app and every run has the tasks that it wants."),
    ];
  return [
    top,
    toolbar(search("Search waiting work")),
    total ? waiting.map(card) : noMatch(),
    pager(total, query, pageSize),
  ];
}

function card(item) {
  const wants = `${count(item.count, "task")}, ${item.count > 1 ? "each " : ""}with ${resources(item.resources)}`;
  return h(
    "article.panel.waiting",
    { key: item.id },
    h(
      "header",
      h("h2", rowLink(ownerLink(item.id), item.id)),
      item.never
        ? h("span.badge.state.bad", "Cannot start")
        : badge(item.delayed ? "delayed" : "waiting"),
      h("span.end", `${wants}. Waiting for ${duration(secondsBetween(item.since))}.`),
    ),
    h("p.reason", capital(item.reason)),
    item.cure && h("p.cure", cureText(item.cure)),
    h(
      "footer",
      Object.entries(item.refused).map(([reason, nodes]) =>
        h("span.tag", { title: reason }, `${count(nodes, "node")}: ${REFUSALS[reason] ?? reason}`),
      ),
    ),
  );
}
