"""Compiles a CUDA kernel with Numba once for each kind of card, and afterwards runs it without."""

import ctypes
import threading
from functools import cache
from typing import Any

from cuda import bindings
from cuda.bindings import driver

from executor.video.engines import kernel_cache
from executor.video.engines.gpu.cuda import Stream, card, checked
from executor.video.engines.gpu.geometry import BLOCK
from executor.video.engines.terms import Term

_SOURCES = ("gpu/kernels.py", "gpu/geometry.py", "gpu/native.py")
_lock = threading.Lock()


class Kernel:
    def __init__(self, entry: bytes, cubin: bytes) -> None:
        module = checked(driver.cuModuleLoadData(cubin))
        self._function = checked(driver.cuModuleGetFunction(module, entry))

    def launch(self, stream: Stream, threads: tuple[int, int, int], *arguments: int) -> None:
        """`threads` are across, down and pictures. Arguments are addresses and int64."""
        across, down, pictures = threads
        count = len(arguments)
        values = (ctypes.c_int64 * count)(*arguments)
        first = ctypes.addressof(values)
        pointers = (ctypes.c_void_p * count)(*range(first, first + 8 * count, 8))
        grid, block = (-(-across // BLOCK), down, pictures), (BLOCK, 1, 1)
        checked(
            driver.cuLaunchKernel(
                self._function, *grid, *block, 0, stream.handle, ctypes.addressof(pointers), 0
            )
        )


def kernel(name: str, *parameters: int | Term) -> Kernel:
    """The one that `kernels.<name>(*parameters)` compiles."""
    with _lock:
        return _load(name, *parameters)


@cache
def _load(name: str, *parameters: int | Term) -> Kernel:
    versions = f"{bindings.__version__} {checked(driver.cuDriverGetVersion())}"
    key = kernel_cache.key(name, parameters, _SOURCES, f"{card().capability} {versions}")
    entry, _, cubin = kernel_cache.cached(key, lambda: _compile(name, parameters)).partition(b"\0")
    return Kernel(entry, cubin)


def _compile(name: str, parameters: tuple[int | Term, ...]) -> bytes:
    """The name of its entry point, a zero, and its cubin. Numba has seen the driver accept it."""
    from executor.video.engines.gpu import kernels

    compiled: Any
    (compiled,) = getattr(kernels, name)(*parameters).overloads.values()
    return b"%s\0%s" % (compiled.entry_name.encode(), compiled.library.get_cubin().code)
