// The recordings in an output.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NONE, baseName, bytes, number, timecode } from "../lib/format.js";
import { ANYTHING } from "../lib/live.js";
import { link, ownerLink } from "../lib/route.js";
import { session } from "../lib/session.js";
import { badge } from "./figures.js";
import { above, empty } from "./layout.js";
import { chips, noMatch, pageOf, pager, rowLink, search, table, toolbar } from "./lists.js";
import { decoders } from "./work.js";

export const lengthOf = ({ duration }) => (duration ? timecode(duration) : NONE);
export const decoderTags = ({ decoder }) => decoders(decoder?.split("+") ?? []);
export const recordingBadge = ({ status }) => badge(status ?? "failed");

// With no scheduler, there is one output and it is `of` no work.
export const followedWork = (of) =>
  of ? { work: [of], apps: [of], jobs: [of] } : { work: ANYTHING };

export function trailTo(of, tab) {
  if (of) return [above("video"), [of, ownerLink(of, { tab: tab === "cameras" ? tab : "video" })]];
  return [[baseName(session.status.output), link("video", "", { tab })]];
}

export function loadRecordings(of, query) {
  const failed = query.status === "failed";
  return get("v2/dashboard/recordings", { of, text: query.text, failed, page: pageOf(query) });
}

const nameColumn = (cell) => ({
  title: "Recording",
  wide: true,
  cell: (row) => [cell(row), h("small", row.recording), row.cause && h("small.cause", row.cause)],
});

/** Work makes its output only once it has found its inputs. */
function unwritten(work) {
  if (work?.progress.recordings || work?.summary) return null;
  if (work?.error) return empty("The work failed before it wrote anything");
  return empty(
    "No recording is finished yet",
    work
      ? "Each one shows here when its last frame is written."
      : "Nothing is at the output yet, or only the agents have that path.",
  );
}

/** If the output is out of reach, the summary of the `work` still has its failures. */
export function recordingsView(of, work, listed, query) {
  if (listed.trouble) {
    const failures = work?.summary?.failures ?? [];
    return [
      (listed.isAbsent && unwritten(work)) ||
        empty(
          "The recordings cannot be shown here",
          `${listed.trouble}. The work itself does not need it to.`,
        ),
      failures.length > 0 &&
        table(
          [nameColumn((row) => baseName(row.recording)), { title: "Status", cell: recordingBadge }],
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
      listed.unread > 0 && h("span.end", "Reading more…"),
    ),
    listed.total
      ? table(
          [
            nameColumn((row) => rowLink(link("video", row.key, { of }), baseName(row.recording))),
            { title: "Status", cell: recordingBadge },
            { title: "Decoder", cell: decoderTags },
            { title: "Length", numeric: true, cell: lengthOf },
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
