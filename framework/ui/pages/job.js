// One job, with its runs.

import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, resources, when } from "../lib/format.js";
import { currentRoute, go, link } from "../lib/route.js";
import { mayChange } from "../lib/session.js";
import { configuration } from "../parts/configuration.js";
import { ask, change } from "../parts/dialogs.js";
import { badge } from "../parts/figures.js";
import { above, button, heading, linkButton } from "../parts/layout.js";
import { loadLog } from "../parts/logs.js";
import { loadArray, runsOf, runsView } from "../parts/runs.js";
import * as tabs from "../parts/tabs.js";
import { isLive, loadTasks } from "../parts/tasks.js";
import { whyNotice } from "../parts/why.js";
import { jobStatus } from "./jobs.js";

const LARGE_ARRAY = 500; // runs

const TABS = {
  runs: { load: loadArray, view: runsView },
  video: tabs.video,
  cameras: tabs.cameras,
  tasks: tabs.tasks,
  logs: { ...tabs.logs, load: loadRunsLog },
  configuration: { view: ({ definition }) => configuration(definition) },
};

export const follows = (data) => tabs.followed("jobs", data, data.why);
export const isCostly = ({ tab, loaded }) => tab === "runs" && loaded?.size > LARGE_ARRAY;
export const isUnfinished = tabs.isUnfinished;

export async function load({ id, query }) {
  const job = await get(path`v1/jobs/${id}`, { embed: "activeRuns,arrays,schedules,history" });
  const [{ why }, { jobs }, tasks] = await Promise.all([
    get(path`v2/why/${job.id}`),
    get("v2/dashboard/jobs", { id: job.id }),
    loadTasks(job.id),
  ]);
  const data = {
    definition: job,
    gangSize: jobs[0]?.gangSize,
    // An app may have the same name.
    why: why.find((each) => each.waiting && !each.id.startsWith("/")),
    tasks: tasks.filter((task) => task.jobId),
  };
  return tabs.loadTab(TABS, data, query);
}

export function view(data, route) {
  const { definition: job, gangSize, why } = data;
  const [schedule] = job.schedules;
  const [isActive, hasTasks] = [job.activeRuns, data.tasks.some(isLive)];
  return [
    heading(job.id, {
      trail: [above("jobs")],
      status: badge(jobStatus({ ...job, isActive, hasTasks })),
      about: [
        job.description && [job.description, h("br")],
        gangSize && `A gang of ${count(gangSize, "task")}, each with `,
        resources(job.run),
        schedule && [
          h("br"),
          h("code", schedule.cron),
          ` ${schedule.timezone}, `,
          schedule.nextRunAt ? ["next ", when(schedule.nextRunAt)] : "off",
        ],
      ],
      actions: mayChange(job.id) && [
        button("Run now", () => runNow(job), "primary"),
        linkButton("Edit", link("editor", "", { job: job.id })),
        linkButton("Duplicate", link("editor", "", { copy: job.id })),
        button("Remove", () => remove(job), "danger"),
      ],
    }),
    why && whyNotice(why),
    tabs.tabbed(TABS, data, route),
  ];
}

/** Those of the latest run, even while it has no task yet: an earlier one's would pass for them. */
function loadRunsLog({ definition: job, tasks }, query) {
  const run = query.run ?? runsOf(job)[0]?.id;
  const own = tasks.filter(({ runId }) => runId === run || runId.startsWith(`${run}-`)); // an array's
  return loadLog(
    tasks,
    query,
    own.toSorted((a, b) => isLive(b) - isLive(a) || a.rank - b.rank),
  );
}

async function runNow({ id }) {
  const reply = await change(`Started a run of ${id}`, "POST", path`v1/jobs/${id}/runs`);
  if (reply && currentRoute().query.tab === "logs")
    go(link("jobs", id, { tab: "logs", run: (await reply.json()).id }));
}

async function remove({ id }) {
  const body = "Its active runs are stopped, and its history is lost. This cannot be undone.";
  const sure = await ask({ title: `Remove ${id}?`, body, verb: "Remove", danger: true });
  if (
    sure &&
    (await change(`Removed ${id}`, "DELETE", path`v1/jobs/${id}`, {
      query: { stopCurrentJobRuns: true },
    }))
  )
    go(link("jobs"));
}
