// Line icons on a grid of 16.

import { h } from "../lib/dom.js";

const SHAPES = {
  cluster: "M2.5 2.5h4.5v4.5H2.5zM9 2.5h4.5v4.5H9zM2.5 9h4.5v4.5H2.5zM9 9h4.5v4.5H9z",
  teams:
    "M6 3a2.2 2.2 0 100 4.4A2.2 2.2 0 006 3zM1.8 13.2a4.2 3.8 0 018.4 0M10.5 3.2a2.2 2.2 0 010 4M12 9.8a3.8 3.8 0 012.2 3.4",
  apps: "M8 1.8l5.5 3v6.4l-5.5 3-5.5-3V4.8zM2.5 4.8L8 7.8l5.5-3M8 7.8v6.4",
  jobs: "M2.5 3.5h11v10h-11zM2.5 6.5h11M5.5 2v2.5M10.5 2v2.5M6 10l1.5 1.5L10 8.8",
  waiting: "M8 2a6 6 0 100 12A6 6 0 008 2zM8 4.8V8l2.2 1.4",
  deployments: "M8 10.5v-8M4.8 5.5L8 2.3l3.2 3.2M2.5 10v3.5h11V10",
  video: "M1.8 4h8.7v8H1.8zM10.5 7l3.7-2.2v6.4L10.5 9",
  search: "M7 2.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9zM10.4 10.4L14 14",
  plus: "M8 3v10M3 8h10",
  theme: "M13.5 9.5A5.8 5.8 0 016.5 2.5a5.8 5.8 0 107 7z",
  leave: "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3",
  keys: "M1.5 4h13v8h-13zM4.5 6.7h0M7 6.7h0M9.2 6.7h0M11.5 6.7h0M5.5 9.5h5",
};

export function icon(name) {
  return h(
    "svg.icon",
    { viewBox: "0 0 16 16", "aria-hidden": true },
    h("path", { d: SHAPES[name] }),
  );
}
