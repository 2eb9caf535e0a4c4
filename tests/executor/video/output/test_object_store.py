"""An output on S3, where nothing can be renamed or locked."""

import json
import shutil
import threading
import time

import pytest

from executor.protocol.output_layout import SWAPPING
from executor.protocol.video_work import WorkError
from executor.video.output import upkeep
from executor.video.output.storage import locks
from executor.video.output.storage.folder import Output
from tests.support.video.formats import PIECE, SETTINGS, unpack
from tests.support.video.harness import in_background, work
from tests.support.video.outputs import after_each_step, rows_with_images, table
from tests.support.video.servers import moto

pytestmark = pytest.mark.slow

OUT = "s3://bucket/out"


@pytest.fixture
def s3(monkeypatch):
    with moto(monkeypatch) as files:
        yield files


def test_no_moment_has_a_row_twice_from_format_1_on(s3, clips, tmp_path, monkeypatch):
    def has_no_row_twice():
        if Output(OUT).has(SWAPPING):
            return
        keys = table(OUT).select(["recording", "frame"]).to_pylist()
        assert len({tuple(key.values()) for key in keys}) == len(keys) >= 23
        assert len(table(OUT, "recordings")) >= 2

    monkeypatch.chdir(tmp_path)
    inputs, out = unpack(1, tmp_path)
    s3.put(f"{out}/", "bucket/out", recursive=True)
    (inputs / "broken.mp4").unlink()
    with after_each_step(has_no_row_twice, ("frames",)):
        assert work(inputs, OUT, piece=PIECE, **SETTINGS).progress.frames == 0
        shutil.copy(clips / "b.mp4", inputs)
        work(inputs, OUT, piece=PIECE, replace=True, tensors={"size": [4, 4]})
    work(inputs, tmp_path / "fresh", tensors={"size": [4, 4]})
    assert rows_with_images(OUT) == rows_with_images(tmp_path / "fresh")
    (aside,) = s3.ls("bucket/out/_replaced")
    assert len(rows_with_images(f"s3://{aside}")) == 23
    assert upkeep.verify(OUT) == []
    upkeep.prune(OUT, missing=False, replaced=True, older_than=None, dry_run=False)
    assert not [path for path in s3.find("bucket/out") if path.endswith(".jpg")]


def test_one_worker_at_a_time_changes_the_tables(s3):
    inside, most = [], []

    def take_turns():
        own = locks.locks_for(Output(OUT), threading.Event())
        for _ in range(3):
            with own.exclusive():
                inside.append(1)
                time.sleep(0.03)
                most.append(len(inside))
                inside.pop()

    for each in [in_background(take_turns) for _ in range(3)]:
        each.result()
    assert most == [1] * 9


def test_a_lock_lapses_and_its_holder_then_changes_nothing(s3, monkeypatch):
    stop = threading.Event()
    own = locks.locks_for(Output(OUT), stop)
    for name, (until, host, pid) in {
        "expired": (time.time() - 1, "elsewhere", 1),
        "dead": (time.time() + 60, locks._host(), 2**22 + 1),
    }.items():
        s3.pipe(f"bucket/out/_work/locks/tables-{name}", json.dumps([until, host, pid]).encode())
    with own.exclusive() as check:
        check()
        stop.set()
        with pytest.raises(locks.StoppedError), own.exclusive():
            pass
        with monkeypatch.context() as later, pytest.raises(WorkError, match="has lapsed"):
            later.setattr(locks.time, "time", lambda: 1e12)
            check()
