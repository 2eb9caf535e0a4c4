"""Counts the scene cuts that we and PySceneDetect's adaptive detector find, miss and invent.

Give it recordings of one shot each, such as a fixed camera's. Each is searched for false cuts, and
their beginnings are joined into a film whose cuts are known. All are tried under several looks.
Needs the ffmpeg program, and `pip install scenedetect` here or in the environment of --peer.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.clips import ffmpeg
from tests.support.video.harness import by_name, work
from tests.support.video.scenes import LOOKS

SHOT = 20  # frames; the peer allows no shot shorter than 15
ENCODER = ("-an", "-c:v", "libx264", "-preset", "superfast", "-pix_fmt", "yuv420p")
PEER = """
import json, sys
from scenedetect import AdaptiveDetector, detect
shots = [detect(path, AdaptiveDetector()) for path in sys.argv[1:]]
print(json.dumps([[start.frame_num for start, _ in each[1:]] for each in shots]))
"""


def reduced(source, path, frames):
    filters = "scale=320:180:out_range=tv,setsar=1,setpts=N/25/TB"
    ffmpeg("-i", source, "-vf", filters, "-r", 25, "-frames:v", frames, *ENCODER, "-crf", 12, path)
    return path


def joined(shots, path):
    """Forwards and then backwards, so that each shot follows two others."""
    shots = [*shots, *shots[-2::-1]]
    trim = f"tpad=stop={SHOT}:stop_mode=clone,trim=end_frame={SHOT}"
    graph = "".join(f"[{at}]{trim}[s{at}];" for at in range(len(shots)))
    graph += "".join(f"[s{at}]" for at in range(len(shots))) + f"concat=n={len(shots)}"
    inputs = [argument for shot in shots for argument in ("-i", shot)]
    ffmpeg(*inputs, "-filter_complex", graph, *ENCODER, "-crf", 12, path)
    return {path: set(range(SHOT, SHOT * len(shots), SHOT))}


def ours(paths, output):
    work(paths, output, cpus=2)
    rows = by_name(output)
    return [[row["frame"] for row in rows[path.name] if row["scene_cut"]] for path in paths]


def peers(paths, python):
    return json.loads(subprocess.check_output([python, "-c", PEER, *paths]))


def score(found, truths):
    counts = Counter()
    for frames, cuts in zip(map(set, found), truths, strict=True):
        counts["found"] += len(frames & cuts)
        counts["false" if cuts else "false in one shot"] += len(frames - cuts)
    return f"{counts['found']} | {counts['false']} | {counts['false in one shot']}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shots", nargs="+", type=Path, help="recordings with no cut")
    parser.add_argument(
        "--edited",
        nargs=2,
        action="append",
        default=[],
        metavar=("FILE", "30,76"),
        help="also this recording, with the first frame of each of its later shots",
    )
    parser.add_argument("--frames", type=int, default=400, help="of each shot (default: 400)")
    parser.add_argument("--peer", default=sys.executable, help="a Python that has scenedetect")
    parser.add_argument("--clips", type=Path, help="leave the clips in this new folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.clips or Path(scratch)
        folder.mkdir(exist_ok=True)
        shots = [
            reduced(path, folder / f"{at}-{path.stem}.mp4", options.frames)
            for at, path in enumerate(options.shots)
        ]
        truths = {shot: set() for shot in shots} | joined(shots, folder / "joined.mp4")
        truths |= {Path(path): set(map(int, cuts.split(","))) for path, cuts in options.edited}
        print(f"Of {sum(map(len, truths.values()))} cuts: found | false | false in single shots\n")
        print("| look | ours | | | PySceneDetect | | |\n" + "|---" * 7 + "|")
        for look, filters in LOOKS.items():
            paths = [folder / f"{look}-{at}-{path.stem}.mp4" for at, path in enumerate(truths)]
            for source, path in zip(truths, paths, strict=True):
                ffmpeg("-i", source, "-map", "0:v:0", "-vf", filters, *ENCODER, path)
            found = ours(paths, folder / f"{look}-output"), peers(paths, options.peer)
            cells = " | ".join(score(each, truths.values()) for each in found)
            print(f"| {look} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
