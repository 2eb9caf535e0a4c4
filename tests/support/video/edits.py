"""Changes to raw H.264 and HEVC streams that no encoder's option makes."""

import re
import subprocess

from tests.support.needs import program

_UNIT = re.compile(rb"(?=\0\0\x01)")


def units(path):
    """Each with its start code, so that joining them gives a stream again."""
    return _UNIT.split(path.read_bytes())[1:]


def hevc_type(unit):
    return unit[3] >> 1


def is_slice(unit, suffix):
    return hevc_type(unit) < 32 if suffix == ".hevc" else unit[3] & 31 <= 5


def is_idr(unit, suffix):
    return hevc_type(unit) in (19, 20) if suffix == ".hevc" else unit[3] & 31 == 5


def without_pictures(path, lost):
    """`lost` are places in decoding order. The headers all stay."""
    found = units(path)
    slices = [at for at, unit in enumerate(found) if is_slice(unit, path.suffix)]
    gone = {slices[place] for place in lost}
    path.write_bytes(b"".join(unit for at, unit in enumerate(found) if at not in gone))
    return path


def dropping_prior_pictures(path):
    """Sets no_output_of_prior_pics_flag in every IDR picture, where ffmpeg says that it is."""
    command = [program("ffmpeg"), "-i", path, "-c", "copy", "-bsf:v", "trace_headers", "-f", "null"]
    log = subprocess.run([*command, "-"], capture_output=True, text=True, check=True).stderr
    places = map(int, re.findall(r"(\d+) +no_output_of_prior_pics_flag", log))
    found = [bytearray(unit) for unit in units(path)]
    for unit, bit in zip((u for u in found if is_idr(u, path.suffix)), places, strict=True):
        unit[3 + bit // 8] |= 0x80 >> bit % 8
    path.write_bytes(b"".join(found))
    return path
