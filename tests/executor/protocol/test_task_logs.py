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
        assert sum(each.stat().st_size for each in tmp_path.iterdir()) <= 2 * 400 + 8
        task_logs.read(path, -10, 10)  # somebody else looks at its end
        got += task_logs.read(path, len(got), 100)[0]
    os.close(reading)
    assert got == written
