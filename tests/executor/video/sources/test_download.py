"""How much is downloaded, and what a bad server can and cannot do."""

import random
import signal
import subprocess
import threading
import time
from contextlib import suppress

import pytest

from executor.video.sources import download, identity, remote
from executor.video.sources.backends import download_of, storage_for
from executor.video.sources.download import BLOCK, DownloadError, RemoteFile
from executor.video.worker import pool
from tests.support.clips import NOISY, clip, remux
from tests.support.needs import ROOT
from tests.support.oracle import read_frames
from tests.support.video.harness import (
    FRAMES_COMMAND,
    Leases,
    Member,
    in_background,
    only,
    work,
)
from tests.support.video.servers import serving

pytestmark = pytest.mark.slow

CONTENT = random.Random(0).randbytes(20 * BLOCK + 123)
PIECE = 4 << 20
FIGURES = ("frame", "time", "keyframe", "luma_mean", "motion")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Filler makes 33 MB that take no time to decode."""
    folder = tmp_path_factory.mktemp("downloaded")
    (folder / "noise").write_bytes(CONTENT)
    constant_rate = "nal-hrd=cbr:bitrate=8000:vbv-maxrate=8000:vbv-bufsize=400"
    whole = clip(folder / "a.mp4", frames=825, source=NOISY, x264=constant_rate)
    remux(whole, folder / "a.ts")
    remux(whole, folder / "a.mkv")
    remux(whole, folder / "fragments.mp4", "-movflags", "frag_keyframe+empty_moov")
    clip(folder / "raw.avi", frames=140, size=(480, 320), codec="rawvideo", b_frames=0)
    clip(folder / "small.mp4")
    return folder


@pytest.fixture
def http(folder, monkeypatch):
    monkeypatch.setattr(download, "RETRY_SECONDS", 0)
    with serving(folder) as server:
        yield server


def entry_of(http, name):
    return storage_for(http.url).find(f"{http.url}/{name}")


def noise(http):
    return RemoteFile(download_of(entry_of(http, "noise")))


@pytest.mark.parametrize("ranges", [True, False], ids=["ranges", "no ranges"])
def test_threads_that_read_anywhere_fetch_each_byte_once(http, ranges):
    def read(seed):
        own, choose = RemoteFile(shared), random.Random(seed).randrange
        for _ in range(30):
            at, size = own.seek(choose(len(CONTENT))), choose(3 * BLOCK)
            assert own.read(size) == CONTENT[at : at + size]

    http.ranges = ranges
    shared = noise(http).download
    for run in [in_background(read, seed) for seed in range(4)]:
        run.result()
    assert http.ranged_bytes <= len(CONTENT) + 1
    assert ranges or http.gets["/noise"] == 2  # of which the first is hung up on


def test_what_is_kept_is_bounded_and_a_digest_outlasts_it(http, folder, monkeypatch):
    monkeypatch.setattr(download, "_MOST_KEPT", 16 * BLOCK)
    file, whole = noise(http), range(len(CONTENT))
    assert b"".join(iter(lambda: file.read(5000), b"")) == CONTENT
    digest = identity.share_of_download(file.download, whole)
    assert digest == identity.share_in(str(folder / "noise"), whole, len(CONTENT))
    assert (http.ranged_bytes, http.gets["/noise"]) == (len(CONTENT) + 1, 6)
    file.seek(0)
    assert file.read(10) == CONTENT[:10]
    assert http.ranged_bytes == len(CONTENT) + 1 + BLOCK


def test_a_retry_goes_on_from_where_it_broke(http):
    http.parts = lambda start, content: [content[:100_000]]
    assert noise(http).read() == CONTENT
    assert http.ranged_bytes < 1.1 * len(CONTENT)


def slowly(start, content):
    for at in range(0, len(content), step := len(content) // 30 + 1):
        time.sleep(0.05)
        yield content[at : at + step]


def test_a_silent_server_is_given_up(http, monkeypatch):
    entry = entry_of(http, "noise")
    monkeypatch.setattr(remote, "SILENCE_SECONDS", 0.05)
    http.silent_to = ("GET", "HEAD")
    with pytest.raises(DownloadError, match="timed out"):
        download_of(entry)
    with pytest.raises(OSError, match=r"(?i)time"):
        entry_of(http, "noise")


def test_a_slow_server_is_not(http, monkeypatch):
    monkeypatch.setattr(remote, "SILENCE_SECONDS", 1)
    http.parts = slowly
    assert RemoteFile(download_of(entry_of(http, "noise"), at_once=True)).read() == CONTENT
    assert http.gets["/noise"] == 1


def test_a_decoder_that_waits_for_a_slow_download_does_not_count_as_hung(
    http, tmp_path, monkeypatch
):
    def slowly_and_watched(start, content):
        for count, part in enumerate(slowly(start, content)):
            monkeypatch.setattr(pool, "SILENCE_SECONDS", 1 if 3 < count < 28 else 900)
            yield part

    http.parts = slowly_and_watched
    assert work(f"{http.url}/small.mp4", tmp_path).summary.frames == 30
    assert http.gets["/small.mp4"] == 1


@pytest.mark.parametrize(
    ("methods", "number"),
    [(("HEAD", "GET"), signal.SIGINT), (("GET",), signal.SIGTERM)],
    ids=["listing", "reading"],
)
def test_a_silent_server_does_not_hold_up_a_signal(http, tmp_path, methods, number):
    http.silent_to = methods
    command = [*FRAMES_COMMAND, f"{http.url}/small.mp4", "--output", tmp_path, "--device", "cpu"]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert http.was_silent.wait(120)
            process.send_signal(number)
            said = process.communicate(timeout=remote.SILENCE_SECONDS / 2)[1]
        finally:
            process.kill()
    assert said == "Stopped after 0 frames. The same command carries on.\n"


def test_a_silent_server_does_not_hold_up_the_check_of_a_moved_recording(http, folder, tmp_path):
    moved = remux(folder / "small.mp4", tmp_path / "small.mp4")
    (folder / "moved.mp4").write_bytes(moved.read_bytes())
    work(moved, tmp_path / "out")
    http.silent_to, stop = ("GET",), threading.Event()
    run = in_background(work, f"{http.url}/moved.mp4", tmp_path / "out", stop=stop)
    assert http.was_silent.wait(120)
    stop.set()
    assert run.result(remote.SILENCE_SECONDS / 2).summary is None


class Punctual(Member):
    """None goes on until all have made a lease."""

    def __init__(self, leases, barrier):
        super().__init__(leases)
        self._barrier, self._has_claimed = barrier, False

    def lease(self, units):
        unit = super().lease(units)
        if not self._has_claimed:
            self._has_claimed = True
            with suppress(threading.BrokenBarrierError):
                self._barrier.wait(120)
        return unit


@pytest.mark.parametrize(
    ("name", "workers"),
    [("a.mp4", 8), ("a.ts", 2), ("a.mkv", 2), ("fragments.mp4", 2), ("raw.avi", 2)],
)
def test_workers_download_a_recording_about_once(http, folder, tmp_path, name, workers):
    leases, barrier, output = Leases(), threading.Barrier(workers), tmp_path / "out"
    members = [Punctual(leases, barrier) for _ in range(workers)]
    url = f"{http.url}/{name}"
    runs = [in_background(work, url, output, member=m, piece=PIECE) for m in members]
    busy = sum(bool(run.result().progress.frames) for run in runs)
    assert busy > 1 if name == "a.mp4" else busy == 1
    size = (folder / name).stat().st_size
    assert size <= http.ranged_bytes + http.whole_bytes <= (1.3 if busy > 1 else 1.01) * size

    work(folder / name, tmp_path / "local", piece=size)
    assert only(read_frames(output), *FIGURES) == only(read_frames(tmp_path / "local"), *FIGURES)
    (folder / f"copy-{name}").hardlink_to(folder / name)
    (folder / name).rename(folder / f"away-{name}")
    try:  # its digest is right, if it is known again under another name
        assert work(folder / f"copy-{name}", output, piece=PIECE).progress.frames == 0
    finally:
        (folder / f"away-{name}").rename(folder / name)


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
def test_a_range_that_keeps_failing_does_not_multiply_the_download(
    http, folder, tmp_path, name, capfd
):
    size, bad = (folder / name).stat().st_size, 14 << 20
    http.parts = lambda start, content: [content[: bad - start] if start <= bad else content]
    (failure,) = work(f"{http.url}/{name}", tmp_path, piece=PIECE, cpus=2).summary.failures
    assert failure.cause.startswith("cannot be read: ")
    assert http.ranged_bytes <= 1.1 * size
    assert capfd.readouterr().err == ""
