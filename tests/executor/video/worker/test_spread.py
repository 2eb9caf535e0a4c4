"""Several workers, deaths and reruns: every row exactly once."""

import json
import os
import subprocess
import sys
import threading
from unittest import mock

import numpy as np
import psutil
import pytest

from executor.protocol.video_work import WorkError
from executor.video.output.publisher import Publisher
from tests.support.clips import NOISY, clip, joined
from tests.support.needs import ROOT
from tests.support.oracle import read_frames
from tests.support.video.harness import (
    Leases,
    Member,
    in_background,
    only,
    recordings,
    work,
)
from tests.support.waiting import until

pytestmark = pytest.mark.slow

PIECE = 8000
SETTINGS = {"tensors": {"size": [8, 8]}, "plugin": "tests.support.video.plugins:stall"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    clip(folder / "long.mp4", frames=300, source=NOISY)
    clip(folder / "raw.h264", frames=60, source=NOISY)
    clip(folder / "short.mp4", frames=5)
    return folder


def content(output):
    """Rows with their tensors, and the recordings table."""
    rows = read_frames(output)
    for row in rows:
        row["tensor"] = np.load(output / row.pop("tensor_file"))[row.pop("tensor_row")].tobytes()
    assert sum(len(np.load(file)) for file in output.glob("tensors/*")) == len(rows)
    return rows, recordings(output)


@pytest.fixture(scope="module")
def expected(folder, tmp_path_factory):
    output = tmp_path_factory.mktemp("expected")
    work(folder, output, **SETTINGS)
    return content(output)


class Patient(Member):
    """Leases nothing more until every worker has a unit."""

    def __init__(self, leases, barrier):
        super().__init__(leases)
        self._barrier = barrier

    def lease(self, units):
        unit = super().lease(units)
        if unit and len(self.granted) == 1:
            self._barrier.wait(120)
        return unit


def test_workers_share_the_pieces(folder, expected, tmp_path):
    leases, barrier = Leases(), threading.Barrier(3)
    members = [Patient(leases, barrier) for _ in range(3)]
    runs = [
        in_background(work, folder, tmp_path, member=m, piece=PIECE, **SETTINGS) for m in members
    ]
    outcomes = [run.result() for run in runs]
    assert content(tmp_path) == expected
    assert sum(outcome.progress.frames for outcome in outcomes) == 365
    assert all(outcome.progress.frames for outcome in outcomes)
    assert {each.summary.frames for each in outcomes if each.summary} == {365}
    total = sum(path.stat().st_size for path in folder.iterdir())
    assert sum(member.reports[-1].done_here for member in members) == total
    assert {(each.progress.recordings, each.progress.total) for each in outcomes} == {(3, total)}


def test_two_workers_that_do_the_same_units_leave_one_copy(folder, expected, tmp_path):
    barrier = threading.Barrier(2)
    members = [Patient(Leases(), barrier) for _ in range(2)]
    runs = [
        in_background(work, folder, tmp_path, member=m, piece=PIECE, **SETTINGS) for m in members
    ]
    assert [run.result().summary.frames for run in runs] == [365, 365]
    assert content(tmp_path) == expected


def test_a_worker_leaves_when_the_rest_is_leased_and_its_successor_finishes(folder, tmp_path):
    class Outbid(Member):
        def lease(self, units):
            self.leases.holders.setdefault(units[0], self if self.leases.holders else "another")
            return super().lease(units)

    first = work(folder, tmp_path, member=Outbid(), piece=PIECE)
    assert first.summary is None
    assert set(recordings(tmp_path)) == {"raw.h264", "short.mp4"}
    second = work(folder, tmp_path, piece=PIECE)
    assert first.progress.frames + second.progress.frames == second.summary.frames == 365
    assert second.progress.done_before == first.progress.done_here


def start_worker(folder, output, **environment):
    code = (
        "import sys; from tests.support.video.harness import work;"
        f"work(*sys.argv[1:], piece={PIECE}, cpus=2, **{SETTINGS})"
    )
    command = [sys.executable, "-c", code, folder, output]
    return subprocess.Popen(command, cwd=ROOT, env=os.environ | environment)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_after_kill_9_a_rerun_does_only_what_is_missing(folder, expected, tmp_path):
    log, output = tmp_path / "log", tmp_path / "out"
    process = start_worker(folder, output, STALL_AT="8", PLUGIN_LOG=str(log))
    try:
        child = int(until(lambda: log.exists() and log.read_text()))
        until(lambda: len(list(output.glob("_work/pieces/*.json"))) >= 7)  # an empty one may pass
    finally:
        process.kill()
        process.wait()
    until(lambda: has_ended(child))
    before = sum(
        json.loads(path.read_text())["rows"] for path in output.glob("_work/pieces/*.json")
    )
    assert 0 < before < 365
    outcome = work(folder, output, piece=PIECE, run_id="new", **SETTINGS)
    assert outcome.progress.frames == 365 - before
    assert content(output) == expected
    assert not [*output.glob("_work/staging/*"), *output.glob("_work/pieces/*")]


@pytest.mark.parametrize("pattern", ["*.arrows", "*.npy", "*.json"])
def test_pieces_that_a_power_cut_has_emptied_are_made_again(folder, expected, tmp_path, pattern):
    def unpublished(*_):
        raise WorkError("cut")

    with mock.patch.object(Publisher, "_receipts", unpublished), pytest.raises(WorkError):
        work(folder, tmp_path, piece=PIECE, **SETTINGS)
    for path in tmp_path.glob(f"_work/pieces/{pattern}"):
        path.write_bytes(b"")
    work(folder, tmp_path, piece=PIECE, **SETTINGS)
    assert content(tmp_path) == expected


def test_stop_returns_while_the_decoder_is_busy(folder, tmp_path, monkeypatch):
    log, stop = tmp_path / "log", threading.Event()
    monkeypatch.setenv("STALL_AT", "1")
    monkeypatch.setenv("PLUGIN_LOG", str(log))
    run = in_background(work, folder, tmp_path / "out", stop=stop, **SETTINGS)
    child = int(until(lambda: log.exists() and log.read_text()))
    stop.set()
    assert run.result(60).summary is None
    assert not psutil.pid_exists(child)


def test_finite_work_ends_though_a_recording_keeps_growing(folder, tmp_path):
    class Camera(Member):
        def lease(self, units):
            joined(path, path, folder / "raw.h264")
            return super().lease(units)

    path = joined(tmp_path / "live.h264", folder / "raw.h264")
    outcome = work(path, tmp_path / "out", member=Camera())
    assert f"{path} keeps changing; the next run goes on with it" in outcome.warnings
    assert only(read_frames(tmp_path / "out"), "frame") == [(n,) for n in range(240)]


def test_an_output_that_is_not_shared(folder, tmp_path):
    leases = Leases()
    for _ in range(2):
        work(folder / "short.mp4", tmp_path / "here", member=Member(leases))
    with pytest.raises(WorkError, match="there is not shared"):
        work(folder / "short.mp4", tmp_path / "there", member=Member(leases))


def test_a_late_worker_finds_the_marker_of_any_other_and_runs_add_none(folder, tmp_path):
    leases = Leases()
    for run in "abc":
        work(folder / "short.mp4", tmp_path, member=Member(leases), run_id=run)
    del leases.markers[0]  # the scheduler forgets a worker that has ended
    assert work(folder / "short.mp4", tmp_path, member=Member(leases)).summary.failed == 0
    assert len(list(tmp_path.glob("_work/markers/*"))) == 1
