"""Recordings that are moved, copied, changed, emptied and deleted."""

import os
import shutil

import pytest

from executor.video.output import revision
from executor.video.output.model.records import Record
from executor.video.sources import identity
from executor.video.sources.storage import Entry
from executor.video.worker.matching import Matcher, Matches, Probes
from tests.support.clips import NOISY, clip
from tests.support.oracle import read_frames
from tests.support.video.harness import Member, by_name, recordings, work
from tests.support.video.outputs import after_each_step, assert_readable, rows_with_images
from tests.support.video.servers import serving

pytestmark = pytest.mark.slow

PLUGINS = "tests.support.video.plugins"
IMAGES = {"tensors": {"size": [8, 8]}, "thumbnails": {"width": 16}}


def counts(output):
    return {name: len(rows) for name, rows in by_name(output).items()}


def locations(output):
    return {row["recording"] for row in assert_readable(output)}


def test_a_moved_or_linked_folder_is_known_without_reading_it(inputs, out, tmp_path, monkeypatch):
    work(inputs, out)
    monkeypatch.setattr(identity, "digest_of", None)
    moved, link = inputs.rename(tmp_path / "moved"), tmp_path / "link"
    link.symlink_to(moved)
    for given, known in ((moved, moved), (moved, moved), (link, link), ([link, moved], moved)):
        assert work(given, out).progress.frames == 0
        assert locations(out) == {f"{known}/a.mp4", f"{known}/b.mp4"}
        assert {row["recording"] for row in recordings(out).values()} == locations(out)
    assert counts(out) == {"a.mp4": 60, "b.mp4": 7}


def test_a_touched_or_carried_over_file_is_known_and_a_copy_is_another(inputs, out):
    work(inputs, out, piece=3000)
    os.utime(inputs / "a.mp4", (1, 1))
    shutil.copy(inputs / "b.mp4", inputs / "c.mp4")
    (inputs / "b.mp4").unlink()
    assert work(inputs, out).progress.frames == 0
    shutil.copy2(inputs / "c.mp4", inputs / "copy.mp4")
    (inputs / "link.mp4").hardlink_to(inputs / "c.mp4")
    assert work(inputs, out).progress.frames == 14
    assert counts(out) == {"a.mp4": 60, "c.mp4": 7, "copy.mp4": 7, "link.mp4": 7}


def test_names_that_are_swapped_are_never_shared(inputs, out, monkeypatch):
    monkeypatch.setattr(revision, "SHARD_RECORDS", 1)
    work(inputs, out)
    for old, new in ("ac", "ba", "cb"):
        (inputs / f"{old}.mp4").rename(inputs / f"{new}.mp4")

    def has_every_row():
        assert len(assert_readable(out)) == 67

    with after_each_step(has_every_row):
        assert work(inputs, out).progress.frames == 0
    assert counts(out) == {"a.mp4": 7, "b.mp4": 60}


def test_other_content_under_the_same_name_sets_the_old_rows_aside(inputs, out, clips):
    work(inputs, out, **IMAGES)
    old = rows_with_images(out)
    content = bytearray((inputs / "a.mp4").read_bytes())
    content[content.index(b"x264")] ^= 32  # of the same size, and in no frame
    (inputs / "a.mp4").write_bytes(content)
    shutil.copy(clips / "d.h264", inputs / "b.mp4")
    with after_each_step(lambda: assert_readable(out)):
        outcome = work(inputs, out, **IMAGES)
    assert outcome.warnings == ("redoing 2 recording(s) whose content has changed",)
    assert counts(out) == {"a.mp4": 60, "b.mp4": 90}
    assert [
        row for each in sorted(out.glob("_replaced/*")) for row in rows_with_images(each)
    ] == old


@pytest.mark.parametrize("sampling", [{}, {"fps": 3}], ids=str)
@pytest.mark.parametrize(("name", "codec"), [("a.ts", "libx264"), ("a.mpg", "mpeg2video")])
def test_a_file_that_grows_is_taken_up_where_it_ended(
    tmp_path, out, frames_given, name, codec, sampling
):
    path = clip(tmp_path / name, frames=200, size=(32, 32), source=NOISY, codec=codec)
    whole, settings = path.read_bytes(), {"plugin": f"{PLUGINS}:redness", **IMAGES, **sampling}
    work(path, tmp_path / "at once", **settings)
    rows = frames_given()
    for share in (0.31, 0.67, 1):
        path.write_bytes(whole[: int(len(whole) * share) // 188 * 188 + 188])
        work(path, out, piece=len(whole) // 3, **settings)
    assert rows_with_images(out) == rows_with_images(tmp_path / "at once")
    assert recordings(out) == recordings(tmp_path / "at once")
    assert frames_given() <= 1.5 * rows  # where starting over would take twice as many
    assert not (out / "_replaced").exists()


def test_rows_outlast_a_file_that_is_empty_or_gone(inputs, out):
    work(inputs, out, **IMAGES)
    before, content = rows_with_images(out), (inputs / "a.mp4").read_bytes()
    (inputs / "a.mp4").write_bytes(b"")
    (inputs / "b.mp4").unlink()
    summary = work(inputs, out, **IMAGES).summary
    assert (summary.failed, summary.unreadable, summary.gone) == (1, 1, 1)
    assert rows_with_images(out) == before
    (inputs / "a.mp4").write_bytes(content)
    outcome = work(inputs, out, **IMAGES)
    assert (outcome.progress.frames, outcome.summary.failed, outcome.summary.gone) == (0, 0, 1)


def test_an_input_that_is_deleted_in_mid_run_fails_that_run_alone(inputs, out):
    class Deleting(Member):
        def lease(self, units):
            (inputs / "b.mp4").unlink(missing_ok=True)
            return super().lease(units)

    (failure,) = work(inputs, out, member=Deleting()).summary.failures
    assert failure.cause == "cannot be read: No such file or directory"
    assert work(inputs, out, run_id="next").summary.failed == 0
    assert list(recordings(out)) == ["a.mp4"]


def test_a_file_that_is_cut_short_while_it_is_read_is_read_again(tmp_path, out, monkeypatch):
    path = clip(tmp_path / "a.ts", frames=3000, size=(32, 32), source=NOISY)
    monkeypatch.setenv("CUT", str(path))
    monkeypatch.setenv("PLUGIN_LOG", str(tmp_path / "log"))
    summary = work(path, out, plugin=f"{PLUGINS}:cutting").summary
    assert (summary.frames, summary.failed) == (3000, 0)


def test_a_file_that_cannot_be_compared_is_not_taken_for_new(clips, tmp_path, out):
    path = shutil.copy(clips / "c.h264", tmp_path / "a.h264")
    with serving(tmp_path) as http:
        rows = work(f"{http.url}/a.h264?token=1", out).summary.frames
        http.failures = {"/a.h264?token=2": 1000}
        assert "503" in work(f"{http.url}/a.h264?token=2", out).summary.failures[0].cause
        assert len(assert_readable(out)) == rows
        shutil.copy(clips / "d.h264", path)
        work(f"{http.url}/a.h264?token=3", out)
    assert len(assert_readable(out)) == 90


def test_a_file_that_two_runs_took_by_two_names_is_kept_once(inputs, out, tmp_path):
    other = shutil.copytree(inputs, tmp_path / "other")
    work([inputs, other], out)
    shutil.rmtree(other)
    other.symlink_to(inputs)
    assert work(inputs, out).progress.frames == 0
    assert locations(out) == {f"{inputs}/a.mp4", f"{inputs}/b.mp4"}


def test_a_new_file_with_a_renamed_ones_size_and_date_gets_images_of_its_own(inputs, out):
    path = inputs / "b.mp4"
    work(path, out, **IMAGES)
    work(moved := path.rename(inputs / "c.mp4"), out, **IMAGES)
    shutil.copy2(moved, path)
    work([path, moved], out, **IMAGES)
    assert len({row["thumbnail"] for row in read_frames(out)}) == 14


def test_a_file_that_was_rotated_is_found_while_its_successor_is_written():
    record = Record("/in/now.ts", 100, "1", inode=7, rows=5)
    rotated, successor = (
        Entry("/in/1.ts", False, 100, "1", 7),
        Entry("/in/now.ts", False, 9, "2", 8),
    )
    probes = Probes(None, None, lambda *_: True, str, None)
    matches = Matcher({record.recording: record}, probes, 1).match([rotated], [successor])
    assert matches == Matches(found=[(rotated, record)])
