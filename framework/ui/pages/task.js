// One task, with its logs.

import { Refusal } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { date, resources, when } from "../lib/format.js";
import { ownerLink } from "../lib/route.js";
import { mayChange } from "../lib/session.js";
import { devices } from "../parts/gpus.js";
import { above, button, facts, heading, panel } from "../parts/layout.js";
import { loadLog, logView } from "../parts/logs.js";
import {
  failedChecks,
  isLive,
  kill,
  loadTasks,
  nodeLink,
  ownerOf,
  shortId,
  taskBadge,
} from "../parts/tasks.js";

export const follows = ({ task }) => ({ tasks: [task.id] });

export async function load({ id, query }) {
  const task = (await loadTasks(id)).find((each) => each.id === id);
  if (!task)
    throw new Refusal(404, { message: `Task '${id}' is not running, and did not end lately` });
  return { task, log: mayChange(ownerOf(task)) && (await loadLog([task], query)) };
}

export function view({ task, log }) {
  const owner = ownerOf(task);
  return [
    heading(`Task ${shortId(task.id)}`, {
      trail: [above(task.jobId ? "jobs" : "apps"), [owner, ownerLink(owner)]],
      status: taskBadge(task),
      actions: isLive(task) && mayChange(owner) && button("Kill", () => kill(task), "danger"),
    }),
    panel(
      "Details",
      facts([
        ["Id", h("code", task.id)],
        ["Run", task.runId && h("code", task.runId)],
        ["Rank", task.rank],
        ["Node", nodeLink(task)],
        ["Resources", resources(task.resources)],
        ["Devices", devices(task)],
        ["Ports", task.ports.join(", ")],
        ["Addresses", task.ipAddresses.map((each) => each.ipAddress).join(", ")],
        ["Started", task.startedAt && when(task.startedAt)],
        ["Version", date(task.version)],
        ["Failed checks", failedChecks(task)],
      ]),
    ),
    log && logView(log),
  ];
}
