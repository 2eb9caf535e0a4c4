"""How an output behaves with very many small recordings, beside one file and a bare listing.

Run it from a checkout: python benchmarks/output.py. It needs ffmpeg and DuckDB.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

QUERY = "select recording, max(motion) from read_parquet(?) group by 1 order by 2 desc limit 10"
LISTING = "import pathlib, sys; [p.stat() for p in pathlib.Path(sys.argv[1]).rglob('*.mp4')]"
ENVIRONMENT = {name: text for name, text in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def run(*arguments):
    """Its wall time."""
    began, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    subprocess.run(command, stdout=subprocess.DEVNULL, env=ENVIRONMENT, check=True)
    return time.perf_counter() - began


def query_seconds(pattern):
    def once():
        with duckdb.connect() as database:
            began = time.perf_counter()
            database.execute(QUERY, [str(pattern)]).fetchall()
            return time.perf_counter() - began

    return min(once() for _ in range(7))


def measure(folder, clip, count):
    inputs, output = folder / f"in-{count}", folder / f"out-{count}"

    def record(number):
        path = inputs / f"day-{number // 8640}" / f"{number:06}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(clip)

    def frames():
        return run("-m", "framework", "frames", inputs, "--output", output, "--device", "cpu")

    for number in range(count):
        record(number)
    seconds = frames()
    files = sum(path.is_file() for path in output.rglob("*"))
    print(f"{count:,} recordings: {seconds:.0f} s, {files} files")

    pq.write_table(pq.read_table(output / "frames"), folder / "one.parquet")
    ours, one = query_seconds(output / "frames/*.parquet"), query_seconds(folder / "one.parquet")
    print(f"  a DuckDB query: {ours * 1e3:.0f} ms, {ours / one:.1f} times that on one file")

    reruns, listings = [], []
    for number in range(count, count + 5):
        record(number)
        reruns.append(frames())
        listings.append(run("-c", LISTING, inputs))
    rerun, listing = min(reruns), min(listings)
    print(f"  one more recording: {rerun:.2f} s, {rerun / listing:.1f} times a listing", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[2000, 50_000])
    counts = parser.parse_args().counts
    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "clip.mp4")
        encode = "ffmpeg -v error -f lavfi -i testsrc2=s=64x48:d=0.4 -pix_fmt yuv420p"
        subprocess.run([*encode.split(), path], check=True)
        for count in counts:
            measure(Path(name), path.read_bytes(), count)


if __name__ == "__main__":
    main()
