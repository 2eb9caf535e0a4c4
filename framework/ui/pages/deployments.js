// The deployments that are under way.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, when } from "../lib/format.js";
import { ANYTHING } from "../lib/live.js";
import { link } from "../lib/route.js";
import { mayChange } from "../lib/screen.js";
import { deploymentButtons, doing } from "../parts/deployment.js";
import { bar } from "../parts/figures.js";
import { empty, heading } from "../parts/layout.js";
import { pagedTable, rowLink } from "../parts/lists.js";

const MOST_NAMED = 4;

export const filtersItself = true;
export const follows = () => ({ deployments: ANYTHING });
export const load = () => get("v2/deployments");

export function view(deployments, { query }) {
  const top = heading("Deployments", {
    about: "Changes that are under way. Each locks its apps until it ends.",
  });
  if (!deployments.length) return [top, empty("No deployment is under way")];
  return [
    top,
    pagedTable(
      [
        { title: "Now", wide: true, cell: currentActions },
        { title: "Step", cell: step },
        { title: "Began", sort: (each) => each.version, cell: (each) => when(each.version) },
        { title: "Id", cell: ({ id }) => h("code", { title: id }, id.slice(0, 8)) },
        mayChange() && {
          title: "Actions",
          numeric: true,
          cell: (each) => h(".actions", deploymentButtons(each, "small")),
        },
      ],
      deployments,
      query,
    ),
  ];
}

function currentActions({ currentActions: actions }) {
  return [
    actions
      .slice(0, MOST_NAMED)
      .map(({ action, app }) => h("div", `${doing(action)} `, rowLink(link("apps", app), app))),
    actions.length > MOST_NAMED && h("small", `and ${number(actions.length - MOST_NAMED)} more`),
  ];
}

function step({ currentStep, totalSteps }) {
  const text = `${currentStep} of ${totalSteps}`;
  return h(
    ".gauge",
    bar(
      `Step ${text}`,
      [
        ["busy", currentStep - 1],
        ["current", 1],
      ],
      totalSteps,
    ),
    text,
  );
}
