// One app, and what can be done to it.

import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { capital, count, number, resources, when } from "../lib/format.js";
import { go, link } from "../lib/route.js";
import { session } from "../lib/screen.js";
import { configuration } from "../parts/configuration.js";
import { deploymentButtons, doing } from "../parts/deployment.js";
import { ask, change } from "../parts/dialogs.js";
import { badge } from "../parts/figures.js";
import { above, button, heading, notice } from "../parts/layout.js";
import * as tabs from "../parts/tabs.js";
import { loadTasks } from "../parts/tasks.js";
import { loadVersions, versionsView } from "../parts/versions.js";
import { whyNotice } from "../parts/why.js";

const TABS = {
  video: tabs.video,
  tasks: {
    ...tabs.tasks,
    view: (data, query) => [failureNotice(data.definition), tabs.tasks.view(data, query)],
  },
  logs: tabs.logs,
  configuration: { view: ({ definition }) => configuration(definition, session.status.behavior) },
  versions: {
    load: ({ definition }, query) => loadVersions(definition.id, query),
    view: ({ definition, loaded }) => versionsView(definition, loaded),
  },
};

export function follows(data) {
  const { why, deployment } = data.standing;
  return {
    ...tabs.followed("apps", data, why),
    ...(deployment && { deployments: [deployment.id] }),
  };
}

export const isUnfinished = (data) => data.standing.status === "delayed" || tabs.isUnfinished(data);

export async function load({ id, query }) {
  const [{ app }, standing, tasks] = await Promise.all([
    get(path`v2/apps/${id}`, { embed: "app.video" }),
    get(path`v2/dashboard/apps/${id}`),
    loadTasks(`/${id}`),
  ]);
  return tabs.loadTab(TABS, { definition: app, standing, tasks }, query);
}

export function view(data, route) {
  const {
    definition: app,
    standing: { status, why, deployment },
  } = data;
  const retry = button(
    "Try now",
    () => change("Trying again", "DELETE", path`v2/queue${app.id}/delay`),
    "small",
  );
  return [
    heading(app.id, {
      trail: [above("apps")],
      status: badge(status),
      about: [
        `${number(app.tasksRunning)} of ${count(app.instances, app.video ? "worker" : "task")} running, `,
        `each with ${resources(app)}. Changed `,
        when(app.version),
        ".",
      ],
      actions: [
        button("Scale", () => scale(app)),
        button("Restart", () => restart(app)),
        h("a.button", { href: link("editor", "", { app: app.id }) }, "Edit"),
        button("Remove", () => remove(app), "danger"),
      ],
    }),
    why && status !== "deploying" && whyNotice(why, ...(status === "delayed" ? [retry] : [])),
    deployment && deploymentNotice(deployment, status === "deploying" && why),
    tabs.tabbed(TABS, data, route),
  ];
}

function deploymentNotice(deployment, why) {
  const { own } = deployment;
  const text = own && [
    `${doing(own.action)} this app: ${own.serving} of ${own.instances} serving`,
    own.outdated > 0 && ` on the new version, and ${own.outdated} left of an older one`,
  ];
  const title = `Deploying, step ${deployment.currentStep} of ${deployment.totalSteps}`;
  return notice(
    "busy",
    title,
    [text, own && why && "\n", why && capital(why.reason)],
    ...deploymentButtons(deployment, "small"),
  );
}

function failureNotice({ lastTaskFailure }) {
  if (!lastTaskFailure) return null;
  const { taskId, host, message, state, timestamp } = lastTaskFailure;
  const hint = state === "TASK_FINISHED" && "An app must keep running: use a job for what ends.";
  const cause = [message, hint].filter(Boolean).join(". ");
  const task = h("a", { href: link("tasks", taskId, { stream: "stderr" }) }, "The last failure");
  return notice("quiet", [task, " was ", when(timestamp), `, on ${host}`], cause);
}

async function scale({ id, instances }) {
  const field = h("input", {
    name: "instances",
    type: "number",
    min: 0,
    step: 1,
    required: true,
    value: String(instances),
  });
  const body = [
    h("label.field", "Instances", field),
    h("p", "0 suspends the app, and keeps its definition."),
  ];
  const answer = await ask({ title: `Scale ${id}`, body, verb: "Scale" });
  if (!answer) return;
  const wanted = Number(answer.instances);
  change(`Scaling ${id} to ${wanted}`, "PATCH", path`v2/apps${id}`, {
    body: { instances: wanted },
  });
}

async function restart({ id, video }) {
  const body = video
    ? "The work runs again, and skips what is already done."
    : "Its tasks are replaced, within its upgradeStrategy.";
  if (await ask({ title: `Restart ${id}?`, body, verb: "Restart" })) {
    change(`Restarting ${id}`, "POST", path`v2/apps${id}/restart`);
  }
}

async function remove({ id }) {
  const body =
    "Its tasks are killed, and its versions and persistent volumes are lost. This cannot be undone.";
  const sure = await ask({ title: `Remove ${id}?`, body, verb: "Remove", danger: true });
  if (
    sure &&
    (await change(`Removed ${id}`, "DELETE", path`v2/apps${id}`, { query: { force: false } }))
  )
    go(link("apps"));
}
