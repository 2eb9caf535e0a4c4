// A task's stdout or stderr, as it is written.

import { h } from "../lib/dom.js";
import { variant } from "../lib/route.js";
import { redraw } from "../lib/screen.js";
import { Tail } from "../lib/tail.js";
import { empty } from "./layout.js";
import { menu, toolbar } from "./lists.js";
import { isLive, shortId } from "./tasks.js";

const STREAMS = ["stdout", "stderr"];
const MOST_CHOICES = 200;
const PAUSE = 1000; // logs stay on the agents, so the scheduler does not see them change

let tail = null;
let chosen = {}; // so that a newer task does not take the place of the one being read
let follows = true;

addEventListener("hashchange", () => (chosen = {}));
setInterval(() => {
  if (!document.hidden && document.querySelector(".log")) tail.update().then(redraw);
}, PAUSE);

/** Of the task that the query names, or else the first of `likely`. */
export async function loadLog(tasks, query, likely = tasks) {
  const place = JSON.stringify(query); // a load for an earlier address may end late
  const task = tasks.find((each) => each.id === (query.task ?? chosen[place])) ?? likely[0];
  if (!task) return null;
  const stream = STREAMS.includes(query.stream) ? query.stream : STREAMS[0];
  const wanted = new Tail(task.id, stream);
  if (tail?.address !== wanted.address) [tail, follows] = [wanted, true];
  chosen[place] = task.id;
  const log = { tasks, task, stream, tail };
  await log.tail.update();
  return log;
}

export function logView(log) {
  if (!log) return empty("No logs yet", "A task's output shows here once it has started.");
  const {
    tasks,
    task,
    stream,
    tail: { pieces, lastLine, trouble, isCut, address },
  } = log;
  tail = log.tail;
  const choices = [...new Set([...tasks.slice(0, MOST_CHOICES), task])].map((each) => [
    each.id,
    label(each),
  ]);
  const remark =
    trouble ?? (pieces.length || lastLine ? null : `Nothing has been written to ${stream}.`);
  return [
    toolbar(
      tasks.length > 1 && menu("Task", "task", choices, task.id),
      h(
        "nav.chips",
        { "aria-label": "Stream" },
        STREAMS.map((name) =>
          h(
            "a.chip",
            { href: variant({ stream: name, task: task.id }), "aria-current": name === stream },
            name,
          ),
        ),
      ),
      h("span.end", isLive(task) ? h("span.state.good", "Following") : "The task has ended"),
    ),
    h(
      "pre.log",
      {
        key: address,
        tabindex: 0,
        role: "region",
        "aria-label": stream,
        onscroll,
        after: keepAtEnd,
      },
      isCut && h("em", { key: "cut" }, `Earlier lines: framework task log ${task.id}\n`),
      pieces.map(({ start, text }) => h("span", { key: start }, text)),
      h("span", { key: "last" }, lastLine),
      remark && h("em", { key: "remark" }, remark),
    ),
  ];
}

function label(task) {
  const { id, runId, rank, host } = task;
  const name = `${runId ?? shortId(id)}${rank === undefined ? "" : `, rank ${rank},`}`;
  return `${name} on ${host}${isLive(task) ? "" : " (ended)"}`;
}

function onscroll({ target }) {
  follows = target.scrollHeight - target.scrollTop - target.clientHeight < 24;
}

function keepAtEnd(element) {
  if (follows) element.scrollTop = element.scrollHeight;
}
