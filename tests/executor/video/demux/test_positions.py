"""Positions and timestamps, across gaps, late starts, wild stamps and changes of the clocks."""

import random
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest

from executor.video.demux.container_clock import clock_of
from executor.video.demux.wild_times import without_wild_times
from tests.support.clips import ffmpeg, joined, remux
from tests.support.once import filled_once
from tests.support.video import cameras
from tests.support.video.cameras import dhav, paused, plain
from tests.support.video.harness import by_name, only, recordings, work

pytestmark = pytest.mark.slow

EVEN = np.arange(60) / 10
PAUSED = EVEN + 60 * (EVEN >= 4)
POSITIONS = {
    "mid_group.mp4": EVEN[10:] - 0.5,
    "audio_first.mp4": EVEN + 2,
    "audio_first_fragments.mp4": None,
    "audio_first.mkv": None,
    "audio_first_by_b_frames.mp4": None,
    "wild.mp4": EVEN,
    "wild.mkv": EVEN,
    "wild.ts": EVEN,
    "wild_b_frames.mp4": EVEN,
    "wild_run.ts": EVEN,
    "pause.mp4": PAUSED,
    "pause.mpg": PAUSED,
    "pause_b_frames.ts": PAUSED,
    "restart.ts": np.arange(120) / 10,
    "pause.dav": PAUSED,
    "spring.dav": EVEN,
    "autumn.dav": EVEN,
    "twice.dav": EVEN,
}


def make(folder):
    source, raw = plain(folder / ".plain.mp4"), plain(folder / ".plain.h264")
    cameras.starting_mid_group(source, folder / "mid_group.mp4")
    cameras.with_audio_first(source, folder / "audio_first.mp4")
    cameras.with_audio_first(source, folder / "audio_first.mkv")
    fragments = ("-movflags", "frag_keyframe+delay_moov")
    cameras.with_audio_first(source, folder / "audio_first_fragments.mp4", *fragments)
    for suffix in ("mp4", "mkv", "ts"):
        cameras.with_wild_stamp(source, folder / f"wild.{suffix}")
    cameras.with_wild_stamp(source, folder / "wild_run.ts", count=3)
    reordered = plain(folder / ".b.mp4", b_frames=3)
    cameras.with_wild_stamp(reordered, folder / "wild_b_frames.mp4")
    audio, no_edits = ("-f", "lavfi", "-i", "sine=d=6"), ("-c:a", "alac", "-use_editlist", 0)
    remux(reordered, folder / "audio_first_by_b_frames.mp4", *no_edits, before=audio)
    paused(folder / "pause.mp4")
    paused(folder / "pause.mpg", "-f", "vob")
    paused(folder / "pause_b_frames.ts", b_frames=3, gop=25)
    joined(folder / "restart.ts", *[remux(source, folder / ".plain.ts")] * 2)
    dhav(raw, folder / "pause.dav", datetime(2026, 3, 1, 14), 60)
    dhav(raw, folder / "spring.dav", datetime(2026, 3, 29, 1, 59, 56), 3600)
    dhav(raw, folder / "autumn.dav", datetime(2026, 10, 25, 2, 59, 56), -3600)
    dhav(raw, folder / "twice.dav", datetime(2026, 10, 25, 2, 30))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def fill(folder):
        make(folder / "in")
        outcome = work(folder / "in", folder / "whole", timezone="Europe/Berlin")
        assert outcome.summary.failures == ()
        (folder / "warnings").write_text("\n".join(outcome.warnings))
        work(folder / "in", folder / "split", timezone="Europe/Berlin", piece=15000, cpus=2)

    return filled_once(tmp_path_factory, "positions", fill)


@pytest.fixture(scope="module")
def table(folder):
    return by_name(folder / "whole")


@pytest.mark.parametrize("name", [name for name in POSITIONS if POSITIONS[name] is not None])
def test_positions_keep_offsets_and_gaps(table, name):
    np.testing.assert_allclose([row["position"] for row in table[name]], POSITIONS[name], atol=1e-6)
    if not name.startswith("pause.mp4"):  # which alone has no way to be joined end to end
        times = [row["time"] for row in table[name]]
        np.testing.assert_allclose(times, np.arange(len(times)) / 10, atol=1e-6)


@pytest.mark.parametrize(
    "name", [n for n in POSITIONS if n.startswith(("mid", "aud", "pause.mp4"))]
)
def test_ffmpeg_finds_each_frame_at_its_position(folder, table, name):
    row = table[name][43]
    first = ("-frames:v", 1, "-fps_mode", "passthrough", "-f", "rawvideo", "-")
    picture = ffmpeg("-ss", row["position"], "-i", folder / "in" / name, *first)
    assert np.frombuffer(picture, np.uint8)[: 96 * 64].mean() == pytest.approx(row["luma_mean"])


def test_pieces_give_the_same_rows(folder, table):
    assert by_name(folder / "split") == table
    assert recordings(folder / "split") == recordings(folder / "whole")


@pytest.mark.parametrize(
    ("name", "start"),
    [("pause.dav", (3, 1, 13, 0, 0)), ("spring.dav", (3, 29, 0, 59, 56))],
)
def test_a_recorders_clock_is_read_in_the_timezone(table, name, start):
    first = datetime(2026, *start, tzinfo=UTC)
    expected = [(first + timedelta(seconds=each),) for each in POSITIONS[name]]
    assert only(table[name], "timestamp") == expected


def test_an_hour_that_comes_twice_is_named_and_not_guessed(folder, table):
    assert set(only(table["twice.dav"] + table["wild.mp4"], "timestamp", "camera")) == {(None,) * 2}
    assert (
        f"{folder}/in/twice.dav gets no time from its own clock: 2026-10-25 02:30:00 comes twice"
        " in Europe/Berlin, as the clocks change"
    ) in (folder / "warnings").read_text().splitlines()


@pytest.mark.parametrize(
    ("tags", "clock"),
    [
        ({}, "2026-03-01T14:00:00+00:00"),
        ({"creation_time": "2026-03-01 14:00:00"}, "2026-03-01T14:00:00"),
        ({"creation_time": "1970-01-01T00:00:12.000000Z"}, ""),
        ({"creation_time": "yesterday"}, ""),
        ({"com.android.version": "12"}, ""),
        ({"handler_name": "\tGoPro AVC"}, ""),
        ({"encoder": "libebml v1.4.4 + libmatroska v1.7.1"}, ""),
        ({"handler_name": "Mainconcept Video Media Handler"}, ""),
    ],
)
def test_creation_time_is_taken_only_where_it_means_the_start(tags, clock):
    assert clock_of("mov", None, {"creation_time": "2026-03-01T14:00:00.000000Z"} | tags) == clock


def mended(stamps):
    packets = [SimpleNamespace(pts=each) for each in stamps]
    return [packet.pts for packet in without_wild_times(packets, 1000)]


def in_decoding_order(times, b_frames):
    runs = (times[at : at + b_frames + 1] for at in range(1, len(times), b_frames + 1))
    return [times[0], *(each for run in runs for each in (run[-1], *run[:-1]))]


@pytest.mark.parametrize("b_frames", [0, 1, 3, 7])
def test_a_wild_stamp_gets_its_place_back(b_frames):
    right = in_decoding_order([10**7 + 40 * n for n in range(81)], b_frames)
    for at in range(len(right) - b_frames - 1):
        for jump in (3600_000, 5000, -5000, -(10**7)) if at else (3600_000,):
            assert mended([*right[:at], right[at] + jump, *right[at + 1 :]]) == right, (at, jump)


@pytest.mark.parametrize("b_frames", [0, 1, 3])
@pytest.mark.parametrize("jumps", [[3600_000] * 2, [-(10**7)] * 3, [10**6, -(10**6), 10**8, 5000]])
def test_a_few_wild_stamps_in_a_row_move_no_other(b_frames, jumps):
    right = in_decoding_order([10**7 + 40 * n for n in range(81)], b_frames)
    for at in range(8, 55):
        wild, stamps = slice(at, at + len(jumps)), list(right)
        stamps[wild] = np.add(right[wild], jumps).tolist()
        found = mended(stamps)
        assert found == [*right[:at], *sorted(right[wild]), *right[wild.stop :]], at


def test_true_stamps_are_left_alone():
    """With pauses, restarts, uneven steps, and as slowly as a time lapse."""
    chance = random.Random(1)
    for _ in range(400):
        step, b_frames, stamps = chance.choice([40, 1000, 60_000]), chance.choice([0, 2, 7]), []
        for _ in range(chance.randint(1, 2)):
            steps = [
                step + chance.randint(-5, 5) + (chance.random() < 0.04) * chance.randint(1, 10**5)
                for _ in range(chance.randint(2, 60))
            ]
            stamps += in_decoding_order(np.cumsum(steps).tolist(), b_frames)
        assert mended(stamps) == stamps
