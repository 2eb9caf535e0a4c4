// Where two definitions differ.

import { h } from "../lib/dom.js";
import { NONE } from "../lib/format.js";
import { leaves } from "../lib/json.js";
import { table } from "./lists.js";

const MOST_CHANGES = 200;

/** Each side is a title and a definition. Null if they are the same. */
export function difference(...sides) {
  const [one, other] = sides.map(([, definition]) => new Map(leaves(definition)));
  const changed = [...new Set([...one.keys(), ...other.keys()])].filter(
    (key) => one.get(key) !== other.get(key),
  );
  if (!changed.length) return null;
  const column = (from, index) => ({
    title: sides[index][0],
    wide: true,
    cell: (key) => (from.has(key) ? h("code", from.get(key)) : NONE),
  });
  return h(
    ".difference",
    table(
      [{ title: "Setting", cell: (key) => h("code", key) }, ...[one, other].map(column)],
      changed.slice(0, MOST_CHANGES),
      (key) => key,
    ),
    changed.length > MOST_CHANGES && h("p.about", `And ${changed.length - MOST_CHANGES} more.`),
  );
}
