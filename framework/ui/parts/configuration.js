// What an app or a job is defined to be.

import { h } from "../lib/dom.js";
import { count, mebibytes, number } from "../lib/format.js";
import { jsonView } from "./code.js";
import { facts, panel } from "./layout.js";

const STATUS_KEYS =
  /^(tasks.*|version(Info)?|deployments|lastTaskFailure|activeRuns|arrays|history)$/;

/** A reply of the API, less what only tells how things stand. */
export function definitionOf(reply) {
  const kept = Object.entries(reply).filter(([key]) => key === "id" || !STATUS_KEYS.test(key));
  const schedules = reply.schedules?.map(({ nextRunAt, ...schedule }) => schedule);
  return { ...Object.fromEntries(kept), ...(schedules && { schedules }) };
}

const code = (text) => text && h("code", text);
const lines = (texts) => texts?.map((text) => h("div", code(text)));
const assignments = (map = {}) =>
  lines(
    Object.entries(map).map(
      ([name, value]) => `${name}=${value?.secret ? `(secret ${value.secret})` : value}`,
    ),
  );

export function configuration(reply, usualBehavior) {
  const { labels = {}, healthChecks, constraints, container } = reply;
  const run = reply.run ?? reply;
  const { video } = run;
  return h(
    ".columns",
    h(
      "div",
      panel(
        "Resources of each task",
        facts([
          ["GPUs", h("strong", number(run.gpus ?? 0))],
          ["GPU model", labels.GPU_MODEL],
          [
            "GPU memory",
            labels.GPU_MEMORY_MIB && `at least ${mebibytes(labels.GPU_MEMORY_MIB)} a card`,
          ],
          ["On GPU nodes", !run.gpus && (labels.GPU_SCHEDULING_BEHAVIOR ?? usualBehavior)],
          ["CPUs", number(run.cpus)],
          ["Memory", mebibytes(run.mem)],
          ["Disk", run.disk > 0 && mebibytes(run.disk)],
          ["Pool", labels.POOL],
          ["Priority", labels.PRIORITY],
          ["Preemptible", labels.PREEMPTIBLE],
        ]),
      ),
      panel(
        "What it runs",
        facts([
          ["Command", code(run.cmd || run.args?.join(" "))],
          ["Image", code(container?.docker?.image ?? run.docker?.image ?? run.ucr?.image?.id)],
          ["Video inputs", lines(video?.inputs)],
          ["Video output", code(video?.output)],
          [
            "Frames kept",
            video &&
              (video.fps
                ? `${count(video.fps, "frame")} a second`
                : video.keyframesOnly
                  ? "keyframes"
                  : "all"),
          ],
          ["CPU fallback", video && (video.cpuFallback ? "yes" : "no")],
          ["Environment", assignments(run.env)],
          ["Labels", assignments(labels)],
          ["Constraints", lines(constraints?.map((each) => each.join(" ")))],
          [
            "Health checks",
            lines(
              healthChecks?.map(
                (each) => `${each.protocol} ${each.path ?? each.command?.value ?? ""}`,
              ),
            ),
          ],
        ]),
      ),
    ),
    panel(
      "Definition",
      h(
        ".scrolls",
        { tabindex: 0, role: "region", "aria-label": "JSON" },
        jsonView(definitionOf(reply)),
      ),
    ),
  );
}
