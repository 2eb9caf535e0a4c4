"""Counts the bytes and files that `from` and `to` read, from a server on loopback."""

import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.clips import NOISY, clip, remux
from tests.support.video.harness import work
from tests.support.video.servers import serving

MIDDLE = {"from": 300, "to": 320}


def report(title, folder, name, **settings):
    files = [each for each in (folder / name).rglob("*") if each.is_file()] or [folder / name]
    with serving(folder) as http, tempfile.TemporaryDirectory() as output:
        rows = work(f"{http.url}/{name}", output, **settings).summary.frames
    share = (http.ranged_bytes + http.whole_bytes) / sum(each.stat().st_size for each in files)
    opened = sum(not path.endswith("/") for path in http.gets)
    print(
        f"{title:40} {rows:5} rows  {opened:3} of {len(files):3} files  {share:6.1%} of the bytes"
    )


def main(folder):
    once = clip(folder / "once.mp4", frames=50, size=(320, 240), source=NOISY, gop=50)
    for suffix in ("mp4", "mkv", "ts"):
        remux(once, folder / f"long.{suffix}", before=["-stream_loop", 299])
        report(f"3.3% at the middle of one .{suffix}", folder, f"long.{suffix}", **MIDDLE)
    (folder / "archive/gate").mkdir(parents=True)
    for number in range(300):
        shutil.copy(once, folder / f"archive/gate/{1772373600 + 2 * number}.mp4")
    bounds = {"from": "2026-03-01T14:05:00", "to": "2026-03-01T14:05:20"}
    report("3.3% of 300 segments", folder, "archive/", pathPattern="{camera}/%s", **bounds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
