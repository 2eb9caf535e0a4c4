// One recording: its motion, its scene cuts and its pictures.

import { address, get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NONE, baseName, bytes, count, number, timecode } from "../lib/format.js";
import { redraw } from "../lib/screen.js";
import { mayChange } from "../lib/session.js";
import { tile } from "../parts/figures.js";
import { empty, heading, notice } from "../parts/layout.js";
import { momentOf, play } from "../parts/moment.js";
import { plot } from "../parts/plot.js";
import {
  decoderTags,
  followedWork,
  lengthOf,
  recordingBadge,
  trailTo,
} from "../parts/recordings.js";

const TALLEST = 3 / 4; // of a picture's place, so that an upright recording does not fill the page

let cursor = null; // it outlasts a load

export const follows = ({ of }) => followedWork(of);

export async function load({ id, query: { of, frame } }) {
  const recording = await get(path`v2/dashboard/recordings/${id}`, { of });
  const [points, cuts, shots] = [recording.points, recording.cuts, recording.shots].map((marks) =>
    marks.map(([frame, time, value]) => ({ frame, time, value })),
  );
  const [place, marks] = [JSON.stringify([of, id, frame]), [...points, ...cuts, ...shots]];
  const wanted = cursor?.place === place ? cursor.frame : Number(frame) || 0;
  const away = (mark) => Math.abs(mark.frame - wanted);
  cursor = { ...marks.reduce((a, b) => (away(b) < away(a) ? b : a), marks[0]), place };
  return { of, recording, points, cuts, shots };
}

export function view(data) {
  const { of, recording, points } = data;
  return [
    heading(baseName(recording.recording), {
      trail: trailTo(of, "recordings"),
      status: recordingBadge(recording),
      about: recording.recording,
    }),
    recording.cause && notice("bad", "This recording failed", recording.cause),
    h(
      ".tiles",
      tile("Length", lengthOf(recording), "", h("p", bytes(recording.bytes))),
      tile(
        "Frames",
        number(recording.rows),
        recording.frames > recording.rows && `kept of ${number(recording.frames)}`,
        h("p", recording.size?.join(" × ")),
      ),
      tile(
        "Scene cuts",
        number(recording.cutCount),
        "",
        h("p", points.length > 0 && count(recording.cutCount + 1, "shot")),
      ),
      tile("Codec", recording.codec ?? NONE, "", h("p", decoderTags(recording))),
    ),
    points.length ? motion(data) : empty("It has no frames"),
  ];
}

function motion(data) {
  const { of, recording, points, cuts, shots } = data;
  const { key, version, thumbnails, size, rotation } = recording;
  const hasPictures = mayChange(of);
  const [width, height] = rotation % 180 ? size.toReversed() : size;
  const shape = { "--shape": Math.max(width / height, TALLEST) };
  const source = path`v2/dashboard/recordings/${key}/${thumbnails ? "thumbnail" : "picture"}`;
  const picture = ({ frame }) =>
    h("img", {
      loading: "lazy",
      src: address(source, { of, frame, version }),
      alt: `Frame ${frame}`,
    });
  const moment = { of, key, frame: cursor.frame, version };
  const title = `${baseName(recording.recording)} · ${timecode(cursor.time, 1)}`;
  function moveTo(mark) {
    cursor = { ...mark, place: cursor.place };
    redraw();
  }
  return [
    h(
      "section.panel.motion",
      h(
        "div",
        h(
          "header",
          h("h2", "Motion"),
          h(
            "span.end",
            h("span", h("i.key.trace"), "change from the frame before"),
            h("span", h("i.key.cuts"), "scene cut"),
          ),
        ),
        plot(points, cuts, cursor, moveTo),
      ),
      h(
        "figure",
        { style: shape },
        hasPictures && momentOf(moment, () => play(title, moment)).picture,
        h(
          "figcaption",
          h("b", timecode(cursor.time, 1)),
          `frame ${number(cursor.frame)} · motion ${number(cursor.value, 1)}`,
        ),
      ),
    ),
    hasPictures && [
      h(
        "h2.section",
        cuts.length ? "Shots" : "Pictures",
        cuts.length >= shots.length &&
          h("small", `${shots.length} of ${number(recording.cutCount + 1)}`),
      ),
      h(
        ".shots",
        { style: shape },
        shots.map((shot) =>
          h(
            "button",
            {
              key: shot.frame,
              onclick: () => moveTo(shot),
              "aria-current": shot.frame === cursor.frame,
            },
            picture(shot),
            timecode(shot.time, 1),
          ),
        ),
      ),
    ],
  ];
}
