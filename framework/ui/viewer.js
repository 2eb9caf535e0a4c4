// In place of main.js for `framework output view`: the video pages of one output, and no others.

import { h } from "./lib/dom.js";
import { watchKeys } from "./lib/keys.js";
import { link } from "./lib/route.js";
import { start } from "./lib/screen.js";
import { session } from "./lib/session.js";
import { switchTheme } from "./lib/theme.js";
import * as output from "./pages/output.js";
import * as recording from "./pages/recording.js";
import * as timeline from "./pages/timeline.js";
import { shortcuts } from "./parts/frame.js";
import { icon } from "./parts/icons.js";
import { empty, linkButton, notice } from "./parts/layout.js";

function frame({ page, route, data, error }) {
  const { status, trouble, ended } = session;
  const label = "Switch between light and dark";
  const cause = ended ?? error?.message;
  document.title = `${status?.output ?? "Output"} · Framework`;
  return h(
    "main.viewer",
    { tabindex: -1 },
    h(
      "header",
      h("a.brand", { href: link("video") }, h("img", { src: "ui/icon.svg", alt: "" }), "Framework"),
      h("button.tool", { onclick: switchTheme, title: label, "aria-label": label }, icon("theme")),
    ),
    h(
      ".outage",
      { role: "status" },
      trouble && notice("bad", "The viewer does not answer", "This is what was last known."),
    ),
    h(
      ".page",
      { key: route.id },
      cause
        ? empty("This page cannot be shown", cause, linkButton("Go to the output", link("video")))
        : page.view(data, route),
    ),
  );
}

watchKeys(shortcuts.filter(({ keys }) => ["/", "j", "k", "t"].includes(keys)));
start(frame, ({ id }) => (id === "timeline" ? timeline : id ? recording : output));
