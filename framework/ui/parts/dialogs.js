// Asking before a change, making it, and saying how it went.

import { request } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { refresh } from "../lib/screen.js";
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

/** Resolves to whether the change was made. A refusal stays on the screen until it has been read. */
export async function change(done, method, address, { query, body } = {}) {
  try {
    await request(method, address, query, body);
  } catch (refusal) {
    if (!refusal.body?.deployments || query?.force) {
      await ask({
        title: refusal.status ? "That was refused" : "No answer came",
        body: refusal.message,
      });
      return false;
    }
    const overrides = await ask({
      title: "A deployment is under way",
      body: "It locks the app until it ends. Going ahead cancels it, for all of its apps.",
      verb: "Override it",
      danger: true,
    });
    return (
      Boolean(overrides) &&
      change(done, method, address, { query: { ...query, force: true }, body })
    );
  }
  toast(done);
  refresh();
  return true;
}
