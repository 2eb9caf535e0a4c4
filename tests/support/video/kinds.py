"""One clip of each kind that real recordings come in, by its file's name."""

import re
from functools import partial

from tests.support.clips import NOISY, clip, ffmpeg, joined, remux, with_display_matrix
from tests.support.once import filled_once


def made(**settings):
    return lambda path: clip(path, **{"frames": 60, "source": NOISY, **settings})


def beside(path, suffix, **settings):
    """An ingredient, hidden from the folder's expansion."""
    return made(**settings)(path.with_name(f".{path.name}{suffix}"))


def copied(suffix, *options, before=(), **settings):
    return lambda path: remux(beside(path, suffix, **settings), path, *options, before=before)


def two(first, second):
    def make(path):
        parts = beside(path, "1" + path.suffix, **first), beside(path, "2" + path.suffix, **second)
        return joined(path, *parts)

    return make


def cut_in_the_middle(path, **settings):
    content = beside(path, ".ts", **settings).read_bytes()
    path.write_bytes(content[len(content) // 188 // 4 * 188 :])


def headers_once(path):
    first, *rest = re.split(rb"(?=\0\0\0\x01\x67)", beside(path, ".h264").read_bytes())[1:]
    path.write_bytes(first + b"".join(part[part.index(b"\0\0\1\x65") :] for part in rest))


def piped(path):
    path.write_bytes(ffmpeg("-i", beside(path, ".avi", b_frames=0), "-c", "copy", "-f", "avi", "-"))


def two_streams(path):
    larger = beside(path, "2.mp4", size=(128, 96), frames=70)
    remux(larger, path, "-map", 0, "-map", 1, before=["-i", beside(path, "1.mp4")])


def with_longer_audio(path):
    audio = ["-f", "lavfi", "-i", "sine=d=4"]
    remux(beside(path, ".mp4"), path, "-c:a", "pcm_s16le", before=audio)


def x265(options="", **settings):
    """It makes open GOPs unless it is told not to."""
    options = f"log-level=none:pools=none:scenecut=0:b-adapt=0:bframes=3:{options}"
    encoder = ["-preset", "ultrafast", "-x265-params", options]
    return {"codec": "libx265", "options": encoder} | settings


_UNEVEN = NOISY + ",settb=1/1000,setpts='N*40+gt(N,20)*1300+mod(N,3)*7'"
_KEEP_TIMES = ("-fps_mode", "passthrough", "-enc_time_base", "1:1000")
_LATIN_1_TAGS = ("-metadata", "title=caf\udce9", "-metadata:s:v", "title=caf\udce9")

KINDS = {
    "b_frames.mp4": made(b_frames=3),
    "baseline.mp4": made(b_frames=0, options=["-profile:v", "baseline"]),
    "all_intra.mp4": made(gop=1, b_frames=0),
    "one_group.mp4": made(gop=250),
    "one_frame.mp4": made(frames=1),
    "open_gop.mp4": made(x264="open-gop=1", gop=12, b_frames=3),
    "open_gop.h264": made(x264="open-gop=1", gop=12, b_frames=3),
    "open_gop_cut.ts": partial(cut_in_the_middle, x264="open-gop=1", gop=12, b_frames=3),
    "intra_refresh.mp4": made(x264="intra-refresh=1", b_frames=0),
    "slices.mkv": made(x264="slices=3"),
    "edit_list.mp4": copied(".mp4", before=["-ss", 0.5]),
    "variable_rate.mp4": made(source=_UNEVEN, options=_KEEP_TIMES),
    "variable_rate.mkv": made(source=_UNEVEN, options=_KEEP_TIMES),
    "late_start.mp4": made(options=["-output_ts_offset", 8.3]),
    "late_start.mkv": made(options=["-output_ts_offset", 8.3]),
    "fragmented.mp4": made(options=["-movflags", "frag_keyframe+empty_moov"]),
    "ntsc.ts": made(rate="30000/1001"),
    "wrapping.ts": made(options=["-output_ts_offset", 2**33 / 90000 - 2.5]),
    "restarting.ts": two({}, {}),
    "starts_mid_group.ts": cut_in_the_middle,
    "raw.h264": made(rate=60),
    "raw_no_b.h264": made(b_frames=0, rate="30000/1001"),
    "headers_once.h264": headers_once,
    "size_change.h264": two({}, {"size": (64, 48)}),
    "flash.flv": made(),
    "no_pts.avi": made(b_frames=0),
    "no_pts_b_frames.avi": made(),
    "piped.avi": piped,
    "cropped.mp4": made(x264="crop-rect=6,4,10,2"),
    "rotated.mp4": lambda path: with_display_matrix(made()(path), 0, 1, -1, 0),
    "interlaced.ts": made(x264="interlaced=1"),
    "full_range.mp4": made(pixel_format="yuvj420p"),
    "ten_bit.mp4": made(pixel_format="yuv420p10le"),
    "chroma_422.mov": made(pixel_format="yuv422p"),
    "chroma_444_odd.mp4": made(pixel_format="yuv444p", source=NOISY + ",scale=97:63"),
    "monochrome.mp4": made(pixel_format="gray"),
    "latin_1_tags.mkv": made(options=_LATIN_1_TAGS),
    "two_streams.mp4": two_streams,
    "longer_audio.mkv": with_longer_audio,
    "hevc.mp4": made(codec="libx265", options=["-preset", "ultrafast"]),
    "hevc_open.mkv": made(**x265()),
    "hevc_open.ts": made(**x265()),
    "hevc_raw.hevc": made(**x265()),
    "hevc_edit_list.mp4": copied(".mp4", before=["-ss", 0.5], **x265()),
    "hevc_radl.mp4": made(**x265("open-gop=0:radl=2:min-keyint=10")),
    "hevc_layers.mp4": made(**x265("temporal-layers=1:repeat-headers=1")),
    "vp9.webm": made(codec="libvpx-vp9", options=["-deadline", "realtime"]),
    "mpeg4.avi": made(codec="mpeg4"),
    "mpeg2.mpg": made(codec="mpeg2video"),
    "mjpeg.avi": made(codec="mjpeg", pixel_format="yuvj422p", b_frames=0),
    "packed.avi": made(codec="rawvideo", pixel_format="yuyv422", b_frames=0),
}


def folder_of_kinds(tmp_path_factory):
    def fill(folder):
        for name, make in KINDS.items():
            make(folder / name)

    return filled_once(tmp_path_factory, "kinds", fill)
