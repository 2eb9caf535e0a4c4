// Every app.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NONE, mebibytes, number } from "../lib/format.js";
import { ANYTHING, replaced } from "../lib/live.js";
import { link } from "../lib/route.js";
import { badge, healthBar } from "../parts/figures.js";
import { empty, heading, newButton } from "../parts/layout.js";
import { chips, matches, pagedTable, rowLink, search, toolbar } from "../parts/lists.js";

const STATUSES = [
  "running",
  "deploying",
  "starting",
  "waiting",
  "delayed",
  "outdated",
  "unhealthy",
  "failing",
  "failed",
  "succeeded",
  "suspended",
];

const amount = (title, key, show) => ({
  title,
  numeric: true,
  sort: (app) => app[key],
  cell: (app) => (app[key] ? show(app[key]) : NONE),
});

const COLUMNS = [
  { title: "App", wide: true, sort: (app) => app.id, cell: name },
  {
    title: "Status",
    sort: (app) => STATUSES.indexOf(app.status),
    cell: (app) => badge(app.status),
  },
  {
    title: "Tasks",
    sort: (app) => app.running,
    cell: (app) => h(".gauge", healthBar(app), tasksText(app)),
  },
  amount("GPUs", "gpus", number),
  amount("CPUs", "cpus", number),
  amount("Memory", "mem", mebibytes),
];

function tasksText({ running, instances }) {
  const extra = running > instances ? `, and ${number(running - instances)} more` : "";
  return `${number(Math.min(running, instances))} of ${number(instances)}${extra}`;
}

function name({ id, video }) {
  const cut = id.lastIndexOf("/") + 1;
  return [
    rowLink(link("apps", id), [h("span.group", id.slice(0, cut)), id.slice(cut)]),
    video && h("span.tag", "video"),
  ];
}

export const filtersItself = true;
export const follows = () => ({ apps: ANYTHING, waiting: ANYTHING });
export const isCostly = () => true;

const fetched = async (id) => (await get("v2/dashboard/apps", { id })).apps;
export const load = () => fetched();
export const update = async (apps, ids) => replaced(apps, ids, await fetched(ids));

export function view(apps, { query }) {
  const top = heading("Apps", {
    about: "Resources are those of each task.",
    actions: newButton("app"),
  });
  if (!apps.length)
    return [
      top,
      empty(
        "No apps yet",
        "An app is a command or video work that is kept running. Marathon's JSON works as it is.",
      ),
    ];
  const found = apps.filter((app) => matches(query, app.id));
  const having = (status) => found.filter((app) => !status || app.status === status);
  return [
    top,
    toolbar(
      search("Search apps"),
      chips(
        "status",
        ["", ...STATUSES].map((each) => [each, having(each).length]),
        query.status,
      ),
    ),
    pagedTable(COLUMNS, having(query.status), query),
  ];
}
