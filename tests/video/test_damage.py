"""Damage that FFmpeg steps over, and tells of only in its log."""

import random
import subprocess

import pytest

from tests.support.clips import NOISY, clip
from tests.support.needs import program
from tests.video.harness import recordings, work

HEVC = {"codec": "libx265", "options": ["-preset", "ultrafast", "-x265-params", "repeat-headers=1"]}
MJPEG = {"codec": "mjpeg", "pixel_format": "yuvj420p", "b_frames": 0}


def cut(content, at):
    return content[:at]


def scratched(content, at):
    return content[:at] + random.Random(0).randbytes(1500) + content[at + 1500 :]


def holed(content, at):
    return content[:at] + content[at + len(content) // 10 :]


def started_late(content, _):
    return content[len(content) // 188 // 4 * 188 :]


def with_bad_tags(content, _):
    """As many webcams write them: an APP0 segment too short to hold its name."""
    return content.replace(b"\xff\xd8\xff", b"\xff\xd8\xff\xe0\0\4\0\0\xff")


DAMAGED = {  # how it is made, what is done to it, and who says so
    "vp9.webm": ({"codec": "libvpx-vp9", "options": ["-deadline", "realtime"]}, holed, "demuxer"),
    "theora.ogv": ({"codec": "libtheora", "b_frames": 0}, scratched, "demuxer"),
    "h264.mkv": ({}, holed, "demuxer"),
    "raw.hevc": (HEVC | {"gop": 60}, holed, "decoder"),
    "raw.mjpeg": (MJPEG, cut, "decoder"),
    "ffv1.nut": ({"codec": "ffv1", "options": ["-level", 3]}, scratched, "decoder"),
}
SOUND = {"late.ts": (HEVC, started_late), "webcam.mjpeg": (MJPEG, with_bad_tags)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damage")
    for name, (settings, spoil, *_) in (DAMAGED | SOUND).items():
        whole = clip(folder / f"{name}-whole-{name}", frames=60, source=NOISY, **settings)
        content = whole.read_bytes()
        (folder / name).write_bytes(spoil(content, len(content) * 7 // 12))
    return folder


def test_the_ffmpeg_program_complains_of_each_and_yet_succeeds(folder):
    for name in DAMAGED | SOUND:
        command = [program("ffmpeg"), "-nostdin", "-v", "error", "-i", folder / name]
        done = subprocess.run([*command, "-f", "null", "-"], capture_output=True, check=True)
        assert done.stderr, name


@pytest.mark.parametrize("cpus", [1, 16], ids=["one lane", "lanes with threads of their own"])
def test_a_logged_error_fails_the_recording_that_it_is_about(folder, tmp_path, capfd, cpus):
    work(folder, tmp_path, cpus=cpus)
    table = recordings(tmp_path)
    speakers = {name: row["cause"].split()[2] for name, row in table.items() if row["cause"]}
    assert speakers == {name: speaker for name, (*_, speaker) in DAMAGED.items()}
    assert table["theora.ogv"]["cause"] == "damaged: the demuxer says: CRC mismatch!"
    assert min(row["rows"] for row in table.values()) >= 20
    assert capfd.readouterr().err == ""
