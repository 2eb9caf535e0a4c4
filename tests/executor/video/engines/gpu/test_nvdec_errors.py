"""NVDEC's reports of damaged pictures, which PyNvVideoCodec only prints."""

import os
import subprocess
import sys

import pytest

from tests.support.clips import clip
from tests.support.gpu.runs import gpu, with_nvdec
from tests.support.needs import ROOT

# One thread prints without the GIL, as a decoder does, and one with it, as an extension may.
TWO_PRINTERS = r"""
import ctypes, faulthandler, threading
from executor.video.engines.gpu import open_device

open_device()
faulthandler.dump_traceback_later(60, exit=True)

def print_lines(library):
    for _ in range(20_000):
        library.printf(b"Decode Error occurred for picture 1\n")

other = threading.Thread(target=print_lines, args=[ctypes.CDLL(None)])
other.start()
print_lines(ctypes.PyDLL(None))
other.join()
"""


def test_what_other_c_code_prints_reaches_stdout_and_never_deadlocks(gpu_environment):
    command = [sys.executable, "-c", TWO_PRINTERS]
    printed = subprocess.check_output(command, cwd=ROOT, env=gpu_environment)
    assert printed.count(b"Decode Error") == 40_000


def damage_when_every_status_is_bad(path):
    gpu()
    os.environ["STAND_IN_FAILING"] = "cuvidGetDecodeStatus"
    try:
        return with_nvdec(path)[0].damage
    finally:
        del os.environ["STAND_IN_FAILING"]


@pytest.mark.parametrize(
    ("codec", "has_status"), [("libx264", True), ("libx265", True), ("libvpx-vp9", False)]
)
def test_only_h264_and_hevc_have_a_decode_status(stand_in, tmp_path, codec, has_status):
    damage = stand_in(
        damage_when_every_status_is_bad, clip(tmp_path / "a.mkv", codec=codec, frames=2)
    )
    assert damage == ("NVDEC found errors in a picture" if has_status else None)
