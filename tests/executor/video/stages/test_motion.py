"""`motion_area` is above 0 where something moves, and only there."""

import numpy as np
import pytest
from click.testing import CliRunner

from executor.protocol.video_work import WorkError
from framework.cli.commands.frames import frames
from tests.support.clips import clip, ffmpeg, joined, with_display_matrix
from tests.support.needs import each_sample
from tests.support.oracle import read_frames
from tests.support.video.harness import by_name, work
from tests.support.video.scenes import filmed, yard

pytestmark = pytest.mark.slow

CLOCK = [0.75, 0.9, 0.25, 0.1]
STILL, WALKING = 12, 6  # frames


def areas(rows):
    return [row["motion_area"] for row in rows]


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    """A clock ticks throughout, and after a while a figure of 14x36 walks."""
    ground, random = yard(), np.random.default_rng(3)
    lumas = [ground.copy() for _ in range(STILL + WALKING)]
    for luma in lumas:
        luma[660:700, 1000:1240] = 255 * random.integers(0, 2, (5, 30)).repeat(8, 0).repeat(8, 1)
    for step, luma in enumerate(lumas[STILL:]):
        luma[403:439, 301 + 2 * step : 315 + 2 * step] = 70
    folder = tmp_path_factory.mktemp("gate")
    filmed(folder / "day.mp4", lumas, noise=2, gop=5)
    filmed(folder / "night.mp4", lumas, noise=8, gop=5)
    return folder


def test_a_small_figure_counts_and_noise_keyframes_and_a_masked_clock_do_not(gate, tmp_path):
    work(gate, tmp_path, mask=[CLOCK])
    day, night = by_name(tmp_path).values()
    for rows in (day, night):
        assert areas(rows[:STILL]) == [None] + [0] * (STILL - 1)
        assert all(0 < area < 3 * 14 * 36 / (1280 * 720) for area in areas(rows[STILL:]))
        assert not any(row["scene_cut"] for row in rows)
    assert day[5]["keyframe"]
    assert day[5]["motion"] > day[STILL + 1]["motion"]  # which is why `motion` will not do


def test_a_clock_counts_until_the_mask_is_changed_with_replace(gate, tmp_path):
    work(gate / "day.mp4", tmp_path)
    assert min(areas(read_frames(tmp_path)[1:])) > 0
    with pytest.raises(WorkError, match=r"mask is not set there.*--replace"):
        work(gate / "day.mp4", tmp_path, mask=[CLOCK])
    work(gate / "day.mp4", tmp_path, mask=[CLOCK], replace=True)
    assert max(areas(read_frames(tmp_path)[1:STILL])) == 0


def test_a_mask_lies_on_the_picture_as_ffmpeg_shows_it(tmp_path):
    """In each of the eight orientations one corner blinks, and each mask covers one corner."""
    blinking = "color=gray,drawbox=w=24:h=16:color=white:t=fill:enable='mod(n,2)'"
    source = clip(tmp_path / "a.mp4", frames=2, source=blinking, options=["-qp", 0])
    signs = [(one, other) for one in (1, -1) for other in (1, -1)]
    matrices = [(a, 0, 0, d) for a, d in signs] + [(0, b, c, 0) for b, c in signs]
    (tmp_path / "in").mkdir()
    corners = {}
    for at, matrix in enumerate(matrices):
        path = tmp_path / f"in/{at}.mp4"
        path.write_bytes(source.read_bytes())
        with_display_matrix(path, *matrix)
        shown = ffmpeg("-i", path, "-s", "2x2", "-pix_fmt", "gray", "-f", "rawvideo", "-")[-4:]
        corners[path.name] = divmod(shown.index(max(shown)), 2)
    for row, column in ((0, 1), (1, 0)):
        output = tmp_path / f"out{row}"
        work(tmp_path / "in", output, mask=[[0.75 * column, 0.75 * row, 0.25, 0.25]])
        assert {name: rows[1]["motion_area"] for name, rows in by_name(output).items()} == {
            name: 0 if corner == (row, column) else 1 / 16 for name, corner in corners.items()
        }


def test_it_is_null_after_a_change_of_size_and_the_same_at_ten_bits(tmp_path):
    sliding = "color=gray,drawbox=w=32:h=32:color=white:t=fill,scroll=h=1/6"
    small = {"frames": 3, "source": sliding, "options": ["-qp", 0]}
    parts = [clip(tmp_path / f"{at}.h264", size=(96, 64 * at), **small) for at in (1, 2)]
    joined(tmp_path / "sizes.h264", *parts)
    clip(tmp_path / "deep.mp4", pixel_format="yuv420p10le", **small)
    work([tmp_path / "sizes.h264", tmp_path / "deep.mp4"], tmp_path / "out")
    rows = by_name(tmp_path / "out")
    assert areas(rows["sizes.h264"]) == [None, 1 / 6, 1 / 6, None, 1 / 12, 1 / 12]
    assert areas(rows["deep.mp4"]) == [None, 1 / 6, 1 / 6]


@pytest.mark.parametrize("mask", ["20,10,300,40", "0.9,0,0.2,1", "0,0,0,1", "0,0,1", "nan,0,1,1"])
def test_a_bad_mask_is_named_before_any_work(mask, gate, tmp_path):
    options = ["--output", str(tmp_path / "out"), "--mask", "0,0,1,0.1", "--mask", mask]
    result = CliRunner().invoke(frames, [str(gate), *options])
    assert result.exit_code == 2
    assert result.output.splitlines()[-1].startswith("Error: --mask must be ")
    assert not (tmp_path / "out").exists()


# Frames in which nothing moves, and in which something does. They are model-labelled.
EVENTS = {
    "overhead_cars_432p.mp4": (range(250, 305), range(60, 100)),
    "bottles_static_360p.mp4": (range(225, 320), range(335, 360)),
    "ipcam_garden_1fps.mp4": (range(1, 10), ()),
}


@each_sample("video", among=EVENTS)
def test_real_fixed_cameras(path, tmp_path):
    work(path, tmp_path)
    rows, (still, moving) = read_frames(tmp_path), EVENTS[path.name]
    assert any(rows[frame]["keyframe"] for frame in still)
    assert {rows[frame]["motion_area"] for frame in still} == {0}
    assert all(rows[frame]["motion_area"] > 0 for frame in moving)
