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
  const hours = figures.gpuHours(use.usage, "gpuSeconds");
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
      tile("GPU-hours", number(hours, 1), "", h("p", hours > 0 && idleness(use.usage))),
    ),
    h(
      "section.panel",
      h("header", h("h2", "GPUs held, on average"), h("span.end", figures.spanMenu(query))),
      figures.useChart(use, standing),
      figures.keyOf(
        ["used", "Busy"],
        ["idle", "Idle"],
        ["unmeasured", "Not measured"],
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

/** GPUs with no readings may have been busy or idle, so they must not pass for busy. */
function idleness(usage) {
  const [held, idle, unmeasured] = ["gpuSeconds", "idleGpuSeconds", "unmeasuredGpuSeconds"].map(
    (key) => figures.gpuHours(usage, key),
  );
  if (unmeasured > 0.995 * held) return "Not measured";
  const rest = unmeasured < 0.005 * held ? "" : `, ${percent(unmeasured, held)} not measured`;
  return `${percent(idle, held)} idle${rest}`;
}

function largest(title, key, { usage }) {
  const columns = [
    { title, wide: true, cell: (each) => each[key] ?? h("small", "Not known") },
    { title: "GPU-hours", numeric: true, cell: (each) => number(each.gpuSeconds / 3600, 1) },
    { title: "Use", numeric: true, cell: (each) => idleness([each]) },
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
