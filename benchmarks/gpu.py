"""The GPU path's speed beside bare NVDEC decoding, and its cost to the host.

Run it from a checkout: python benchmarks/gpu.py. With no card it uses the tests' stand-in driver.
Each figure for a frame is the difference between two whole runs, one given few recordings and one
given many, so that starting up is left out.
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
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from executor.gpus.discovery import take_inventory  # noqa: E402

# Cards to imitate: their engines, and NVIDIA's figure for one engine's 1080p frames a second.
MODELS = {"T4": (2, 771), "H100": (7, 730)}
SEGMENT_FRAMES = 60
OUTPUTS = {"table": [], "table, 224x224 tensors written": ["--tensors", "224x224"]}
PLUGIN = "def count(frames):\n    return {'batch': [len(frames)] * len(frames)}\n"


class Cost(NamedTuple):
    wall: float
    cpu: float
    busiest: float  # the CPU time of the one process that took most
    memory: float  # at its peak, in MiB, with shared pages counted once


def make_recordings(folder, size, segments):
    """H.264 at 8 Mbit/s, with B-frames: a segment of two seconds, and that many times over."""
    source = f"testsrc2=size={size}:rate=30,noise=alls=12:allf=t"
    encode = f"-f lavfi -i {source} -frames:v {SEGMENT_FRAMES} -c:v libx264 -preset veryfast"
    rate = "-b:v 8M -maxrate 8M -bufsize 4M"
    ffmpeg = ["ffmpeg", "-v", "error"]
    subprocess.run([*ffmpeg, *encode.split(), *rate.split(), "segment.mp4"], check=True, cwd=folder)
    repeat = f"-stream_loop {segments - 1} -i segment.mp4 -c copy whole.mp4"
    subprocess.run([*ffmpeg, *repeat.split()], check=True, cwd=folder)


def ours(*options):
    return ["-m", "framework", "frames", "--json", "--device", "gpu", "--output", "out", *options]


def bare(per_engine):
    return [ROOT / "benchmarks/video_peers.py", "nvdec", str(per_engine), "out"]


class Bench:
    def __init__(self, folder, environment, rounds, frames):
        self.folder, self.rounds, self.frames = folder, rounds, frames
        path = os.pathsep.join(filter(None, [environment.get("PYTHONPATH"), str(ROOT)]))
        self.environment = {**environment, "PYTHONPATH": path}

    def recordings(self, count):
        paths = [self.folder / f"{index}.mp4" for index in range(count)]
        for path in paths:
            if not path.exists():
                path.hardlink_to(self.folder / "whole.mp4")
        return paths

    def run(self, command, paths, frames):
        """Its cost, and its summary."""
        before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *command, *paths],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        printed, busiest, memory = None, 0, 0
        while printed is None:
            with suppress(subprocess.TimeoutExpired):
                printed, _ = process.communicate(timeout=0.25)
            with suppress(psutil.Error):
                top = psutil.Process(process.pid)
                family = [top, *top.children(recursive=True)]
                busiest = max(busiest, *(sum(each.cpu_times()[:2]) for each in family))
                memory = max(memory, sum(each.memory_full_info().pss for each in family) / 2**20)
        wall, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        summary = json.loads(printed[printed.index("{") :]) if not process.returncode else {}
        if summary.get("frames") != frames:
            sys.exit(f"expected {frames} frames: {printed}")
        return Cost(wall, sum(after[:2]) - sum(before[:2]), busiest, memory), summary

    def start(self, command):
        return self.run(command, ["segment.mp4"], SEGMENT_FRAMES)

    def per_frame(self, command, few, many):
        """The median of what one more frame takes, and of the longer run's memory."""
        self.start(command)  # compiles the kernels

        def one_round():
            short, long = (
                self.run(command, self.recordings(count), count * self.frames)[0]
                for count in (few, many)
            )
            frames = (many - few) * self.frames
            times = ((b - a) / frames for a, b in zip(short[:3], long[:3], strict=True))
            return Cost(*times, long.memory)

        rounds = [one_round() for _ in range(self.rounds)]
        return Cost(*map(statistics.median, zip(*rounds, strict=True)))


def warm_start(bench):
    bench.start(ours())
    seconds = statistics.median(bench.start(ours())[0].wall for _ in range(2 * bench.rounds + 1))
    print(f"A warm run on {SEGMENT_FRAMES} frames, from start to exit: {seconds:.2f} s", flush=True)


def host_cost(bench):
    print("Host CPU time for a frame, where decoding takes no time")
    (bench.folder / "counting.py").write_text(PLUGIN)
    rows = {"bare decoding": bare(1)} | {name: ours(*each) for name, each in OUTPUTS.items()}
    rows["table, frames for a plugin"] = ours("--plugin", "counting:count")
    for name, command in rows.items():
        print(f"  {name:32}{bench.per_frame(command, 2, 18).cpu * 1e6:5.0f} us", flush=True)


def speed(bench, title):
    engines = bench.start(bare(1))[1]["engines"]
    print(f"{f'{title}, {engines} engines':34}frames/s  ratio  CPU us  busiest process  MiB")
    counts = 2 * engines, 4 * engines
    costs = {f"bare, {n} to an engine": bench.per_frame(bare(n), *counts) for n in (1, 2)}
    best = min(each.wall for each in costs.values())
    costs |= {name: bench.per_frame(ours(*each), *counts) for name, each in OUTPUTS.items()}
    for name, (wall, cpu, busiest, memory) in costs.items():
        if min(wall, best) <= 0:
            print(f"  {name:32}too short to measure: raise --seconds")
            continue
        figures = f"{1 / wall:8.0f}{best / wall:7.2f}{cpu * 1e6:8.0f}{busiest / wall:10.2f} cores"
        print(f"  {name:32}{figures}{memory:6.0f}", flush=True)


def over_stand_in(folder, bench_in):
    """The real packages run. The driver's own time, and the kernels', are not in these figures."""
    from tests.support import driver

    print("Over a stand-in driver: nothing below ran on a GPU.")
    (folder / "driver").mkdir()
    libraries = driver.build(folder / "driver")

    def bench(**settings):
        return bench_in(driver.environment(libraries, idle=1, **settings))

    warm_start(bench())
    host_cost(bench(engines=1))
    for model, (engines, rate) in MODELS.items():
        speed(bench(engines=engines, pictures_per_second=rate), f"At the pace of {model}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--size", default="1920x1080", help="of the pictures")
    parser.add_argument("--seconds", type=int, default=60, help="of each recording")
    parser.add_argument("--scratch", help="a folder with room for 1.1 GB for each decoder engine")
    parser.add_argument("--stand-in", action="store_true", help="even where there is a card")
    arguments = parser.parse_args()
    segments = max(1, arguments.seconds // 2)
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as name:
        folder = Path(name)
        make_recordings(folder, arguments.size, segments)

        def bench_in(environment):
            return Bench(folder, environment, arguments.rounds, segments * SEGMENT_FRAMES)

        cards = take_inventory(os.environ).well
        if cards and not arguments.stand_in:
            warm_start(bench_in(os.environ))
            speed(bench_in(os.environ), cards[0].model)
        else:
            over_stand_in(folder, bench_in)


if __name__ == "__main__":
    main()
