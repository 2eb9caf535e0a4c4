"""Files that grow with the data, files that are lost, and `framework output`."""

import json
import os
import shutil
import tempfile

import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from executor.video.output import publisher, revision, tensor_files
from framework.cli.commands.output import output
from tests.support.video.harness import by_name, recordings, work
from tests.support.video.outputs import assert_readable, rows_with_images, snapshot
from tests.support.video.servers import serving

pytestmark = pytest.mark.slow

IMAGES = {"tensors": {"size": [8, 8]}, "thumbnails": {"width": 16}, "contactSheet": True}


def command(*arguments):
    result = CliRunner().invoke(output, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.output


def stored_tensors(folder):
    return sum(len(np.load(path)) for path in folder.glob("tensors/*"))


def test_files_grow_with_the_data(clips, tmp_path, out, monkeypatch):
    monkeypatch.setattr(revision, "SHARD_RECORDS", 100)
    monkeypatch.setattr(tensor_files, "FULL_BYTES", 60 * 7 * 192)
    (tmp_path / "in").mkdir()
    for count in (150, 151, 152):
        for path in (tmp_path / f"in/{number:03}.mp4" for number in range(count)):
            if not path.exists():
                shutil.copy(clips / "b.mp4", path)
        work(tmp_path / "in", out, cpus=2, tensors={"size": [8, 8]})
    rows = assert_readable(out)
    assert [row["tensor"] for row in rows] == [row["tensor"] for row in rows[:7]] * 152
    assert stored_tensors(out) == len(rows)
    assert len(snapshot(out)) <= 15
    assert list(by_name(out))[-3:] == ["149.mp4", "150.mp4", "151.mp4"]


@pytest.fixture(scope="module")
def made(clips, tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    work(clips / "*.mp4", folder, **IMAGES)
    return folder


@pytest.mark.parametrize(
    ("pattern", "damage", "redone"),
    [
        ("frames/part-*", "cut", 67),
        ("frames/part-*", "removed", 67),
        ("frames/part-*", "sorted", 67),
        ("frames/-schema*", "cut", 0),
        ("recordings/*", "cut", 0),
        ("tensors/*", "cut", 67),
        ("tensors/*", "removed", 67),
        ("thumbnails/b*/*3.jpg", "removed", 7),
        ("sheets/b*", "cut", 7),
        ("_work/catalog/*", "cut", 0),
        ("_work/**/*.json", "removed", 0),
    ],
)
def test_a_file_that_is_missing_or_cut_short_is_made_again(
    made, clips, out, pattern, damage, redone, monkeypatch
):
    monkeypatch.setattr(publisher, "AT_ONCE", 1)  # as a slow run publishes them
    shutil.copytree(made, out)
    for path in list(out.glob(pattern)):
        if damage == "sorted":
            pq.write_table(pq.read_table(path).sort_by("frame"), path)
        else:
            os.truncate(path, path.stat().st_size // 2) if damage == "cut" else path.unlink()
    status, printed = command("verify", out)
    assert (status, printed.startswith(pattern.split("/")[0])) == (1, True)

    assert work(clips / "*.mp4", out, **IMAGES).progress.frames == redone

    assert assert_readable(out) == rows_with_images(made)
    assert recordings(out) == recordings(made)
    assert (stored_tensors(out), len(list(out.glob("sheets/*")))) == (67, 2)
    assert command("verify", out) == (0, "Every file is whole.\n")


def test_rows_that_cannot_be_made_again_are_named(inputs, out):
    work(inputs, out)
    next(out.glob("frames/part-*")).unlink()
    (inputs / "b.mp4").unlink()
    assert "1 recording(s) have lost rows" in work(inputs, out).warnings[0]
    assert recordings(out)["b.mp4"]["status"] == "failed"
    assert f"{inputs}/b.mp4: some of its rows are missing" in command("verify", out)[1]


def test_show_and_prune(inputs, clips, out):
    shutil.copy(clips / "c.h264", inputs)
    os.utime(inputs / "c.h264", (1e9, 1e9))
    work(inputs, out, **IMAGES)
    shutil.copy(clips / "d.h264", inputs / "a.mp4")
    (inputs / "b.mp4").unlink()
    work(inputs, out, **IMAGES)
    shown = json.loads(command("show", out, "--json")[1])
    assert (shown["recordings"], shown["gone"]) == (3, [f"{inputs}/b.mp4"])
    assert shown["frames"] == len(rows := rows_with_images(out))
    assert shown["bytes"] + shown["replaced_bytes"] == sum(
        len(c) for c, _ in snapshot(out).values()
    )
    assert "recordings  3 (0 failed, 1 gone)" in command("show", out)[1]

    before = snapshot(out)
    assert command("prune", out)[0] == command("prune", out, "--older-than", "30")[0] == 2
    assert "Would delete 1 recording with 7" in command("prune", out, "--missing", "--dry-run")[1]
    assert "Deleted 0 " in command("prune", out, "--missing", "--replaced", "--older-than", "1d")[1]
    assert snapshot(out) == before

    for options, left in ((["--missing"], ("a.mp4", "c.h264")), (["--older-than", "30d"], "a.mp4")):
        assert command("prune", out, *options)[0] == 0
        assert assert_readable(out) == [row for row in rows if row["recording"].endswith(left)]
        assert (
            stored_tensors(out)
            == len(list(out.glob("thumbnails/*/*")))
            == len(rows_with_images(out))
        )
    assert any(out.glob("_replaced/*"))
    assert command("prune", out, "--replaced")[0] == command("verify", out)[0] == 0
    assert (list(out.glob("_replaced/*")), len(rows_with_images(out))) == ([], 90)


def test_prune_keeps_the_recordings_of_a_disk_that_is_not_mounted(clips, tmp_path, out):
    # A link to another file system, and then an empty folder, are what a mount point looks like.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as disk:
        (mount := tmp_path / "mount").symlink_to(disk)
        for day in ("1", "2"):
            (mount / day).mkdir()
            shutil.copy(clips / "b.mp4", mount / day)
        work(mount, out)
        shutil.rmtree(mount / "1")
        assert "Deleted 1 recording" in command("prune", out, "--missing")[1]
    mount.unlink()
    mount.mkdir()
    assert "Kept 1 recording that may still exist" in command("prune", out, "--missing")[1]
    assert len(assert_readable(out)) == 7
    assert "Deleted 1 recording" in command("prune", out, "--missing", "--unreachable")[1]


def test_prune_cannot_tell_that_a_url_with_a_secret_is_gone(inputs, out):
    with serving(inputs) as server:
        work([f"{server.url}/a.mp4", f"{server.url}/b.mp4?X-Amz-Signature=abc"], out)
        shutil.rmtree(inputs)
        assert command("prune", out, "--missing")[0] == 0
    assert list(by_name(out)) == ["b.mp4"]


@pytest.mark.parametrize("words", [["show"], ["verify"], ["prune", "--missing"]])
def test_a_folder_that_is_no_output(tmp_path, words):
    assert command(*words, tmp_path) == (1, f"error: there is no video output in {tmp_path}\n")
    assert not any(tmp_path.iterdir())


def test_a_table_that_is_broken_at_the_same_size_does_not_block_the_output(inputs, clips, out):
    work(inputs, out)
    path = next(out.glob("frames/part-*"))
    with path.open("r+b") as file:
        file.seek(600)
        file.write(b"\xff" * 40)
    assert f"frames/{path.name} is broken" in command("verify", out)[1]
    shutil.copy(clips / "d.h264", inputs)
    assert work(inputs, out).summary.frames == len(assert_readable(out)) == 157
    assert command("verify", out)[0] == 0


def test_a_lost_file_is_made_again_by_the_run_that_finds_its_recording_moved(inputs, out):
    work(inputs, out, **IMAGES)
    next(out.glob("tensors/*")).unlink()
    work(inputs.rename(inputs.with_name("moved")), out, **IMAGES)
    assert command("verify", out)[0] == 0
