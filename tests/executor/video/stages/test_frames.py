"""The table is ffmpeg's, for every kind of recording, whole, sampled or split."""

import math
from fractions import Fraction

import duckdb
import numpy as np
import pandas as pd
import pytest

from executor.video.demux.recording import Recording
from executor.video.demux.split import Reader
from executor.video.output.model.units import KEYFRAME_PIECES
from tests.support.clips import NOISY, clip, ffmpeg, remux
from tests.support.needs import each_sample, samples
from tests.support.once import filled_once
from tests.support.oracle import assert_matches_ffmpeg, laplacian, planes, read_frames
from tests.support.video.harness import by_name, only, recordings, spec_of, work
from tests.support.video.kinds import KINDS, folder_of_kinds
from tests.support.video.outputs import counting_pieces

pytestmark = pytest.mark.slow

OWN_FIGURES = ("frame", "time", "keyframe", "width", "luma_mean", "luma_std", "sharpness")
SAMPLINGS = {
    "all": {},
    "fps": {"fps": 3},
    "sparse": {"fps": 0.9},
    "keyframes": {"keyframesOnly": True},
    "both": {"keyframesOnly": True, "fps": 1},
}
SPLIT = {"b_frames", "raw", "edit_list", "ntsc", "headers_once", "size_change"}
SPLIT |= {"hevc", "hevc_open", "hevc_raw", "hevc_edit_list", "hevc_radl", "hevc_layers"}
each_kind = pytest.mark.parametrize("name", KINDS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return folder_of_kinds(tmp_path_factory)


@pytest.fixture(scope="module")
def output(folder, tmp_path_factory):
    """output(sampling, split) is the output folder for all the kinds."""

    def get(sampling="all", split=False):
        def fill(path):
            piece = 6000 // (KEYFRAME_PIECES if sampling == "keyframes" else 1)
            pieces = {"piece": piece, "cpus": 2} if split else {}
            with counting_pieces() as counts:
                assert work(folder, path, **SAMPLINGS[sampling], **pieces).summary.failures == ()
            if split and sampling in ("all", "keyframes"):
                were_split = {
                    name.partition(".")[0]
                    for name in counts
                    if counts[name] > (2 if sampling == "all" else 1)
                }
                assert were_split >= SPLIT

        return filled_once(tmp_path_factory, f"kinds-{sampling}-{split}", fill)

    return get


@pytest.fixture(scope="module")
def tables(output):
    return {sampling: by_name(output(sampling)) for sampling in SAMPLINGS}


@each_kind
def test_rows_are_ffmpegs(folder, tables, name):
    assert_matches_ffmpeg(tables["all"][name], folder / name)


def first_of_each_interval(rows, fps):
    firsts = {}
    for row in rows:
        time = Fraction(row["time"]).limit_denominator(1200000)
        firsts.setdefault(math.floor(time * Fraction(str(fps))), row)
    return list(firsts.values())


def sampled(rows, settings):
    rows = [row for row in rows if row["keyframe"] or not settings.get("keyframesOnly")]
    return first_of_each_interval(rows, settings["fps"]) if "fps" in settings else rows


@each_kind
def test_sampling_picks_rows_of_the_full_table(tables, name):
    for sampling, settings in SAMPLINGS.items():
        expected = sampled(tables["all"][name], settings)
        assert only(tables[sampling][name], *OWN_FIGURES) == only(expected, *OWN_FIGURES), sampling


@pytest.mark.parametrize("sampling", ["all", "fps", "sparse", "keyframes"])
def test_split_recordings_give_the_unsplit_tables(output, tables, sampling):
    split = output(sampling, split=True)
    assert by_name(split) == tables[sampling]
    assert recordings(split) == recordings(output(sampling))


def test_figures_are_numpys_and_motion_is_from_the_previous_row(folder, tables):
    luma = planes(folder / "b_frames.mp4", (96, 64))[0].astype(float)
    rows = tables["fps"]["b_frames.mp4"]
    kept = luma[[row["frame"] for row in rows]]
    assert [row["frame"] for row in rows] == [0, 9, 17, 25, 34, 42, 50, 59]
    motion = [0, *np.abs(np.diff(kept, axis=0)).mean(axis=(1, 2))]
    expected = [(y.std(), laplacian(y).var(), m) for y, m in zip(kept, motion, strict=True)]
    np.testing.assert_allclose(only(rows, "luma_std", "sharpness", "motion"), expected, rtol=1e-9)


def test_sampling_skips_what_no_kept_frame_needs(folder):
    def packets_decoded(name, **settings):
        reader = Reader(Recording(str(folder / name)), spec_of("in", "out", **settings), 1, 1)
        return sum(len(feed.packets) for feed in reader.feeds(0))

    assert packets_decoded("b_frames.mp4") == 60
    assert packets_decoded("b_frames.mp4", keyframesOnly=True) == 6
    assert packets_decoded("raw.h264", keyframesOnly=True) == 6
    assert packets_decoded("b_frames.mp4", fps=1) <= 1 + 6 + 1
    assert packets_decoded("one_group.mp4", fps=1) < 45
    for name in (name for name in KINDS if name.startswith("hevc")):
        assert packets_decoded(name, keyframesOnly=True) <= 6, name
        assert packets_decoded(name, fps=1) <= 30, name


def test_the_recordings_table(tmp_path):
    path = clip(tmp_path / "a.mp4", options=["-metadata", "creation_time=2021-03-04T05:06:07Z"])
    work(path, tmp_path / "out", fps=5)
    (row,) = read_frames(tmp_path / "out", "recordings")
    assert row.pop("creation_time").isoformat() == "2021-03-04T05:06:07+00:00"
    assert row == {
        "recording": str(path),
        "status": "ok",
        "cause": None,
        "frames": 30,
        "rows": 6,
        "duration": 1.2,
        "codec": "h264",
        "decoder": "cpu",
        "bytes": path.stat().st_size,
        "rotation": 0,
    }


@pytest.mark.parametrize("table", ["frames", "recordings"])
def test_pandas_and_duckdb_open_the_tables_in_the_same_order(output, table):
    folder = output(split=True)
    columns = ("recording", "frame" if table == "frames" else "frames")
    expected = only(read_frames(folder, table), *columns)
    assert only(pd.read_parquet(folder / table).to_dict("records"), *columns) == expected
    query = f"select {', '.join(columns)} from read_parquet(?)"
    assert duckdb.execute(query, [f"{folder}/{table}/*"]).fetchall() == expected


def test_stamps_in_decoding_order_do_not_mislead_sampling(folder, tmp_path):
    """Copying a raw stream into a container leaves its B-frames with the wrong times."""
    path = remux(folder / "raw.h264", tmp_path / "copied.mp4", "-bsf:v", "setts=ts=N/60/TB")
    work(path, tmp_path / "out", fps=7, piece=6000)
    work(folder / "raw.h264", tmp_path / "raw", fps=7)
    rows, expected = read_frames(tmp_path / "out"), read_frames(tmp_path / "raw")
    assert only(rows, "frame", "luma_mean") == only(expected, "frame", "luma_mean")


def test_time_runs_evenly_where_stamps_are_scrambled(folder, tmp_path):
    work(remux(folder / "open_gop.h264", tmp_path / "copied.mp4"), tmp_path)
    steps = np.diff([row["time"] for row in read_frames(tmp_path)])
    assert steps.min() > 0.039
    assert steps[10:].max() < 0.041


def test_more_rows_than_a_row_group(tmp_path):
    once = clip(tmp_path / "once.mp4", frames=100, size=(16, 16), source=NOISY, b_frames=0)
    work(remux(once, tmp_path / "a.mp4", before=["-stream_loop", 84]), tmp_path / "out")
    rows = read_frames(tmp_path / "out")
    assert [row["frame"] for row in rows] == list(range(8500))
    figures = only(rows, "luma_mean", "motion", "scene_cut")
    assert figures[100:] == 84 * figures[100:200]


def test_scene_cuts_are_found_at_every_seam_and_nowhere_else(tmp_path):
    shots = [
        "testsrc2=",
        "smptebars=",
        "color=black:",
        "mandelbrot=",
        "color=white:",
        "color=navy:",
    ]
    swing = "testsrc=s=96x64:d=0.4,eq=eval=frame:brightness='mod(n,2)/8'"  # exposure, not a cut
    graph = [f"{shot}s=96x64,trim=duration=0.4" for shot in shots] + [swing]
    inputs = [argument for each in graph for argument in ("-f", "lavfi", "-i", each)]
    joining = ("-filter_complex", f"concat=n={len(graph)},noise=alls=12:allf=t,format=yuv420p")
    ffmpeg(*inputs, *joining, "-crf", 15, "-g", 3, "-sc_threshold", 0, tmp_path / "a.mp4")
    for name, piece in (("whole", 1 << 20), ("split", 1000)):
        work(tmp_path / "a.mp4", tmp_path / name, piece=piece)
        cuts = [row["frame"] for row in read_frames(tmp_path / name) if row["scene_cut"]]
        assert cuts == [10, 20, 30, 40, 50, 60]


@pytest.fixture(scope="module")
def sample_tables(tmp_path_factory):
    def fill(folder):
        for name, settings in (("all", {"piece": 150_000}), ("fps", {"fps": 2})):
            assert work(samples("video"), folder / name, cpus=2, **settings).summary.failures == ()

    folder = filled_once(tmp_path_factory, "samples", fill)
    return {name: by_name(folder / name) for name in ("all", "fps")}


@each_sample("video")
def test_real_recordings(sample_tables, path):
    rows, at_2_fps = sample_tables["all"][path.name], sample_tables["fps"][path.name]
    assert_matches_ffmpeg(rows, path)
    assert only(at_2_fps, *OWN_FIGURES) == only(first_of_each_interval(rows, 2), *OWN_FIGURES)
    if path.name == "bikes_scene_cuts.mp4":
        assert [row["frame"] for row in rows if row["scene_cut"]] == [30, 76, 137, 187, 242]
    if path.name.startswith(("overhead", "bottles", "ipcam", "dashcam", "webcam")):
        assert not any(row["scene_cut"] for row in rows + at_2_fps)
