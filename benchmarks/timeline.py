"""How soon a camera's day of 8,640 segments opens in Chromium, beside DuckDB on the same table.

Run it from a checkout: python benchmarks/timeline.py. It needs ffmpeg, Chromium and Playwright.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

SEGMENTS = 8640
FRAMEWORK = [sys.executable, "-m", "framework"]
PLUGIN = """
import numpy as np, pyarrow as pa

def find(frames):
    people = np.random.poisson(0.1, len(frames))
    labels = pa.array([["person"] * min(n, 1) for n in people], pa.list_(pa.string()))
    return {"people": people, "labels": labels}
"""
PEER = """
import sys, duckdb
duckdb.execute(
    "select epoch(timestamp)::bigint // 120, max(motion_area), arg_max(frame, motion_area),"
    " max(people), bool_or(list_contains(labels, 'person')) from read_parquet(?) group by 1",
    [sys.argv[1] + "/frames/*.parquet"],
).fetchall()
"""


def make_day(folder, rate):
    clip, day = folder / "clip.mp4", folder / "in/gate/2026-03-01"
    encode = f"ffmpeg -v error -f lavfi -i testsrc2=s=64x48:d=10:r={rate} -pix_fmt yuv420p"
    subprocess.run([*encode.split(), clip], check=True)
    day.mkdir(parents=True)
    for number in range(SEGMENTS):
        shutil.copy(clip, day / time.strftime("%H-%M-%S.mp4", time.gmtime(10 * number)))
    (folder / "finder.py").write_text(PLUGIN)
    options = "--output out --device cpu --plugin finder:find --path-pattern {camera}/%F/%H-%M-%S"
    subprocess.run([*FRAMEWORK, "frames", "in", *options.split()], cwd=folder, check=True)


@contextmanager
def viewer(output):
    command = [*FRAMEWORK, "output", "view", output]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().partition(" is at ")[2].split()[0]
            yield url, psutil.Process(process.pid)
        finally:
            process.terminate()


def cpu_of(server):
    return sum(sum(each.cpu_times()[:2]) for each in [server, *server.children()])


def timed(server, act):
    """Its wall time, and the CPU time of the server with its processes."""
    before, began = cpu_of(server), time.perf_counter()
    act()
    return time.perf_counter() - began, cpu_of(server) - before


def measure(browser, output):
    """With a new viewer, whose address is opened as soon as it is printed."""
    page, began = browser.new_page(), time.perf_counter()
    with page, viewer(output) as (url, server):
        figures = {"the viewer's start": (time.perf_counter() - began, cpu_of(server))}

        def open_day():
            page.goto(f"{url}#/video/timeline?camera=gate")
            page.get_by_text("8,640 recordings").wait_for()

        def point():
            page.get_by_role("slider", name="Motion").press("End")
            page.wait_for_selector(".screen[aria-busy=false] img")

        def list_events():
            page.get_by_role("link", name="people").click()
            page.wait_for_selector(".events .list")

        def open_cameras():
            page.goto(url)
            page.get_by_role("link", name="1 Mar").wait_for()

        figures["the cameras, from cold"] = timed(server, open_cameras)
        figures["then the day"] = timed(server, open_day)
        figures["its first picture"] = timed(server, lambda: page.wait_for_selector(".screen img"))
        figures["another picture"] = timed(server, point)
        figures["the first filter"] = timed(server, list_events)
        page.goto("about:blank")
        figures["the day again"] = timed(server, open_day)
    peer, began = sum(os.times()[2:4]), time.perf_counter()
    subprocess.run([sys.executable, "-c", PEER, output], check=True)
    figures["DuckDB, from cold"] = time.perf_counter() - began, sum(os.times()[2:4]) - peer
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=5, help="rows a second")
    parser.add_argument("--keep", type=Path, help="a folder in which the day is made only once")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = options.keep or Path(name)
        if not (folder / "out").exists():
            make_day(folder, options.rate)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        runs = [measure(browser, folder / "out") for _ in range(3)]
    for what in runs[0]:
        wall, cpu = map(statistics.median, zip(*(run[what] for run in runs), strict=True))
        print(f"{what:24}{wall:6.2f} s, with {cpu:.2f} s of CPU outside the browser")


if __name__ == "__main__":
    main()
