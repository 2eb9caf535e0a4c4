"""Runs workers the way that the executor does."""

import sys
import threading
from collections import defaultdict
from concurrent.futures import Future

from executor.protocol.video_json import read_spec
from executor.video.output.model.units import SMALLEST_PIECE
from executor.video.worker.main import run_worker
from tests.support.oracle import read_frames

FRAMES_COMMAND = [sys.executable, "-m", "framework", "frames"]


class Leases:
    """The scheduler's side, for any number of workers."""

    def __init__(self):
        self.lock = threading.Lock()
        self.markers = []
        self.holders = {}


class Member:
    def __init__(self, leases=None):
        self.leases = leases or Leases()
        self.reports = []
        self.granted = []

    def first_marker(self, marker):
        self.leases.markers.append(marker)
        return self.leases.markers[0]

    def lease(self, units):
        assert 0 < len(units) <= 64
        with self.leases.lock:
            for unit in units:
                if self.leases.holders.setdefault(unit, self) is self:
                    self.granted.append(unit)
                    return unit
        return None

    def report(self, progress):
        self.reports.append(progress)

    def warn(self, text, *, is_failure=False):
        """Tests find them in the outcome."""

    def end(self):
        with self.leases.lock:
            holders = self.leases.holders
            self.leases.holders = {unit: who for unit, who in holders.items() if who is not self}


def spec_of(inputs, output, **settings):
    inputs = inputs if isinstance(inputs, list) else [inputs]
    spec, faults = read_spec({"inputs": list(map(str, inputs)), "output": str(output), **settings})
    assert not faults
    return spec


def work(
    inputs,
    output,
    *,
    device="cpu",
    cpus=1,
    mem=None,
    run_id="run",
    member=None,
    stop=None,
    piece=SMALLEST_PIECE,
    **settings,
):
    """`settings` are spelled as in JSON."""
    member = member or Member()
    try:
        return run_worker(
            spec_of(inputs, output, **settings),
            device=device,
            cpus=cpus,
            mem=mem,
            run_id=run_id,
            coordinator=member,
            stop=stop or threading.Event(),
            smallest_piece=piece,
        )
    finally:
        member.end()


def in_background(function, *arguments, **keywords):
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments, **keywords))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def by_name(output, table="frames"):
    """Each recording's rows, by its file's name."""
    grouped = defaultdict(list)
    for row in read_frames(output, table):
        grouped[row["recording"].rpartition("/")[2]].append(row)
    return dict(grouped)


def recordings(output):
    return {name: row for name, (row,) in by_name(output, "recordings").items()}


def only(rows, *columns):
    return [tuple(row[name] for name in columns) for row in rows]
