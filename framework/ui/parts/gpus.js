// GPUs as cells. Each state has a pattern as well as a colour.

import { h } from "../lib/dom.js";
import { bytes, count, duration, number } from "../lib/format.js";
import { bar, tile } from "./figures.js";

export const GPU_STATES = {
  used: "Held by a task",
  idle: "Held by a task, and doing nothing",
  free: "Ready for a task",
  stranded: "Free, but its node has too little CPU or memory left for a typical GPU task",
  generic: "Counted, not bound: no hardware is known to back it",
  unwell: "It cannot be used",
  offline: "Its node is down, deactivated, draining or in maintenance",
};

export const cell = (state, title, isHeld) =>
  h("span.cell", { class: state, title, "data-held": isHeld });
export const modelName = (model) => model?.replaceAll("_", " ");

/** `countOf(state)` tells how many GPUs are in that state. The allocated ones come first. */
export function gpuTile(used, total, countOf, heldGeneric, below) {
  const part = (state) => [state, countOf(state)];
  const parts = [
    ...["used", "idle"].map(part),
    ["generic held", heldGeneric],
    ["generic", countOf("generic") - heldGeneric],
    ...["free", "stranded", "unwell", "offline"].map(part),
  ];
  const states = bar(`${used} of ${total} GPUs are allocated`, parts, total);
  return tile("GPUs", number(used), `of ${number(total)} allocated`, states, below);
}

export function usageText(usage) {
  const { gpuPercent, decoderPercent, memoryBytes, idleSeconds } = usage ?? {};
  return [
    gpuPercent != null && `${number(gpuPercent, 0)}% busy`,
    decoderPercent > 0 && `decoder ${number(decoderPercent, 0)}%`,
    memoryBytes != null && bytes(memoryBytes),
    idleSeconds >= 60 && `idle for ${duration(idleSeconds)}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

/** The cards of one task. */
export function devices({ devices: held, resources }) {
  if (!resources.gpus) return null;
  if (!held?.cards.length) {
    const state = held?.note ? "generic" : "used";
    return h(
      ".device",
      cell(state, null, true),
      h("div", count(resources.gpus, "GPU"), h("small", held?.note || held?.binding)),
    );
  }
  return held.cards.map((card) =>
    h(
      ".device",
      cell(held.idle ? "idle" : "used"),
      h(
        "div",
        `${card.model} `,
        h("code", { title: card.uuid }, card.uuid.slice(0, 12)),
        h("small", usageText(card.usage)),
      ),
    ),
  );
}
