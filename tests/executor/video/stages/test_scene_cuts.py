"""Cuts are found under any look, never on a fixed camera, and however the work is divided."""

from itertools import pairwise

import numpy as np
import pytest

from executor.video.stages.measure import Pairs
from executor.video.stages.measures.scene_cut import unlikeness
from tests.support.clips import ffmpeg, remux
from tests.support.needs import each_sample
from tests.support.oracle import read_frames
from tests.support.video.harness import by_name, only, work
from tests.support.video.outputs import counting_pieces
from tests.support.video.scenes import LOOKS, filmed, yard

pytestmark = pytest.mark.slow

SHOT = 10  # frames
COMPARED = ("frame", "motion_area", "scene_score", "scene_cut")


def cuts(rows):
    return [row["frame"] for row in rows if row["scene_cut"]]


def under_each_look(path, folder):
    (folder / "in").mkdir()
    outputs = (
        ("-vf", filters, "-preset", "superfast", folder / f"in/{look}.mp4")
        for look, filters in LOOKS.items()
    )
    ffmpeg("-i", path, *(argument for each in outputs for argument in each))
    work(folder / "in", folder / "out")
    return {look: by_name(folder / "out")[f"{look}.mp4"] for look in LOOKS}


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    """Five shots of equal brightness and contrast, in each of which the camera pans faster."""
    scenes = [yard(600, 136, seed) for seed in range(5)]
    lumas = [
        scene[:, speed * at : speed * at + 320]
        for speed, scene in enumerate(scenes)
        for at in range(SHOT)
    ]
    return filmed(tmp_path_factory.mktemp("film") / "a.mp4", lumas, gop=3)


def test_cuts_hold_in_the_dark_and_between_bars(film, tmp_path):
    for look, rows in under_each_look(film, tmp_path).items():
        assert cuts(rows) == [10, 20, 30, 40], look
        scores = [row["scene_score"] for row in rows]
        assert sorted(np.argsort(scores)[-4:]) == cuts(rows)


@each_sample("video", among=["bikes_scene_cuts.mp4"])
def test_real_cuts_hold_in_the_dark_and_between_bars(path, tmp_path):
    filters = LOOKS["dark, letterboxed"]
    ffmpeg("-i", path, "-vf", filters, "-preset", "ultrafast", tmp_path / "a.mp4")
    work(tmp_path / "a.mp4", tmp_path / "out")
    assert cuts(read_frames(tmp_path / "out")) == [30, 76, 137, 187, 242]


def test_a_fixed_camera_has_no_cut_from_night_noise_exposure_or_headlights(tmp_path):
    wall, day = np.full((180, 320), 30, np.float32), yard(320, 180)
    lit = day / 4
    lit[60:130, 100:220] = 255
    (tmp_path / "in").mkdir()
    filmed(tmp_path / "in/noise.mp4", [wall] * 25, noise=8, quality=32)
    filmed(tmp_path / "in/exposure.mp4", [day, day, day * 0.6, day * 0.6, day * 1.3])
    filmed(tmp_path / "in/headlights.mp4", [day / 4, day / 4, lit, lit, day / 4])
    work(tmp_path / "in", tmp_path / "out")
    assert [cuts(rows) for rows in by_name(tmp_path / "out").values()] == [[], [], []]


def test_a_recording_that_is_split_or_resumed_gives_the_same_rows(film, tmp_path):
    path, mask = remux(film, tmp_path / "a.ts"), [[0, 0, 0.5, 0.5]]
    whole = path.read_bytes()
    work(path, tmp_path / "at once", mask=mask)
    with counting_pieces() as pieces:
        for share in (0.43, 1):
            path.write_bytes(whole[: int(len(whole) * share) // 188 * 188 + 188])
            work(path, tmp_path / "out", mask=mask, piece=len(whole) // 12)
    assert pieces["a.ts"] > 4
    expected = only(read_frames(tmp_path / "at once"), *COMPARED)
    assert only(read_frames(tmp_path / "out"), *COMPARED) == expected


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (3, 2), (45, 80), (68, 120), (900, 2)], ids=str)
def test_a_score_is_the_same_in_a_batch_of_any_size(shape):
    """The two devices fill batches of different sizes."""
    cells = np.random.default_rng(4).integers(0, 256 * 64, (40, *shape), np.int16)
    together = unlikeness(Pairs(cells, None))
    assert ((together >= 0) & (together <= 2)).all()
    parts = [cells[start : end + 1] for start, end in pairwise([0, 1, 3, 10, 39])]
    assert np.concatenate([unlikeness(Pairs(part, None)) for part in parts]).tolist() == [*together]
