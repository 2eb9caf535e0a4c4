"""Runs `framework frames` beside ffmpeg, PyAV, OpenCV and decord, and prints the ratios.

Every run is a whole process, start-up included. A ratio is the peer's time over ours, so above 1
means that we are faster. Needs the ffmpeg program and the `bench` extra.
"""

import argparse
import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow.parquet as pq
from attrs import frozen

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.video.harness import Leases, Member, in_background, work
from tests.support.video.servers import serving

RATE = 25
CORES = len(os.sched_getaffinity(0))
FFMPEG = ["ffmpeg", "-nostdin", "-v", "error", "-y"]
PEERS = {"pyav": "av", "opencv": "cv2", "decord": "decord"}
SECTIONS = ("table", "tensors", "fps", "keyframes", "download", "start", "memory")
# An installed package has its bytecode, and so should a checkout that is being timed.
ENVIRONMENT = {name: text for name, text in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


@frozen
class Cost:
    wall: float
    cpu: float
    memory: int


class Clips:
    """Ten seconds are encoded once, and repeated by stream copy."""

    def __init__(self, folder, footage):
        name = hashlib.sha256(Path(footage).read_bytes()).hexdigest()[:8] if footage else "made-up"
        self._folder, self._footage = folder / name, footage
        self._folder.mkdir(parents=True, exist_ok=True)

    def _made(self, name, *arguments):
        path = self._folder / name
        if not path.exists():
            draft = path.with_name(f"draft-{name}")
            subprocess.run([*FFMPEG, *map(str, arguments), draft], check=True)
            draft.rename(path)
        return path

    def encoded(self, height, frames, gop=250, codec="libx264"):
        """The `fast` preset, with B-frames. 250 is the default GOP, and x265's is open."""
        source = ["-f", "lavfi", "-i", f"testsrc2=s=960x540:r={RATE},noise=alls=8:allf=t"]
        if self._footage:
            source = ["-stream_loop", -1, "-i", self._footage]
        return self._made(
            f"{height}p-{frames}-{gop}-{codec}.mp4",
            *(*source, "-an", "-vf", f"scale={height * 16 // 9}:{height},fps={RATE}"),
            *("-frames:v", frames, "-c:v", codec, "-preset", "fast", "-pix_fmt", "yuv420p"),
            *("-g", gop, "-b:v", "8M" if height > 540 else "2400k"),
            *(("-x265-params", "log-level=error") if codec == "libx265" else ()),
        )

    def long(self, height, seconds, gop=250):
        once = self.encoded(height, 10 * RATE, gop)
        repeat = ["-stream_loop", seconds // 10 - 1, "-i", once, "-c", "copy"]
        return [self._made(f"{height}p-{seconds}s-{gop}.mp4", *repeat)]

    def long_hevc(self, height, seconds):
        """Twenty seconds are repeated, so every other keyframe is a CRA picture."""
        once = self.encoded(height, 20 * RATE, codec="libx265")
        repeat = ["-stream_loop", max(seconds // 20 - 1, 0), "-i", once, "-c", "copy"]
        return self._made(f"{height}p-{seconds}s-hevc.mp4", *repeat)

    def remuxed(self, clip, name, *options):
        return self._made(f"{clip.stem}-{name}", "-i", clip, "-c", "copy", *options)

    def copies(self, clip, count):
        paths = [self._folder / f"{clip.stem}-copy{index:04}.mp4" for index in range(count)]
        for path in paths:
            if not path.exists():
                path.hardlink_to(clip)
        return paths

    def short(self, count):
        return self.copies(self.encoded(540, RATE), count)


class Bench:
    def __init__(self, scratch, patience):
        self._scratch, self._patience = scratch, patience
        self._output = scratch / "output"

    def ours(self, clips, *options):
        frames = [sys.executable, "-m", "framework", "frames", *clips, "--output", self._output]
        return [*frames, "--device", "cpu", *options]

    def ffmpeg(self, clips, *options, to=("null", "-")):
        source = ["-i", clips[0]]
        if len(clips) > 1:  # one process for all of them, which is ffmpeg at its best
            listing = self._scratch / "list.txt"
            names = (str(clip).replace("'", r"'\''") for clip in clips)
            listing.write_text("".join(f"file '{name}'\n" for name in names))
            source = ["-f", "concat", "-safe", "0", "-i", listing]
        return [*FFMPEG, *source, *options, "-f", *to]

    def peer(self, name, clips):
        script = Path(__file__).with_name("video_peers.py")
        return [sys.executable, script, name, str(CORES), self._output, *clips]

    def tensor_peers(self, clips):
        scale = ("-vf", "scale=224:224:flags=bilinear", "-pix_fmt", "rgb24")
        return {"ffmpeg": self.ffmpeg(clips, *scale, to=("rawvideo", self._output))} | {
            name: self.peer(name, clips)
            for name, module in PEERS.items()
            if importlib.util.find_spec(module)
        }

    def run(self, command, *, watch_memory=False):
        shutil.rmtree(self._output) if self._output.is_dir() else self._output.unlink(True)
        began, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, env=ENVIRONMENT)
        while True:
            pid, status, usage = os.wait4(process.pid, os.WNOHANG if watch_memory else 0)
            if pid:
                break
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.02)
        if status:
            sys.exit(f"failed: {' '.join(map(str, command[:8]))} ...")
        return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, peak)

    def rows(self, *columns):
        return pq.read_table(self._output / "frames", columns=list(columns)).to_pylist()

    def compare(self, title, ours, peers, targets, *, by_cpu=False):
        """Rounds are interleaved, and each command's best counts. Ours runs last."""
        commands = peers | {"ours": ours}
        runs = {name: [] for name in commands}
        deadline = time.monotonic() + self._patience
        while not runs["ours"] or time.monotonic() < deadline:
            for name, command in commands.items():
                runs[name].append(self.run(command))
        wall = {name: min(cost.wall for cost in costs) for name, costs in runs.items()}
        cpu = {name: min(cost.cpu for cost in costs) for name, costs in runs.items()}
        for name in peers:
            ratio, target = wall[name] / wall["ours"], targets[name]
            judged = cpu[name] / cpu["ours"] if by_cpu else ratio
            row(
                *(title, name, f"{wall['ours']:.2f} / {cpu['ours']:.2f}"),
                *(f"{wall[name]:.2f} / {cpu[name]:.2f}", f"{ratio:.2f}"),
                *(f"{cpu[name] / cpu['ours']:.2f}", verdict(target, judged >= target)),
            )


def verdict(target, met):
    return f"{target} {'met' if met else 'MISSED'}"


def row(*cells):
    widths = (30, 18, 17, 17, 10, 9, 11)
    print("|", " | ".join(map(str.ljust, cells, widths)), "|", flush=True)


def speed(bench, clips, sections, seconds, count):
    sets = {f"{height}p, {seconds} s": clips.long(height, seconds) for height in (540, 1080)}
    sets[f"{count} clips of 1 s"] = clips.short(count)
    for title, paths in sets.items() if "table" in sections else ():
        peers = {
            "ffmpeg -f null": bench.ffmpeg(paths),
            "signalstats": bench.ffmpeg(paths, "-vf", "signalstats"),
        }
        targets = {"ffmpeg -f null": 0.85, "signalstats": 2.5}
        bench.compare(f"table, {title}", bench.ours(paths), peers, targets)
    for title, paths in sets.items() if "tensors" in sections else ():
        ours, peers = bench.ours(paths, "--tensors", "224x224"), bench.tensor_peers(paths)
        bench.compare(f"tensors, {title}", ours, peers, dict.fromkeys(peers, 1.1))
    for height, gop in ((540, 250), (540, 50), (1080, 250)) if "fps" in sections else ():
        paths = clips.long(height, seconds, gop)
        peers = {"ffmpeg -vf fps=1": bench.ffmpeg(paths, "-vf", "fps=1")}
        title = f"fps 1, {height}p, GOP {gop}"
        bench.compare(title, bench.ours(paths, "--fps", "1"), peers, dict.fromkeys(peers, 1.5))
        sampled = bench.rows("frame", "time", "luma_mean", "luma_std", "sharpness")
        bench.run(bench.ours([clips.encoded(height, 10 * RATE, gop)]))
        if sampled[:10] != bench.rows(*sampled[0])[::RATE]:
            sys.exit("the sampled rows differ from those of the full table")


def keyframes(bench, clips, seconds):
    """The target is for CPU time: at most 1.5 times ffmpeg's."""
    for height in (540, 1080):
        whole = clips.long_hevc(height, seconds)
        for clip in (whole, clips.remuxed(whole, "copy.ts")):
            peers = {
                "-skip_frame nokey": [
                    *FFMPEG,
                    "-skip_frame",
                    "nokey",
                    "-i",
                    clip,
                    "-f",
                    "null",
                    "-",
                ]
            }
            title, ours = (
                f"keyframes, HEVC {height}p{clip.suffix}",
                bench.ours([clip], "--keyframes-only"),
            )
            bench.compare(title, ours, peers, dict.fromkeys(peers, 0.67), by_cpu=True)


def download(clips, scratch, seconds, workers=8):
    (whole,) = clips.long(1080, seconds, gop=50)
    fragments = clips.remuxed(whole, "fragments.mp4", "-movflags", "frag_keyframe+empty_moov")
    others = [fragments, *(clips.remuxed(whole, f"copy.{each}") for each in ("ts", "mkv"))]
    for clip in (whole, *others):
        with serving(clip.parent) as server:
            leases, output = Leases(), scratch / f"from-{clip.name}"
            runs = [
                in_background(
                    work, f"{server.url}/{clip.name}", output, member=Member(leases), fps=2
                )
                for _ in range(workers)
            ]
            busy = sum(bool(run.result().progress.frames) for run in runs)
            ratio = (server.ranged_bytes + server.whole_bytes) / (size := clip.stat().st_size)
        print(
            f"{workers} workers, of which {busy} decoded, download {ratio:.2f} times the"
            f" {size / 1e6:.0f} MB of {clip.name}. Target {verdict(1.3, ratio <= 1.3)}."
        )


def memory(bench, clips, seconds, count):
    for title, small, large in (
        ("length", clips.long(540, seconds), clips.long(540, 10 * seconds)),
        ("number of recordings", clips.short(count // 10), clips.short(count)),
    ):
        few, many = (
            bench.run(bench.ours(paths, "--tensors", "64x64"), watch_memory=True).memory / 2**20
            for paths in (small, large)
        )
        print(
            f"Peak memory at ten times the {title}: {many:.0f} MiB against {few:.0f} MiB,"
            f" {many / few:.2f} times. Target {verdict(1.2, many / few <= 1.2)}."
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--quick",
        action="store_true",
        help="10 s clips, 20 short ones, one round: a trial, too short to meet the targets",
    )
    parser.add_argument("--footage", help="a recording to make the clips of (default: a test card)")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument(
        "--repeat-for",
        type=float,
        default=15,
        metavar="SECONDS",
        help="start further rounds of a comparison for this long (default: 15)",
    )
    parser.add_argument("--clips", type=Path, help="keep the clips in this folder, for next time")
    options = parser.parse_args()
    if not shutil.which("ffmpeg"):
        parser.error("the ffmpeg program is not installed")
    if options.footage and not Path(options.footage).is_file():
        parser.error(f"there is no file {options.footage}")
    seconds, count, patience = (10, 20, 0) if options.quick else (60, 200, options.repeat_for)

    with tempfile.TemporaryDirectory() as scratch:
        clips = Clips((options.clips or Path(scratch)).resolve(), options.footage)
        bench = Bench(Path(scratch), patience)
        one_frame = bench.ours([clips.encoded(1080, 1)], "--tensors", "224x224")
        bench.run(one_frame)  # compiles the kernels, if this machine has not yet
        missing = [name for name, module in PEERS.items() if not importlib.util.find_spec(module)]
        print(f"{CORES} cores. Peers missing: {', '.join(missing) or 'none'}.\n")
        row(
            "work",
            "peer",
            "our wall / CPU s",
            "its wall / CPU s",
            "wall ratio",
            "CPU ratio",
            "target",
        )
        row(*["---"] * 7)
        speed(bench, clips, options.only, seconds, count)
        if "keyframes" in options.only:
            keyframes(bench, clips, 10 * seconds)
        print()
        if "download" in options.only:
            download(clips, Path(scratch), 2 * seconds)
        if "start" in options.only:
            start = min(bench.run(one_frame).wall for _ in range(3))
            print(
                f"Warm start to exit, on one frame: {start:.2f} s. Target {verdict(1, start <= 1)}."
            )
        if "memory" in options.only:
            memory(bench, clips, seconds, count)


if __name__ == "__main__":
    main()
