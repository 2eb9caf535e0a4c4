import fcntl
import os
import re
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from executor.protocol.video_work import WorkError
from executor.video.output.reading import OutputReader
from executor.video.retrieval.clips.events import Query, events, matches
from executor.video.sources.inputs import expand
from framework import video
from tests.support.clips import NOISY, clip
from tests.support.video.answers import clips, cut, played
from tests.support.video.cameras import paused
from tests.support.video.harness import by_name, work
from tests.support.video.kinds import KINDS


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """Of two recordings of 12 s, with a keyframe and five frames in each second."""
    folder = tmp_path_factory.mktemp("two")
    for name, source in (("a.mp4", NOISY), ("it's b; --.mkv", NOISY + ",hflip")):
        clip(folder / "in" / name, frames=60, rate=5, gop=5, source=source)
    work(folder / "in", folder / "out")
    return folder / "out"


@pytest.fixture(scope="module")
def rows_of_kinds(kinds_output):
    return by_name(kinds_output)


def middle(rows):
    return len(rows) * 6 // 10, len(rows) * 8 // 10


@pytest.fixture(scope="module")
def clips_of_kinds(kinds_output, rows_of_kinds, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    where = " or ".join(
        "recording like '%/{}' and frame between {} and {}".format(name, *middle(rows))
        for name, rows in rows_of_kinds.items()
    )
    return folder, cut(kinds_output, where, folder, "--pad", 0)


@pytest.mark.parametrize("name", KINDS)
def test_a_clip_has_the_recordings_own_frames_at_their_times(name, rows_of_kinds, clips_of_kinds):
    rows, (folder, entries) = rows_of_kinds[name], clips_of_kinds
    first, last = middle(rows)
    (entry,) = (each for each in entries if each["recordings"] == [rows[0]["recording"]])
    (times, ours), (_, all_) = played(folder / entry["file"]), played(rows[0]["recording"])
    keyframe = max(row["frame"] for row in rows[: first + 1] if row["keyframe"] or not row["frame"])
    assert ours == all_[keyframe : keyframe + len(ours)]
    assert last < keyframe + len(ours) <= last + 5
    expected = [row["time"] - rows[keyframe]["time"] for row in rows[keyframe:][: len(ours)]]
    assert times == pytest.approx(expected, abs=2e-3)
    assert entry["file"].endswith(".avi" if name == "packed.avi" else ".mp4")


def test_padding_does_not_take_in_a_pause(tmp_path):
    """As in the files of a recorder that writes only while something moves."""
    for name, b_frames in (("a.mp4", 0), ("b.mp4", 2), ("c.mkv", 0), ("d.ts", 0)):
        paused(tmp_path / "in" / name, b_frames=b_frames)
    work(tmp_path / "in", output := tmp_path / "out")
    entries = cut(output, "frame in (35, 42)", folder := tmp_path / "clips", "--pad", 1)
    assert [each["start"] for each in entries] == pytest.approx(4 * [2] + 4 * [64])
    for each in entries:
        with av.open(folder / each["file"]) as container:
            assert each["end"] - each["start"] < 3 and container.duration < 3 * av.time_base
        first, ours = 20 if each["start"] < 60 else 40, played(folder / each["file"])[1]
        assert len(ours) > 12 and ours == played(each["recordings"][0])[1][first:][: len(ours)]


def test_damage_in_a_recording_read_in_part_is_not_taken_for_a_change(rows_of_kinds, tmp_path):
    content = bytearray(Path(rows_of_kinds["b_frames.mp4"][0]["recording"]).read_bytes())
    content[len(content) // 2 : len(content) // 2 + 900] = bytes(900)
    (tmp_path / "a.mp4").write_bytes(content)
    work(tmp_path / "a.mp4", tmp_path / "out", **{"from": 1.3, "to": 1.7})
    assert len(cut(tmp_path / "out", "true", tmp_path / "clips", "--pad", 0.5)) == 1


def test_a_clip_is_shown_upright(kinds_output, tmp_path):
    (entry,) = cut(kinds_output, "recording like '%/rotated.mp4'", tmp_path)
    with av.open(tmp_path / entry["file"]) as container:
        assert next(container.decode(video=0)).rotation == -90


def test_near_rows_of_one_recording_are_one_event(out, tmp_path):
    where = "if(recording like '%/a.mp4', time in (1, 4, 10), time = 5)"

    def spans(*options):
        entries = cut(out, where, tmp_path, *options)
        assert {each["camera"] for each in entries} == {None}
        return {each["file"]: (int(each["start"]), int(each["end"])) for each in entries}

    assert spans() == {
        "a_00000s.mp4": (0, 6),
        "it_s_b__--_00003s.mp4": (3, 7),
        "a_00008s.mp4": (8, 12),
    }
    assert list(spans("--merge", 6, "--pad", 0).values()) == [(1, 10), (5, 5)]
    assert len(spans("--merge", 2.9)) == 4


def test_pictures_are_the_rows_as_jpegs(out, tmp_path):
    entries = cut(out, "frame in (7, 8, 33)", tmp_path, "--pictures")
    assert len(entries) == 6
    rows = [{"recording": each["recordings"][0], "frame": each["frame"]} for each in entries]
    for entry, expected in zip(entries, video.open(out).pictures(rows), strict=True):
        with Image.open(tmp_path / entry["file"]) as image:
            assert image.format == "JPEG"
            error = np.asarray(image.convert("L"), float) - Image.fromarray(expected).convert("L")
        assert np.abs(error).mean() < 4


def test_a_second_run_leaves_nothing_stale_and_takes_nothing_of_the_users(out, tmp_path):
    edited, linked, *_ = (each["file"] for each in cut(out, "frame in (0, 50)", tmp_path))
    content = (tmp_path / edited).read_bytes()
    (tmp_path / edited).write_bytes(content[::-1])
    (tmp_path / linked).rename(tmp_path / "kept.mp4")
    (tmp_path / linked).symlink_to("kept.mp4")
    (tmp_path / "a_00003s.mp4").write_text("mine, under a name that a clip would get")
    own = {n: contents(tmp_path)[n] for n in (edited, linked, "kept.mp4", "a_00003s.mp4")}
    for where, count, *options in [("frame = 25", 2), ("frame = 3", 2, "--pictures"), ("false", 0)]:
        files = {each["file"] for each in cut(out, where, tmp_path, *options)}
        assert len(files) == count and not files & own.keys()
        assert contents(tmp_path).keys() == {"clips.json", *files, *own}
        assert contents(tmp_path).items() >= own.items()


@pytest.mark.parametrize("listing", ['{"mine": 1}', "[{", '[{"file": "notes.txt"}]'])
def test_another_clips_json_is_left_alone(listing, out, tmp_path):
    (tmp_path / "clips.json").write_text(listing)
    done = clips(out, "true", tmp_path)
    assert done.exit_code == 1 and "was not written by this command" in done.output
    assert contents(tmp_path) == {"clips.json": listing.encode()}


def test_the_outputs_own_folders_take_no_clips(out):
    assert "belongs to the output itself" in clips(out, "true", out / "frames").output
    assert not list(out.glob("frames/*.mp4"))


def test_clips_among_the_recordings_are_not_taken_for_recordings(out, tmp_path):
    folder = tmp_path / "clips"
    made = {each["file"] for each in cut(out, "frame = 9", folder)}
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "clips.json").write_text('[{"file": "listed.mp4"}]')
    (tmp_path / "other" / "listed.mp4").touch()
    (folder / "own.mp4").touch()

    def found(pattern):
        return {each.name for each in expand([str(pattern)], "/out").entries}

    assert found(tmp_path) == found(tmp_path / "**/*.mp4") == {"own.mp4", "listed.mp4"}
    assert found(folder) == found(folder / "*.mp4") == {"own.mp4"}
    by_the_shell = expand([str(each) for each in folder.glob("*.mp4")], "/out")
    assert [each.name for each in by_the_shell.entries] == ["own.mp4"]
    assert set(by_the_shell.passed_over) == {str(folder / name) for name in made}


def test_clips_alone_are_recordings_for_another_output_only(out, tmp_path):
    """As when the recordings beside them have been deleted, and their rows are still there."""
    made = {each["file"] for each in cut(out, "frame = 9", tmp_path)}
    assert {each.name for each in expand([str(tmp_path)], "/other").entries} == made
    with pytest.raises(WorkError, match=r"only clips that were cut from .*out: use another output"):
        expand([str(tmp_path)], str(out))
    assert expand([str(tmp_path)], str(out), may_be_empty=True).entries == []


def test_a_snapshot_is_read_whole_while_recordings_are_added(out, tmp_path):
    output = shutil.copytree(out, tmp_path / "out")
    reader, seen, is_new = OutputReader(str(output)), [], "suffix(recording, '/b.mp4')"

    def reading(snapshot):
        if not seen:
            work(clip(tmp_path / "in" / "b.mp4", frames=9).parent, output)
        latest = Query(f"recording = (select arg_max(recording, {is_new}) from frames)")
        seen.extend(each.rows for each in events(snapshot, latest, pad=0, merge=1))
        return snapshot.record(str(tmp_path / "in" / "b.mp4"))

    assert reader.read(reading).frames == 9
    assert seen == [60, 9]


def test_an_answer_from_a_table_that_has_lost_rows_says_so(out, tmp_path):
    output = shutil.copytree(out, tmp_path / "out")
    for path in output.glob("frames/part-*"):
        os.truncate(path, 100)
    done = clips(output, "true", tmp_path / "clips")
    assert done.exit_code == 1 and "has lost rows of 2 recording(s)" in done.output
    with pytest.warns(UserWarning, match="has lost rows") as caught:
        assert video.open(output).frames.num_rows == 0
    assert caught[0].filename == __file__


def test_one_run_at_a_time_writes_in_a_folder(out, tmp_path):
    descriptor = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    assert "another run is writing clips" in clips(out, "true", tmp_path).output
    os.close(descriptor)


@pytest.mark.parametrize("options", [[], ["--pictures"]])
def test_clips_outlive_their_recordings(options, out, tmp_path, request):
    gone = out.with_name("in") / "a.mp4"
    entries = cut(out, "frame = 9", folder := tmp_path / "clips", *options)
    before = contents(folder)
    away = gone.rename(tmp_path / "away")
    request.addfinalizer(lambda: away.rename(gone))
    assert cut(out, "frame = 9", folder, *options) == entries and contents(folder) == before
    done = clips(out, "frame = 9", tmp_path / "new", *options)
    assert done.exit_code == 1 and "a.mp4 is gone" in done.output
    assert contents(tmp_path / "new").keys() == {"clips.json", entries[1]["file"]}
    assert "kept 1 earlier file whose recording is gone" in clips(out, "false", folder).output
    assert contents(folder) == {"clips.json": b"[]\n", (kept := entries[0]["file"]): before[kept]}


def test_only_the_commands_query_may_read_files(out, tmp_path):
    (tmp_path / "chosen.csv").write_text("n\n30\n")
    where = f"frame in (from '{tmp_path}/chosen.csv')"
    assert len(cut(out, where, tmp_path)) == 2
    snapshot = OutputReader(str(out)).snapshot()
    with pytest.raises(video.Error, match="disabled"):
        matches(snapshot, Query(where))
    name = str(out.with_name("in") / "it's b; --.mkv")
    assert len(matches(snapshot, Query("recording = $name", {"name": name}))) == 60


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("moton > 1", 'column "moton" not found.*motion'),
        ("motion >", "syntax error"),
        ("", "query"),
        ("true; select 1", "query"),
        ("true) or (true", "syntax error"),
        ("recording > 3", "VARCHAR"),
        ("recording::int > 3", "Could not convert"),
        ("max(motion) > 3", "aggregates"),
    ],
)
def test_a_bad_query_gets_one_line_before_any_work(where, cause, out, tmp_path):
    done = clips(out, where, tmp_path / "clips")
    (line,) = done.output.splitlines()
    assert done.exit_code == 1 and re.search(cause, line)
    assert not (tmp_path / "clips").exists()


@pytest.mark.parametrize(
    "where",
    [
        "frame = 30 -- the middle",
        "frame = 30;",
        "WHERE frame = 30",
        "frame = (select max(frame) - 29 from frames)",
        "list_contains([30], frames.frame) and '{a} $1 ? %s' != ''",
        "time::double = 6.0::double and len([x for x in [frame] if x = 30]) > 0",
    ],
)
def test_a_query_as_people_type_it(where, out, tmp_path):
    assert [each["first_match"] for each in cut(out, where, tmp_path)] == [6, 6]
