// Why something waits, in the words of `framework why`.

import { h } from "../lib/dom.js";
import { capital, count, duration, resources, secondsBetween } from "../lib/format.js";
import { ownerLink } from "../lib/route.js";
import { teamOf } from "../lib/session.js";
import { badge } from "./figures.js";
import { notice } from "./layout.js";
import { rowLink } from "./lists.js";

const ONLY_FOR_COMMANDS = " (a change to the app needs --force)";
const REFUSALS = {
  UnfulfilledRole: "refused by role or quota",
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

/** The scheduler writes commands and keys between backticks. */
export const withCode = (text) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

/** It may begin with the name of the owner's team, which keeps its case. */
export function reasonText(why, owner) {
  if (!why) return null;
  return withCode(why.reason.startsWith(`${teamOf(owner)} `) ? why.reason : capital(why.reason));
}

export const cureText = (cure) =>
  cure && [h("b", "What would help: "), withCode(cure.replace(ONLY_FOR_COMMANDS, ""))];

export function whyNotice({ reason, cure, never }, ...actions) {
  const title = `${never ? "It cannot start on this cluster" : "Waiting"}: ${reason}`;
  return notice(never ? "bad" : "warn", withCode(title), cureText(cure), ...actions);
}

function wants({ count: tasks, arrayRuns, isGang, resources: each }) {
  const what = isGang ? `a gang of ${count(tasks, "task")}` : count(tasks, "task");
  const whole = arrayRuns ? `${count(arrayRuns, "run")} of an array, each ${what}` : what;
  return capital(`${whole}${tasks > 1 ? ", each" : ""} with ${resources(each)}`);
}

export function waitingCard(item) {
  const place = item.arrayRuns ? { array: item.id.split("/")[1] } : {};
  return h(
    "article.panel.waiting",
    { key: item.id },
    h(
      "header",
      h("h2", rowLink(ownerLink(item.id, place), item.id)),
      badge(item.never ? "cannot start" : item.delayed ? "delayed" : "waiting"),
      h("span.end", `${wants(item)}. Waiting for ${duration(secondsBetween(item.since))}.`),
    ),
    h("p.reason", reasonText(item, item.id)),
    item.cure && h("p.cure", cureText(item.cure)),
    h(
      "footer",
      Object.entries(item.refused).map(([reason, nodes]) =>
        h("span.tag", { title: reason }, `${count(nodes, "node")}: ${REFUSALS[reason] ?? reason}`),
      ),
    ),
  );
}
