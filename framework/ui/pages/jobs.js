// Every job.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NONE, number, when } from "../lib/format.js";
import { ANYTHING, replaced } from "../lib/live.js";
import { link } from "../lib/route.js";
import { badge } from "../parts/figures.js";
import { empty, heading, newButton } from "../parts/layout.js";
import { matches, pagedTable, rowLink, search, toolbar } from "../parts/lists.js";

const lastEnd = ({ lastSuccessAt, lastFailureAt }) =>
  [lastSuccessAt ?? "", lastFailureAt ?? ""].sort()[1];

export function jobStatus({ isActive, hasTasks, schedules, history: past }) {
  if (isActive) return hasTasks ? "running" : "waiting";
  if (lastEnd(past)) return lastEnd(past) === past.lastFailureAt ? "failed" : "succeeded";
  return schedules[0]?.enabled ? "scheduled" : "never run";
}

const gpusOf = ({ gpus, gangSize }) => gpus * (gangSize ?? 1);

const past = (title, key) => ({
  title,
  numeric: true,
  sort: (job) => job.history[key],
  cell: (job) => number(job.history[key]),
});

const COLUMNS = [
  {
    title: "Job",
    wide: true,
    sort: (job) => job.id,
    cell: (job) => [
      rowLink(link("jobs", job.id), job.id),
      job.gangSize && h("span.tag", `gang of ${job.gangSize}`),
      h("small", job.description),
    ],
  },
  { title: "Status", sort: jobStatus, cell: (job) => badge(jobStatus(job)) },
  { title: "Schedule", cell: ({ schedules: [first] }) => (first ? schedule(first) : NONE) },
  {
    title: "Next run",
    sort: (job) => job.schedules[0]?.nextRunAt ?? "~",
    cell: (job) => when(job.schedules[0]?.nextRunAt),
  },
  {
    title: "Last run",
    sort: (job) => lastEnd(job.history),
    cell: (job) => when(lastEnd(job.history)),
  },
  past("Succeeded", "successCount"),
  past("Failed", "failureCount"),
  { title: "GPUs a run", numeric: true, sort: gpusOf, cell: (job) => gpusOf(job) || NONE },
];

function schedule({ cron, timezone, enabled }) {
  return [h("code", cron), !enabled && h("span.tag.warn", "off"), h("small", timezone)];
}

export const filtersItself = true;
export const follows = () => ({ jobs: ANYTHING });
export const isCostly = () => true;

const fetched = async (id) => (await get("v2/dashboard/jobs", { id })).jobs;
export const load = () => fetched();

export async function update(jobs, changed) {
  const ids = [...new Set(changed.map((id) => id.split("/")[0]))]; // a run stands for its job
  return replaced(jobs, ids, await fetched(ids));
}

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
