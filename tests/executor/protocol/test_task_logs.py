import fcntl
import os
import random

import pytest

from executor.protocol import task_logs


@pytest.mark.parametrize(("little_room", "largest"), [(0, 400), (2**62, 100)])
def test_what_is_kept_reads_as_the_end_of_all_that_was_written(
    tmp_path, monkeypatch, little_room, largest
):
    limits = {"LARGEST_FILE": 400, "LARGEST_WITH_LITTLE_ROOM": 100, "LITTLE_ROOM": little_room}
    for name, value in limits.items():
        monkeypatch.setattr(task_logs, name, value)
    path, written, dice = tmp_path / "stdout", b"", random.Random(0)
    reading, writing = os.pipe()
    for _ in range(200):
        written += (piece := dice.randbytes(dice.randint(1, 50)))
        os.write(writing, piece)
        assert task_logs.copy(reading, path)
        kept = sum(each.stat().st_size for each in tmp_path.iterdir())
        assert min(len(written), largest - 50) <= kept <= 2 * largest
        offset, length = dice.randint(-900, len(written)), dice.randint(0, 900)
        start = max(offset if offset >= 0 else len(written) + offset, len(written) - kept)
        right = written[start : start + length], start, len(written)
        assert task_logs.read(path, offset, length) == right
    os.close(writing)
    assert not task_logs.copy(reading, path)
    os.close(reading)


def test_a_log_with_a_reader_waits_for_it_and_loses_nothing(tmp_path, monkeypatch):
    for name, value in {"LARGEST_FILE": 400, "LARGEST_WITH_LITTLE_ROOM": 100, "CHUNK": 50}.items():
        monkeypatch.setattr(task_logs, name, value)
    path, written, got = tmp_path / "stdout", random.Random(0).randbytes(5000), b""
    task_logs.await_reader(path)
    reading, writing = os.pipe()
    os.write(writing, written)
    os.close(writing)
    for _ in range(len(written) // 100):
        while not task_logs.is_full(path) and task_logs.copy(reading, path):
            pass
        assert sum(each.stat().st_size for each in tmp_path.iterdir()) <= 2 * 400 + 17
        task_logs.read(path, len(got), 1000)  # somebody else reads ahead
        got += task_logs.read(path, len(got), 100)[0]
        assert task_logs.keep(path, len(got))
    os.close(reading)
    assert got == written


@pytest.fixture
def pipe():
    ends = os.pipe()
    yield ends
    for each in ends:
        os.close(each)


def test_a_reader_that_falls_silent_is_given_up(tmp_path, monkeypatch, pipe):
    for name, value in {"LARGEST_FILE": 40, "LARGEST_WITH_LITTLE_ROOM": 10, "CHUNK": 10}.items():
        monkeypatch.setattr(task_logs, name, value)
    task_logs.await_reader(path := tmp_path / "stdout")
    os.write(pipe[1], bytes(80))
    for _ in range(8):
        task_logs.copy(pipe[0], path)
    assert task_logs.is_full(path)
    monkeypatch.setattr(task_logs, "READER_PATIENCE", 0)
    task_logs.keep(path, 0)
    assert not task_logs.is_full(path)


def test_the_reader_learns_of_output_that_could_not_be_written(tmp_path, pipe):
    task_logs.await_reader(path := tmp_path / "stdout")
    path.mkdir()  # so that it cannot be opened
    os.write(pipe[1], b"lost")
    assert task_logs.keep(path, 0) and task_logs.copy(pipe[0], path)
    assert not task_logs.keep(path, 0)


def test_all_of_an_enlarged_pipe_is_copied_at_the_end(tmp_path, pipe):
    fcntl.fcntl(pipe[1], fcntl.F_SETPIPE_SZ, size := 4 * task_logs.CHUNK)
    os.write(pipe[1], bytes(size))
    task_logs.copy_the_rest(pipe[0], tmp_path / "stdout")
    assert (tmp_path / "stdout").stat().st_size == size
