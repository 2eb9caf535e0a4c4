"""An output of any format opens whole, and is not decoded again."""

import re
import shutil

import pyarrow.parquet as pq
import pytest

from executor.protocol.output_layout import FORMAT, SWAPPING
from executor.protocol.video_work import WorkError
from executor.video.output import upkeep
from framework import video
from framework.api import outputs
from tests.support.video.answers import cut
from tests.support.video.formats import PIECE, PLUGIN, SETTINGS, unpack
from tests.support.video.harness import recordings, work
from tests.support.video.outputs import after_each_step, assert_readable, rows_with_images, snapshot

pytestmark = pytest.mark.slow


@pytest.fixture(params=range(1, FORMAT + 1), ids="format {}".format)
def sample(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return unpack(request.param, tmp_path)


def figures(rows):
    """Less the nulls, which old rows have in the columns that came after them."""
    filled = [{name: value for name, value in row.items() if value is not None} for row in rows]
    return [row | {"recording": row["recording"].rpartition("/")[2]} for row in filled]


def test_it_is_read_as_it_is(sample):
    out = sample[1]
    before, found = snapshot(out), upkeep.describe(str(out))
    assert (found.recordings, found.failed, found.frames, len(found.gone)) == (3, 1, 23, 3)
    assert upkeep.verify(str(out)) == []
    key = outputs.recordings(str(out))[0][-1]["key"]
    assert len(outputs.recording(str(out), key)["points"]) == 20
    assert outputs.thumbnail(str(out), key, 95) == rows_with_images(out)[-1]["thumbnail"]
    with pytest.raises(WorkError, match=r"other settings.*--replace"):
        work(*sample, piece=PIECE)
    assert snapshot(out) == before


def test_a_run_takes_it_over_and_adds_to_it(sample, clips):
    inputs, out = sample
    old = figures(rows_with_images(out))

    def has_every_row():
        assert len(assert_readable(out)) >= 23

    with after_each_step(has_every_row):
        outcome = work(inputs, out, piece=PIECE, run_id="new", **SETTINGS)
    assert (outcome.progress.frames, outcome.summary.frames, outcome.summary.gone) == (0, 23, 0)
    assert figures(rows_with_images(out)) == old

    carried = shutil.copytree(inputs, inputs.with_name("another disk"))
    shutil.rmtree(inputs)
    inputs = carried
    shutil.copy(clips / "b.mp4", inputs / "z.mp4")
    more = SETTINGS | {"plugin": [SETTINGS["plugin"], "tests.support.video.plugins:blackening"]}
    with after_each_step(has_every_row):
        work(inputs, out, piece=PIECE, **more)
    assert figures(rows_with_images(out))[:23] == [row | {"width_given": 8} for row in old]
    assert (len(recordings(out)), upkeep.verify(str(out))) == (4, [])


def test_it_can_be_mended_replaced_and_pruned(sample, tmp_path):
    inputs, out = sample
    old = figures(rows_with_images(out))
    sorted(out.glob("frames/*"))[-1].unlink()
    assert upkeep.verify(str(out))
    work(inputs, out, piece=PIECE, **SETTINGS)
    assert [row["frame"] for row in rows_with_images(out)] == [row["frame"] for row in old]

    with after_each_step(lambda: (out / SWAPPING).exists() or assert_readable(out)):
        work(inputs, out, piece=PIECE, replace=True)
    work(inputs, tmp_path / "fresh")
    assert rows_with_images(out) == rows_with_images(tmp_path / "fresh")

    (inputs / "long.mp4").unlink()
    upkeep.prune(str(out), missing=True, replaced=True, older_than=None, dry_run=False)
    assert len(assert_readable(out)) == 12
    assert [path for path in out.rglob("*") if path.suffix in (".jpg", ".npy")] == []


def test_format_1_with_other_settings_is_replaced_or_pruned_at_once(tmp_path):
    inputs, out = unpack(1, tmp_path)
    shutil.copytree(out, tmp_path / "pruned")
    assert (
        work(inputs, out, piece=PIECE, replace=True).summary.frames
        == len(assert_readable(out))
        == 112
    )
    assert len(upkeep.prune(str(tmp_path / "pruned"), missing=True).out_of_reach) == 3
    upkeep.prune(str(tmp_path / "pruned"), missing=True, unreachable=True)
    assert assert_readable(tmp_path / "pruned") == []


def test_format_1_is_not_doubled_by_a_move_that_loses_the_dates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs, out = unpack(1, tmp_path)
    old = figures(rows_with_images(out))
    for path in inputs.rglob("*.*"):
        path.touch()
    assert work(inputs, out, piece=PIECE, **SETTINGS).summary.gone == 0
    rows = assert_readable(out)
    assert [row["frame"] for row in rows] == [row["frame"] for row in old]
    assert all(row["recording"].startswith(str(inputs)) for row in rows)


def test_format_1_keeps_a_recording_that_only_has_the_size_of_a_new_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs, out = unpack(1, tmp_path)
    (path,) = out.glob("frames/short*")
    rows = pq.read_table(path)
    column = rows.column_names.index("sharpness")
    pq.write_table(rows.set_column(column, rows.field(column), rows["luma_mean"]), path)
    (inputs / "day 1/short.mkv").touch()
    assert work(inputs, out, piece=PIECE, **SETTINGS).summary.gone == 1
    assert len(assert_readable(out)) == 23 + len(rows)


def test_format_1_with_two_versions_of_a_plugin_needs_replace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs, out = unpack(1, tmp_path)
    right, (path,) = figures(rows_with_images(out)), out.glob("frames/short*")
    rows = pq.read_table(path)
    pq.write_table(rows.drop_columns("red").append_column("red", [[1] * len(rows)]), path)
    with pytest.raises(WorkError, match='code is "mixed" there'):
        work(inputs, out, piece=PIECE, **SETTINGS)
    work(inputs, out, piece=PIECE, replace=True, **SETTINGS)
    assert figures(rows_with_images(out)) == right


def test_format_1_whose_plugin_took_names_that_the_table_now_has(tmp_path, clips, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs, out = unpack(1, tmp_path)
    names = ["position", "timestamp", "camera", "motion_area", "scene_score", "Width"]
    for path in out.glob("frames/*"):
        rows = pq.read_table(path)
        for name in names:
            rows = rows.append_column(name, rows["red"])
        pq.write_table(rows, path)
    same = f"lambda frames: dict.fromkeys({['red', *names]}, red(frames)['red'])"
    (tmp_path / "sample_plugin.py").write_text(f"{PLUGIN}red = redness\nredness = {same}\n")

    def assert_whole(count):
        rows = video.open(out).frames.to_pylist()
        assert [[r[f"plugin_{n}"] for n in names] for r in rows] == [[r["red"]] * 6 for r in rows]
        assert len(rows) == count
        assert cut(out, "plugin_position != red or plugin_camera is null", tmp_path / "clips") == []
        return rows

    assert_whole(23)
    shutil.copy(clips / "b.mp4", inputs / "gate_1782907200.mp4")
    with after_each_step(lambda: assert_readable(out), ("frames",)):
        outcome = work(inputs, out, piece=PIECE, **SETTINGS)
    assert (outcome.progress.frames, upkeep.verify(str(out))) == (2, [])
    assert [row["position"] for row in assert_whole(25)] == [None] * 23 + [0, 0.2]


def test_format_1_with_a_recording_twice_needs_replace(tmp_path):
    inputs, out = unpack(1, tmp_path)
    for path in list(out.glob("[fr]*/short*")):
        shutil.copy(path, path.with_name(re.sub("-[0-9a-f]{8}-", "-00000000-", path.name)))
    assert "short.mkv is there twice" in upkeep.verify(str(out))[-1]
    with pytest.raises(WorkError, match="there twice"):
        upkeep.prune(str(out), missing=True, replaced=False, older_than=None, dry_run=False)
    work(inputs, out, piece=PIECE, replace=True)
    assert len(assert_readable(out)) == 112
