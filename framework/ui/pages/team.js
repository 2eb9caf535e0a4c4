// One team: its GPUs against its quota, its use over time, and what of it waits.

import { get, path, unlessGone } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, number, percent } from "../lib/format.js";
import { ANYTHING } from "../lib/live.js";
import { isAdmin } from "../lib/session.js";
import { ask, change } from "../parts/dialogs.js";
import { tile } from "../parts/figures.js";
import { above, button, heading } from "../parts/layout.js";
import { pageOf, pager, table } from "../parts/lists.js";
import * as figures from "../parts/teams.js";
import { waitingCard } from "../parts/why.js";

const MOST_USERS = 10;

export const isCostly = () => true;

export function follows({ standing, queue }) {
  return { teams: [standing.team], waiting: ANYTHING, why: queue.waiting.map((each) => each.id) };
}

export async function load({ id: team, query }) {
  const [standing, queue, use, byApp, byUser] = await Promise.all([
    get(path`v2/quotas/${team}`).catch(unlessGone),
    get("v2/dashboard/waiting", { team, page: pageOf(query) }),
    ...[null, "app", "user"].map((by) => figures.loadUse(query, { team, by })),
  ]);
  return { standing: standing ?? { team, ...figures.NO_QUOTA }, queue, use, byApp, byUser };
}

export function view({ standing, queue, use, byApp, byUser }, { query }) {
  const { team, gpus, limit, heldGpus, borrowedGpus, waitingGpus, waitingTasks } = standing;
  const [hours, idle] = ["gpuSeconds", "idleGpuSeconds"].map((key) =>
    figures.gpuHours(use.usage, key),
  );
  return [
    heading(team, {
      trail: [above("teams")],
      about: bounds(standing),
      actions: isAdmin() && button("Set quota", () => setQuota(standing)),
    }),
    h(
      ".tiles.with-gpus",
      tile(
        "GPUs held",
        number(heldGpus),
        gpus !== null && `of ${number(gpus)} guaranteed`,
        figures.quotaBar(standing, figures.scaleOf(standing)),
        h("p", borrowedGpus > 0 && `${number(borrowedGpus)} borrowed, which may be taken back`),
      ),
      tile(
        "GPUs waited for",
        number(waitingGpus),
        "",
        h("p", `by ${count(waitingTasks ?? 0, "task")}`),
      ),
      tile("GPU-hours", number(hours, 1), "", h("p", `${percent(idle, hours)} idle`)),
    ),
    h(
      "section.panel",
      h("header", h("h2", "GPUs held, on average"), h("span.end", figures.spanMenu(query))),
      figures.useChart(use, standing),
      figures.keyOf(
        ["used", "Busy"],
        ["idle", "Idle"],
        ...(gpus === null ? [] : [["level guarantee", "Guarantee"]]),
        ...(limit === null ? [] : [["level limit", "Limit"]]),
      ),
    ),
    hours > 0 &&
      h(".columns", largest("App or job", "app", byApp), largest("User", "user", byUser)),
    queue.total > 0 && [
      h("h2.section", "Waiting"),
      queue.waiting.map(waitingCard),
      pager(queue.total, query, queue.pageSize),
    ],
  ];
}

function bounds({ gpus, limit, weight = 1, maxPriority = null }) {
  return [
    gpus === null ? "No guarantee" : `A guarantee of ${count(gpus, "GPU")}`,
    limit === null ? "no limit" : `a limit of ${count(limit, "GPU")}`,
    weight !== 1 && `weight ${number(weight)}`,
    maxPriority !== null && `priority up to ${maxPriority}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

function largest(title, key, { usage }) {
  const columns = [
    { title, wide: true, cell: (each) => each[key] ?? h("small", "Not known") },
    { title: "GPU-hours", numeric: true, cell: (each) => number(each.gpuSeconds / 3600, 1) },
    { title: "Idle", numeric: true, cell: (each) => percent(each.idleGpuSeconds, each.gpuSeconds) },
  ];
  return h(
    "div",
    table(columns, usage.slice(0, MOST_USERS), (each) => each[key]),
  );
}

async function setQuota({ team, gpus, limit }) {
  const field = (label, name, value) =>
    h("label.field", label, h("input", { name, type: "number", min: 0, value: `${value ?? ""}` }));
  const body = [
    field("Guarantee", "gpus", gpus),
    field("Limit", "limit", limit),
    h("p", "In GPUs. Leave one empty to have none. No task is ended to meet a limit."),
  ];
  const answer = await ask({ title: `Quota of ${team}`, body, verb: "Save" });
  if (!answer) return;
  const read = (text) => (text === "" ? null : Number(text));
  change(`Set the quota of ${team}`, "PUT", path`v2/quotas/${team}`, {
    body: { gpus: read(answer.gpus), limit: read(answer.limit) },
  });
}
