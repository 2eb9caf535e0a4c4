// The deployments that are under way, and what each waits for.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, when } from "../lib/format.js";
import { ANYTHING } from "../lib/live.js";
import { link } from "../lib/route.js";
import { mayChange } from "../lib/session.js";
import { deploymentButtons, doing } from "../parts/deployment.js";
import { badge, bar } from "../parts/figures.js";
import { empty, heading } from "../parts/layout.js";
import { pageOf, pager, rowLink, table } from "../parts/lists.js";
import { reasonText } from "../parts/why.js";

export const isCostly = () => true;
export const load = ({ query }) => get("v2/dashboard/deployments", { page: pageOf(query) });

export function follows({ deployments }) {
  const ids = deployments.flatMap((each) => each.affectedApps);
  return { deployments: ANYTHING, apps: ids, waiting: ids, why: ids };
}

export function view({ deployments, total, pageSize }, { query }) {
  const top = heading("Deployments", {
    about: "Changes that are under way, oldest first. Each locks its apps until it ends.",
  });
  if (!total) return [top, empty("No deployment is under way")];
  return [
    top,
    table(
      [
        { title: "Now", wide: true, cell: currentActions },
        { title: "Status", cell: (each) => badge(each.status) },
        { title: "Step", cell: step },
        { title: "Began", cell: (each) => when(each.version) },
        { title: "Id", cell: ({ id }) => h("code", { title: id }, id.slice(0, 8)) },
        mayChange() && {
          title: "Actions",
          numeric: true,
          cell: (each) => h(".actions", deploymentButtons(each)),
        },
      ],
      deployments,
    ),
    pager(total, query, pageSize),
  ];
}

function currentActions({ progress, unnamed, status }) {
  return [
    progress.map(({ action, app, failing, explanation }) =>
      h(
        "div",
        `${doing(action)} `,
        rowLink(link("apps", app), app),
        h(
          "small",
          { class: status === "stuck" && "cause" },
          reasonText(explanation ?? failing, app),
        ),
      ),
    ),
    unnamed > 0 && h("small", `and ${number(unnamed)} more`),
  ];
}

function step({ currentStep, totalSteps }) {
  const text = `${currentStep} of ${totalSteps}`;
  const parts = [
    ["busy", currentStep - 1],
    ["current", 1],
  ];
  return h(".gauge", bar(`Step ${text}`, parts, totalSteps), text);
}
