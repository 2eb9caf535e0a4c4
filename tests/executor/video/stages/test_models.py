"""Plugin objects: classes, arguments, batches, rows, any columns, identity and the gate."""

import json
import subprocess
from itertools import pairwise

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from executor.protocol.video_work import WorkError
from tests.support.clips import clip
from tests.support.needs import ROOT
from tests.support.oracle import read_frames
from tests.support.pytorch import torch_program
from tests.support.video.harness import by_name, only, work

pytestmark = pytest.mark.slow


def plugin(name, **settings):
    return {"function": f"tests.support.video.models:{name}", **settings}


def test_each_plugin_has_its_own_arguments_size_batches_and_rows(tmp_path):
    path = clip(tmp_path / "a.mp4", frames=23)
    plugins = [
        plugin("Describing", args={"column": "a"}, batchSize=10, tensors={"size": [8, 6]}),
        plugin("Describing", args={"column": "b"}, batchSize=100),
    ]
    work(path, tmp_path, plugin=plugins, tensors={"size": [4, 2], "dtype": "float32"})
    rows = read_frames(tmp_path)
    assert [row["a"]["shape"] for row in rows] == 20 * [[10, 6, 8, 3]] + 3 * [[3, 6, 8, 3]]
    assert [row["b"]["shape"] for row in rows] == 23 * [[23, 3, 2, 4]]
    for row in rows:
        assert row["a"]["row"] == {name: row[name] for name in row["a"]["row"]}
        assert row["a"]["is_in_its_makers_thread"]
        assert row["b"]["sum"] == np.load(tmp_path / row["tensor_file"])[row["tensor_row"]].sum()


def test_decoding_goes_on_during_a_call_even_into_the_next_recording(tmp_path):
    for name in "ab":
        clip(tmp_path / "in" / f"{name}.mp4", frames=4)
    summary = work(tmp_path / "in", tmp_path / "out", plugin=plugin("awaiting_decoding")).summary
    assert (summary.frames, summary.failures) == (8, ())


def test_a_column_widens_from_call_to_call_and_from_run_to_run(tmp_path):
    """Both when it is added to rows that are there, and when it comes with new ones."""
    inputs, out, boxes = tmp_path / "in", tmp_path / "out", plugin("boxes", batchSize=2)
    clip(inputs / "short.mp4", frames=2)
    work(inputs, out, plugin=boxes)
    clip(inputs / "long.mp4", frames=9)
    work(inputs, out, plugin=boxes)
    work(inputs, tmp_path / "added")
    work(inputs, tmp_path / "added", plugin=boxes)

    found = [[{"label": "car", "box": [0.5, 1.0]}] * (frame - 3) for frame in range(9)]
    expected = list(
        zip([None, None, *found[2:]], [0, 1, 2, 3, 4.5, 5.5, 6.5, 7.5, 8.5], strict=True)
    )
    for each in (out, tmp_path / "added"):
        assert only(by_name(each)["long.mp4"], "boxes", "number") == expected
        assert only(by_name(each)["short.mp4"], "boxes", "number") == expected[:2]
        assert len({str(pq.read_schema(file)) for file in each.glob("frames/*")}) == 1
        query = f"SELECT count(*) FROM '{each}/frames/*.parquet' WHERE boxes[2].label = 'car'"
        assert duckdb.sql(query).fetchall() == [(4,)]
        assert not list(each.rglob("*.arrows"))


def test_its_identity_is_its_code_and_arguments_or_else_its_version(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path, source = clip(tmp_path / "a.mp4", frames=2), tmp_path / "model.py"
    code = "def f(frames, scale=1, unit=0):\n    return {'x': [%s * scale] * len(frames)}\n"

    def run(replace=False, **settings):
        work(path, tmp_path / "out", plugin={"function": "model:f", **settings}, replace=replace)
        return read_frames(tmp_path / "out")[0]["x"]

    source.write_text(code % 1)
    assert run(args={"scale": 2, "unit": 0}) == run(args={"unit": 0, "scale": 2}, batchSize=1) == 2
    with pytest.raises(WorkError, match=r'f\'s args is .*"scale": 2.* there, and .*3.*--replace'):
        run(args={"scale": 3})
    assert run(version=1, replace=True) == 1
    source.write_text(code % 100)
    assert run(version="1") == 1
    with pytest.raises(WorkError, match=r'version is "1" there, and "2" here.*when is not set'):
        run(version="2", when="moving")


def test_the_gate_loses_no_event_and_skips_the_still(tmp_path):
    """A minute of noise. A figure comes and stands, another flashes by, and the light creeps."""
    scene = [
        "color=gray",
        "drawbox=x=40:y=20:w=14:h=36:c=red:t=fill:enable='between(n,70,120)'",
        "drawbox=x=90:y=30:w=14:h=36:c=red:t=fill:enable='eq(n,133)'",
        "drawbox=x=0:y=0:w=32:h=16:c=white:t=fill:enable='mod(n,2)'",
        "eq=brightness='max(0,n-210)/600':eval=frame",
        "noise=alls=6:allf=t",
    ]
    path = clip(tmp_path / "a.mp4", size=(128, 80), rate=5, frames=300, source=",".join(scene))
    gated = plugin("looking", args={"column": "gated"}, when="moving", batchSize=4)
    plugins = [gated, plugin("looking", args={"column": "all"})]
    work(path, tmp_path, plugin=plugins, mask=[[0, 0, 0.25, 0.2]])
    rows = read_frames(tmp_path)

    assert sum(row["all"]["is_red"] for row in rows) == 52
    assert all(row["gated"]["is_red"] == row["all"]["is_red"] for row in rows)
    assert max(abs(row["gated"]["light"] - row["all"]["light"]) for row in rows) < 17  # of 40
    assert all(row["looking_ran"] == (row["gated"]["frame"] == row["frame"]) for row in rows)
    assert all(b["looking_ran"] or a["gated"] == b["gated"] for a, b in pairwise(rows))
    ran = [row["frame"] for row in rows if row["looking_ran"]]
    assert ran[:8] == [0, 50, 70, 120, 121, 133, 134, 184]
    assert len(ran) < 30


def test_the_embedding_example_finds_the_similar_recording(tmp_path):
    python, inputs, out = torch_program("python"), tmp_path / "in", tmp_path / "out"
    sources = {"bars": "smptebars", "fractal": "mandelbrot", "dim": "mandelbrot,eq=gamma=0.7,hflip"}
    for name, source in sources.items():
        clip(inputs / f"{name}.mp4", frames=1, size=(160, 120), source=source)
    settings = {"function": "plugin_embedding:Embedding", "args": {"size": 112}}

    def run(*arguments):
        done = subprocess.run([python, *arguments], cwd=ROOT / "examples", capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().splitlines()

    run("-m", "framework", "frames", inputs, "--output", out, "--plugin", json.dumps(settings))
    table = pq.read_table(out / "frames")
    assert table.schema.field("embedding").type == pa.list_(pa.float32(), 384)
    np.testing.assert_allclose(np.linalg.norm(table["embedding"].to_pylist(), axis=1), 1, 1e-5)
    best, worst = (line.split() for line in run("similar_frames.py", out, "fractal.mp4", "0"))
    assert (best[1], worst[1]) == (str(inputs / "dim.mp4"), str(inputs / "bars.mp4"))
    assert float(best[0]) > float(worst[0]) + 0.2
