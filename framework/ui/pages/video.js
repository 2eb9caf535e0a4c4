// All video work.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NONE, number } from "../lib/format.js";
import { ANYTHING } from "../lib/live.js";
import { ownerLink } from "../lib/route.js";
import { badge } from "../parts/figures.js";
import { empty, heading, newButton } from "../parts/layout.js";
import { matches, pagedTable, rowLink, search, toolbar } from "../parts/lists.js";
import { decoders, decodersOf, framesOf, paceOf, progressOf } from "../parts/work.js";

const MOST_WARNINGS = 2; // its own page has the others that are kept

const amount = (title, of) => ({
  title,
  numeric: true,
  sort: (work) => of(work) ?? -1,
  cell: (work) => number(of(work), 0),
});

const COLUMNS = [
  { title: "Work", wide: true, sort: (work) => work.id, cell: name },
  { title: "Status", sort: (work) => work.status, cell: (work) => badge(work.status) },
  { title: "Progress", cell: progress },
  { title: "Decoder", cell: (work) => decoders(decodersOf(work)) },
  amount("Workers", (work) => work.workers),
  amount("Frames/s", paceOf),
  amount("Frames", framesOf),
];

function name({ id, output, error, warnings = [] }) {
  return [
    rowLink(ownerLink(id, { tab: "video" }), id),
    h("small", { class: error && "cause" }, error ?? output ?? NONE),
    warnings.slice(0, MOST_WARNINGS).map((warning) => h("small.caution", warning)),
    warnings.length > MOST_WARNINGS && h("small.caution", "and more"),
  ];
}

function progress(work) {
  if (!work.progress) return NONE; // a job between its runs
  const { bar, text } = progressOf(work);
  return h(".gauge", bar, text);
}

export const filtersItself = true;
export const follows = () => ({ work: ANYTHING, apps: ANYTHING, jobs: ANYTHING });

export async function load() {
  const { work, resting } = await get("v2/dashboard/work");
  return [...work, ...resting];
}

export function view(work, { query }) {
  const top = heading("Video", {
    about: "Recordings on their way into frames tables.",
    actions: newButton("video work"),
  });
  if (!work.length)
    return [
      top,
      empty(
        "No video work yet",
        "It is an app or a job with a video object in place of a command.",
      ),
    ];
  const found = work.filter((each) => matches(query, each.id, each.output));
  return [top, toolbar(search("Search video work")), pagedTable(COLUMNS, found, query)];
}
