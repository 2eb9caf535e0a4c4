"""Cameras and timestamps from paths, and `from` and `to`, in a first run and in later ones."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest

from executor.protocol.video_work import WorkError
from executor.video.output import revision, upkeep
from executor.video.output.reading import OutputReader
from executor.video.retrieval.pictures import pictures
from tests.support.clips import remux, with_display_matrix
from tests.support.video import formats
from tests.support.video.cameras import plain
from tests.support.video.harness import by_name, only, recordings, work
from tests.support.video.kinds import x265
from tests.support.video.outputs import after_each_step, assert_readable, rows_with_images, snapshot
from tests.support.video.servers import serving

pytestmark = pytest.mark.slow

PATTERN = {"pathPattern": "{camera}/%Y-%m-%d/%H-%M-%S"}
NOON = datetime(2026, 7, 1, 12, tzinfo=UTC)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return plain(tmp_path_factory.mktemp("source") / "a.mp4")


def placed(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(source, path)


def starts(output):
    """Each recording's camera and start, having checked that all its rows agree on them."""
    found = {}
    for name, rows in by_name(output).items():
        (found[name],) = {
            (camera, time and time - timedelta(seconds=position))
            for camera, time, position in only(rows, "camera", "timestamp", "position")
        }
    return found


def test_a_pattern_is_added_followed_and_replaced_with_no_decoding(source, tmp_path):
    inputs, out, gate = tmp_path / "in", tmp_path / "out", 'gate\'s "1" %s'
    first = placed(source, inputs / gate / "2026-07-01/14-00-00.mp4")
    placed(source, inputs / gate / "2026-10-25/02-30-00.mp4")
    remux(source, inputs / "odd.mp4", "-metadata", "creation_time=2026-07-01T12:00:00Z")
    work(inputs, out)
    unknown = {"14-00-00.mp4": (None, None), "02-30-00.mp4": (None, None), "odd.mp4": (None, NOON)}
    assert starts(out) == unknown

    berlin = PATTERN | {"timezone": "Europe/Berlin"}
    with after_each_step(lambda: assert_readable(out), ("frames",)):
        added = work(inputs, out, **berlin)
    assert starts(out) == unknown | {"14-00-00.mp4": (gate, NOON), "02-30-00.mp4": (gate, None)}
    assert added.warnings == (
        f"{inputs}/{gate}/2026-10-25/02-30-00.mp4 gets no time from its path: 2026-10-25 02:30:00"
        " comes twice in Europe/Berlin, as the clocks change",
        f"{inputs}/odd.mp4 does not fit the pathPattern {PATTERN['pathPattern']}",
    )

    placed(first, inputs / "yard/2026-07-02/14-00-07.mp4")
    first.unlink()
    moved = work(inputs, out, **berlin)
    assert starts(out)["14-00-07.mp4"] == ("yard", NOON + timedelta(days=1, seconds=7))

    before = snapshot(out)
    with pytest.raises(WorkError, match='timezone is "Europe/Berlin" there, and "UTC" here'):
        work(inputs, out, **PATTERN)
    with pytest.raises(WorkError, match=r"pathPattern is .* there, and not set here.*--replace"):
        work(inputs, out)
    assert snapshot(out) == before
    replaced = work(inputs, out, replace=True, **PATTERN)
    assert starts(out)["02-30-00.mp4"] == (gate, datetime(2026, 10, 25, 2, 30, tzinfo=UTC))
    assert [each.progress.frames for each in (added, moved, replaced)] == [0, 0, 0]


def test_a_camera_that_tags_local_time_as_utc_can_be_put_right(source, tmp_path):
    path, out = tmp_path / "a.mp4", tmp_path / "out"
    remux(source, path, "-metadata", "creation_time=2026-07-01T14:00:00Z")
    berlin = {"timezone": "Europe/Berlin"}
    work(path, out, **berlin)
    assert starts(out) == {"a.mp4": (None, NOON + timedelta(hours=2))}
    assert work(path, out, localClock=True, **berlin).progress.frames == 0
    assert starts(out) == {"a.mp4": (None, NOON)}
    with pytest.raises(WorkError, match="localClock is true there, and not set here"):
        work(path, out, **berlin)
    work(path, tmp_path / "part", localClock=True, to="2026-07-01T14:00:01", **berlin)
    assert only(by_name(tmp_path / "part")["a.mp4"], "timestamp") == [
        (NOON + timedelta(seconds=frame / 10),) for frame in range(10)
    ]


@pytest.mark.parametrize("added", [PATTERN, {"localClock": True}])
def test_the_table_stays_readable_while_a_setting_of_times_is_added(
    added, source, tmp_path, monkeypatch
):
    monkeypatch.setattr(revision, "SHARD_RECORDS", 1)
    inputs, out, berlin = tmp_path / "in", tmp_path / "out", {"timezone": "Europe/Berlin"}
    for camera in ("gate", "yard"):
        path = inputs / camera / "2026-07-01/14-00-00.mp4"
        path.parent.mkdir(parents=True)
        remux(source, path, "-metadata", "creation_time=2026-07-01T14:00:00Z")
    work(inputs, out, **berlin)
    with after_each_step(lambda: assert_readable(out), ("frames",)):
        work(inputs, out, **berlin, **added)
    times = OutputReader(str(out)).snapshot().frames()["timestamp"].to_pylist()
    assert times.count(NOON) == 2


def test_a_new_pattern_that_fits_nothing_is_refused_before_any_work(source, tmp_path):
    path, out = placed(source, tmp_path / "gate/2026-07-01/14-00-00.mp4"), tmp_path / "out"
    mistyped = {"pathPattern": "{camera}/%Y-%m-%d/%H.%M.%S"}
    with pytest.raises(WorkError, match=r"%H.%M.%S fits no recording, such as /.*14-00-00.mp4"):
        work(path, out, **mistyped)
    assert not out.exists()
    work(path, out, **PATTERN)
    with pytest.raises(WorkError, match="fits no recording"):
        work(path, out, replace=True, **mistyped)
    assert "does not fit" in work(source, out, **PATTERN).warnings[0]


def test_a_pattern_gives_format_1_its_positions_and_times(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs, out = formats.unpack(1, tmp_path)
    (inputs / "long.mp4").rename(inputs / f"gate_{NOON.timestamp():.0f}.mp4")
    settings = formats.SETTINGS | {"pathPattern": "{camera}_%s", "piece": formats.PIECE}
    before = rows_with_images(out)
    with after_each_step(lambda: assert_readable(out), ("frames",)):
        assert work(inputs, out, **settings).progress.frames == 0
    work(inputs, tmp_path / "fresh", fps=settings["fps"], pathPattern=settings["pathPattern"])
    columns = ("frame", "position", "timestamp", "camera")
    fresh, rows = rows_with_images(tmp_path / "fresh"), rows_with_images(out)
    assert only(rows, *columns) == only(fresh, *columns)
    assert only(rows, "red", "tensor") == only(before, "red", "tensor")
    assert (fresh[-20]["camera"], fresh[-20]["timestamp"]) == ("gate", NOON)
    assert recordings(out) == recordings(tmp_path / "fresh")


def test_windows_add_up_to_the_whole_table(source, tmp_path):
    inputs, out = tmp_path / "in", tmp_path / "out"
    plain(inputs / "b_frames.mp4", b_frames=3)
    plain(inputs / "hevc.mp4", **x265())
    plain(inputs / "unplanned.avi", codec="mpeg4")
    remux(source, inputs / "stream.ts")
    settings = {"fps": 4, "tensors": {"size": [4, 4]}, "thumbnails": {"width": 8}, "piece": 20000}
    work(inputs, tmp_path / "whole", **settings)
    whole, wanted = rows_with_images(tmp_path / "whole"), []
    for since, until in ((3.1, 3.8), (0.9, 1.2), (None, None)):
        has_sheets = bool(wanted)
        inside = [row for row in whole if (since or 0) <= row["position"] < (until or 99)]
        wanted = [row for row in whole if row in wanted or row in inside]
        more = {"contactSheet": has_sheets, "from": since, "to": until}
        outcome = work(inputs, out, **settings, **more)
        assert (outcome.summary.failures, rows_with_images(out)) == ((), wanted)
        assert len(list(out.glob("sheets/*"))) == 4 * has_sheets
        for rows in by_name(out).values():
            assert only(rows, "frame") == sorted(only(rows, "frame"))
    assert recordings(out) == recordings(tmp_path / "whole")
    assert upkeep.verify(str(out)) == []


def test_times_choose_among_segments_and_a_wider_range_adds_the_rest(source, tmp_path):
    inputs, out = tmp_path / "in", tmp_path / "out"
    for second in range(0, 60, 6):
        path = placed(source, inputs / f"gate/2026-07-01/14-00-{second:02}.mp4")
        if second in (0, 6, 54):  # these would fail if they were opened
            path.write_bytes(bytes(path.stat().st_size))
    placed(source, inputs / "timeless.mp4")
    remux(source, inputs / "clocked.mkv", "-metadata", "creation_time=2026-07-01T12:00:33Z")

    def run(since, until):
        bounds = {"from": f"2026-07-01T14:00:{since}", "to": f"2026-07-01T12:00:{until}Z"}
        return work(inputs, out, timezone="Europe/Berlin", **PATTERN, **bounds)

    def tenths(camera):
        rows = (row for row in rows_with_images(out) if row["camera"] == camera)
        return [(row["timestamp"] - NOON) / timedelta(milliseconds=100) for row in rows]

    outcome = run(28, 37)
    assert (tenths("gate"), tenths(None)) == (list(range(280, 370)), list(range(330, 370)))
    assert (outcome.summary.recordings, outcome.summary.failed) == (4, 0)
    assert recordings(out)["14-00-36.mp4"]["frames"] is None
    assert any("timeless.mp4" in each and "passed over" in each for each in outcome.warnings)
    assert run(20, 50).progress.frames == 80 + 130 + 20
    assert (tenths("gate"), tenths(None)) == (list(range(200, 500)), list(range(330, 390)))
    before = snapshot(out / "frames")
    assert (run(21, 49).progress.frames, snapshot(out / "frames")) == (0, before)
    inputs = shutil.copytree(inputs, tmp_path / "with other dates", copy_function=shutil.copy)
    shutil.rmtree(tmp_path / "in")
    assert run(20, 50).summary.gone == 0
    assert (tenths("gate"), tenths(None)) == (list(range(200, 500)), list(range(330, 390)))


def test_a_long_recording_is_not_hidden_by_short_ones_that_start_after_it(source, tmp_path):
    inputs = tmp_path / "in"
    remux(source, placed(source, inputs / "1782907200.mp4"), before=["-stream_loop", 9])
    for second in (206, 212, 218):
        placed(source, inputs / f"1782907{second}.mp4")
    work(inputs, tmp_path / "out", pathPattern="%s", **{"from": "2026-07-01 12:00:59Z"})
    assert only(rows_with_images(tmp_path / "out"), "frame") == [(n,) for n in range(590, 600)]


def test_a_window_downloads_little_more_than_its_own_packets(tmp_path):
    once = plain(tmp_path / "once.mp4", frames=10, size=(320, 240), options=["-qp", 1])
    size = remux(once, tmp_path / "a.mp4", before=["-stream_loop", 29]).stat().st_size
    with serving(tmp_path) as http:
        outcome = work(f"{http.url}/a.mp4", tmp_path / "out", **{"from": 20, "to": 21})
    assert outcome.summary.frames == 10
    assert http.ranged_bytes + http.whole_bytes < size / 6


def test_another_stream_and_its_rotation(source, tmp_path):
    other = plain(tmp_path / "other.mp4", size=(64, 48), frames=30)
    both = remux(other, tmp_path / "both.mp4", "-map", 0, "-map", 1, before=["-i", source])
    with_display_matrix(both, 0, -1, 1, 0)
    outcome = work([both, other], tmp_path / "out", stream=1, piece=20000)
    assert only(by_name(tmp_path / "out")["both.mp4"], "width") == [(64,)] * 30
    assert (recordings(tmp_path / "out")["both.mp4"]["rotation"], outcome.warnings) == (90, ())
    found = pictures(OutputReader(str(tmp_path / "out")).snapshot(), [(str(both), 17)], None)
    assert found.shape == (1, 64, 48, 3)
    (failure,) = outcome.summary.failures
    assert failure.cause == "it has no video stream 1: they count from 0, and it has 1"
    with pytest.raises(WorkError, match="stream is 1 there, and not set here"):
        work(both, tmp_path / "out")
