"""`watch` beside recorders that are still writing, and servers that fail."""

import shutil
import threading
import time
from contextlib import contextmanager

import pytest

from executor.video.sources.local import LocalStorage
from executor.video.worker import main, session, survey
from executor.video.worker.arrivals import Arrivals
from tests.support.clips import clip
from tests.support.video.harness import by_name, in_background, recordings, work
from tests.support.video.servers import serving
from tests.support.waiting import until


@pytest.fixture(scope="module")
def mp4(tmp_path_factory):
    return clip(tmp_path_factory.mktemp("clips") / "a.mp4", frames=5)


class Watcher:
    def __init__(self, path):
        self.path, self.arrivals = path, Arrivals(5)

    def has_arrived(self, at):
        return bool(self.arrivals.arrived([LocalStorage().find(str(self.path))], at, at))


def test_a_file_is_left_while_it_is_open_for_writing(tmp_path):
    watcher = Watcher(tmp_path / "a.ts")
    with watcher.path.open("wb", buffering=0) as file:
        file.write(b"G")
        assert [watcher.has_arrived(at) for at in (0, 6, 60)] == [False] * 3
    assert watcher.has_arrived(61)


def test_an_mp4_is_left_until_it_has_its_index_or_is_abandoned(tmp_path, mp4):
    watcher, content = Watcher(tmp_path / "a.mp4"), mp4.read_bytes()
    watcher.path.write_bytes(content[:48])
    assert [watcher.has_arrived(at) for at in (0, 6, 599, 601)] == [False, False, False, True]
    watcher.path.write_bytes(content)
    assert [watcher.has_arrived(at) for at in (700, 704, 706)] == [False, False, True]


def test_a_recorder_that_pauses_costs_one_extra_pass(tmp_path):
    watcher, taken = Watcher(tmp_path / "a.ts"), set()
    for second in range(200):
        if second % 8 == 0 and second < 160:
            watcher.path.write_bytes(bytes(1 + second))
        if watcher.has_arrived(second):
            taken.add(watcher.path.stat().st_size)
    assert taken == {1, 153}


@pytest.fixture
def watching(monkeypatch):
    monkeypatch.setattr(main, "WATCH_POLL_SECONDS", 0.02)
    monkeypatch.setattr(survey, "FIRST_RETRY_SECONDS", 0.1)
    monkeypatch.setattr(session, "PUBLISH_SECONDS", 0.1)

    @contextmanager
    def start(inputs, output, **settings):
        stop, warnings = threading.Event(), []
        settings = {"settleSeconds": 0.1} | settings
        run = in_background(work, inputs, output, watch=True, stop=stop, **settings)
        try:
            until(lambda: run.done() or (output / "frames/-schema.parquet").exists())
            yield warnings
        finally:
            stop.set()
            warnings += run.result(60).warnings

    return start


@pytest.mark.slow
def test_segments_are_taken_once_and_gathered(watching, mp4, tmp_path):
    inputs, output, content = tmp_path / "in", tmp_path / "out", mp4.read_bytes()
    inputs.mkdir()
    with watching(inputs, output, tensors={"size": [8, 8]}) as warnings:
        for number in range(4):
            with (inputs / f"{number}.mp4").open("wb", buffering=0) as file:
                file.write(content[:900])
                time.sleep(0.3)
                until(lambda: len(recordings(output)) == number)  # noqa: B023
                file.write(content[900:])
        until(lambda: len(recordings(output)) == 4)
    assert warnings == []
    assert [len(rows) for rows in by_name(output).values()] == [5] * 4
    assert len([*output.glob("frames/*"), *output.glob("tensors/*")]) == 3


@pytest.mark.slow
def test_it_tries_again_after_an_outage(watching, mp4, tmp_path):
    shutil.copy(mp4, tmp_path)
    with serving(tmp_path) as http:
        http.failures = {"/a.mp4": 10**6}
        with watching(f"{http.url}/a.mp4", tmp_path / "out") as warnings:
            until(lambda: recordings(tmp_path / "out"))
            http.failures = {}
            until(lambda: by_name(tmp_path / "out"))
    assert "503" in warnings[0]
    assert recordings(tmp_path / "out")["a.mp4"]["status"] == "ok"


@pytest.mark.slow
def test_replace_waits_until_moved_recordings_have_been_found(watching, mp4, tmp_path):
    inputs, output = tmp_path / "in", tmp_path / "out"
    inputs.mkdir()
    shutil.copy(mp4, inputs)
    work(inputs, output)
    with watching(inputs.rename(tmp_path / "moved"), output, fps=1, replace=True) as warnings:
        until(lambda: recordings(output).get("a.mp4", {}).get("rows") == 1)
    assert warnings == []
