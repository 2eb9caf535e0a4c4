"""What a model costs in a run, beside decoding alone, the model alone and Daft; and the gate.

Run it with a Python that has torch and transformers, such as .venv-torch/bin/python:

    python benchmarks/models.py speed [--daft PYTHON]   PYTHON has daft, av and pillow
    python benchmarks/models.py speed --offline         with random weights, and no download
    python benchmarks/models.py gate FILE...            recordings of fixed cameras

The model is examples/plugin_embedding.py for speed, and examples/plugin_detector.py for the gate.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import psutil
import pyarrow.parquet as pq

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from executor.gpus.discovery import take_inventory  # noqa: E402

PARTS = ROOT / "benchmarks/model_parts.py"
PATH = [ROOT, ROOT / "examples", ROOT / "benchmarks", os.environ.get("PYTHONPATH")]
ENVIRONMENT = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, filter(None, PATH)))}
ENVIRONMENT["OMP_WAIT_POLICY"] = "PASSIVE"  # as a run has it, so that the others gain from it too
TENSORS = {"size": [224, 224]}
MERGE_SECONDS = 5  # rows this close are one event, as they are for `framework clips`


class Job(NamedTuple):
    device: str
    recordings: int
    seconds: int  # of each, at 30 frames a second
    fps: int
    batch: int

    @property
    def frames(self):
        return self.recordings * self.seconds * self.fps


class Cost(NamedTuple):
    whole: float  # seconds
    loaded: float  # of those, since the model was loaded
    cpu: float
    memory: float  # at its peak, in MiB, with shared pages counted once


def ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", *map(str, arguments)], check=True)


def measured(command, folder):
    before, began = os.times(), time.time()
    process = psutil.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=subprocess.DEVNULL)
    memory = 0
    while process.returncode is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            memory = max(memory, sum(each.memory_full_info().pss for each in family) / 2**20)
        with suppress(psutil.TimeoutExpired):
            process.wait(1)
    ended, after = time.time(), os.times()
    if process.returncode:
        sys.exit(f"this failed: {' '.join(map(str, command))}")
    loaded = float((folder / "loaded").read_text())
    return Cost(ended - began, ended - loaded, sum(after[2:4]) - sum(before[2:4]), memory)


def frames_command(inputs, plugins, *options):
    plugin = ["--plugin", json.dumps(plugins)]
    return [sys.executable, "-m", "framework", "frames", *inputs, *plugin, *map(str, options)]


def make_recordings(folder, job):
    """1080p H.264 at 4 Mbit/s, with B-frames."""
    source = "-f lavfi -i testsrc2=size=1920x1080:rate=30,noise=alls=8:allf=t -frames:v 60"
    ffmpeg(*source.split(), "-preset", "veryfast", "-b:v", "4M", folder / "segment.mp4")
    paths = [folder / f"{index}.mp4" for index in range(job.recordings)]
    ffmpeg(
        "-stream_loop", job.seconds // 2 - 1, "-i", folder / "segment.mp4", "-c", "copy", paths[0]
    )
    for path in paths[1:]:
        shutil.copy(paths[0], path)
    return paths


def speed(folder, arguments):
    has_card = bool(take_inventory(os.environ).well)
    # One long recording on the CPU, as Daft 0.7 hangs on two files where it has two cores.
    job = Job("gpu", 14, 40, 30, 64) if has_card else Job("cpu", 1, 90, 1, 8)
    job = job._replace(seconds=arguments.seconds or job.seconds)
    paths = make_recordings(folder, job)
    model = str(folder / "model") if arguments.offline else "facebook/dinov2-small"

    def ours(name, inputs=paths, **args):
        plugin = {"function": f"model_parts:{name}", "args": args}
        plugin |= {"tensors": TENSORS, "batchSize": job.batch}
        options = ["--fps", job.fps, "--device", job.device, "--output", "out"]
        shutil.rmtree(folder / "out", ignore_errors=True)
        cost = measured(frames_command(inputs, plugin, *options), folder)
        assert inputs is not paths or len(pq.read_table(folder / "out/frames")) == job.frames
        return cost

    ours("Waiting", ["segment.mp4"])  # compiles the kernels
    costs = {"decoding alone": ours("Waiting")}
    alone = [PARTS, "alone", model, str(job.frames), str(job.batch)]
    costs["the model alone"] = measured([sys.executable, *alone], folder)
    costs["the whole run"] = ours("Embedding", model=model)
    if not has_card:
        each = costs["decoding alone"].loaded / job.frames
        costs["a model that takes no core"] = ours("Waiting", seconds_each=each)
    if arguments.daft:
        own = [sysconfig.get_path("purelib"), model, str(job.fps), str(job.batch), *paths]
        costs["Daft"] = measured([arguments.daft, PARTS, "daft", *own], folder)
        assert len(pq.read_table(folder / "daft")) == job.frames
    report_speed(job, costs)


def report_speed(job, costs):
    print(f"{job.frames:,} of {job.recordings * job.seconds * 30:,} frames of 1080p,", end=" ")
    print(f"on the {job.device.upper()} with {len(os.sched_getaffinity(0))} cores")
    print(f"{'':28}{'seconds':>9}{'once loaded':>13}{'CPU seconds':>13}{'peak MiB':>10}")
    for name, cost in costs.items():
        print(f"{name:28}{cost.whole:9.1f}{cost.loaded:13.1f}{cost.cpu:13.1f}{cost.memory:10.0f}")
    decoding, model, run = list(costs.values())[:3]
    bound, called = (max, "the longer") if job.device == "gpu" else (sum, "the sum")
    print(
        f"The run takes {run.whole / bound([decoding.whole, model.whole]):.2f} of {called}"
        f" of the two, and {run.loaded / bound([decoding.loaded, model.loaded]):.2f} once loaded."
        f" Its CPU time is {run.cpu / (decoding.cpu + model.cpu):.2f} of their sum."
    )
    if waiting := costs.get("a model that takes no core"):
        ratio = waiting.loaded / decoding.loaded
        print(f"With a model that only waits, as long as decoding takes: {ratio:.2f} of either.")
    if daft := costs.get("Daft"):
        print(
            f"Beside Daft: {run.whole / daft.whole:.2f} of the time, {run.cpu / daft.cpu:.2f} of"
            f" the CPU time and {run.memory / daft.memory:.2f} of the memory."
            f" The model alone has {model.memory / daft.memory:.2f} of Daft's memory."
        )


def events(times):
    """From the first to the last of each cluster of times."""
    found = []
    for each in times:
        if found and each - found[-1][1] <= MERGE_SECONDS:
            found[-1][1] = each
        else:
            found.append([each, each])
    return found


def gate(folder, arguments):
    """The model sees every frame once. Behind the gate a plugin notes which frames it is given."""
    still = folder / "still nine tenths.mp4"
    held = "trim=4:10,setpts=PTS-STARTPTS,fps=4,tpad=start=108:stop=108:start_mode=1:stop_mode=1"
    encoding = ["-preset", "veryfast", "-g", 20, "-an", still]
    ffmpeg("-t", 11, "-i", arguments.files[0], "-vf", f"{held},noise=alls=6:allf=t", *encoding)
    plugins = [
        {"function": "plugin_detector:Detector", "args": {"size": arguments.size}},
        {"function": "model_parts:seen", "when": "moving", "tensors": {"size": [8, 8]}},
    ]
    inputs, out = [still, *arguments.files], folder / "out"
    command = frames_command(inputs, plugins, "--fps", arguments.fps, "--output", out)
    subprocess.run(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL, check=True)
    table = pq.read_table(out / "frames").sort_by(
        [("recording", "ascending"), ("frame", "ascending")]
    )
    print(f"{'':32}{'rows':>6}{'seen':>7}{'same labels':>13}{'events':>8}{'found':>7}")
    for recording, group in groupby(table.to_pylist(), lambda row: row["recording"]):
        report_gate(Path(recording).name, list(group))


def report_gate(name, rows):
    labels = {row["frame"]: row["labels"] for row in rows}
    total, lost = 0, []
    for label in sorted({label for each in labels.values() for label in each}):
        gated = [row["time"] for row in rows if label in labels[row["seen"]]]
        for start, end in events(row["time"] for row in rows if label in row["labels"]):
            total += 1
            if not any(start <= each <= end for each in gated):
                lost.append(f"{label} at {start:.1f} to {end:.1f} s")
    seen = sum(row["seen_ran"] for row in rows) / len(rows)
    same = sum(row["labels"] == labels[row["seen"]] for row in rows) / len(rows)
    print(f"{name[:31]:32}{len(rows):6}{seen:7.0%}{same:13.0%}{total:8}{total - len(lost):7}")
    for each in lost:
        print(f"  lost: {each}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    (of_speed := commands.add_parser("speed")).set_defaults(run=speed)
    of_speed.add_argument("--daft", metavar="PYTHON", type=os.path.abspath)
    of_speed.add_argument("--offline", action="store_true")
    of_speed.add_argument("--seconds", type=int, help="of each recording: an even number")
    (of_gate := commands.add_parser("gate")).set_defaults(run=gate)
    of_gate.add_argument("files", nargs="+", help="4 to 10 s of the first become a still minute")
    of_gate.add_argument("--fps", type=float, default=2)
    of_gate.add_argument("--size", type=int, default=224, help="of the detector's pictures")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        arguments.run(Path(folder), arguments)


if __name__ == "__main__":
    main()
