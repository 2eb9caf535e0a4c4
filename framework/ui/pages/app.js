// One app, and what can be done to it.

import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, number, resources, when } from "../lib/format.js";
import { go, link } from "../lib/route.js";
import { mayChange, session } from "../lib/session.js";
import { configuration } from "../parts/configuration.js";
import { deploymentButtons, doing } from "../parts/deployment.js";
import { ask, change, changeApp, tellOfRefusal } from "../parts/dialogs.js";
import { badge } from "../parts/figures.js";
import { above, button, heading, linkButton, notice } from "../parts/layout.js";
import * as tabs from "../parts/tabs.js";
import { loadTasks } from "../parts/tasks.js";
import { loadVersions, rollBackToServed, versionsView } from "../parts/versions.js";
import { cureText, reasonText, whyNotice } from "../parts/why.js";

const TABS = {
  video: tabs.video,
  cameras: tabs.cameras,
  tasks: {
    ...tabs.tasks,
    view: (data, query) => [failureNotice(data.definition), tabs.tasks.view(data, query)],
  },
  logs: tabs.logs,
  configuration: { view: ({ definition }) => configuration(definition, session.status.behavior) },
  versions: {
    load: ({ definition }, query) => loadVersions(definition, query),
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

export const isUnfinished = (data) => data.standing.isDelayed || tabs.isUnfinished(data);

export async function load({ id, query }) {
  const [{ app }, standing, tasks] = await Promise.all([
    get(path`v2/apps/${id}`, { embed: "app.video" }),
    get(path`v2/dashboard/apps/${id}`),
    loadTasks(`/${id}`),
  ]);
  return tabs.loadTab(TABS, { definition: app, standing, tasks }, query);
}

export function view(data, route) {
  const { definition: app, standing } = data;
  return [
    heading(app.id, {
      trail: [above("apps")],
      status: badge(standing.status),
      about: [
        `${tasksText(app, standing)}, each with ${resources(app)}. Changed `,
        when(app.version),
        ".",
      ],
      actions: mayChange(app.id) && [
        button("Scale", () => scale(app)),
        button("Restart", () => restart(app)),
        linkButton("Edit", link("editor", "", { app: app.id })),
        linkButton("Duplicate", link("editor", "", { copy: app.id })),
        button("Remove", () => remove(app), "danger"),
      ],
    }),
    troubleNotice(app, standing),
    standing.deployment && deploymentNotice(app, standing),
    tabs.tabbed(TABS, data, route),
  ];
}

function tasksText({ tasksRunning: running, instances, video }, { outdated }) {
  const noun = video ? "worker" : "task";
  if (running <= instances && !outdated.length)
    return `${number(running)} of ${count(instances, noun)} running`;
  const old = outdated.length ? ` (${number(outdated.length)} outdated)` : "";
  return `${count(running, noun)} running${old} and ${number(instances)} wanted`;
}

function troubleNotice({ id }, { status, why, isDelayed, deployment, outdated }) {
  const offer = (label, act) => mayChange(id) && button(label, act, "small");
  const isAbandoned = !deployment && (outdated.length > 0 || status === "failing");
  const actions = [
    isDelayed &&
      offer("Try now", () => change("Trying again", "DELETE", path`v2/queue${id}/delay`)),
    isAbandoned && offer("Roll back", () => rollBackToServed(id).catch(tellOfRefusal)),
  ];
  if (status === "failing")
    return notice("bad", reasonText(why, id), cureText(why.cure), ...actions);
  if (why) return status !== "deploying" && whyNotice(why, ...actions);
  if (!isAbandoned) return null;
  const text = "Its deployment has ended. They are replaced once tasks of the new version serve.";
  return notice("warn", "Some tasks still run an older version", text, ...actions);
}

function deploymentNotice({ id }, { deployment, status, why }) {
  const { own } = deployment;
  const reason = status === "deploying" && reasonText(why, id);
  const text = own && [
    `${doing(own.action)} this app: ${own.serving} of ${own.instances} serving`,
    own.outdated > 0 && ` on the new version, and ${own.outdated} left of an older one`,
  ];
  const title = `Deploying, step ${deployment.currentStep} of ${deployment.totalSteps}`;
  const lines = [text, own && reason && "\n", reason];
  return notice("busy", title, lines, ...deploymentButtons(deployment));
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
  changeApp(`Scaling ${id} to ${wanted}`, "PATCH", id, { instances: wanted });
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
  if (sure && (await changeApp(`Removed ${id}`, "DELETE", id, undefined, { force: false })))
    go(link("apps"));
}
