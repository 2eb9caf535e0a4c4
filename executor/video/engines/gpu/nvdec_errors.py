"""Hears NVDEC's reports of damaged pictures.

PyNvVideoCodec returns such a picture like any other, and only prints a line with C's printf. So C's
`stdout`, which Python does not use, is replaced by a stream that calls back on the printing thread.
"""

import atexit
import ctypes
import os
import threading
from contextlib import suppress
from functools import cache

_Write = ctypes.CFUNCTYPE(ctypes.c_ssize_t, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
_UNBUFFERED = 2


class _StreamFunctions(ctypes.Structure):
    _fields_ = (
        ("read", ctypes.c_void_p),
        ("write", _Write),
        ("seek", ctypes.c_void_p),
        ("close", ctypes.c_void_p),
    )


class _Heard(threading.local):
    count = 0


heard = _Heard()
"""`heard.count` is how many damaged pictures have been reported to the calling thread."""


def _on_write(_cookie: int | None, address: int, size: int) -> int:
    text = ctypes.string_at(address, size)
    if b"Decode Error occurred" in text:
        heard.count += 1
    else:
        with suppress(OSError):
            os.write(1, text)
    return size


_FUNCTIONS = _StreamFunctions(write=_Write(_on_write))


@cache
def listen() -> None:
    libc = ctypes.CDLL(None)
    libc.fopencookie.restype = ctypes.c_void_p
    stream = ctypes.c_void_p(libc.fopencookie(None, b"w", _FUNCTIONS))
    libc.setvbuf(stream, None, _UNBUFFERED, ctypes.c_size_t(0))
    stdout = ctypes.c_void_p.in_dll(libc, "stdout")
    atexit.register(setattr, stdout, "value", stdout.value)  # C may print after Python has gone
    stdout.value = stream.value
