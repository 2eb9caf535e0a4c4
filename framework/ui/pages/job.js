// One job, with its runs.

import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, number, resources, secondsBetween, when } from "../lib/format.js";
import { go, link } from "../lib/route.js";
import { mayChange } from "../lib/screen.js";
import { configuration } from "../parts/configuration.js";
import { ask, change } from "../parts/dialogs.js";
import { badge } from "../parts/figures.js";
import { above, button, empty, heading } from "../parts/layout.js";
import { pagedTable } from "../parts/lists.js";
import * as tabs from "../parts/tabs.js";
import { loadTasks } from "../parts/tasks.js";
import { whyNotice } from "../parts/why.js";
import { jobStatus } from "./jobs.js";

const ACTIVE = {
  INITIAL: "waiting",
  STARTING: "starting",
  ACTIVE: "running",
  SUCCESS: "succeeded",
  FAILED: "failed",
};

const TABS = {
  runs: { view: runsView },
  video: tabs.video,
  tasks: tabs.tasks,
  logs: tabs.logs,
  configuration: { view: ({ definition }) => configuration(definition) },
};

export const follows = (data) => tabs.followed("jobs", data, data.why);
export const isUnfinished = tabs.isUnfinished;

export async function load({ id, query }) {
  const job = await get(path`v1/jobs/${id}`, { embed: "activeRuns,schedules,history" });
  const [{ why }, tasks] = await Promise.all([get(path`v2/why/${job.id}`), loadTasks(job.id)]);
  const data = {
    definition: job,
    // An app may have the same name.
    why: why.find((each) => each.waiting && !each.id.startsWith("/")),
    tasks: tasks.filter((task) => task.jobId),
  };
  return tabs.loadTab(TABS, data, query);
}

export function view(data, route) {
  const { definition: job, why } = data;
  const [schedule] = job.schedules;
  return [
    heading(job.id, {
      trail: [above("jobs")],
      status: badge(jobStatus(job)),
      about: [
        job.description && `${job.description} · `,
        resources(job.run),
        schedule && [
          " · ",
          h("code", schedule.cron),
          ` ${schedule.timezone}, `,
          schedule.nextRunAt ? ["next ", when(schedule.nextRunAt)] : "off",
        ],
      ],
      actions: [
        button(
          "Run now",
          () => change(`Started a run of ${job.id}`, "POST", path`v1/jobs/${job.id}/runs`),
          "primary",
        ),
        h("a.button", { href: link("editor", "", { job: job.id }) }, "Edit"),
        button("Remove", () => remove(job), "danger"),
      ],
    }),
    why && whyNotice(why),
    tabs.tabbed(TABS, data, route),
  ];
}

function runsView({ definition: job, tasks }, query) {
  const { successfulFinishedRuns, failedFinishedRuns, successCount, failureCount } = job.history;
  const runs = [
    ...(job.activeRuns ?? []).map((run) => ({ ...run, state: ACTIVE[run.status] })),
    ...successfulFinishedRuns.map((run) => ({ ...run, state: "succeeded" })),
    ...failedFinishedRuns.map((run) => ({ ...run, state: "failed" })),
    ...(job.history.unknownFinishedRuns ?? []).map((run) => ({ ...run, state: "unknown" })),
  ].sort((a, b) => b.createdAt.localeCompare(a.createdAt));
  if (!runs.length) return empty("It has not run yet");
  const took = (run) => secondsBetween(run.createdAt, run.finishedAt);
  function actions(run) {
    const task = tasks.find((each) => each.runId === run.id);
    return h(
      ".actions",
      task &&
        h("a.button.small", { href: link("jobs", job.id, { tab: "logs", task: task.id }) }, "Logs"),
      !run.finishedAt && button("Stop", () => stop(job, run), "small"),
    );
  }
  return [
    pagedTable(
      [
        {
          title: "Run",
          wide: true,
          cell: (run) => [h("code", run.id), h("small.cause", run.error)],
        },
        { title: "Status", sort: (run) => run.state, cell: (run) => badge(run.state) },
        { title: "Began", sort: (run) => run.createdAt, cell: (run) => when(run.createdAt) },
        { title: "Took", numeric: true, sort: took, cell: (run) => duration(took(run)) },
        mayChange() && { title: "Actions", numeric: true, cell: actions },
      ],
      runs,
      query,
    ),
    h(
      "p.about",
      `In all, ${number(successCount)} succeeded and ${number(failureCount)} failed. The latest of each are kept.`,
    ),
  ];
}

async function stop(job, run) {
  if (
    await ask({
      title: `Stop run ${run.id}?`,
      body: "Its tasks are killed, and it counts as failed.",
      verb: "Stop",
      danger: true,
    })
  ) {
    change("The run is being stopped", "POST", path`v1/jobs/${job.id}/runs/${run.id}/actions/stop`);
  }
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
