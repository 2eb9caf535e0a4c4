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
