// Lists of tasks.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NONE, date, when } from "../lib/format.js";
import { link, ownerLink } from "../lib/route.js";
import { mayChange } from "../lib/session.js";
import { ask, change } from "./dialogs.js";
import { badge } from "./figures.js";
import { devices } from "./gpus.js";
import { button, empty } from "./layout.js";
import { pagedTable, rowLink } from "./lists.js";

const LIVE = /STAGING|STARTING|RUNNING|KILLING|UNREACHABLE/;

export const isLive = (task) => LIVE.test(task.state);
export const ownerOf = (task) => task.jobId ?? task.appId;
export const shortId = (id) => id.match(/([0-9a-f]{8})-[0-9a-f-]{27}[^-]*$/)?.[1] ?? id;

/** Those of an app or a job, or the one with this id. The live ones come first, newest first. */
export async function loadTasks(of) {
  const { tasks } = await get("v2/tasks", { of, embed: "runs,details,ended" });
  return tasks.sort((a, b) => isLive(b) - isLive(a) || b.stagedAt.localeCompare(a.stagedAt));
}

export function taskBadge(task) {
  const isChecked = task.state === "TASK_RUNNING" && task.healthy !== null;
  return badge(isChecked ? (task.healthy ? "healthy" : "unhealthy") : task.state);
}

export async function kill(task) {
  const sure = await ask({
    title: `Kill task ${shortId(task.id)}?`,
    body: task.jobId
      ? `${task.rank === undefined ? "Its" : "Its whole gang ends. The"} run fails, unless it restarts on failure.`
      : "Another is launched in its place.",
    verb: "Kill",
    danger: true,
  });
  if (sure)
    change("The task is being killed", "POST", "v2/tasks/delete", { body: { ids: [task.id] } });
}

export const failedChecks = (task) =>
  task.healthCheckResults
    .filter((each) => !each.alive)
    .map((each) => each.lastFailureCause)
    .join("; ");

/** On a node's page, each task shows its owner in place of its node. `outdated` has tasks' ids. */
export function taskTable(tasks, query, { onNode, outdated } = {}) {
  if (!tasks.length)
    return empty("No tasks", onNode && "None of this framework's tasks runs here.");
  const where = onNode
    ? {
        title: "Of",
        sort: ownerOf,
        cell: (task) => h("a", { href: ownerLink(ownerOf(task)) }, ownerOf(task)),
      }
    : { title: "Node", sort: (task) => task.host, cell: nodeLink };
  const mayKill = (task) => isLive(task) && mayChange(ownerOf(task));
  const isOutdated = new Set(outdated);
  return pagedTable(
    [
      {
        title: "Task",
        cell: (task) => [
          rowLink(link("tasks", task.id), h("code", { title: task.id }, shortId(task.id))),
          task.rank !== undefined && h("span.tag", `rank ${task.rank}`),
        ],
      },
      {
        title: "State",
        sort: (task) => task.state,
        cell: (task) => [taskBadge(task), h("small.cause.wraps", failedChecks(task))],
      },
      !onNode && {
        title: outdated ? "Version" : "Run",
        sort: (task) => task.version,
        cell: (task) =>
          outdated
            ? [date(task.version), isOutdated.has(task.id) && h("small.caution", "outdated")]
            : h("code", task.runId),
      },
      where,
      tasks.some((task) => task.resources.gpus) && { title: "Devices", wide: true, cell: devices },
      { title: "Ports", cell: (task) => task.ports.join(", ") || NONE },
      { title: "Started", sort: (task) => task.stagedAt, cell: (task) => when(task.startedAt) },
      tasks.some(mayKill) && {
        title: "Actions",
        numeric: true,
        cell: (task) => mayKill(task) && button("Kill", () => kill(task), "small"),
      },
    ],
    tasks,
    query,
  );
}

export const nodeLink = (task) => h("a", { href: link("cluster", task.slaveId) }, task.host);
