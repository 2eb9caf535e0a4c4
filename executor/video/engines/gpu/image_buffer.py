"""A batch of images that stays on the card, and is lent to another library with no copy."""

import weakref
from collections.abc import Callable, Sequence
from functools import cache
from itertools import groupby
from typing import Any

from executor.video.engines.gpu import cuda
from executor.video.engines.gpu.cuda import DeviceMemory, Event, Stream
from executor.video.engines.gpu.faults import blamed_on_card
from executor.video.engines.rendering import Rendering


class SpareMemory:
    """Allocating and freeing make the whole card wait, so a stream's buffers are used again."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._spares: list[DeviceMemory] = []

    def take(self, size: int) -> DeviceMemory:
        """From the stream's thread."""
        if fitting := [each for each in self._spares if each.size >= size]:
            self._spares.remove(memory := min(fitting, key=lambda each: each.size))
            return memory
        del self._spares[:1]  # so that there are never more than were in use at once
        return DeviceMemory(self.stream, size)

    def give_back(self, memory: DeviceMemory) -> None:
        """From any thread, once no work on the card uses it."""
        self._spares.append(memory)


class _Loan:
    """Every array over the memory refers to this, whichever library made it."""

    def __init__(self, memory: DeviceMemory) -> None:
        self._memory = memory


class GpuImageBuffer:
    def __init__(self, spares: SpareMemory, rendering: Rendering, capacity: int) -> None:
        self.capacity, self._count = capacity, 0
        self._spares, self._rendering = spares, rendering
        self._memory = spares.take(capacity * rendering.image_bytes)
        self._filled = Event()

    def extend(self, images: Any, indexes: Sequence[int]) -> None:
        """On the stream that made them, and so before it writes the batch after next over them."""
        size, source = self._rendering.image_bytes, images.__cuda_array_interface__["data"][0]
        for _, pairs in groupby(enumerate(indexes), lambda pair: pair[1] - pair[0]):
            run = [index for _, index in pairs]
            target = self._memory.address + self._count * size
            self._spares.stream.copy_on_device(target, source + run[0] * size, len(run) * size)
            self._count += len(run)

    def close(self) -> None:
        self._filled.record(self._spares.stream)

    def lend(self, use: Callable[[Any], object]) -> object:
        """The host waits on both sides of `use`, so that it may work on any stream."""
        self._filled.wait()
        loan = _Loan(self._memory)
        is_kept, images = weakref.ref(loan), self._array(loan)
        result = use(images)
        del loan, images
        cuda.wait_for_all_streams()
        if not is_kept():  # or else it is freed with the last array
            self._spares.give_back(self._memory)
        return result

    def _array(self, owner: _Loan) -> Any:
        array = on_device(self._rendering, self._memory.address, self._count, owner)
        return _array_type()(array.shape, array.strides, array.dtype, gpu_data=array.gpu_data)


def on_device(rendering: Rendering, address: int, count: int, owner: object) -> Any:
    """It names no stream, so that nobody who is given it waits for later work on ours."""
    interface = {
        "version": 3,
        "typestr": rendering.dtype.str,
        "shape": (count, *rendering.shape),
        "data": (address, False),
    }
    with blamed_on_card():
        from numba import cuda  # only a plugin pays for this

        return cuda.from_cuda_array_interface(interface, owner=owner)


@cache
def _array_type() -> type:
    """Numba's array, which has `__cuda_array_interface__`, with DLPack too."""
    from cuda.core.utils import StridedMemoryView
    from numba.cuda.cudadrv.devicearray import DeviceNDArray

    def view(array: Any) -> Any:
        return StridedMemoryView.from_cuda_array_interface(array, stream_ptr=-1)

    protocol = {
        "__dlpack__": lambda array, **options: view(array).__dlpack__(**options),
        "__dlpack_device__": lambda array: view(array).__dlpack_device__(),
    }
    return type("DeviceNDArray", (DeviceNDArray,), protocol)
