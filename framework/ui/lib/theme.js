// Light or dark: as the system has it, until someone chooses.

import { withStorage } from "./storage.js";

const KEY = "framework.theme";
const root = document.documentElement;
const system = matchMedia("(prefers-color-scheme: dark)");

const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : system.matches);

export function switchTheme() {
  const toDark = !isDark();
  root.dataset.theme = toDark === system.matches ? "" : toDark ? "dark" : "light";
  withStorage(() => localStorage.setItem(KEY, root.dataset.theme));
}

root.dataset.theme = withStorage(() => localStorage.getItem(KEY)) ?? "";
