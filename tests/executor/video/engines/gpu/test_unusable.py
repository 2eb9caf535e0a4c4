"""Each way in which a card can be unusable has its own cause, of one line."""

import ctypes
import sys

import pytest

from executor.protocol.video_work import UnusableGpuError
from executor.video.engines.gpu import open_device
from tests.support import driver
from tests.support.gpu.child import Child


def cause_of_failure(without_library=None, without_package=None):
    load = ctypes.CDLL
    ctypes.CDLL = lambda name, *rest, **more: load(
        "missing" if name and name == without_library else name, *rest, **more
    )
    if without_package:
        sys.modules[without_package] = None
    try:
        open_device()
    except UnusableGpuError as error:
        return str(error), "numba" in sys.modules
    return None


@pytest.mark.parametrize(
    ("missing", "cause"),
    [
        ({"without_library": driver.CUDA}, "cannot load libcuda.so.1: no NVIDIA driver"),
        (
            {"without_library": driver.CUVID},
            "libnvidia-decode package; in a container, add `video`",
        ),
        ({"without_library": driver.ENCODE}, "cannot load libnvidia-encode.so.1"),
        ({"without_package": "PyNvVideoCodec"}, "PyNvVideoCodec is not installed: pip install"),
        ({"without_package": "numba_cuda"}, "numba-cuda is not installed: pip install"),
    ],
)
def test_what_is_missing_is_named_before_anything_heavy_is_imported(
    stand_in_environment, missing, cause
):
    with Child(stand_in_environment()) as child:
        message, imported_numba = child(cause_of_failure, **missing)
    assert cause in message
    assert not imported_numba


def test_a_process_that_was_given_no_card(stand_in_environment):
    with Child(stand_in_environment() | {"CUDA_VISIBLE_DEVICES": ""}) as child:
        assert "shows no GPU: check CUDA_VISIBLE_DEVICES" in child(cause_of_failure)[0]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"init_error": 803}, "the NVIDIA driver does not start: "),
        ({"codec_sdk": 11 * 16}, "cannot use the GPU: Driver version is too old"),
        ({"engines": 0}, "Stand-in GPU has no H.264 decoder"),
        ({"memory_bytes": 1000}, "CUDA_ERROR_OUT_OF_MEMORY"),
        ({"capability": 35}, "compute capability 3.5 is not supported"),
        ({"failing": "cuvidGetDecoderCaps", "failing_with": 100}, "so that tasks are `bound`"),
        ({"failing": "cuvidCreateDecoder", "failing_with": 100}, "only some of a node's cards"),
        ({"skip_kernels": 1}, "a CUDA kernel gave a wrong sum"),
    ],
)
def test_a_card_that_cannot_work(stand_in_environment, capfd, settings, cause):
    with Child(stand_in_environment(**settings)) as child:
        message, _ = child(cause_of_failure)
    assert cause in message
    assert "\n" not in message
    assert capfd.readouterr().err == ""
