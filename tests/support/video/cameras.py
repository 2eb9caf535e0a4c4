"""Six seconds at 10 frames a second, with the faults of time that recorders leave in them."""

import struct
from datetime import timedelta
from pathlib import Path

from tests.support.clips import NOISY, clip, ffmpeg, remux

_PAUSE = NOISY + ",setpts='PTS+gte(N,40)*60/TB'"  # of 60 s, before frame 40
_KEEP_TIMES = ["-fps_mode", "passthrough"]


def plain(path, **settings):
    usual = {"frames": 60, "rate": 10, "gop": 10, "b_frames": 0, "source": NOISY}
    return clip(path, **usual | settings)


def paused(path, *options, **settings):
    return plain(path, source=_PAUSE, options=[*_KEEP_TIMES, *options], **settings)


def starting_mid_group(source, path):
    return remux(source, path, "-copyinkf", "-bsf:v", r"noise=drop=lt(n\,5)")


def with_wild_stamp(source, path, count=1):
    wild = rf"between(N\,25\,{24 + count})"
    return remux(source, path, "-bsf:v", f"setts=pts=PTS+{wild}*3600/TB:dts=DTS")


def with_audio_first(source, path, *options):
    inputs = ["-f", "lavfi", "-i", "sine=d=8:r=8000", "-itsoffset", 2, "-i", source]
    ffmpeg(*inputs, "-map", "1:v", "-map", "0:a", "-c:v", "copy", "-c:a", "alac", *options, path)
    return path


def dhav(raw, path, start, step_at_40=0):
    """Dahua's format, from a raw stream. Each frame has the time on the recorder's wall clock."""
    frames, data = [], b""
    for unit in Path(raw).read_bytes().split(b"\0\0\1")[1:]:
        data += b"\0\0\0\1" + unit.rstrip(b"\0")
        if unit[0] & 31 in (1, 5):
            frames.append((unit[0] & 31 == 5, data))
            data = b""
    with Path(path).open("wb") as file:
        for index, (is_key, data) in enumerate(frames):
            t = start + timedelta(seconds=index // 10 + step_at_40 * (index >= 40))
            day = (t.year - 2000) << 9 | t.month << 5 | t.day
            date = day << 17 | t.hour << 12 | t.minute << 6 | t.second
            more = bytes([0x80, 0, 12, 8, 0x81, 0, 8, 10]) if is_key else b""  # size, codec, rate
            size, kind = 32 + len(more) + len(data), 0xFD if is_key else 0xFC
            head = struct.pack("<B3xIIIHBx", kind, index, size, date, index * 100, len(more))
            file.write(b"DHAV" + head + more + data + b"dhav" + struct.pack("<I", size))
    return path
