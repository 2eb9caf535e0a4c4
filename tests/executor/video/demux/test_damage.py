"""Damage that FFmpeg steps over, and tells of only in its log."""

import random
import re
import subprocess

import pytest

from tests.support.clips import NOISY, clip, ffmpeg
from tests.support.needs import program
from tests.support.video.harness import recordings, work
from tests.support.video.kinds import KINDS

pytestmark = pytest.mark.slow

HEVC = {"codec": "libx265", "options": ["-preset", "ultrafast", "-x265-params", "repeat-headers=1"]}
MJPEG = {"codec": "mjpeg", "pixel_format": "yuvj420p", "b_frames": 0}
VPS = b"\0\0\1\x40\1"


def cut(content, at):
    return content[:at]


def scratched(content, at):
    return content[:at] + random.Random(0).randbytes(1500) + content[at + 1500 :]


def holed(content, at):
    return content[:at] + content[at + len(content) // 10 :]


def started_late(content, _):
    return content[len(content) // 188 // 4 * 188 :]


def with_a_slice_lost(content, _):
    """Its header is whole, and no arithmetic code can begin as its data now does."""
    at = [each.end() for each in re.finditer(b"\0\0\1\0\1", content)][10] + 3
    return content[:at] + b"\xff" * 8 + content[at + 8 :]


def tagged(segment):
    return lambda content, _: content.replace(b"\xff\xd8\xff", b"\xff\xd8" + segment + b"\xff")


def before_each_keyframe(unit):
    return lambda content, _: content.replace(VPS, unit + VPS)


DAMAGED = {  # how it is made, what is done to it, and who says so
    "vp9.webm": ({"codec": "libvpx-vp9", "options": ["-deadline", "realtime"]}, holed, "demuxer"),
    "theora.ogv": ({"codec": "libtheora", "b_frames": 0}, scratched, "demuxer"),
    "h264.mkv": ({}, holed, "demuxer"),
    "raw.hevc": (HEVC | {"gop": 60}, holed, "decoder"),
    "slice.hevc": (HEVC, with_a_slice_lost, "decoder"),
    "raw.mjpeg": (MJPEG, cut, "decoder"),
    "ffv1.nut": ({"codec": "ffv1", "options": ["-level", 3]}, scratched, "decoder"),
}
SOUND = {
    "late.ts": (HEVC, started_late),
    "app0.mjpeg": (MJPEG, tagged(b"\xff\xe0\0\0")),
    "exif.mjpeg": (MJPEG, tagged(b"\xff\xe1\0\x14Exif\0\0no TIFF here")),
    "vps.hevc": (HEVC, before_each_keyframe(VPS + b"\x1c\1\x12\x34\x80")),
    "sei.hevc": (HEVC, before_each_keyframe(b"\0\0\1\x4e\1\5\xf0cut\x80")),
}
PIPED = {  # by format: the encoders of pictures and sound
    "flv": ("libx264", "aac"),
    "matroska": ("libx264", "pcm_s16le"),
    "mpegts": ("libx264", "mp2"),
    "nut": ("libx264", "aac"),
    "ogg": ("libtheora", "libvorbis"),
    "webm": ("libvpx", "libopus"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damage")
    for name, (settings, spoil, *_) in (DAMAGED | SOUND).items():
        whole = clip(folder / f"{name}-whole-{name}", frames=60, source=NOISY, **settings)
        content = whole.read_bytes()
        (folder / name).write_bytes(spoil(content, len(content) * 7 // 12))
    return folder


def test_the_ffmpeg_program_complains_of_each_and_yet_succeeds(folder):
    for name in {*DAMAGED, *SOUND} - {"slice.hevc", "sei.hevc"}:  # at most a warning of these
        command = [program("ffmpeg"), "-nostdin", "-v", "error", "-i", folder / name]
        done = subprocess.run([*command, "-f", "null", "-"], capture_output=True, check=True)
        assert done.stderr, name


@pytest.mark.parametrize("cpus", [1, 16], ids=["one decoder thread", "with frame threads"])
def test_a_logged_error_fails_the_recording_that_it_is_about(folder, tmp_path, capfd, cpus):
    work(folder, tmp_path, cpus=cpus)
    table = recordings(tmp_path)
    speakers = {name: row["cause"].split()[2] for name, row in table.items() if row["cause"]}
    assert speakers == {name: speaker for name, (*_, speaker) in DAMAGED.items()}
    assert table["theora.ogv"]["cause"] == "damaged: the demuxer says: CRC mismatch!"
    assert table["slice.hevc"]["cause"].endswith("undecodable NALU: 0")
    assert min(row["rows"] for row in table.values()) >= 20
    assert capfd.readouterr().err == ""


def test_frames_lost_from_an_avi_and_a_cut_ogg_or_y4m_are_not_ok(tmp_path):
    def zeroed(content, at):
        return content[:at] + bytes(4096) + content[at + 4096 :]

    def cut_at_a_page(content, at):
        return content[: content.index(b"OggS", at)]

    theora = {"codec": "libtheora", "b_frames": 0}
    gaps = {"source": "testsrc2,setpts='(N+gt(N,20)*9)/25/TB'", "options": ["-fps_mode", "vfr"]}
    cases = {
        "zeroed.avi": ({"codec": "mpeg4"}, zeroed, "frames in its index"),
        "with_dropped_frames.avi": ({"codec": "mpeg4"} | gaps, zeroed, "frames in its index"),
        "cut.ogv": (theora, cut, "truncated: it lacks the page that ends an Ogg stream"),
        "page.ogv": (theora, cut_at_a_page, "truncated: it lacks the page that ends an Ogg stream"),
        "cut.y4m": ({"codec": "wrapped_avframe"}, cut, "truncated: it ends in the middle of a"),
    }
    for name, (settings, spoil, _) in cases.items():
        content = clip(tmp_path / f"in/whole-{name}", frames=150, **settings).read_bytes()
        (tmp_path / "in" / name).write_bytes(spoil(content, len(content) // 2))
    work(tmp_path / "in", tmp_path / "out")
    table = recordings(tmp_path / "out")
    for name, (*_, cause) in cases.items():
        assert (table[f"whole-{name}"]["cause"], table[f"whole-{name}"]["rows"]) == (None, 150)
        assert cause in (table[name]["cause"] or "ok"), name
        assert 50 < table[name]["rows"] < 150


def test_one_warning_counts_the_recordings_with_more_video_streams(tmp_path):
    for name, kind in (("a", "two_streams"), ("b", "two_streams"), ("c", "b_frames")):
        KINDS[f"{kind}.mp4"](tmp_path / f"in/{name}.mp4")
    assert work(tmp_path / "in", tmp_path / "out", piece=20000).warnings == (
        f"2 recording(s) have more than one video stream, such as {tmp_path}/in/a.mp4;"
        ' only the first is used, unless --stream ("stream") names another',
    )


def test_zeros_after_the_end_are_no_damage_and_hide_none(tmp_path):
    """A recorder that preallocates its file leaves them. The silence ends in zeros of its own."""
    sources = ["-f", "lavfi", "-i", "testsrc2=s=96x64:d=2", "-f", "lavfi", "-i", "anullsrc=d=2.1"]
    expected = {}
    (tmp_path / "in").mkdir()
    for kind, (video, audio) in PIPED.items():
        whole = ffmpeg(*sources, "-c:v", video, "-c:a", audio, "-f", kind, "-")
        files = {"short": (whole + bytes(100), "ok"), "long": (whole + bytes(2**21), "ok")}
        if kind in ("flv", "mpegts", "webm"):
            third = len(whole) // 3 | 1  # twice this is never between two transport packets
            files["cut"] = (whole[: 2 * third] + bytes(4096), "failed")
            files["gap"] = (whole[:third] + bytes(2**17) + whole[2 * third :] + bytes(99), "failed")
        for name, (content, status) in files.items():
            (tmp_path / f"in/{name}.{kind}").write_bytes(content)
            expected[f"{name}.{kind}"] = status
    work(sorted((tmp_path / "in").iterdir()), tmp_path / "out")
    table = recordings(tmp_path / "out")
    assert {name: row["status"] for name, row in table.items()} == expected
    assert {row["rows"] for row in table.values() if row["status"] == "ok"} == {50}
