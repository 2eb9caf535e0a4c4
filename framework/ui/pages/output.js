// The one output of `framework output view`.

import { baseName } from "../lib/format.js";
import { session } from "../lib/session.js";
import { heading } from "../parts/layout.js";
import { followedWork, loadRecordings, recordingsView } from "../parts/recordings.js";
import { cameras, loadTab, tabbed } from "../parts/tabs.js";

const TABS = {
  cameras: { ...cameras, applies: null },
  recordings: {
    load: (data, query) => loadRecordings(null, query),
    view: ({ loaded }, query) => recordingsView(null, null, loaded, query),
  },
};

export const follows = () => followedWork();
export const isUnfinished = ({ loaded }) => loaded.unread > 0;
export const load = ({ query }) => loadTab(TABS, { definition: {} }, query);

export function view(data, route) {
  const { output } = session.status;
  return [
    heading(baseName(output), { about: output }),
    tabbed(TABS, data, { ...route, section: "video" }),
  ];
}
