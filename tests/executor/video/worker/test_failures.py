"""A bad recording is named with its cause, and costs nothing else."""

import random

import duckdb
import pyarrow.parquet as pq
import pytest

from executor.protocol.video_work import UnusableGpuError, WorkError
from executor.video.worker import pool
from tests.support.clips import NOISY, clip, ffmpeg, joined
from tests.support.oracle import read_frames
from tests.support.video.harness import by_name, only, recordings, work
from tests.support.video.plugins import MARKED_WIDTH

pytestmark = pytest.mark.slow

CAUSES = {
    "empty.mp4": "the file is empty",
    "text.mp4": "not a video",
    "text.txt": "not a video",
    "noise.h264": "",
    "sound.mp4": "not a video: it has no video stream",
    "still.png": "not a video: it is a still image",
    "no_index.mp4": "truncated or damaged: an MP4 file without a readable index",
    "cut.mp4": "truncated: it has",
    "cut_fragments.mp4": "truncated",
    "cut.mkv": "truncated: it ends at",
    "cut_late.mkv": "truncated: it ends at",
    "cut.avi": "truncated: it ends at",
    "cut.ts": "truncated: it ends in the middle of a transport packet",
    "cut.h264": "damaged: the decoder had to conceal errors",
    "scratched.mp4": "damaged",
    "scratched.ts": "damaged",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    options = {
        "cut.mp4": ["-movflags", "faststart"],
        "cut_fragments.mp4": ["-movflags", "frag_keyframe+empty_moov"],
        "cut_late.mkv": ["-output_ts_offset", 100],
    }
    for name in ("good.mp4", "no_index.mp4", *(n for n in CAUSES if n[:3] in ("cut", "scr"))):
        path = clip(folder / name, frames=60, source=NOISY, options=options.get(name, []))
        content = path.read_bytes()
        middle = len(content) * 3 // 5 | 1
        if name.startswith("scratched"):
            scratch = random.Random(0).randbytes(2000)
            path.write_bytes(content[:middle] + scratch + content[middle + len(scratch) :])
        elif name != "good.mp4":
            path.write_bytes(content[:middle])
    (folder / "empty.mp4").touch()
    for name in ("text.mp4", "text.txt"):
        (folder / name).write_text("This is not a video.\n" * 200)
    (folder / "noise.h264").write_bytes(random.Random(0).randbytes(30000))
    ffmpeg("-f", "lavfi", "-i", "sine=d=1", folder / "sound.mp4")
    ffmpeg("-f", "lavfi", "-i", "testsrc", "-frames:v", 1, folder / "still.png")
    return folder


@pytest.mark.parametrize(
    "settings",
    [{}, {"piece": 5000, "cpus": 2, "contactSheet": True, "tensors": {"size": [8, 8]}}],
    ids=["whole", "split"],
)
def test_each_is_named_with_its_cause_and_keeps_what_could_be_decoded(folder, tmp_path, settings):
    summary = work(folder / "*", tmp_path, **settings).summary
    table, frames = recordings(tmp_path), by_name(tmp_path)
    assert only([table.pop("good.mp4")], "status", "cause", "rows") == [("ok", None, 60)]
    assert {
        name: row["cause"] for name, row in table.items() if CAUSES[name] not in row["cause"]
    } == {}
    assert {row["status"] for row in table.values()} == {"failed"}
    assert (summary.recordings, summary.failed) == (len(CAUSES) + 1, len(CAUSES))
    failures = {(each.recording, each.cause) for each in summary.failures}
    assert failures == set(only(table.values(), "recording", "cause"))
    assert summary.frames == sum(map(len, frames.values()))
    for name, row in table.items():
        assert row["rows"] == len(frames.get(name, []))
        if name.startswith(("cut", "scratched")):
            assert only(frames[name][:30], "luma_mean") == only(
                frames["good.mp4"][:30], "luma_mean"
            )


@pytest.mark.parametrize("settings", [{}, {"plugin": "tests.support.video.plugins:complain"}])
def test_the_table_opens_with_no_rows_and_again_with_some(folder, tmp_path, settings):
    work(folder / "empty.mp4", tmp_path, **settings)
    empty = pq.read_table(tmp_path / "frames")
    assert duckdb.sql(f"select count(motion) from '{tmp_path}/frames/*.parquet'").fetchall() == [
        (0,)
    ]
    work(folder / "good.mp4", tmp_path, **settings)
    assert list(pq.read_table(tmp_path / "frames").schema)[: len(empty.schema)] == list(
        empty.schema
    )


@pytest.fixture
def company(folder, tmp_path, monkeypatch):
    """A recording that the plugins pick on, between two others."""
    monkeypatch.setenv("PLUGIN_LOG", str(tmp_path / "log"))
    clip(tmp_path / "in/b.mp4", size=(MARKED_WIDTH, 32))
    for name in "ac":
        joined(tmp_path / f"in/{name}.mp4", folder / "good.mp4")
    return tmp_path / "in", tmp_path / "out"


def rows_by_name(output):
    return {name: len(rows) for name, rows in by_name(output).items()}


def test_a_crash_fails_one_recording_after_a_bounded_number_of_tries(company, tmp_path):
    (failure,) = work(*company, cpus=3, plugin="tests.support.video.plugins:crash").summary.failures
    assert failure.recording.endswith("b.mp4")
    assert failure.cause == "the decoder died of signal 11 (Segmentation fault)"
    assert recordings(company[1])["b.mp4"]["cause"] == failure.cause
    assert rows_by_name(company[1]) == {"a.mp4": 60, "c.mp4": 60}
    assert (tmp_path / "log").read_text().count("crashing") in (2, 3)


def test_a_thread_decodes_on_while_it_commits(company):
    (company[0] / "a.mp4").unlink()
    assert work(*company, plugin="tests.support.video.plugins:slow_disk").summary.failed == 0
    assert rows_by_name(company[1]) == {"b.mp4": 30, "c.mp4": 60}


def test_a_crash_that_does_not_come_back_fails_nothing(company):
    assert work(*company, plugin="tests.support.video.plugins:crash_once").summary.failed == 0
    assert rows_by_name(company[1]) == {"a.mp4": 60, "b.mp4": 30, "c.mp4": 60}


def test_a_hang_counts_as_a_crash(company, monkeypatch):
    def impatient_with_one(self, member, unit, **options):
        units = [unit, *member.running.values()]
        stuck = any(each.input.entry.name == "b.mp4" and each.piece is not None for each in units)
        monkeypatch.setattr(pool, "SILENCE_SECONDS", 1 if stuck else 900)
        start(self, member, unit, **options)

    def patient_again(self, member):
        monkeypatch.setattr(pool, "SILENCE_SECONDS", 900)
        replace(self, member)

    start, replace = pool.Pool.start, pool.Pool._replace
    monkeypatch.setattr(pool.Pool, "start", impatient_with_one)
    monkeypatch.setattr(pool.Pool, "_replace", patient_again)
    (failure,) = work(*company, plugin="tests.support.video.plugins:hang").summary.failures
    assert failure.cause == "the decoder made no progress for 1 s"
    assert rows_by_name(company[1]) == {"a.mp4": 60, "c.mp4": 60}


def test_a_failure_is_tried_again_by_another_run_only(company, tmp_path):
    crashes = []
    for run_id in ("first", "first", "second"):
        outcome = work(*company, run_id=run_id, plugin="tests.support.video.plugins:crash")
        assert outcome.summary.failed == 1
        crashes.append((tmp_path / "log").read_text().count("crashing"))
    assert crashes in ([2, 2, 4], [3, 3, 5])  # a crash during another's commit is nobody's
    assert outcome.progress.frames == 0
    assert len(read_frames(company[1], "recordings")) == 3
    assert not any(company[1].glob("_work/pieces/*"))


def test_an_unusable_card_is_an_error_unless_the_cpu_may_stand_in(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(UnusableGpuError):
        work(folder / "good.mp4", tmp_path, device="gpu")
    outcome = work(folder / "good.mp4", tmp_path, device="gpu", cpuFallback=True)
    assert outcome.summary.decoders == ("cpu",)
    assert outcome.warnings[0].startswith("decoding on the CPU, as the GPU is unusable: ")


def test_what_dooms_the_work(folder, tmp_path):
    good = folder / "good.mp4"
    with pytest.raises(WorkError, match="does not exist"):
        work([good, folder / "absent.mp4"], tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(WorkError, match=r"cannot write the output .*good.mp4/out: Not a directory"):
        work(good, good / "out")
    (tmp_path / "_work").mkdir()
    (tmp_path / "_work/format.json").write_text('{"format": 3}')
    with pytest.raises(WorkError, match="format 3, from a newer release"):
        work(good, tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == ["_work", "format.json"]
