"""A card with many engines is fed by several decoder processes."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support import clips
from tests.support.gpu.child import Child
from tests.support.oracle import read_frames
from tests.support.video.harness import FRAMES_COMMAND, Member, work

SLOW_CARD = {"engines": 4, "pictures_per_second": 25}  # so that work is left for a second process


class Watching(Member):
    """Notes the processes that have threads at work, and may kill the second."""

    def __init__(self, kill):
        super().__init__()
        self.kill, self.busy = kill, {}

    def report(self, progress):
        for child in psutil.Process().children():
            if child.status() != psutil.STATUS_ZOMBIE and has_open_recording(child):
                self.busy.setdefault(child.pid)
        if self.kill and len(self.busy) == 2:
            os.kill(list(self.busy)[1], signal.SIGKILL)
            self.kill = False


def has_open_recording(process):
    return any(each.path.endswith(".mp4") for each in process.open_files())


def watched(*arguments, kill=False, **settings):
    member = Watching(kill)
    return work(*arguments, device="gpu", cpus=2, member=member, **settings), len(member.busy)


def figures(output):
    return [row | {"decoder": None} for row in read_frames(output)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    first = clips.clip(folder / "0.mp4", size=(96, 64), frames=40)
    for number in range(1, 24):
        (folder / f"{number}.mp4").hardlink_to(first)
    return folder


@pytest.fixture(scope="module")
def expected(folder, tmp_path_factory):
    output = tmp_path_factory.mktemp("cpu")
    work(folder, output)
    return figures(output)


@pytest.mark.parametrize("kill", [False, True], ids=["undisturbed", "one killed"])
def test_two_processes_give_the_cpus_table(stand_in_environment, folder, expected, tmp_path, kill):
    with Child(stand_in_environment(**SLOW_CARD)) as child:
        outcome, processes = child(watched, folder, tmp_path, kill=kill)
    assert processes >= 2
    assert (outcome.summary.failed, outcome.summary.decoders) == (0, ("nvdec",))
    assert figures(tmp_path) == expected


def test_a_card_in_exclusive_mode_gets_one(stand_in_environment, folder, expected, tmp_path):
    with Child(stand_in_environment(**SLOW_CARD, exclusive_lock=tmp_path / "lock")) as child:
        outcome, processes = child(watched, folder, tmp_path / "out", cpuFallback=True)
    (warning,) = outcome.warnings
    assert warning.startswith("going on with fewer decoder processes")
    assert (processes, outcome.summary.decoders) == (1, ("nvdec",))
    assert figures(tmp_path / "out") == expected


def test_little_memory_is_named_and_a_warm_start_imports_no_numba(
    stand_in_environment, folder, tmp_path
):
    def log(output, *options):
        command = [sys.executable, "-X", "importtime", *FRAMES_COMMAND[1:], folder / "0.mp4"]
        command += ["--device", "gpu", "--tensors", "8x8", "--output", tmp_path / output, *options]
        environment = stand_in_environment(engines=7)
        return subprocess.run(
            command, env=environment, capture_output=True, text=True, check=True
        ).stderr

    assert "mem 300 is too little to keep this card's 7 decoder engines" in log("a", "--mem", "300")
    warm = log("b")
    assert " PyNvVideoCodec\n" in warm
    assert " numba\n" not in warm
