"""The GPU path's speed beside bare NVDEC decoding, and its cost to the host.

Run it from a checkout: python benchmarks/gpu.py. With no card it uses the tests' stand-in driver.
Each figure is the difference between two whole processes, one given few recordings and one given
many, so that starting up is left out.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from executor.gpus.discovery import take_inventory

BUDGET_MICROSECONDS = 150
# Cards to imitate: their engines, and NVIDIA's figure for one engine's 1080p frames a second.
MODELS = {"T4": (2, 771), "H100": (7, 730)}
SEGMENT_FRAMES, SEGMENTS = 60, 30
FRAMES = SEGMENT_FRAMES * SEGMENTS
TENSORS = ["--tensors", "224x224"]
PLUGIN = "def count(frames):\n    return {'batch': [len(frames)] * len(frames)}\n"


def make_recording(folder):
    """A minute of 1080p H.264 at 8 Mbit/s, with B-frames."""
    segment, whole = folder / "segment.mp4", folder / "whole.mp4"
    source = "testsrc2=size=1920x1080:rate=30,noise=alls=12:allf=t"
    encode = f"-f lavfi -i {source} -frames:v {SEGMENT_FRAMES} -c:v libx264 -preset veryfast"
    rate = "-b:v 8M -maxrate 8M -bufsize 4M"
    ffmpeg = ["ffmpeg", "-v", "error"]
    subprocess.run([*ffmpeg, *encode.split(), *rate.split(), segment], check=True)
    repeat = ["-stream_loop", str(SEGMENTS - 1), "-i", segment, "-c", "copy", whole]
    subprocess.run([*ffmpeg, *repeat], check=True)
    return whole


class Bench:
    def __init__(self, folder, environment, rounds):
        self.folder, self.environment, self.rounds = folder, environment, rounds

    def recordings(self, count):
        paths = [self.folder / f"{index}.mp4" for index in range(count)]
        for path in paths:
            if not path.exists():
                path.hardlink_to(self.folder / "whole.mp4")
        return paths

    def run(self, options, count):
        """Wall seconds, CPU seconds and the summary. With `options` None, of bare decoding."""
        output = self.folder / "out"
        command = [Path(__file__).resolve().with_name("video_peers.py"), "nvdec", "1", output]
        if options is not None:
            command = ["-m", "framework", "frames", "--json", "--device", "gpu", "--output", output]
        before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        done = subprocess.run(
            [sys.executable, *command, *(options or ()), *self.recordings(count)],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
        )
        wall, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
        shutil.rmtree(output, ignore_errors=True)
        if done.returncode:
            sys.exit(done.stderr)
        summary = json.loads(done.stdout[done.stdout.index("{") :])
        if summary["frames"] != count * FRAMES:
            sys.exit(f"expected {count * FRAMES} frames: {summary}")
        return wall, sum(after[:2]) - sum(before[:2]), summary

    def per_frame(self, options, few, many):
        """The median wall and CPU seconds that one more frame takes."""
        self.run(options, 1)  # compiles the kernels
        pairs = [(self.run(options, few), self.run(options, many)) for _ in range(self.rounds)]
        frames = (many - few) * FRAMES
        return [statistics.median((b[i] - a[i]) / frames for a, b in pairs) for i in (0, 1)]


def host_cost(bench):
    print(f"Host CPU time for a 1080p frame, on one lane (the budget is {BUDGET_MICROSECONDS} us)")
    for name, options, more in [
        ("bare decoding", None, 24),
        ("table", [], 24),
        ("table, frames for a plugin", ["--plugin", "counting:count"], 16),
        ("table, 224x224 tensors written", TENSORS, 6),
    ]:
        _, cpu = bench.per_frame(options, 1, 1 + more)
        print(f"  {name:32}{cpu * 1e6:5.0f} us", flush=True)


def speed(bench, title, rows):
    engines = bench.run(None, 1)[2]["engines"]
    print(f"{title}, {engines} engines: frames/s, ratio to bare decoding, host CPU time a frame")
    limit = None
    for name, options in {"bare decoding": None, **rows}.items():
        wall, cpu = bench.per_frame(options, engines, 4 * engines)
        limit = limit or wall
        print(f"  {name:32}{1 / wall:5.0f}  {limit / wall:.2f}  {cpu * 1e6:4.0f} us", flush=True)


def over_stand_in(folder, rounds):
    """The real packages run. The driver's own time, and the kernels', are not in these figures."""
    from tests.support import driver

    (folder / "driver").mkdir()
    (folder / "counting.py").write_text(PLUGIN)
    libraries = driver.build(folder / "driver")

    def bench(**settings):
        return Bench(folder, driver.environment(libraries, idle=1, **settings), rounds)

    host_cost(bench(engines=1))
    for model, (engines, rate) in MODELS.items():
        paced = bench(engines=engines, pictures_per_second=rate)
        speed(paced, f"Stand-in at the pace of {model}", {"table": []})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--stand-in", action="store_true", help="even where there is a card")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_recording(folder)
        cards = take_inventory(os.environ).well
        if cards and not arguments.stand_in:
            rows = {"table": [], "table, 224x224 tensors written": TENSORS}
            speed(Bench(folder, os.environ, arguments.rounds), cards[0].model, rows)
        else:
            print("Over a stand-in driver: nothing below ran on a GPU.")
            over_stand_in(folder, arguments.rounds)


if __name__ == "__main__":
    main()
