// Video work: its progress, its workers and its recordings.

import { get } from "../lib/api.js";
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
  timecode,
} from "../lib/format.js";
import { link } from "../lib/route.js";
import { badge, bar, tile } from "./figures.js";
import { empty, notice } from "./layout.js";
import { chips, noMatch, pageOf, pager, rowLink, search, table, toolbar } from "./lists.js";
import { shortId } from "./tasks.js";

const MOST_WORKERS = 100;

export const framesOf = (work) => work.summary?.frames ?? work.progress?.frames;
export const decodersOf = (work) => work.summary?.decoders ?? work.progress?.decoders ?? [];
export const paceOf = ({ crew }) =>
  crew?.length ? sum(crew, (each) => each.framesPerSecond ?? 0) : null;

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

export async function loadVideo(of, query) {
  const [{ work }, recordings] = await Promise.all([
    get("v2/dashboard/work", { of }),
    get("v2/dashboard/recordings", {
      of,
      text: query.text,
      failed: query.status === "failed",
      page: pageOf(query),
    }),
  ]);
  return { of, work, recordings };
}

export function videoView({ of, work, recordings }, query) {
  return [
    work.map(workView),
    h("h2.section", "Recordings"),
    recordingsView(of, work[0], recordings, query),
  ];
}

function workView(work) {
  const { text, bar: progressBar } = progressOf(work);
  const { warnings = [] } = work;
  const { doneBytes, totalBytes, recordings } = work.progress;
  const took =
    work.beganAt &&
    `${work.endedAt ? "took" : "running for"} ${duration(secondsBetween(work.beganAt, work.endedAt))}`;
  return h(
    "div",
    { key: work.id },
    work.error && notice("bad", "The work failed", work.error),
    warnings.length > 0 && notice("warn", count(warnings.length, "warning"), warnings.join("\n")),
    h(
      ".tiles",
      tile(
        "Progress",
        text,
        totalBytes > 0 && `${bytes(doneBytes)} of ${bytes(totalBytes)}`,
        progressBar,
      ),
      tile(
        "Frames",
        number(framesOf(work)),
        "",
        h("p", `from ${count(work.summary?.recordings ?? recordings, "recording")}`),
      ),
      tile("Frames/s", number(paceOf(work), 0), "", h("p", took)),
      tile("Workers", number(work.workers), "", h("p", decoders(decodersOf(work)))),
    ),
    work.crew.length > 0 && [
      h("h2.section", "Workers"),
      crewTable(work.crew.slice(0, MOST_WORKERS), totalBytes > 0 && doneBytes >= totalBytes),
    ],
  );
}

/** A worker that has caught up, as under `watch`, still names its last recording. */
function crewTable(crew, hasCaughtUp) {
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
    crew,
  );
}

const nameColumn = (cell) => ({
  title: "Recording",
  wide: true,
  cell: (row) => [
    cell(row),
    h("small", { class: row.cause && "cause" }, row.cause ?? row.recording),
  ],
});

function recordingsView(of, work, listed, query) {
  if (listed.trouble) {
    const failures = work?.summary?.failures ?? [];
    return [
      empty(
        "The recordings cannot be shown here",
        `${listed.trouble}. The work itself does not need it to.`,
      ),
      failures.length > 0 &&
        table(
          [nameColumn((row) => row.recording), { title: "Status", cell: () => badge("failed") }],
          failures,
          (row) => row.recording,
        ),
    ];
  }
  if (!listed.all)
    return empty(
      "No recording is finished yet",
      "Each one shows here when its last frame is written.",
    );
  return [
    toolbar(
      search("Search recordings"),
      chips(
        "status",
        [
          ["", listed.all],
          ["failed", listed.failed],
        ],
        query.status,
      ),
      listed.unread > 0 && h("span.end", `Reading ${number(listed.unread)} more…`),
    ),
    listed.total
      ? table(
          [
            nameColumn((row) => rowLink(link("video", row.key, { of }), baseName(row.recording))),
            { title: "Status", cell: (row) => badge(row.status ?? "failed") },
            { title: "Decoder", cell: (row) => decoders(row.decoder?.split("+") ?? []) },
            {
              title: "Length",
              numeric: true,
              cell: (row) => (row.duration ? timecode(row.duration) : NONE),
            },
            { title: "Frames", numeric: true, cell: (row) => number(row.rows) },
            { title: "Size", numeric: true, cell: (row) => bytes(row.bytes) },
          ],
          listed.recordings,
          (row) => row.key,
        )
      : noMatch(),
    pager(listed.total, query, listed.pageSize),
  ];
}
