// Every team's GPUs.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NONE, number } from "../lib/format.js";
import { ANYTHING } from "../lib/live.js";
import { link } from "../lib/route.js";
import { empty, heading } from "../parts/layout.js";
import { matches, pagedTable, rowLink, search, toolbar } from "../parts/lists.js";
import * as figures from "../parts/teams.js";

export const isCostly = () => true;
export const follows = () => ({ teams: ANYTHING, waiting: ANYTHING });

export async function load({ query }) {
  const [{ quotas }, use] = await Promise.all([get("v2/quotas"), figures.loadUse(query, {})]);
  const past = Map.groupBy(use.usage, (each) => each.team);
  const standings = new Map(quotas.map((each) => [each.team, each]));
  const teams = [...new Set([...standings.keys(), ...past.keys()])].sort().map((team) => ({
    ...(standings.get(team) ?? { team, ...figures.NO_QUOTA }),
    hours: figures.gpuHours(past.get(team) ?? []),
  }));
  return { teams, use };
}

const amount = (title, key, show = number) => ({
  title,
  numeric: true,
  sort: (each) => each[key] ?? -1,
  cell: (each) => show(each[key]),
});

export function view({ teams, use }, { query }) {
  const top = heading("Teams", {
    about: "A team is the top-level group of an app, or the first name in a job's id.",
  });
  if (!teams.length)
    return [top, empty("No team uses GPUs", "One shows here once it has a quota or wants a GPU.")];
  const most = Math.max(...teams.map(figures.scaleOf));
  const columns = [
    {
      title: "Team",
      sort: ({ team }) => team,
      cell: ({ team }) => rowLink(link("teams", team, { span: query.span }), team),
    },
    { title: "GPUs", wide: true, cell: (each) => figures.quotaBar(each, most) },
    amount("Held", "heldGpus"),
    amount("Guarantee", "gpus"),
    amount("Limit", "limit"),
    amount("Waiting", "waitingGpus", (gpus) => (gpus ? h("b.caution", number(gpus)) : NONE)),
    { title: "Use", cell: (each) => figures.sparkline(use, each) },
    amount("GPU-hours", "hours", (hours) => number(hours, hours < 10 ? 1 : 0)),
  ];
  const found = teams.filter(({ team }) => matches(query, team));
  return [
    top,
    toolbar(search("Search teams"), figures.spanMenu(query)),
    pagedTable(columns, found, query, ({ team }) => team),
    figures.keyOf(
      ["used", "Held"],
      ["borrowed", "Borrowed: may be taken back"],
      ["wanted", "Waiting"],
      ["mark guarantee", "Guarantee"],
      ["mark limit", "Limit"],
    ),
  ];
}
