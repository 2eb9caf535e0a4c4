// The tabs of an app or a job. Each has a `view`, and may `load` more while it is the one shown.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { capital, number } from "../lib/format.js";
import { ANYTHING } from "../lib/live.js";
import { link } from "../lib/route.js";
import { mayChange } from "../lib/session.js";
import { camerasView, loadCameras } from "./cameras.js";
import { loadLog, logView } from "./logs.js";
import { loadRecordings, recordingsView } from "./recordings.js";
import { isLive, taskTable } from "./tasks.js";
import { workView } from "./work.js";

export const video = {
  applies: ({ definition }) => (definition.run ?? definition).video,
  async load({ definition: { id } }, query) {
    const [{ work }, recordings] = await Promise.all([
      get("v2/dashboard/work", { of: id }),
      loadRecordings(id, query),
    ]);
    return { work, recordings };
  },
  view: ({ definition, loaded: { work, recordings } }, query) => [
    work.map(workView),
    h("h2.section", "Recordings"),
    recordingsView(definition.id, work[0], recordings, query),
  ],
};

export const cameras = {
  applies: video.applies,
  load: ({ definition }) => loadCameras(definition.id),
  view: ({ definition, loaded }, query) => camerasView(definition.id, loaded, query),
};

export const tasks = {
  count: (data) => data.tasks.filter(isLive).length,
  view: (data, query) => taskTable(data.tasks, query, { outdated: data.standing?.outdated }),
};

export const logs = {
  applies: ({ definition }) => mayChange(definition.id),
  load: (data, query) => loadLog(data.tasks, query),
  view: ({ loaded }) => logView(loaded),
};

/** `data` has the `definition` and its `tasks`. */
export async function loadTab(tabs, data, query) {
  const names = Object.keys(tabs).filter((name) => !tabs[name].applies || tabs[name].applies(data));
  const tab = names.includes(query.tab) ? query.tab : names[0];
  return { ...data, names, tab, loaded: await tabs[tab].load?.(data, query) };
}

/** What concerns an app or a job. Why it waits depends on the nodes and on what else waits. */
export function followed(topic, { definition: { id }, tasks, tab }, why) {
  return {
    [topic]: [id],
    waiting: [id],
    tasks: tasks.map((task) => task.id),
    ...(["video", "cameras"].includes(tab) && { work: [id] }),
    ...(why && { why: [id], waiting: ANYTHING, nodes: ANYTHING }),
  };
}

export const isUnfinished = ({ tab, loaded }) => tab === "video" && loaded.recordings.unread > 0;

export function tabbed(tabs, data, { section, id, query }) {
  function tabLink(tab) {
    const amount = tabs[tab].count?.(data);
    return h(
      "a",
      {
        key: tab,
        href: link(section, id, { tab }),
        "aria-current": tab === data.tab ? "page" : null,
      },
      capital(tab),
      amount > 0 && h("span.count", number(amount)),
    );
  }
  return [
    h("nav.tabs", { "aria-label": "Tabs" }, data.names.map(tabLink)),
    h("div", { key: data.tab }, tabs[data.tab].view(data, query)),
  ];
}
