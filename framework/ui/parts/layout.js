// The pieces that pages are laid out with.

import { h } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { link } from "../lib/route.js";
import { mayChange } from "../lib/session.js";
import { icon } from "./icons.js";

/** `trail` has a text and an address for each page above this one. */
export function heading(title, { trail, status, about, actions } = {}) {
  return h(
    "header.heading",
    h(
      "div",
      trail &&
        h(
          "nav.trail",
          { "aria-label": "Above this page" },
          trail.map(([text, href]) => h("a", { href }, text)),
        ),
      h(".title", h("h1", title), status),
      about && h("p.about", about),
    ),
    actions && h(".actions", actions),
  );
}

export const above = (section) => [capital(section), link(section)];

export function newButton(kind) {
  if (!mayChange()) return null;
  return h(
    "a.button.primary",
    { href: link("editor", "", { example: kind }) },
    icon("plus"),
    `New ${kind}`,
  );
}

export function panel(title, ...content) {
  return h("section.panel", { key: title }, h("h2", title), content);
}

/** Pairs of a name and a value. Those with no value are left out. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value === 0 || (value && value.length !== 0));
  return h(
    "dl.facts",
    known.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

export function notice(tone, title, text, ...actions) {
  return h(
    "section.notice",
    { key: tone, class: tone },
    h("div", h("strong", title), text && h("p", text)),
    actions.some(Boolean) && h(".actions", actions),
  );
}

export function empty(title, text, action) {
  return h("section.empty", h("h2", title), text && h("p", text), action);
}

export const linkButton = (label, href) => h("a.button", { href }, label);

/** A double click counts once. */
export function button(label, act, kind) {
  const onclick = (event) => void (event.detail < 2 && act(event));
  return h("button.button", { key: label, type: "button", class: kind, onclick }, label);
}
