"""Clips across the segments of a camera."""

import pytest

from executor.video.retrieval import pictures
from executor.video.retrieval.clips import cutting
from framework import video
from tests.support.clips import NOISY, clip, ffmpeg, remux
from tests.support.video.answers import cut, played
from tests.support.video.harness import work
from tests.support.video.kinds import x265

PATTERN = "{camera}/%Y-%m-%d/%H-%M-%S"
SEGMENT = {"frames": 20, "rate": 5, "gop": 5, "source": NOISY}  # of 4 s
ODD = '-it\'s "a"; $(gate) %s é'


def at(seconds):
    return f"2026-03-01T14:00:{seconds:06.3f}+00:00"


@pytest.fixture(scope="module")
def cameras(tmp_path_factory):
    """The output, and the checksums of each camera's frames. All start at 14:00:00."""
    folder = tmp_path_factory.mktemp("cameras")

    def path(camera, second, suffix=".mp4"):
        (day := folder / "in" / camera / "2026-03-01").mkdir(parents=True, exist_ok=True)
        return day / f"14-00-{second:02}{suffix}"

    whole = clip(folder / "whole.mp4", **SEGMENT | {"frames": 60})
    for camera, suffix in (("mp4", ".mp4"), ("mkv", ".mkv"), ("ts", ".ts"), (ODD, ".mp4")):
        cuts = ["-f", "segment", "-segment_frames", "20,40", "-reset_timestamps", 1]
        ffmpeg("-i", whole, "-c", "copy", *cuts, folder / f"%d{suffix}")
        for number in range(3):
            (folder / f"{number}{suffix}").rename(path(camera, 4 * number, suffix))
    first = path("mp4", 0)
    for second in (0, 4, 8):
        clip(path("hevc", second), **SEGMENT | x265(f"qp={20 + second}"))
    for camera, middle in [
        ("settings", {"b_frames": 0, "options": ["-profile:v", "baseline"]}),
        ("size", {"size": (64, 48)}),
    ]:
        clip(path(camera, 4), **SEGMENT | middle)
        remux(first, path(camera, 0))
        remux(first, path(camera, 8))
    for second in (0, 7):
        remux(first, path("gap", second))
    work(folder / "in", folder / "out", pathPattern=PATTERN)
    return folder / "out", lambda camera: [
        frame for each in sorted(path(camera, 0).parent.iterdir()) for frame in played(each)[1]
    ]


@pytest.mark.parametrize("camera", ["mp4", "mkv", "ts", "hevc", "settings"])
def test_an_event_across_three_segments_is_one_clip(camera, cameras, tmp_path):
    out, frames_of = cameras
    where = f"camera = '{camera}' and timestamp between '2026-03-01 14:00:03.5' and '{at(8.1)}'"
    (entry,) = cut(out, where, tmp_path, "--pad", 1.4)
    times, ours = played(tmp_path / entry["file"])
    assert ours == frames_of(camera)[10 : 10 + len(ours)] and 38 <= len(ours) <= 41
    assert times == pytest.approx([number / 5 for number in range(len(ours))], abs=1e-3)
    assert entry["file"] == f"{camera}_2026-03-01T14-00-02Z.mp4"
    assert (entry["camera"], entry["start"], entry["end"]) == (camera, at(2), at(2 + len(ours) / 5))
    assert ffmpeg("-xerror", "-i", tmp_path / entry["file"], "-f", "null", "-") == b""


def test_padding_reaches_into_a_segment_in_which_nothing_matches(cameras, tmp_path):
    (entry,) = cut(cameras[0], f"camera = 'mp4' and timestamp = '{at(4)}'", tmp_path)
    assert (entry["start"], entry["first_match"], len(entry["recordings"])) == (at(2), at(4), 2)


def test_a_part_between_from_and_to_is_padded_and_found_by_seeking(cameras, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "scan", None)
    monkeypatch.setattr(cutting, "scan", None)
    path = cameras[0].with_name("whole.mp4")
    video.process(path, output := tmp_path / "out", from_=5, to=6)
    (entry,) = cut(output, "true", tmp_path / "clips", "--pad", 4)
    ours = played(tmp_path / "clips" / entry["file"])[1]
    assert len(ours) >= 45 and ours == played(path)[1][5 : 5 + len(ours)]
    assert len(video.open(output).pictures({"recording": [path] * 2, "frame": [3, 27]})) == 2


def test_a_gap_keeps_its_length(cameras, tmp_path):
    (entry,) = cut(cameras[0], "camera = 'gap'", tmp_path)
    expected = [start + number / 5 for start in (0, 7) for number in range(20)]
    assert played(tmp_path / entry["file"])[0] == pytest.approx(expected)
    assert len(cut(cameras[0], "camera = 'gap'", tmp_path, "--merge", 3)) == 2


def test_another_size_starts_another_file(cameras, tmp_path):
    out, frames_of = cameras
    entries = cut(out, "camera = 'size'", tmp_path)
    assert [(each["event"], each["start"]) for each in entries] == [(1, at(s)) for s in (0, 4, 8)]
    assert [f for each in entries for f in played(tmp_path / each["file"])[1]] == frames_of("size")


def test_each_camera_has_its_own_events_and_its_name_stays_text(cameras, tmp_path):
    entries = {each["camera"]: each for each in cut(cameras[0], "frame = 0", tmp_path)}
    assert len(entries) == 8
    assert entries[ODD]["file"] == "_it_s__a_____gate___s_é_2026-03-01T14-00-00Z.mp4"
