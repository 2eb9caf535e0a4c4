// One frame: its picture, with what the plugins found in it, and its clip.

import { get, path, request } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { NONE, number, percent } from "../lib/format.js";
import { redraw } from "../lib/screen.js";
import { ask } from "./dialogs.js";

const at = (key, what) => path`v2/dashboard/recordings/${key}/${what}`;

// One is fetched at a time, and then the latest that was asked for: a pointer passes many.
let [shown, isLoading] = [null, false];

async function load(id, { of, key, frame, version }) {
  isLoading = true;
  const query = { of, frame, version };
  const [picture, row] = await Promise.allSettled([
    request("GET", at(key, "picture"), query).then(imageOf),
    get(at(key, "row"), query),
  ]);
  if (shown?.url) URL.revokeObjectURL(shown.url);
  shown = { id, frame, ...picture.value, ...row.value, trouble: picture.reason?.message };
  isLoading = false;
  redraw();
}

async function imageOf(reply) {
  const image = Object.assign(new Image(), { src: URL.createObjectURL(await reply.blob()) });
  await image.decode();
  return { url: image.src, ratio: image.naturalWidth / image.naturalHeight };
}

addEventListener("hashchange", ({ oldURL, newURL }) => {
  const page = (url) => url.split("?")[0];
  if (page(oldURL) !== page(newURL)) shown = shown && { url: shown.url, isHidden: true };
});

/** `moment` has `of`, `key` and `frame`. Until it has come, the one before it stays, dimmed. */
export function momentOf(moment, onPlay) {
  const id = JSON.stringify([moment.of, moment.key, moment.frame, moment.version]);
  const isCurrent = shown?.id === id;
  if (!isCurrent && !isLoading) load(id, moment);
  const { url, ratio, frame, boxes, values, recording, trouble } = shown?.isHidden
    ? {}
    : (shown ?? {});
  const picture = h(
    "button.screen",
    { "aria-label": "Play this moment", "aria-busy": !isCurrent, onclick: onPlay },
    url
      ? h(
          "span.picture",
          { style: { "--ratio": ratio } },
          h("img", { src: url, alt: `Frame ${frame}` }),
          boxes?.map(box),
          h("i.play"),
        )
      : h("span", trouble ? `No picture: ${trouble}` : "Decoding…"),
  );
  const found = (values ?? []).map(([name, value]) => [name, isCurrent ? shownAs(value) : "…"]);
  return { picture, found, recording };
}

const shownAs = (value) =>
  value == null || value === "" ? NONE : typeof value === "number" ? number(value) : `${value}`;

function box({ x, y, width, height, label, score }) {
  const share = (side) => `${100 * side}%`;
  const text = [label, score != null && percent(score, 1)].filter(Boolean).join(" ");
  return h(
    "span.box",
    { style: { left: share(x), top: share(y), width: share(width), height: share(height) } },
    text && h("b", { class: y < 0.08 && "inside" }, text),
  );
}

/** In a dialog. `seconds` is how long what is to be seen lasts. */
export async function play(title, { of, key, frame, seconds }) {
  if (document.querySelector("dialog")) return; // the second click of a double click
  const closed = ask({ title, body: h(".player") });
  const [place, urls] = [document.querySelector("dialog .player"), []];
  const say = (text) => h(".screen", h("span", text));
  let download;

  async function show(convert) {
    render(place, say(convert ? "Converting it for this browser…" : "Cutting the clip…"), download);
    try {
      const reply = await request("GET", at(key, "clip"), { of, frame, seconds, convert });
      const clip = await reply.blob();
      if (!place.isConnected) return;
      urls.push(URL.createObjectURL(clip));
      const name = title.replaceAll(/[^\p{L}\p{N}]+/gu, "-");
      download ??= h("a", { href: urls[0], download: name }, "Save the clip");
      const fail = () =>
        convert ? render(place, say("This browser cannot play it"), download) : show(true);
      const video = h("video.screen", {
        src: `${urls.at(-1)}#t=${reply.headers.get("Clip-Lead")}`,
        controls: true,
        onerror: fail,
        onloadedmetadata: ({ target }) =>
          target.videoWidth ? target.play().catch(() => {}) : fail(),
      });
      render(place, video, download);
    } catch (refusal) {
      render(place, say(`No clip: ${refusal.message}`), download);
    }
  }

  show(null);
  await closed;
  urls.forEach(URL.revokeObjectURL);
}
