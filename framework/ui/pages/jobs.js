// Every job.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NONE, number, when } from "../lib/format.js";
import { ANYTHING } from "../lib/live.js";
import { link } from "../lib/route.js";
import { badge } from "../parts/figures.js";
import { empty, heading, newButton } from "../parts/layout.js";
import { matches, pagedTable, rowLink, search, toolbar } from "../parts/lists.js";

const lastEnd = ({ lastSuccessAt, lastFailureAt }) =>
  [lastSuccessAt ?? "", lastFailureAt ?? ""].sort()[1];

export function jobStatus({ activeRuns, schedules, history, historySummary: past = history }) {
  if (activeRuns)
    return activeRuns.every((run) => run.status === "INITIAL") ? "waiting" : "running";
  if (lastEnd(past)) return lastEnd(past) === past.lastFailureAt ? "failed" : "succeeded";
  return schedules[0]?.enabled ? "scheduled" : "never run";
}

const past = (title, key) => ({
  title,
  numeric: true,
  sort: (job) => job.historySummary[key],
  cell: (job) => number(job.historySummary[key]),
});

const COLUMNS = [
  {
    title: "Job",
    wide: true,
    sort: (job) => job.id,
    cell: (job) => [rowLink(link("jobs", job.id), job.id), h("small", job.description)],
  },
  { title: "Status", sort: jobStatus, cell: (job) => badge(jobStatus(job)) },
  { title: "Schedule", cell: ({ schedules: [first] }) => (first ? h("code", first.cron) : NONE) },
  {
    title: "Next run",
    sort: (job) => job.schedules[0]?.nextRunAt ?? "~",
    cell: (job) => when(job.schedules[0]?.nextRunAt),
  },
  {
    title: "Last run",
    sort: (job) => lastEnd(job.historySummary),
    cell: (job) => when(lastEnd(job.historySummary)),
  },
  past("Succeeded", "successCount"),
  past("Failed", "failureCount"),
  {
    title: "GPUs",
    numeric: true,
    sort: (job) => job.run.gpus ?? 0,
    cell: (job) => job.run.gpus || NONE,
  },
];

export const filtersItself = true;
export const follows = () => ({ jobs: ANYTHING });
export const load = () => get("v1/jobs", { embed: "activeRuns,schedules,historySummary" });

export function view(jobs, { query }) {
  const top = heading("Jobs", { actions: newButton("job") });
  if (!jobs.length)
    return [
      top,
      empty(
        "No jobs yet",
        "A job runs to its end, on a schedule or when asked. Metronome's JSON works as it is.",
      ),
    ];
  const found = jobs.filter((job) => matches(query, job.id, job.description));
  return [top, toolbar(search("Search jobs")), pagedTable(COLUMNS, found, query)];
}
