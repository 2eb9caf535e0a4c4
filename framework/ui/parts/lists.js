// Tables, and the ways to narrow them. Only one page of a list is ever in the document.

import { h } from "../lib/dom.js";
import { capital, number } from "../lib/format.js";
import { adjust, currentRoute, variant } from "../lib/route.js";
import { icon } from "./icons.js";
import { empty } from "./layout.js";

const PAGE = 50; // rows, where the API does not say

export const pageOf = (query) => Math.min(Math.max(parseInt(query.page) || 1, 1), 1e9);
export const rowLink = (href, text) => h("a.row-link", { href }, text);
export const toolbar = (...tools) => h(".toolbar", { key: "toolbar" }, tools);
export const noMatch = () => empty("Nothing matches", "Try fewer words, or another filter.");

export function matches(query, ...texts) {
  const all = texts.join(" ").toLowerCase();
  return (query.text ?? "")
    .toLowerCase()
    .split(/\s+/)
    .every((word) => all.includes(word));
}

export function search(label) {
  return h(
    "label.search",
    icon("search"),
    h("input", {
      type: "search",
      placeholder: label,
      "aria-label": label,
      spellcheck: "false",
      value: currentRoute().query.text ?? "",
      oninput: (event) => adjust({ text: event.target.value }),
    }),
  );
}

/** A filter on the query's `name`. Each choice is a value and its count; the first is for all. */
export function chips(name, [[, total], ...choices], current = "") {
  const chip = (value, label, amount) =>
    h(
      "a.chip",
      { key: value, href: variant({ [name]: value }), "aria-current": value === current },
      label,
      h("span.count", number(amount)),
    );
  return h(
    "nav.chips",
    { "aria-label": `Filter by ${name}` },
    chip("", "All", total),
    choices
      .filter(([value, n]) => n || value === current)
      .map(([value, n]) => chip(value, capital(value), n)),
  );
}

/** Each choice is a value and its label. */
export function menu(label, name, choices, current) {
  const onchange = (event) => adjust({ [name]: event.target.value });
  return h(
    "select",
    { "aria-label": label, value: current, onchange },
    choices.map(([value, text]) => h("option", { key: value, value }, text)),
  );
}

/** A column has a `title` and a `cell(row)`. It may be `numeric`, and have a `sort(row)`. */
export function table(candidates, rows, key = (row) => row.id) {
  const columns = candidates.filter(Boolean);
  const kind = (column) =>
    [column.numeric && "numeric", column.wide && "wide"].filter(Boolean).join(" ");
  return h(
    ".table",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          columns.map((column) => header(column, kind(column))),
        ),
      ),
      h(
        "tbody",
        rows.map((row) =>
          h(
            "tr",
            { key: key(row) },
            columns.map((each) =>
              h("td", { class: kind(each), "data-title": each.title }, each.cell(row)),
            ),
          ),
        ),
      ),
    ),
  );
}

function header({ title, sort, numeric }, kind) {
  const { query } = currentRoute();
  const order = query.sort === title ? query.order : null;
  const next = (order ? order === "ascending" : numeric) ? "descending" : "ascending";
  return h(
    "th",
    { scope: "col", class: kind, "aria-sort": order },
    sort ? h("a", { href: variant({ sort: title, order: next }) }, title) : title,
  );
}

/** A table of any length, sorted and paged as the query says. */
export function pagedTable(columns, rows, query, key) {
  const by = columns.find((column) => column && column.title === query.sort)?.sort;
  const sign = query.order === "descending" ? -1 : 1;
  const sorted = by ? rows.toSorted((a, b) => sign * ((by(a) > by(b)) - (by(a) < by(b)))) : rows;
  if (!rows.length) return noMatch();
  return [table(columns, onePage(sorted, query), key), pager(rows.length, query)];
}

const clamped = (total, query, size) => Math.min(pageOf(query), Math.ceil(total / size));

export function onePage(rows, query, size = PAGE) {
  const page = clamped(rows.length, query, size);
  return rows.slice((page - 1) * size, page * size);
}

export function pager(total, query, size = PAGE) {
  if (total <= size) return null;
  const page = clamped(total, query, size);
  const turn = (label, to, exists) =>
    h("a.button", { href: variant({ page: exists ? to : page }), "aria-disabled": !exists }, label);
  return h(
    "nav.pager",
    { key: "pager", "aria-label": "Pages" },
    h(
      "span",
      `${number((page - 1) * size + 1)}–${number(Math.min(page * size, total))} of ${number(total)}`,
    ),
    turn("Previous", page - 1, page > 1),
    turn("Next", page + 1, page * size < total),
  );
}
