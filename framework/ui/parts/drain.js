// Draining a node, and what is left on it.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, nodeName, when } from "../lib/format.js";
import { ownerLink } from "../lib/route.js";
import { ask, change } from "./dialogs.js";
import { button, notice } from "./layout.js";
import { cureText, withCode } from "./why.js";

const MOST_NAMED = 10;
const OUT_OF_SERVICE = {
  down: ["bad", "This node is down", "The master has lost touch with it. It takes no task."],
  deactivated: ["warn", "This node is deactivated in Mesos", "It takes no new task."],
  draining: ["warn", "Mesos is draining this node", "It takes no new task, and its tasks move."],
  maintenance: ["warn", "This node is in maintenance", "It takes no new task, and its tasks move."],
};

const address = (name) => path`v2/nodes/${name}/drain`;

/** `drainedAs` is its id, or the name of its host if all of that is drained. */
export function drainButton({ node, drainedAs, sharesItsHost }) {
  if (!drainedAs) return button("Drain", () => drain(node, sharesItsHost), "danger");
  const done = `${nodeName(node, sharesItsHost && drainedAs === node.id)} is no longer drained`;
  return button("Undrain", () => change(done, "DELETE", address(drainedAs)), "primary");
}

async function drain(node, sharesItsHost) {
  const name = nodeName(node, sharesItsHost);
  const field = h("input", { name: "deadline", placeholder: "Such as 30m or 2h" });
  const body = [
    h("p", "It takes no new task. Services move within their minimum health, and runs may finish."),
    h("label.field", "Deadline for runs (optional)", field),
    h("p", "A run that is still there by then starts again elsewhere."),
  ];
  const answer = await ask({ title: `Drain ${name}?`, body, verb: "Drain", danger: true });
  // By its host's name, a drain outlasts an agent that comes back under a new id.
  if (answer)
    change(`Draining ${name}`, "PUT", address(sharesItsHost ? node.id : node.hostname), {
      query: { deadline: answer.deadline.trim() },
    });
}

export function stateNotices({ node, drain, drainedAs }) {
  const isOwnDrain = drainedAs && node.state === "draining";
  return [
    !isOwnDrain && node.state in OUT_OF_SERVICE && notice(...OUT_OF_SERVICE[node.state]),
    drainedAs && h("div", drainNotice(drain)),
  ];
}

function drainNotice({ tasks, deadline, overdue }) {
  if (!tasks.length)
    return notice("quiet", "Drained", "None of our tasks is left. It takes none until undrained.");
  const title = [
    `Draining: ${count(tasks.length, "task")} left`,
    deadline && [overdue ? ". The deadline was " : ". The deadline is ", when(deadline)],
  ];
  const alike = Map.groupBy(
    tasks.toSorted((a, b) => b.stuck - a.stuck),
    (task) => `${task.owner} ${task.reason}`,
  );
  const lines = [...alike.values()]
    .slice(0, MOST_NAMED)
    .map(({ 0: { owner, reason, cure }, length }) =>
      h("span.item", h("a", { href: ownerLink(owner) }, owner), [
        length > 1 && ` (${length} tasks)`,
        ": ",
        withCode(reason),
        cure && ["\n", cureText(cure)],
      ]),
    );
  return notice(tasks.some((task) => task.stuck) ? "bad" : "warn", title, lines);
}
