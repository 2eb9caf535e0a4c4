// One node: what each of its GPUs is doing, and its tasks.

import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NONE, capital, mebibytes, nodeName } from "../lib/format.js";
import { ownerLink } from "../lib/route.js";
import { isAdmin } from "../lib/session.js";
import { drainButton, stateNotices } from "../parts/drain.js";
import { badge, loadTiles, offlineOf } from "../parts/figures.js";
import { GPU_STATES, cell, gpuTile, modelName, usageText } from "../parts/gpus.js";
import { above, facts, heading, panel } from "../parts/layout.js";
import { table } from "../parts/lists.js";
import { taskTable } from "../parts/tasks.js";

const MOST_GPUS = 64;

export const filtersItself = true;
export const follows = ({ node, drain }) => ({
  nodes: [node.id],
  tasks: node.tasks,
  waiting: drain.tasks.map((task) => task.owner),
});
export const load = ({ id }) => get(path`v2/dashboard/nodes/${id}`);

export function view(data, { query }) {
  const { node, tasks } = data;
  const card = [
    modelName(node.gpuModel),
    node.gpuMemoryMib && mebibytes(node.gpuMemoryMib),
    node.binding,
  ];
  const gpus = node.gpus.slice(0, MOST_GPUS).map((gpu, id) => ({ ...gpu, id }));
  return [
    heading(nodeName(node, data.sharesItsHost), {
      trail: [above("cluster")],
      status: badge(node.state),
      about: node.pool && `In the pool ${node.pool}`,
      actions: isAdmin() && drainButton(data),
    }),
    stateNotices(data),
    h(
      ".tiles",
      node.total.gpus > 0 &&
        gpuTile(
          node.used.gpus,
          node.total.gpus,
          (state) => node.gpus.filter((gpu) => gpu.state === state).length,
          node.gpus.filter((gpu) => gpu.state === "generic" && gpu.allocated).length,
          h("p", card.filter(Boolean).join(" · ")),
        ),
      loadTiles(node.used, node.total, offlineOf([node])),
    ),
    gpus.length > 0 && [
      h("h2.section", "GPUs"),
      table(
        [
          {
            title: "State",
            cell: ({ state, allocated }) =>
              h(".device", cell(state, null, allocated), capital(state)),
          },
          { title: "Held by", cell: holder },
          { title: "Card", cell: (gpu) => (gpu.uuid ? h("code", gpu.uuid) : NONE) },
          {
            title: "Use",
            wide: true,
            cell: (gpu) => gpu.note || usageText(gpu.usage) || GPU_STATES[gpu.state],
          },
        ],
        gpus,
      ),
    ],
    h("h2.section", "Tasks"),
    taskTable(tasks, query, { onNode: true }),
    panel("Agent", facts([["Id", h("code", node.id)], ...Object.entries(node.attributes)])),
  ];
}

function holder({ owner, allocated }) {
  if (owner) return h("a", { href: ownerLink(owner) }, owner);
  return allocated ? "another framework" : NONE;
}
