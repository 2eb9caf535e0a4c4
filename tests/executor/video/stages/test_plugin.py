from contextlib import chdir

import numpy as np
import pytest

from executor.protocol.video_work import WorkError
from tests.support.clips import clip, with_display_matrix
from tests.support.needs import ROOT
from tests.support.oracle import read_frames
from tests.support.video.harness import by_name, only, recordings, work
from tests.support.video.plugins import MARKED_WIDTH

pytestmark = pytest.mark.slow

PLUGINS = "tests.support.video.plugins"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return clip(tmp_path_factory.mktemp("clips") / "a.mp4", frames=70)


def test_its_columns_belong_to_the_rows_tensors(recording, tmp_path):
    work(recording, tmp_path, plugin=f"{PLUGINS}:describe", tensors={"size": [8, 6]}, piece=3000)
    rows = read_frames(tmp_path)
    assert len(rows) == 70
    for row in rows:
        colour = np.load(tmp_path / row["tensor_file"])[row["tensor_row"]].mean(axis=(0, 1))
        assert (row["colour"], row["bright"]) == (list(colour), colour[1] > 100)
        assert row["shape"] == "uint8 (6, 8, 3)"


def test_without_tensors_it_gets_whole_upright_frames(tmp_path):
    path = with_display_matrix(clip(tmp_path / "a.mp4", frames=2), 0, 1, -1, 0)
    work(path, tmp_path, plugin=f"{PLUGINS}:describe")
    assert only(read_frames(tmp_path), "shape") == 2 * [("uint8 (96, 64, 3)",)]


def test_the_example_from_the_current_directory(tmp_path, monkeypatch):
    quarter_red = "color=gray,drawbox=w=48:h=32:color=red:t=fill:enable='gte(n,2)'"
    path = clip(tmp_path / "a.mp4", frames=4, source=quarter_red, options=["-qp", 0])
    monkeypatch.chdir(ROOT / "examples")
    work(
        path, tmp_path, plugin="plugin_redness:redness", tensors={"size": [96, 64], "store": False}
    )
    rows = read_frames(tmp_path)
    assert [row["red_share"] for row in rows] == [0, 0, 0.25, 0.25]
    assert "tensor_file" not in rows[0]
    assert not (tmp_path / "tensors").exists()


def test_an_exception_fails_that_recording_alone(recording, tmp_path):
    marked = clip(tmp_path / "marked.mp4", size=(MARKED_WIDTH, 32))
    assert work([marked, recording], tmp_path, plugin=f"{PLUGINS}:complain").progress.frames == 70
    cause = recordings(tmp_path)["marked.mp4"]["cause"]
    assert cause.startswith("the plugin raised ValueError: too narrow (plugins.py, line ")
    assert {name: len(rows) for name, rows in by_name(tmp_path).items()} == {"a.mp4": 70}
    assert read_frames(tmp_path)[0]["one"] == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent:function", "cannot load the plugin absent:function: .*No module named 'absent'"),
        ("model.py:function", "model.py:function: name the module, model, and not its file"),
        (f"{PLUGINS}:not_a_function", "is not a function"),
        (f"{PLUGINS}:too_few", "returned 1 values of x for 64 frames"),
        (f"{PLUGINS}:a_list", "returned one list, not a dict of columns"),
        (f"{PLUGINS}:clashing", "returned a column named 'motion', and the table has its own"),
        (f"{PLUGINS}:unstorable", "returned a column x that cannot be stored"),
        (f"{PLUGINS}:fickle", "returned the column x as string after int64"),
    ],
)
def test_a_bad_plugin_dooms_the_work(recording, tmp_path, name, message):
    with pytest.raises(WorkError, match=message):
        work(recording, tmp_path, plugin=name)


def test_a_mistyped_plugin_costs_no_earlier_output(recording, tmp_path):
    work(recording, tmp_path)
    with pytest.raises(WorkError):
        work(recording, tmp_path, plugin="absent:function")
    assert len(read_frames(tmp_path)) == 70


def test_a_module_with_the_name_of_one_of_pythons_is_told_to_change_it(recording, tmp_path):
    (tmp_path / "code.py").write_text("def one(frames):\n    return {'one': [1] * len(frames)}")
    with chdir(tmp_path), pytest.raises(WorkError, match=r"another module .*rename /.*/code.py$"):
        work(recording, tmp_path / "out", plugin="code:one")
