// Every node, by pool, with its GPUs as cells.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { capital, count, nodeName, number, sum } from "../lib/format.js";
import { ANYTHING, replaced } from "../lib/live.js";
import { link, variant } from "../lib/route.js";
import { session } from "../lib/session.js";
import { added, badge, loadTiles, loads, offlineOf } from "../parts/figures.js";
import { GPU_STATES, cell, gpuTile, modelName } from "../parts/gpus.js";
import { empty, heading, notice } from "../parts/layout.js";
import { matches, menu, noMatch, onePage, pager, search, toolbar } from "../parts/lists.js";

const NODES_A_PAGE = 60;
const MOST_NAMED = 12;
const NO_POOL = " "; // in the address; no pool can have this name

export const filtersItself = true;
export const isCostly = () => true;
export const follows = () => ({ nodes: ANYTHING });

const fetched = async (id) => (await get("v2/dashboard/nodes", { id })).nodes;
export const load = async () => arranged(await fetched());
export const update = async (nodes, ids) => arranged(replaced(nodes, ids, await fetched(ids)));

function arranged(nodes) {
  // Agents may share a host, as the embedded back end's two do. The ends of their ids differ.
  for (const namesakes of Map.groupBy(nodes, (node) => node.hostname).values())
    for (const node of namesakes) node.name = nodeName(node, namesakes.length > 1);
  const collator = new Intl.Collator("en", { numeric: true });
  const gpuPools = new Set(nodes.filter((node) => node.total.gpus).map(poolOf));
  return nodes.sort(
    (a, b) =>
      gpuPools.has(poolOf(b)) - gpuPools.has(poolOf(a)) ||
      !a.pool - !b.pool ||
      collator.compare(poolOf(a), poolOf(b)) ||
      !a.total.gpus - !b.total.gpus ||
      collator.compare(a.name, b.name),
  );
}

const poolOf = (node) => node.pool ?? NO_POOL;
const poolName = (pool) => (pool === NO_POOL ? "No pool" : pool);
const inState = (nodes, state) => sum(nodes, (node) => node.states[state] ?? 0);

function together(nodes) {
  const amounts = (side) => added(nodes, (node, key) => node[side][key]);
  return { used: amounts("used"), total: amounts("total") };
}

export function view(nodes, { query }) {
  const pools = Map.groupBy(nodes, poolOf);
  const about = `${count(nodes.length, "node")} · GPU scheduling: ${session.status.behavior}`;
  if (!nodes.length)
    return [
      heading("Cluster"),
      empty("No nodes yet", "An agent shows here once it has joined the master."),
    ];
  const chosen = nodes.filter(
    (node) =>
      (!query.pool || poolOf(node) === query.pool) &&
      (!query.gpu || node.states[query.gpu]) &&
      matches(query, node.name, node.pool, node.state, modelName(node.gpuModel)),
  );
  const { used, total } = together(nodes);
  const held = sum(nodes, (node) => node.heldGeneric);
  const keys = legend(nodes, held, query);
  const poolChoices = [
    ["", "All pools"],
    ...[...pools.keys()].map((pool) => [pool, poolName(pool)]),
  ];
  return [
    heading("Cluster", { about }),
    outOfService(nodes),
    h(
      ".tiles.with-gpus",
      gpuTile(used.gpus, total.gpus, (state) => inState(nodes, state), held, keys),
      loadTiles(used, total, offlineOf(nodes)),
    ),
    toolbar(
      search("Search nodes"),
      pools.size > 1 && menu("Pool", "pool", poolChoices, query.pool ?? ""),
    ),
    [...Map.groupBy(onePage(chosen, query, NODES_A_PAGE), poolOf)].map(([pool, some]) =>
      h("section.pool", { key: pool }, poolHeading(pool, pools), h(".nodes", some.map(nodeCard))),
    ),
    chosen.length ? pager(chosen.length, query, NODES_A_PAGE) : noMatch(),
  ];
}

function outOfService(nodes) {
  const out = nodes.filter((node) => node.state !== "ready");
  return [...Map.groupBy(out, (node) => node.state)].map(([state, some]) => {
    const what = state === "maintenance" ? "in maintenance" : state;
    const title = `${count(some.length, "node")} ${some.length > 1 ? "are" : "is"} ${what}`;
    const names = some
      .slice(0, MOST_NAMED)
      .map(({ id, name }, index) => [
        index > 0 && ", ",
        h("a", { href: link("cluster", id) }, name),
      ]);
    const more = some.length > MOST_NAMED && [
      ", and ",
      h("a", { href: variant({ text: state }) }, "more"),
    ];
    return h(
      "div",
      { key: state },
      notice(state === "down" ? "bad" : "warn", title, [names, more]),
    );
  });
}

function legend(nodes, heldGeneric, query) {
  const states = Object.keys(GPU_STATES).map((state) => [state, inState(nodes, state)]);
  const key = ([state, amount]) =>
    h(
      "a",
      {
        key: state,
        href: variant({ gpu: query.gpu === state ? null : state }),
        title: `${GPU_STATES[state]}. Choose it to see only such nodes.`,
        "aria-current": query.gpu === state,
      },
      cell(state),
      capital(state),
      " ",
      h("b", number(amount)),
      state === "generic" && heldGeneric > 0 && ` (${number(heldGeneric)} held)`,
    );
  // A generic GPU is never counted as used or free, so beside one a 0 would mislead.
  const isTelling = ([state, amount]) =>
    amount || !(inState(nodes, "generic") || ["unwell", "offline"].includes(state));
  return h(
    "nav.legend",
    { "aria-label": "Filter by the state of GPUs" },
    states.filter(isTelling).map(key),
  );
}

function poolHeading(pool, pools) {
  const nodes = pools.get(pool);
  const { used, total } = together(nodes);
  return h(
    "h2.section",
    pools.size === 1 && pool === NO_POOL ? "Nodes" : poolName(pool),
    h(
      "small",
      count(nodes.length, "node"),
      total.gpus > 0 && ` · ${number(used.gpus)} of ${count(total.gpus, "GPU")} allocated`,
    ),
  );
}

function nodeCard({ id, name, state, gpuModel, cells, states, used, total }) {
  const summary = Object.entries(states)
    .map(([state, amount]) => `${amount} ${state}`)
    .join(", ");
  return h(
    "a.node.row-link",
    { key: id, href: link("cluster", id) },
    h(
      "header",
      h("strong", name),
      state === "ready" ? h("small", modelName(gpuModel)) : badge(state),
    ),
    total.gpus > 0 &&
      h(
        ".cells",
        { role: "img", "aria-label": `GPUs: ${summary}` },
        cells.map(([state, owner, isHeld]) =>
          cell(state, capital(owner ? `${state}: ${owner}` : state), isHeld),
        ),
        total.gpus > cells.length && h("small", `+${number(total.gpus - cells.length)}`),
      ),
    h(
      ".loads",
      loads(used, total).map((each) => [
        h("span", each.name),
        each.bar,
        h("span", `${each.value} / ${each.whole}`),
      ]),
    ),
  );
}
