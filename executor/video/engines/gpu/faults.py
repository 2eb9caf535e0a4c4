"""Tells a fault of the card from one of a stream, and gives either a cause of one line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from executor.protocol.video_work import UnusableGpuError
from executor.video.engines.contract import RefusedStreamError

_CODE = re.compile(r"Error code : (\d+)")  # CUDA's, in PyNvVideoCodec's messages
_STREAMS_CODES = {1, 801}  # an invalid value, and not supported. Every other is the card's.
_NAMES = {
    2: "CUDA_ERROR_OUT_OF_MEMORY",
    3: "CUDA_ERROR_NOT_INITIALIZED",
    46: "CUDA_ERROR_DEVICE_UNAVAILABLE",
    100: "CUDA_ERROR_NO_DEVICE",
    101: "CUDA_ERROR_INVALID_DEVICE",
    201: "CUDA_ERROR_INVALID_CONTEXT",
    719: "CUDA_ERROR_LAUNCH_FAILED",
    999: "CUDA_ERROR_UNKNOWN",
}
_HIDDEN_CARDS = (
    "drivers 570 and 580 can fail so where only some of a node's cards are visible:"
    " change the driver, or take the isolator off the agent so that tasks are `bound`"
)
# As the driver, CUDA's runtime and PyTorch say it.
_FULL = re.compile(r"CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation|CUDA[ \w:]* out of memory")


def one_line(error: BaseException) -> str:
    """PyNvVideoCodec's messages go on to name its own source files, and to give general advice."""
    message = re.split(r"\sat\s+/|=== TROUBLESHOOTING", str(error))[0]
    line = " ".join(message.split())[:300] or type(error).__name__
    name = _NAMES.get(_code(error), "")
    line = line if name in line else f"{line} ({name})"
    return f"{line}; {_HIDDEN_CARDS}" if name == "CUDA_ERROR_NO_DEVICE" else line


def is_out_of_memory(error: BaseException) -> bool:
    return bool(_FULL.search(str(error)))


def from_nvdec(what: str, error: Exception) -> Exception:
    """What to raise for an error of PyNvVideoCodec's."""
    code = _code(error)
    kind = UnusableGpuError if code and code not in _STREAMS_CODES else RefusedStreamError
    return kind(f"{what}: {one_line(error)}")


def _code(error: BaseException) -> int:
    found = _CODE.search(str(error))
    return int(found[1]) if found else 0


@contextmanager
def blamed_on_card(what: str = "the GPU failed") -> Iterator[None]:
    """Numba, cuda.core and PyNvVideoCodec raise errors with no common base but Exception."""
    try:
        yield
    except UnusableGpuError:
        raise
    except Exception as error:
        raise UnusableGpuError(f"{what}: {one_line(error)}") from error
