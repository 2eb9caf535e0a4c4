"""CUDA's driver, as far as the engine needs it: a context, streams, memory and copies."""

import ctypes
import weakref
from functools import cache
from typing import Any

import numpy as np
from attrs import frozen
from cuda.bindings import driver
from numpy.typing import NDArray

from executor.protocol.video_work import UnusableGpuError

# numba-cuda 0.30 names this, which NumPy 2.5 has removed. A plugin's kernels need it too.
vars(np).setdefault("row_stack", np.vstack)


def checked(returned: tuple[Any, ...]) -> Any:
    """What a driver call gave beside its status, if anything."""
    if returned[0]:
        raise UnusableGpuError(f"the GPU failed: {returned[0].name}")
    return returned[-1]


@frozen
class CudaCard:
    name: str
    capability: tuple[int, int]
    context: int


@cache
def card() -> CudaCard:
    """The first that CUDA shows. Its context is the primary one, which a plugin's libraries use."""
    checked(driver.cuInit(0))
    device = checked(driver.cuDeviceGet(0))
    # By default a thread spins while it waits for the card, and takes a whole core.
    checked(
        driver.cuDevicePrimaryCtxSetFlags(device, driver.CUctx_flags.CU_CTX_SCHED_BLOCKING_SYNC)
    )
    attribute = driver.CUdevice_attribute
    major, minor = (
        checked(driver.cuDeviceGetAttribute(each, device))
        for each in (
            attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        )
    )
    name = checked(driver.cuDeviceGetName(256, device)).partition(b"\0")[0].decode()
    return CudaCard(name, (major, minor), int(checked(driver.cuDevicePrimaryCtxRetain(device))))


def use_card() -> int:
    """Make its context the calling thread's, and return that."""
    checked(driver.cuCtxSetCurrent(card().context))
    return card().context


def wait_for_all_streams() -> None:
    """For the work that is queued now, whoever queued it. The thread's context stays as it was."""
    checked(driver.cuCtxPushCurrent(card().context))
    try:
        checked(driver.cuCtxSynchronize())
    finally:
        driver.cuCtxPopCurrent()


# The copy that is made for every picture only queues work. It keeps the GIL while it does, because
# passing the GIL to another thread and back costs more than the call.
_queue_copy = ctypes.PyDLL("libcuda.so.1").cuMemcpyDtoDAsync_v2
_queue_copy.argtypes = (ctypes.c_uint64, ctypes.c_uint64, ctypes.c_size_t, ctypes.c_void_p)


class Stream:
    """It does not take turns with the default stream, where a plugin's model may run."""

    def __init__(self) -> None:
        self.context = use_card()
        flags = driver.CUstream_flags.CU_STREAM_NON_BLOCKING
        self.handle = int(checked(driver.cuStreamCreate(flags)))
        _when_unused(self, driver.cuStreamDestroy, self.handle)

    def synchronize(self) -> None:
        checked(driver.cuStreamSynchronize(self.handle))

    def copy_on_device(self, target: int, source: int, size: int) -> None:
        if code := _queue_copy(target, source, size, self.handle):
            checked((driver.CUresult(code),))

    def copy_to_host(self, target: int, source: int, size: int) -> None:
        checked(driver.cuMemcpyDtoHAsync(target, source, size, self.handle))

    def clear(self, target: int, size: int) -> None:
        checked(driver.cuMemsetD8Async(target, 0, size, self.handle))

    def upload(self, array: NDArray[Any]) -> "DeviceMemory":
        array, memory = np.ascontiguousarray(array), DeviceMemory(self, array.nbytes)
        checked(
            driver.cuMemcpyHtoDAsync(memory.address, array.ctypes.data, array.nbytes, self.handle)
        )
        self.synchronize()  # before `array` goes
        return memory


class Event:
    def __init__(self) -> None:
        flags = driver.CUevent_flags  # waiting spins without the first, whatever the context says
        blocking = flags.CU_EVENT_BLOCKING_SYNC | flags.CU_EVENT_DISABLE_TIMING
        self._handle = checked(driver.cuEventCreate(blocking))
        _when_unused(self, driver.cuEventDestroy, self._handle)

    def record(self, stream: Stream) -> None:
        checked(driver.cuEventRecord(self._handle, stream.handle))

    def wait(self) -> None:
        checked(driver.cuEventSynchronize(self._handle))


class DeviceMemory:
    """For work on one stream."""

    def __init__(self, stream: Stream, size: int) -> None:
        self.size, self.address = size, 0
        if size:
            self.address = int(checked(driver.cuMemAlloc(size)))
            _when_unused(self, _free, driver.cuMemFree, self.address, stream)


def pinned_bytes(stream: Stream, size: int) -> NDArray[np.uint8]:
    """Host memory that the stream can copy to without making anyone wait."""
    address = checked(driver.cuMemHostAlloc(size, 0))
    block = (ctypes.c_uint8 * size).from_address(address)
    _when_unused(block, _free, driver.cuMemFreeHost, address, stream)
    return np.ctypeslib.as_array(block)


def _free(release: Any, address: int, stream: Stream) -> None:
    driver.cuStreamSynchronize(stream.handle)  # queued work may still use it
    release(address)


def _when_unused(owner: object, release: Any, *arguments: object) -> None:
    weakref.finalize(owner, _in_context, release, *arguments).atexit = False


def _in_context(release: Any, *arguments: object) -> None:
    """Any thread may collect the garbage. A failure is not worth reporting: the card has gone."""
    driver.cuCtxPushCurrent(card().context)
    release(*arguments)
    driver.cuCtxPopCurrent()
