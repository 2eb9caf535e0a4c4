import os
import pickle
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from executor.protocol.output_layout import FORMAT_FILE
from executor.video.retrieval import pictures
from framework import video
from tests.support.clips import NOISY, clip, ffmpeg, remux
from tests.support.oracle import read_frames
from tests.support.video import formats
from tests.support.video.answers import cut
from tests.support.video.harness import by_name, work
from tests.support.video.kinds import KINDS
from tests.support.video.servers import moto, serving

SIZE = (24, 16)


def stored(output, rows):
    """What the sequential decode gave."""
    files = {name: np.load(output / name) for name in {row["tensor_file"] for row in rows}}
    return np.stack([files[row["tensor_file"]][row["tensor_row"]] for row in rows])


def some(rows, count):
    """With the first and the last, out of order, and perhaps with repeats."""
    return [rows[at] for at in (-1, *np.random.default_rng(1).integers(len(rows), size=count), 0)]


@pytest.fixture(scope="module")
def kinds(kinds_output):
    return video.open(kinds_output), by_name(kinds_output)


@pytest.mark.parametrize("name", KINDS)
def test_pictures_equal_the_sequential_decode(name, kinds, kinds_output):
    data, rows = kinds[0], some(kinds[1][name], 6)
    np.testing.assert_array_equal(data.pictures(rows, SIZE), stored(kinds_output, rows))


@pytest.mark.parametrize(
    "name",
    ["b_frames.mp4", "edit_list.mp4", "late_start.mkv", "ntsc.ts", "hevc_open.mkv", "vp9.webm"],
)
def test_the_usual_kinds_are_never_read_from_their_start(name, kinds, monkeypatch):
    monkeypatch.setattr(pictures, "scan", None)
    assert len(kinds[0].pictures(kinds[1][name])) == len(kinds[1][name])


def test_a_picture_is_upright_rgb_as_ffmpeg_shows_it(tmp_path):
    plain = clip(tmp_path / "plain.mp4", pixel_format="yuv444p")
    path = remux(plain, tmp_path / "a.mp4", "-metadata:s:v", "rotate=90")
    work(path, tmp_path / "out", fps=1)
    shown = np.frombuffer(ffmpeg("-i", path, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"), np.uint8)
    frames = [13, 25, 2]  # only one of which has a row
    ours = video.open(tmp_path / "out").pictures({"recording": [str(path)] * 3, "frame": frames})
    assert ours.dtype == np.uint8
    assert np.abs(ours - shown.reshape(-1, *ours.shape[1:])[frames].astype(int)).max() <= 3


def test_a_frame_needs_no_row(kinds, kinds_output, tmp_path):
    names = ["open_gop.mp4", "hevc_open.ts", "raw.h264", "edit_list.mp4"]
    rows = [row for name in names for row in some(kinds[1][name], 8)]
    work(sorted({row["recording"] for row in rows}), tmp_path, fps=2)
    ours = video.open(tmp_path).pictures(rows, SIZE)
    np.testing.assert_array_equal(ours, stored(kinds_output, rows))


def test_the_stream_that_was_processed_is_the_one_that_is_read(kinds, tmp_path):
    path = kinds[1]["two_streams.mp4"][0]["recording"]
    video.process(path, tmp_path, stream=1, fps=5, tensors={"size": SIZE})
    data = video.open(tmp_path)
    expected = stored(tmp_path, data.frames.to_pylist())
    np.testing.assert_array_equal(data.pictures(data.frames, SIZE), expected)
    assert data.pictures([{"recording": path, "frame": 68}]).shape == (1, 96, 128, 3)


def test_rows_are_any_table_of_any_recordings(kinds, kinds_output):
    data = pickle.loads(pickle.dumps(kinds[0]))  # as a data loader's process gets it
    table = data.frames.take([900, 3, 400, 3])
    expected = stored(kinds_output, table.to_pylist())
    frame = table.to_pandas()
    others = duckdb.from_arrow(table), table.to_reader(), list(frame.itertuples())
    for rows in (table, frame, frame.astype({"frame": float}), table.to_pydict(), *others):
        np.testing.assert_array_equal(data.pictures(rows, size=SIZE), expected)
    np.testing.assert_array_equal(data.pictures(frame.iloc[1], size=SIZE), expected[1:2])
    assert data.pictures(table.slice(0, 0), size=SIZE).shape == (0, 16, 24, 3)
    assert data.frames.to_pandas().equals(pd.read_parquet(kinds_output / "frames"))


def test_a_url_gives_at_most_twice_the_groups(tmp_path):
    group = clip(tmp_path / "group.mp4", frames=25, size=(160, 120), source=NOISY, gop=25)
    names, output = ["a.mp4", "a.mkv", "a.ts"], tmp_path / "out"
    for name in names:  # of 20 groups
        remux(group, tmp_path / name, before=["-stream_loop", 19])
    with serving(tmp_path) as server:
        urls = [f"{server.url}/{name}" for name in names]
        work(urls, output, fps=1.05, tensors={"size": list(SIZE)})  # late in the early groups
        for name, all_rows in by_name(output).items():
            rows = all_rows[::5]
            groups = len({row["frame"] // 25 for row in rows}) * group.stat().st_size
            before = server.ranged_bytes + server.whole_bytes
            ours = video.open(output).pictures(rows, SIZE)
            assert server.ranged_bytes + server.whole_bytes - before <= 2 * groups, name
            np.testing.assert_array_equal(ours, stored(output, rows))


def test_a_server_without_ranges_and_an_output_on_s3(kinds, kinds_output, tmp_path, monkeypatch):
    alike = kinds[1]["b_frames.mp4"]
    shutil.copy(alike[0]["recording"], tmp_path / "a.mp4")
    with serving(tmp_path) as server, moto(monkeypatch) as files:
        server.ranges = False
        work(f"{server.url}/a.mp4", output := tmp_path / "out")
        files.put(str(output), "bucket/out", recursive=True)
        data = video.open("s3://bucket/out")
        expected = stored(kinds_output, alike)
        np.testing.assert_array_equal(data.pictures(data.frames, SIZE), expected)
        assert len(cut("s3://bucket/out", "frame = 7", tmp_path / "clips")) == 1


def test_an_output_that_cannot_be_read_says_so(kinds_output):
    with serving(kinds_output) as server:
        server.failures[f"/{FORMAT_FILE}"] = 99
        with pytest.raises(video.Error, match=r"^cannot read the output http.*503"):
            video.open(server.url)


def test_an_output_of_format_1(tmp_path):
    recordings, output = formats.unpack(1, tmp_path)
    assert video.open(output).frames.to_pylist() == read_frames(output)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        work(recordings, output, piece=formats.PIECE, **formats.SETTINGS)
    data = video.open(output)
    expected = stored(output, data.frames.to_pylist())
    np.testing.assert_array_equal(data.pictures(data.frames, (8, 8)), expected)


def test_a_recording_that_is_touched_serves_and_one_that_is_not_the_same_does_not(
    kinds, kinds_output, tmp_path
):
    alike, other = kinds[1]["b_frames.mp4"], kinds[1]["baseline.mp4"]
    work(path := Path(shutil.copy(alike[0]["recording"], tmp_path / "a.mp4")), tmp_path / "out")
    data, rows = video.open(tmp_path / "out"), read_frames(tmp_path / "out")
    os.utime(path, (1, 1))
    np.testing.assert_array_equal(data.pictures(rows, SIZE), stored(kinds_output, alike))
    shutil.copy(other[0]["recording"], path)
    with pytest.raises(video.Error, match="has changed since it was processed"):
        data.pictures(rows, SIZE)
    path.unlink()
    with pytest.raises(video.Error, match=r"a\.mp4 is gone"):
        data.pictures(rows, SIZE)


def test_bad_arguments_are_named(kinds, tmp_path):
    data, rows = kinds
    row = rows["baseline.mp4"][0]
    for arguments, cause in [
        ([[row | {"frame": 60}]], "has no frame 60 among the 60"),
        ([[row | {"frame": -1}]], "no frame -1"),
        ([[row | {"frame": 1.5}]], "whole numbers"),
        ([[row | {"recording": "b.mp4"}]], "has no recording b.mp4"),
        ([{"frame": [1]}], "the columns recording and frame"),
        ([[row], (0, 5)], "^size"),
        ([[row, rows["rotated.mp4"][0]]], r"differ in size \(64x96 and 96x64\): give a size"),
    ]:
        with pytest.raises(video.Error, match=cause):
            data.pictures(*arguments)
    with pytest.raises(video.Error, match="there is no video output in"):
        video.open(tmp_path / "nothing")
    assert not (tmp_path / "nothing").exists()
