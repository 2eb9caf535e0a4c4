// Asking before a change, making it, and saying how it went.

import { get, path, request } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { refresh } from "../lib/screen.js";
import { mayChange } from "../lib/session.js";
import { button } from "./layout.js";

const TOAST_TIME = 5000;

/** Resolves to the values of the fields in `body`, or to null. With no `verb` it only informs. */
export function ask({ title, body, verb, danger }) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  let answer = null;
  function onsubmit(event) {
    event.preventDefault();
    answer = Object.fromEntries(new FormData(event.target));
    dialog.close();
  }
  dialog.ariaLabel = title;
  render(
    dialog,
    h(
      "form",
      { onsubmit },
      h("h2", title),
      typeof body === "string" ? h("p", body) : body,
      h(
        ".actions",
        button(verb ? "Cancel" : "Close", () => dialog.close()),
        verb && h("button.button", { class: danger ? "destructive" : "primary" }, verb),
      ),
    ),
  );
  dialog.showModal();
  dialog.querySelector("input")?.select();
  const leave = () => dialog.close();
  addEventListener("hashchange", leave);
  return new Promise((resolve) => {
    dialog.onclose = () => {
      removeEventListener("hashchange", leave);
      dialog.remove();
      resolve(answer);
    };
  });
}

function toast(text) {
  const element = document.getElementById("toasts").appendChild(document.createElement("p"));
  element.textContent = text;
  setTimeout(() => element.remove(), TOAST_TIME);
}

/** It stays on the screen until it has been read. */
export function tellOfRefusal({ status, message }) {
  return ask({ title: status ? "That was refused" : "No answer came", body: message });
}

const underWay = new Set();

/** Resolves to the reply, or to null if no change was made. It is not sent twice at once. */
export async function change(done, method, address, options = {}) {
  const key = JSON.stringify([method, address, options]);
  if (underWay.has(key)) return null;
  underWay.add(key);
  const reply = await send(method, address, options).finally(() => underWay.delete(key));
  if (!reply) return null;
  toast(done);
  refresh();
  return reply;
}

/** A new definition of an app takes the place of a deployment that is for that app alone. */
export function changeApp(done, method, id, body, query) {
  return change(done, method, path`v2/apps${id}`, { query, body, supersedes: id });
}

async function send(method, address, { query, body, supersedes }) {
  try {
    return await request(method, address, query, body);
  } catch (refusal) {
    const locks = !query?.force && refusal.body?.deployments;
    if (!locks) return tellOfRefusal(refusal);
    if (!(await mayOverride(locks, supersedes))) return null;
    return send(method, address, { query: { ...query, force: true }, body });
  }
}

async function mayOverride(locks, own) {
  const found = await Promise.all(
    locks.map(({ id }) => get(path`v2/deployments/${id}`).catch(() => ({ affectedApps: [] }))),
  );
  const apps = found.flatMap((each) => each.affectedApps);
  if (apps.length && apps.every((id) => id === own)) return true;
  const title = "A deployment is under way";
  if (!mayChange(...apps))
    return ask({ title, body: "It changes another team's apps too: wait until it has ended." });
  const body = "It locks the app until it ends. Going ahead cancels it, for all of its apps.";
  return ask({ title, body, verb: "Override it", danger: true });
}
