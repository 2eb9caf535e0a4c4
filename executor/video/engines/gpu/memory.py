"""Streams, device memory that is allocated once and used for everything, and copies."""

import ctypes
import weakref
from typing import Any

import numpy as np
from cuda.bindings import driver
from numba import cuda
from numpy.typing import DTypeLike

from executor.protocol.video_work import UnusableGpuError


def new_stream() -> Any:
    """Numba's own streams take turns with the default stream, where a plugin's model may run."""
    cuda.current_context()  # which makes it current in this thread
    result = driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
    _check(result)
    stream = cuda.external_stream(int(result[1]))
    weakref.finalize(stream, driver.cuStreamDestroy, result[1]).atexit = False
    return stream


class Arena:
    """Bytes on the device. It only ever grows, so a long run's use of memory is flat."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._bytes: Any = None
        self._views: dict[DTypeLike, Any] = {}
        self.size = 0
        self.address = 0

    def reserve(self, size: int, keep: int = 0) -> None:
        """Have at least `size` bytes. If that moves them, only the first `keep` come along."""
        if size <= self.size:
            return
        larger = cuda.device_array(size, np.uint8, stream=self._stream)
        address = address_of(larger)
        if keep:
            copy_on_device(address, self.address, keep, int(self._stream.handle))
        self._stream.synchronize()  # queued work may still use the old bytes
        self._bytes, self.address, self.size = larger, address, size
        self._views.clear()

    def flat(self, dtype: DTypeLike) -> Any:
        """All of it, for a kernel. Making a device array costs as much as a launch."""
        if dtype not in self._views:
            self._views[dtype] = self.array(0, (self.size // np.dtype(dtype).itemsize,), dtype)
        return self._views[dtype]

    def array(self, offset: int, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        """It names no stream, so that nobody who is given it waits for later work on ours."""
        interface = {
            "version": 3,
            "typestr": np.dtype(dtype).str,
            "shape": shape,
            "data": (self.address + offset, False),
        }
        return cuda.from_cuda_array_interface(interface, owner=self._bytes)


def address_of(array: Any) -> int:
    return int(array.__cuda_array_interface__["data"][0])


# These call the driver directly: Numba's copies take several times as long to check their arrays.
# The one that is made for every picture only queues work, and keeps the GIL while it does, because
# passing the GIL to another lane and back costs more than the call.
_queue_copy = ctypes.PyDLL("libcuda.so.1").cuMemcpyDtoDAsync_v2
_queue_copy.argtypes = (ctypes.c_uint64, ctypes.c_uint64, ctypes.c_size_t, ctypes.c_void_p)


def copy_on_device(target: int, source: int, size: int, stream: int) -> None:
    if code := _queue_copy(target, source, size, stream):
        _check((driver.CUresult(code),))


def copy_to_host(target: int, source: int, size: int, stream: int) -> None:
    _check(driver.cuMemcpyDtoHAsync(target, source, size, stream))


def clear(target: int, size: int, stream: int) -> None:
    _check(driver.cuMemsetD8Async(target, 0, size, stream))


def _check(result: tuple[Any, ...]) -> None:
    if result[0]:
        raise UnusableGpuError(f"the GPU failed: {result[0].name}")
