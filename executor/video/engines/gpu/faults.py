"""Turns what NVIDIA's packages raise into causes of one line."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from executor.protocol.video_work import UnusableGpuError
from executor.video.engines.contract import RefusedStreamError


def one_line(error: BaseException) -> str:
    """PyNvVideoCodec's messages go on to name its own source files, and to give general advice."""
    message = re.split(r"\sat\s+/|=== TROUBLESHOOTING", str(error))[0]
    return " ".join(message.split())[:300] or type(error).__name__


@contextmanager
def _blamed(kind: type[Exception], what: str) -> Iterator[None]:
    """Numba, cuda.core and PyNvVideoCodec raise errors with no common base but Exception."""
    try:
        yield
    except kind:
        raise
    except Exception as error:
        raise kind(f"{what}: {one_line(error)}") from error


def blamed_on_card(what: str = "the GPU failed") -> AbstractContextManager[None]:
    return _blamed(UnusableGpuError, what)


def blamed_on_stream(what: str) -> AbstractContextManager[None]:
    return _blamed(RefusedStreamError, what)
