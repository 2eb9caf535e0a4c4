// One recording: its motion, its scene cuts and its pictures.

import { address, get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NONE, baseName, bytes, count, number, timecode } from "../lib/format.js";
import { ownerLink } from "../lib/route.js";
import { redraw } from "../lib/screen.js";
import { mayChange } from "../lib/session.js";
import { tile } from "../parts/figures.js";
import { above, empty, heading, notice } from "../parts/layout.js";
import { plot } from "../parts/plot.js";
import { decoderTags, lengthOf, recordingBadge } from "../parts/recordings.js";

const TALLEST = 4 / 3; // of pictures' frames, so that an upright recording does not fill the page

// A finished recording stays as it is, and reading it is costly.
let kept = null;

// One that failed may be tried again.
export const follows = ({ of, recording }) =>
  recording.status === "ok" ? {} : { work: [of], apps: [of], jobs: [of] };

export async function load({ id, query: { of } }) {
  const source = address(path`v2/dashboard/recordings/${id}`, { of });
  if (kept?.source !== source || kept.recording.status !== "ok") {
    const recording = await get(source);
    const [points, cuts, shots] = [recording.points, recording.cuts, recording.shots].map((marks) =>
      marks.map(([frame, time, motion]) => ({ frame, time, motion })),
    );
    kept = { source, of, recording, points, cuts, shots, cursor: shots[0] };
  }
  return kept;
}

export function view(data) {
  const { of, recording, points } = data;
  return [
    heading(baseName(recording.recording), {
      trail: [above("video"), [of, ownerLink(of, { tab: "video" })]],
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
  const { of, recording, points, cuts, shots, cursor } = data;
  const hasPictures = recording.thumbnails && mayChange(of);
  const picture = ({ frame }) =>
    h("img", {
      src: address(path`v2/dashboard/recordings/${recording.key}/thumbnail`, { of, frame }),
      alt: `Frame ${frame}`,
      style: { "aspect-ratio": Math.max(recording.size[0] / recording.size[1], TALLEST) },
    });
  function moveTo(mark) {
    data.cursor = mark;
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
            h("i.key.trace"),
            "change from the frame before",
            h("i.key.cuts"),
            "scene cut",
          ),
        ),
        plot(points, cuts, cursor, moveTo),
      ),
      h(
        "figure",
        hasPictures && picture(cursor),
        h(
          "figcaption",
          h("b", timecode(cursor.time, 1)),
          `frame ${number(cursor.frame)} · motion ${number(cursor.motion, 1)}`,
        ),
        !recording.thumbnails &&
          h(
            "p.about",
            "For pictures, add ",
            h("code", '"thumbnails": {}'),
            " to the video settings.",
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
