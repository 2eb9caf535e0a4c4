// A job's runs. A gang and an array are each one row, which leads to its members.

import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NONE, count, duration, number, secondsBetween, when } from "../lib/format.js";
import { link } from "../lib/route.js";
import { mayChange } from "../lib/session.js";
import { ask, change } from "./dialogs.js";
import { badge, bar } from "./figures.js";
import { button, empty } from "./layout.js";
import { chips, pagedTable, rowLink, toolbar } from "./lists.js";

const STATES = {
  INITIAL: "waiting",
  WAITING: "waiting",
  STARTING: "starting",
  ACTIVE: "running",
  RUNNING: "running",
  SUCCESS: "succeeded",
  FAILED: "failed",
  CANCELLED: "cancelled",
};

function fromArray(array) {
  const { id, status, createdAt, completedAt, counts } = array;
  const state = status === "ACTIVE" && !counts.running ? "waiting" : STATES[status];
  return { id, state, createdAt, finishedAt: completedAt, whole: array };
}

/** Newest first. */
export function runsOf({ activeRuns = [], arrays, history }) {
  const as = (state, runs = []) => runs.map((run) => ({ ...run, state }));
  const plain = [
    ...activeRuns.map((run) => ({ ...run, state: STATES[run.status] })),
    ...as("succeeded", history.successfulFinishedRuns),
    ...as("failed", history.failedFinishedRuns),
    ...as("unknown", history.unknownFinishedRuns),
  ].filter((run) => !run.array && !arrays.some((array) => array.id === run.id));
  return [...plain, ...arrays.map(fromArray)].sort((a, b) =>
    b.createdAt.localeCompare(a.createdAt),
  );
}

export const loadArray = ({ definition: job }, query) =>
  query.array && get(path`v1/jobs/${job.id}/arrays/${query.array}`, { embed: "runs" });

export function runsView({ definition: job, tasks, loaded: array }, query) {
  if (array) return arrayView(job, array, query);
  const { successCount, failureCount } = job.history;
  const runs = runsOf(job);
  if (!runs.length) return empty("It has not run yet");
  const took = (run) => secondsBetween(run.createdAt, run.finishedAt);
  const logs = (run) =>
    tasks.some((task) => task.runId === run.id) &&
    h("a.button.small", { href: link("jobs", job.id, { tab: "logs", run: run.id }) }, "Logs");
  return [
    pagedTable(
      [
        { title: "Run", wide: true, cell: (run) => name(job, run) },
        { title: "Status", sort: (run) => run.state, cell: (run) => badge(run.state) },
        { title: "Began", sort: (run) => run.createdAt, cell: (run) => when(run.createdAt) },
        { title: "Took", numeric: true, sort: took, cell: (run) => duration(took(run)) },
        mayChange(job.id) && {
          title: "Actions",
          numeric: true,
          cell: (run) => h(".actions", logs(run), buttons(job, run)),
        },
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

function name(job, { id, error, gang, whole }) {
  if (!whole) return [h("code", id), h("small.cause", error), gang && members(gang)];
  return [
    rowLink(link("jobs", job.id, { array: id }), h("code", id)),
    h("span.tag", `array of ${number(whole.size)}`),
    arrayProgress(whole),
  ];
}

function members({ size, members }) {
  const member = ({ rank, taskId, host, status }) =>
    h(
      "li",
      { key: rank },
      h("a", { href: link("tasks", taskId) }, `Rank ${rank}`),
      h("span", host),
      badge(status),
    );
  return h(
    "details.members",
    h("summary", `A gang of ${count(size, "task")}`),
    members.length ? h("ul", members.map(member)) : h("small", "They start when all have room."),
  );
}

function arrayProgress({ counts, size }) {
  const text = Object.entries(counts)
    .filter(([, amount]) => amount)
    .map(([state, amount]) => `${number(amount)} ${state}`)
    .join(" · ");
  const parts = [
    ["good", counts.succeeded],
    ["bad", counts.failed],
    ["busy", counts.running],
  ];
  return h(".array", bar(text, parts, size), h("small", text));
}

function arrayView(job, array, query) {
  const [whole, runs] = [fromArray(array), array.runs];
  const having = (state) => runs.filter((run) => !state || STATES[run.status] === state);
  const states = ["", ...Object.keys(array.counts)].map((each) => [each, having(each).length]);
  const index = ({ index, taskId }) => (taskId ? rowLink(link("tasks", taskId), index) : index);
  const took = (run) => (run.startedAt ? secondsBetween(run.startedAt, run.completedAt) : -1);
  return [
    h(
      "section.panel",
      h(
        "header",
        h("h2", "Array ", h("code", array.id)),
        badge(whole.state),
        h(
          "span.end",
          `Indexes ${array.indexes}`,
          array.maxParallel && `, ${number(array.maxParallel)} at a time`,
        ),
        mayChange(job.id) && buttons(job, whole),
      ),
      arrayProgress(array),
    ),
    toolbar(chips("status", states, query.status)),
    pagedTable(
      [
        { title: "Index", sort: (run) => run.index, cell: index },
        { title: "Status", cell: (run) => badge(STATES[run.status]) },
        { title: "Node", sort: (run) => run.host ?? "", cell: (run) => run.host ?? NONE },
        { title: "Began", cell: (run) => when(run.startedAt) },
        array.counts.failed > 0 && {
          title: "Error",
          wide: true,
          cell: (run) => h("span.cause", run.error),
        },
        {
          title: "Took",
          numeric: true,
          sort: took,
          cell: (run) => (run.startedAt ? duration(took(run)) : NONE),
        },
      ],
      having(query.status),
      query,
      (run) => run.index,
    ),
  ];
}

function buttons(job, { id, finishedAt, state, whole }) {
  const actions = path`v1/jobs/${job.id}/${whole ? "arrays" : "runs"}/${id}/actions`;
  async function stop() {
    const [what, body] = whole
      ? ["array", "Its started runs are killed and count as failed, and the rest are cancelled."]
      : ["run", "Its tasks are killed, and it counts as failed."];
    if (await ask({ title: `Stop ${what} ${id}?`, body, verb: "Stop", danger: true }))
      change(`The ${what} is being stopped`, "POST", `${actions}/stop`);
  }
  async function retry() {
    const left = count(whole.size - whole.counts.succeeded, "run");
    const body = `This starts the ${left} that did not succeed, as the job is now defined.`;
    if (await ask({ title: `Retry array ${id}?`, body, verb: "Retry" }))
      change("The array is being retried", "POST", `${actions}/retry`);
  }
  if (!finishedAt) return button("Stop", stop, "small");
  return whole && state === "failed" && button("Retry", retry, "small");
}
