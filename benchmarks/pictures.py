"""Times `pictures` beside decord and torchcodec on 100 random frames, and counts what it downloads.

Each reader opens the recordings anew in each round, with all cores. Imports are not timed. A ratio
is the peer's time over ours, so above 1 means that we are faster. Needs the ffmpeg program.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from bisect import bisect_right
from collections import defaultdict
from itertools import accumulate
from pathlib import Path

import av
import numpy as np
from video import Clips  # which also puts the checkout on the path

from framework import video
from tests.support.video.harness import work
from tests.support.video.servers import serving

COUNT = 100
SIZE = (224, 224)


def timed(python, reader, case):
    """The least wall and CPU seconds of its rounds, or None if it is not installed."""
    command = [python, Path(__file__).with_name("pictures_readers.py"), reader]
    done = subprocess.run(command, input=json.dumps(case), stdout=subprocess.PIPE, text=True)
    return json.loads(done.stdout) if done.returncode == 0 else None


def chosen(output):
    frames = video.open(output).frames.select(["recording", "frame"])
    return frames.take(np.random.default_rng(0).choice(len(frames), COUNT, replace=False))


def bytes_of_groups(path, frames):
    """Of those that hold these frames. The groups must be closed."""
    sizes = []
    with av.open(path) as container:
        for packet in container.demux(video=0):
            sizes += [[]] if packet.is_keyframe else []
            sizes[-1].append(packet.size)
    ends = list(accumulate(map(len, sizes)))
    return sum(sum(sizes[at]) for at in {bisect_right(ends, frame) for frame in frames})


def speed(name, paths, output, options, sizes=(SIZE,)):
    work(paths, output, cpus=2)
    rows = chosen(output).to_pydict()
    for size in sizes:
        case = {"output": str(output), "rows": rows, "size": size, "rounds": options.rounds}
        wall, cpu = timed(sys.executable, "ours", case)
        line = f"{name:34} {'224x224' if size else 'whole':8} {wall:5.2f} s, {cpu:5.2f} s of CPU"
        for peer in ("decord", "torchcodec"):
            if theirs := timed(getattr(options, peer), peer, case):
                line += f"; {peer} {theirs[0] / wall:.2f} (CPU {theirs[1] / cpu:.2f})"
        print(line, flush=True)


def download(path, output):
    with serving(path.parent) as server:
        work(f"{server.url}/{path.name}", output, cpus=2, fps=1)
        rows = chosen(output)
        server.ranged_bytes = server.whole_bytes = 0
        server.gets = defaultdict(int)
        video.open(output).pictures(rows, SIZE)
        fetched, requests = server.ranged_bytes + server.whole_bytes, sum(server.gets.values())
    groups = bytes_of_groups(path, rows["frame"].to_pylist())
    print(
        f"{path.suffix:5} downloads {fetched / groups:.2f} times the groups,"
        f" {fetched / path.stat().st_size:.0%} of the file, in {requests} requests",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for peer in ("decord", "torchcodec"):
        parser.add_argument(f"--{peer}", default=sys.executable, help="a Python that has it")
    parser.add_argument("--footage", help="a real recording to make the clips from")
    parser.add_argument("--clips", type=Path, default=Path(tempfile.gettempdir(), "bench-clips"))
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", choices=["speed", "download"])
    options = parser.parse_args()
    clips = Clips(options.clips, options.footage)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if options.only != "download":
            long, segments = clips.long(540, 120, 50), clips.copies(clips.encoded(360, 250, 25), 20)
            speed("540p, 2 min, groups of 50", long, folder / "a", options, (SIZE, None))
            speed("360p, 1 min, groups of 250", clips.long(360, 60), folder / "b", options)
            speed("360p, 20 segments, groups of 25", segments, folder / "c", options)
        if options.only != "speed":
            (long,) = clips.long(360, 300, 25)
            for path in (long, clips.remuxed(long, "a.mkv"), clips.remuxed(long, "a.ts")):
                download(path, folder / path.suffix[1:])


if __name__ == "__main__":
    main()
