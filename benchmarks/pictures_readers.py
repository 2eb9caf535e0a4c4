"""The readers of benchmarks/pictures.py, each written the fastest way that we know.

Usage: pictures_readers.py READER < CASE. It prints the least wall and CPU seconds of the rounds.
"""

import importlib.util
import json
import os
import sys
import time
from collections import defaultdict

CORES = len(os.sched_getaffinity(0))


def by_recording(rows):
    frames = defaultdict(list)
    for name, frame in sorted(zip(rows["recording"], rows["frame"], strict=True)):
        frames[name].append(frame)
    return frames.items()


def ours(output, rows, size):
    from framework import video

    return [video.open(output).pictures(rows, size)]


def decord(output, rows, size):
    from decord import VideoReader

    width, height = size or (-1, -1)
    return [
        VideoReader(name, width=width, height=height, num_threads=CORES).get_batch(frames).asnumpy()
        for name, frames in by_recording(rows)
    ]


def torchcodec(output, rows, size):
    from torchcodec.decoders import VideoDecoder
    from torchcodec.transforms import Resize

    settings = {"seek_mode": "approximate", "num_ffmpeg_threads": CORES}
    transforms = [Resize(size[::-1])] if size else None
    return [
        VideoDecoder(name, transforms=transforms, **settings).get_frames_at(frames).data
        for name, frames in by_recording(rows)
    ]


def main(reader):
    if reader != "ours" and not importlib.util.find_spec(reader):
        sys.exit(f"{reader} is not installed")
    read, case = globals()[reader], json.load(sys.stdin)
    rounds, costs = case.pop("rounds"), []
    read(**case | {"rows": {name: each[:1] for name, each in case["rows"].items()}})  # imports
    for _ in range(rounds):
        wall, cpu = time.perf_counter(), time.process_time()
        assert sum(map(len, read(**case))) == len(case["rows"]["frame"])
        costs.append((time.perf_counter() - wall, time.process_time() - cpu))
    print(json.dumps([min(each) for each in zip(*costs, strict=True)]))


if __name__ == "__main__":
    main(sys.argv[1])
