"""A rerun with the same settings, with more, and with others."""

import shutil
import threading

import duckdb
import pandas as pd
import pytest

from executor.protocol import output_layout as layout
from executor.protocol.video_work import WorkError
from executor.video.output import revision, upkeep
from executor.video.output.reading import OutputReader, Snapshot
from executor.video.stages import columns
from executor.video.worker import supervisor
from tests.support.video.harness import in_background, only, work
from tests.support.video.outputs import (
    after_each_step,
    assert_readable,
    rows_with_images,
    snapshot,
    table,
)
from tests.support.waiting import until

pytestmark = pytest.mark.slow

PLUGINS = "tests.support.video.plugins"
RED, BLACK = f"{PLUGINS}:redness", f"{PLUGINS}:blackening"
IMAGES = {"tensors": {"size": [8, 8]}, "thumbnails": {"width": 16}, "contactSheet": True}


def test_what_is_changed_or_left_out_is_named_and_nothing_is_touched(inputs, out):
    work(inputs, out, fps=5, **IMAGES)
    before = snapshot(out)
    for settings, message in [
        (IMAGES, "fps is 5 there, and not set here"),
        (
            {"fps": 5},
            r'tensors is {"size": \[8, 8\].* left out here; thumbnails .*; contactSheet is',
        ),
        (IMAGES | {"fps": 5, "thumbnails": {}}, "thumbnails.width is 16 there, and 320 here"),
    ]:
        with pytest.raises(WorkError, match=f"{message}.*--replace"):
            work(inputs, out, **settings)
    assert work(inputs, out, fps=5.0, cpuFallback=True, **IMAGES).progress.frames == 0
    assert snapshot(out) == before


def test_more_is_added_without_calling_a_stored_plugin(inputs, out, tmp_path, frames_given):
    stored = IMAGES["tensors"] | {"store": False}
    work(inputs, out, plugin=RED, tensors=stored, piece=3000)
    assert frames_given() == 67
    with after_each_step(lambda: assert_readable(out)):
        work(inputs, out, plugin=[BLACK, RED], piece=3000, **IMAGES)
    assert frames_given() == 0
    work(inputs, tmp_path / "at once", plugin=[BLACK, RED], **IMAGES)
    assert rows_with_images(out) == rows_with_images(tmp_path / "at once")
    assert all(row["red"] > 20 for row in rows_with_images(out))
    assert len(list(out.glob("sheets/*"))) == 2


def test_a_plugin_goes_on_with_whole_pictures_once_tensors_are_added(inputs, out):
    work(inputs / "a.mp4", out, plugin=BLACK)
    outcome = work(inputs, out, plugin=BLACK, tensors={"size": [8, 8]})
    assert "goes on getting whole pictures" in outcome.warnings[0]
    assert set(table(out)["width_given"].to_pylist()) == {32}
    work(inputs, out, plugin=BLACK, tensors={"size": [8, 8]}, replace=True)
    assert set(table(out)["width_given"].to_pylist()) == {8}


def test_a_plugin_that_raises_costs_no_row_and_is_not_stored(inputs, out):
    work(inputs, out)
    before = rows_with_images(out)
    summary = work(inputs, out, plugin=f"{PLUGINS}:failing").summary
    assert (summary.failed, summary.frames) == (2, 67)
    assert "no model" in summary.failures[0].cause
    assert work(inputs, out).summary.failed == 0
    assert rows_with_images(out) == before


def test_an_edited_plugin_is_noticed_and_never_mixed(inputs, out, tmp_path, monkeypatch):
    def write(value):
        (tmp_path / "model.py").write_text(f"def f(x): return {{'score': [{value}] * len(x)}}")

    def is_unmixed():
        assert len({row.get("score") for row in assert_readable(out)}) == 1

    monkeypatch.chdir(tmp_path)
    write(1)
    work(inputs / "a.mp4", out, plugin="model:f")
    write(0.4)
    with pytest.raises(WorkError, match=r"the plugin model:f's code is \S+ there, and \S+ here"):
        work(inputs, out, plugin="model:f")
    with after_each_step(is_unmixed):
        work(inputs, out, plugin="model:f", replace=True)
    assert table(out)["score"].to_pylist() == [0.4] * 67
    assert table(*out.glob("_replaced/*"))["score"].to_pylist() == [1] * 60


def test_two_plugins_may_not_give_one_column(inputs, out):
    with pytest.raises(WorkError, match=r"redness and the plugin .*also_red both give RED"):
        work(inputs, out, plugin=[RED, f"{PLUGINS}:also_red"])


def test_replace_redoes_only_what_differs_and_deletes_nothing(inputs, out, tmp_path, frames_given):
    work(inputs, out, plugin=RED, **IMAGES)
    old, _ = rows_with_images(out), frames_given()
    fewer = {"plugin": RED, "tensors": IMAGES["tensors"], "thumbnails": {"width": 8}}
    with after_each_step(lambda: assert_readable(out)):
        work(inputs, out, replace=True, **fewer)
    assert frames_given() == 0
    work(inputs, tmp_path / "fresh", **fewer)
    assert rows_with_images(out) == rows_with_images(tmp_path / "fresh")
    (aside,) = out.glob("_replaced/*")
    assert {p.read_bytes() for p in aside.glob("thumbnails/*/*")} == {r["thumbnail"] for r in old}
    assert [len(list(each.glob("sheets/*"))) for each in (out, aside)] == [0, 2]


def test_if_replacing_fails_the_old_table_is_still_there(inputs, out, clips):
    work(inputs, out, **IMAGES)
    before = rows_with_images(out)
    (inputs / "b.mp4").write_bytes(b"")
    with pytest.raises(WorkError, match=r"nothing was replaced, as .*b.mp4 failed: .* is empty"):
        work(inputs, out, fps=5, replace=True)
    assert rows_with_images(out) == before

    (inputs / "b.mp4").unlink()
    outcome = work(inputs, out, fps=5, replace=True, run_id="next")
    assert (outcome.progress.frames, outcome.summary.frames, len(table(out))) == (0, 12, 12)
    assert outcome.warnings[0].startswith("1 recording(s) could not be redone")
    assert rows_with_images(*out.glob("_replaced/*")) == before


@pytest.mark.parametrize(
    ("old", "new"),
    [({}, {"fps": 5}), ({"pathPattern": "{camera}"}, {"pathPattern": "{camera}4"})],
)
def test_wherever_a_replace_is_cut_off_nobody_reads_old_rows_among_new(
    old, new, inputs, out, tmp_path, monkeypatch
):
    def copy():
        moments.append(shutil.copytree(out, tmp_path / f"moment-{len(moments)}"))

    monkeypatch.setattr(revision, "SHARD_RECORDS", 1)
    work(inputs, out, **old)
    before, moments = rows_with_images(out), []
    with after_each_step(copy, ("frames",)):
        work(inputs, out, replace=True, **new)
    after = rows_with_images(out)
    assert before != after and len(moments) >= 2
    for moment in moments:
        if not (moment / layout.SWAPPING).exists():
            assert assert_readable(moment) in (before, after)
            continue
        with pytest.raises(ValueError, match="run-framework-output-verify"):
            pd.read_parquet(moment / "frames")
        with pytest.raises(duckdb.Error, match="run-framework-output-verify"):
            duckdb.sql(f"select count(*) from '{moment}/frames/*.parquet'").fetchall()
        for read in (Snapshot.frames, Snapshot.dataset):
            with pytest.raises(WorkError, match=f"run `framework output verify {moment}`"):
                read(OutputReader(str(moment)).snapshot())
        assert (upkeep.verify(str(moment)), assert_readable(moment)) == ([], after)


def test_verify_names_the_sign_of_a_replace_that_has_lost_its_journal(inputs, out):
    work(inputs, out)
    (out / layout.SWAPPING).write_text("half replaced")
    assert upkeep.verify(str(out)) == [f"{layout.SWAPPING} is broken"]


def test_a_run_with_other_settings_is_refused_while_one_is_at_work(inputs, out):
    stop = threading.Event()
    watching = in_background(work, inputs, out, watch=True, stop=stop)
    try:
        until(lambda: any(out.glob("frames/*")))
        for settings in ({"fps": 2, "replace": True}, {"contactSheet": True}):
            with pytest.raises(WorkError, match="another run, with other settings, is at work"):
                work(inputs, out, **settings)
        assert work(inputs, out).summary.frames == 67
    finally:
        stop.set()
    watching.result(60)
    assert work(inputs, out, contactSheet=True).summary.frames == 67


SPAWN = supervisor._spawn  # only a new Python reads sitecustomize


def test_a_later_releases_column_is_null_in_older_rows(inputs, out, tmp_path, monkeypatch):
    fewer = f"import {columns.__name__} as c; del c._MEASURED[2]"
    (tmp_path / "sitecustomize.py").write_text(fewer)
    with monkeypatch.context() as earlier:
        earlier.setenv("PYTHONPATH", str(tmp_path))
        earlier.setattr(supervisor, "_spawn", SPAWN)
        work(inputs / "a.mp4", out)
    assert "motion" not in table(out).column_names
    with after_each_step(lambda: assert_readable(out)):
        assert work(inputs, out).progress.frames == 7
    assert [m is None for (m,) in only(rows_with_images(out), "motion")] == [True] * 60 + [
        False
    ] * 7
