// What surrounds every page: the sections, the state of the connection, and the shortcuts.

import { h } from "../lib/dom.js";
import { capital, number } from "../lib/format.js";
import { step } from "../lib/keys.js";
import { go, link } from "../lib/route.js";
import { end } from "../lib/screen.js";
import { forgetCredentials, mayChange, session } from "../lib/session.js";
import { withStorage } from "../lib/storage.js";
import { switchTheme } from "../lib/theme.js";
import { ask } from "./dialogs.js";
import { icon } from "./icons.js";
import { button, empty, notice } from "./layout.js";

const SECTIONS = ["cluster", "teams", "apps", "jobs", "waiting", "deployments", "video"];
const focus = (selector) => document.querySelector(selector)?.focus();

export const shortcuts = [
  ...SECTIONS.map((name) => ({
    keys: `g ${name[0]}`,
    does: capital(name),
    run: () => go(link(name)),
  })),
  { keys: "n", does: "New app, group or job", run: () => mayChange() && go(link("editor")) },
  { keys: "/", does: "Search this list", run: () => focus("input[type=search]") },
  { keys: "j", does: "Next row", run: () => step(1) },
  { keys: "k", does: "Previous row", run: () => step(-1) },
  { keys: "t", does: "Light or dark", run: switchTheme },
  { keys: "?", does: "This list", run: showShortcuts },
];

// The editor, the plots and the lanes watch for these themselves.
const OTHER_KEYS = [
  { keys: "Ctrl Enter", does: "In the editor: send it" },
  { keys: "← →", does: "In a plot or a lane: step through frames" },
  { keys: "PgUp PgDn", does: "Step through cuts or events" },
];

function showShortcuts() {
  const rows = [...shortcuts, ...OTHER_KEYS].map(({ keys, does }) => [
    h("dt", does),
    h(
      "dd",
      keys.split(" ").map((key) => h("kbd", key)),
    ),
  ]);
  ask({ title: "Keyboard shortcuts", body: h("dl.shortcuts", rows) });
}

export function frame(shown) {
  const { section, id } = shown.route;
  if (session.ended) return signedOut();
  document.title = `${id ? `${id} · ` : ""}${capital(section)} · Framework`;
  return [
    h("button.button.skip", { onclick: () => focus("main") }, "Skip to the page"),
    h(
      "aside.sidebar",
      h(
        "a.brand",
        { href: link("cluster") },
        h("img", { src: "ui/icon.svg", alt: "" }),
        "Framework",
      ),
      h(
        "nav",
        { "aria-label": "Sections" },
        SECTIONS.map((name) => sectionLink(name, section)),
      ),
      footer(),
    ),
    h(
      "main",
      { tabindex: -1 },
      h(".outage", { role: "status" }, outage()),
      h(".page", { key: `${section}/${id}` }, content(shown)),
    ),
  ];
}

async function signOut() {
  end("Signing out");
  withStorage(() => sessionStorage.clear()); // drafts may hold secrets
  const isDone = await forgetCredentials();
  end(isDone ? "You have signed out" : "That did not work: close the browser to sign out");
}

function signedOut() {
  document.title = "Sign in · Framework";
  const again = button("Sign in", () => location.reload(), "primary");
  return h("main.alone", { key: "alone" }, empty(session.ended, "", again));
}

function sectionLink(name, current) {
  const amount = session.status?.counts[name];
  return h(
    "a",
    { href: link(name), "aria-current": name === current ? "page" : null },
    icon(name),
    capital(name),
    amount > 0 && h("span.count", { class: name === "waiting" && "warn" }, number(amount)),
  );
}

function footer() {
  const { status, trouble } = session;
  const user = status?.user;
  const [tone, state] = trouble
    ? ["bad", "Offline"]
    : status.master
      ? ["good", "Live"]
      : ["warn", "No cluster"];
  const tool = (name, label, onclick) =>
    h("button.tool", { onclick, title: label, "aria-label": label }, icon(name));
  return h(
    "footer",
    h(
      ".connection",
      h("span.state", { class: tone }, state),
      status?.master && h("small", { title: status.master }, status.master),
      user?.name && h("small.user", `${user.name} · ${user.role}`),
    ),
    tool("theme", "Switch between light and dark", switchTheme),
    tool("keys", "Keyboard shortcuts", showShortcuts),
    user?.hasCredentials && tool("leave", "Sign out", signOut),
  );
}

function outage() {
  const { status, trouble } = session;
  if (trouble && status)
    return notice("bad", trouble.message, "This is what was last known. Trying again.");
  if (status && !status.master) {
    return notice(
      "warn",
      "The scheduler is not connected to its cluster",
      "What this page shows may be out of date. The scheduler launches nothing until it is back.",
    );
  }
}

function content({ page, route, data, error }) {
  const back = h("a.button", { href: link("cluster") }, "Go to the cluster");
  if (!page) return empty("There is no such page", "", back);
  if (error?.status === 404) return empty("Not found", error.message, back);
  if (error) return empty("This page cannot be shown", error.message);
  return page.view(data, route);
}
