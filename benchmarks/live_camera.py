"""Runs examples/live-camera.json on a 720p RTSP stream, and times each segment's rows.

A delay runs from the recorder's last write to a segment until a reader of the table finds its rows.
Needs the ffmpeg and mediamtx programs.
"""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow.parquet as pq

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.clips import clip
from tests.support.running import Framework
from tests.support.video.camera import Camera, example_for
from tests.support.waiting import until

TARGET = 5.0


def add_earlier(folder, count):
    """Of one small frame each: it is their number that costs a watch time."""
    content = clip(folder.parents[1] / "small.mp4", frames=1, size=(16, 16)).read_bytes()
    folder.mkdir(parents=True)
    for at in range(count):
        start = datetime(2020, 1, 1, tzinfo=UTC) + timedelta(seconds=10 * at)
        distinct = b"\0\0\0\x0cfree" + at.to_bytes(4)
        (folder / f"{start:%Y-%m-%d_%H-%M-%S}.mp4").write_bytes(content + distinct)


class Table:
    """Reads only the files that have changed, so that looking costs little."""

    def __init__(self, folder):
        self._folder, self._read, self._recordings = folder, set(), set()

    def recordings(self):
        for path in self._folder.glob("*.parquet"):
            with suppress(FileNotFoundError):
                if (version := (path, path.stat().st_mtime_ns)) not in self._read:
                    column = pq.ParquetFile(path).read(["recording"])["recording"]
                    self._recordings.update(column.unique().to_pylist())
                    self._read.add(version)
        return self._recordings


def delays(table, count):
    seen = set(table.recordings())
    for _ in range(count):
        name = min(until(lambda: table.recordings() - seen, pause=0.1))
        seen.add(name)
        yield time.time() - Path(name).stat().st_mtime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--segments", type=int, default=6, help="of 10 s each (default: 6)")
    parser.add_argument("--earlier", type=int, default=0, help="segments in the folder at first")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        scene = clip(folder / "scene.mp4", frames=100, size=(1280, 720), gop=50, b_frames=0)
        camera, table = Camera(folder, scene), Table(folder / "out/frames")
        add_earlier(folder / "recordings/earlier", options.earlier)
        framework = Framework(folder / "framework", "--cpus", 2, example_for(camera, folder))
        try:
            framework.start()
            until(lambda: len(table.recordings()) == options.earlier, seconds=3600, pause=1)
            with camera.switched_on():
                found = list(delays(table, options.segments))
        finally:
            framework.stop()
    print("Delays in seconds:", *(f"{each:.1f}" for each in found))
    verdict = "met" if max(found) <= TARGET else "MISSED"
    print(
        f"Median {statistics.median(found):.1f}, most {max(found):.1f}. Target {TARGET} {verdict}."
    )


if __name__ == "__main__":
    main()
