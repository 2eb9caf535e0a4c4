// Which page each address shows.

import { watchKeys } from "./lib/keys.js";
import { start } from "./lib/screen.js";
import * as app from "./pages/app.js";
import * as apps from "./pages/apps.js";
import * as cluster from "./pages/cluster.js";
import * as deployments from "./pages/deployments.js";
import * as editor from "./pages/editor.js";
import * as job from "./pages/job.js";
import * as jobs from "./pages/jobs.js";
import * as node from "./pages/node.js";
import * as recording from "./pages/recording.js";
import * as task from "./pages/task.js";
import * as team from "./pages/team.js";
import * as teams from "./pages/teams.js";
import * as timeline from "./pages/timeline.js";
import * as video from "./pages/video.js";
import * as waiting from "./pages/waiting.js";
import { frame, shortcuts } from "./parts/frame.js";

// For each section: its own page, then the page of one thing in it.
const PAGES = {
  cluster: [cluster, node],
  teams: [teams, team],
  apps: [apps, app],
  jobs: [jobs, job],
  waiting: [waiting],
  deployments: [deployments],
  video: [video, recording],
  tasks: [undefined, task],
  editor: [editor],
};

watchKeys(shortcuts);
start(frame, ({ section, id }) =>
  section === "video" && id === "timeline" ? timeline : PAGES[section]?.[id ? 1 : 0],
);
