// Video work: its progress and its workers.

import { h } from "../lib/dom.js";
import {
  NONE,
  baseName,
  bytes,
  count,
  duration,
  number,
  percent,
  secondsBetween,
  sum,
} from "../lib/format.js";
import { link } from "../lib/route.js";
import { badge, bar, tile } from "./figures.js";
import { notice } from "./layout.js";
import { rowLink, table } from "./lists.js";
import { shortId } from "./tasks.js";

const MOST_WORKERS = 100;

export const framesOf = (work) => work.summary?.frames ?? work.progress?.frames;
export const decodersOf = (work) => work.summary?.decoders ?? work.progress?.decoders ?? [];
export const paceOf = ({ workerTasks }) =>
  workerTasks?.some((each) => each.framesPerSecond != null)
    ? sum(workerTasks, (each) => each.framesPerSecond ?? 0)
    : null;

export function decoders(names) {
  return names.length
    ? names.map((name) => h("span.tag", { class: name === "nvdec" && "gpu" }, name.toUpperCase()))
    : NONE;
}

export function progressOf({ status, summary, progress: { doneBytes, totalBytes } }) {
  const [done, whole] = summary ? [1, 1] : [doneBytes, totalBytes];
  const text = percent(done, whole);
  return {
    text,
    bar: bar(
      `${text} done`,
      [[{ succeeded: "good", failed: "bad" }[status] ?? "busy", done]],
      whole,
    ),
  };
}

export function workView(work) {
  const { text, bar: progressBar } = progressOf(work);
  const { warnings } = work; // only some are kept, so they are not counted
  const { doneBytes, totalBytes, recordings } = work.progress;
  const read = totalBytes > 0 && `${bytes(doneBytes)} of ${bytes(totalBytes)}`;
  const took =
    work.beganAt &&
    `${work.endedAt ? "took" : "running for"} ${duration(secondsBetween(work.beganAt, work.endedAt))}`;
  return h(
    "div",
    { key: work.id },
    !work.id.startsWith("/") && h("h2.section", "Run", h("code", work.id.split("/")[1])),
    work.error && notice("bad", "The work failed", work.error),
    warnings.length > 0 && notice("warn", "Warnings", warnings.join("\n")),
    h(
      ".tiles",
      tile("Progress", text, "", progressBar, h("p", read)),
      tile(
        "Frames",
        number(framesOf(work)),
        "",
        h(
          "p",
          work.watch
            ? "in its output"
            : `from ${count(work.summary?.recordings ?? recordings, "recording")}`,
        ),
      ),
      tile("Frames/s", number(paceOf(work), 0), "", h("p", took)),
      tile("Workers", number(work.workers), "", h("p", decoders(decodersOf(work)))),
    ),
    work.workerTasks.length > 0 && [
      h("h2.section", "Workers"),
      workerTable(
        work.workerTasks.slice(0, MOST_WORKERS),
        totalBytes > 0 && doneBytes >= totalBytes,
      ),
    ],
  );
}

/** A worker that has caught up, as under `watch`, still names its last recording. */
function workerTable(workerTasks, hasCaughtUp) {
  return table(
    [
      {
        title: "Worker",
        cell: (each) => rowLink(link("tasks", each.id), h("code", shortId(each.id))),
      },
      { title: "State", cell: (each) => badge(each.state) },
      { title: "Node", cell: (each) => each.host },
      { title: "Decoder", cell: (each) => decoders(each.decoders) },
      {
        title: "Busy with",
        wide: true,
        cell: ({ recording }) =>
          recording && !hasCaughtUp ? h("span", { title: recording }, baseName(recording)) : NONE,
      },
      { title: "Frames/s", numeric: true, cell: (each) => number(each.framesPerSecond, 0) },
      { title: "Frames", numeric: true, cell: (each) => number(each.frames) },
    ],
    workerTasks,
  );
}
