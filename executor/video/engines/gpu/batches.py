"""Gathers pictures on the device, runs the kernels on them together, and brings the results back.

Everything is queued on the decoder's stream, which alone keeps it in order. The host waits only
for a batch's one copy back, and by then it has usually decoded the next.
"""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numba import cuda

from executor.video.engines.contract import SUMS, Layout, Picture, Results
from executor.video.engines.gpu import launches, memory
from executor.video.engines.gpu.faults import blamed_on_card
from executor.video.engines.gpu.kernels import PARTS
from executor.video.engines.gpu.launches import Packing, Renderer
from executor.video.engines.rendering import Rendering

_MOST_PICTURES = 32
_MOST_BYTES = 192 << 20  # on the device, for one engine
_SUMS_BYTES = SUMS * PARTS * 8
_ALIGNMENT = 256  # as CUDA aligns an allocation, which a plugin's own kernels may count on
_RENDERERS_KEPT = 32
# Numba's first launch of a cached kernel, and its list of memory to free, are not thread-safe.
_using_numba = threading.Lock()


def batch_size(layout: Layout, renderings: Sequence[Rendering]) -> int:
    packing = Packing(layout, bool(renderings))
    each = packing.pitch * packing.dtype.itemsize + _narrowed_bytes(packing, renderings)
    each += 2 * sum(rendering.image_bytes for rendering in renderings)
    return max(1, min(_MOST_PICTURES, _MOST_BYTES // each))


def _narrowed_bytes(packing: Packing, renderings: Sequence[Rendering]) -> int:
    return 2 * max((packing.narrowed_size(rendering) for rendering in renderings), default=0)


def _place(renderings: Sequence[Rendering], count: int) -> tuple[list[int], int, int]:
    """Where each rendering's images start, how many bytes go to the host, and how many there are.

    The sums come first and what stays on the device last, so that one copy takes the rest.
    """
    starts = [0] * len(renderings)
    end = to_host = count * _SUMS_BYTES
    for index, rendering in sorted(enumerate(renderings), key=lambda pair: not pair[1].to_host):
        starts[index] = -(-end // _ALIGNMENT) * _ALIGNMENT
        end = starts[index] + count * rendering.image_bytes
        if rendering.to_host:
            to_host = end
    return starts, to_host, end


class _Outputs:
    """One batch's results on the device, and pinned memory to copy them to without waiting."""

    def __init__(self, stream: Any) -> None:
        self.device = memory.Arena(stream)
        self.host = np.empty(0, np.uint8)
        self.arrived = cuda.event(timing=False)

    def reserve(self, renderings: Sequence[Rendering], count: int) -> None:
        _, to_host, size = _place(renderings, count)
        self.device.reserve(size)
        if to_host > self.host.size:
            self.host = cuda.pinned_array(to_host, np.uint8)

    def collect(self, renderings: Sequence[Rendering], count: int) -> Results:
        starts, _, _ = _place(renderings, count)
        on_host, on_device = [], []
        with blamed_on_card():
            self.arrived.synchronize()
            for rendering, start in zip(renderings, starts, strict=True):
                array = (start, (count, *rendering.shape), rendering.dtype)
                on_host.append(self._on_host(*array) if rendering.to_host else None)
                on_device.append(self.device.array(*array) if rendering.to_plugin else None)
        sums = self._on_host(0, (count, SUMS, PARTS), np.dtype(np.int64)).sum(axis=2)
        return Results(sums, on_host, on_device)

    def _on_host(self, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        return np.ndarray(shape, dtype, self.host, offset)


class Batches:
    def __init__(self, stream: Any) -> None:
        self._stream, self._handle = stream, int(stream.handle)
        self._pictures = memory.Arena(stream)
        self._narrowed = memory.Arena(stream)
        self._outputs, self._spare_outputs = _Outputs(stream), _Outputs(stream)
        self._renderer = lru_cache(_RENDERERS_KEPT)(partial(Renderer, stream=stream))
        self._previous: Layout | None = None  # of the picture whose luma starts `_pictures`
        # The open batch:
        self._count = 0
        self._packing = Packing(Layout(0, 0), with_chroma=False)
        self._renderings: Sequence[Rendering] = ()
        self._luma_bytes = self._picture_bytes = self._next_address = 0

    def forget_previous(self) -> None:
        self._previous = None

    def add(self, picture: Picture, renderings: Sequence[Rendering]) -> None:
        """Queue a copy of the picture, as the decoder is about to write over it."""
        if not self._count:
            with blamed_on_card(), _using_numba:
                self._begin(picture.layout, renderings)
        memory.copy_on_device(self._next_address, picture.pixels, self._picture_bytes, self._handle)
        self._next_address += self._picture_bytes
        self._count += 1

    def submit(self) -> Callable[[], Results]:
        outputs, count = self._outputs, self._count
        with blamed_on_card(), _using_numba:
            self._launch()
        self._outputs, self._spare_outputs = self._spare_outputs, outputs
        self._previous, self._count = self._packing.layout, 0
        return partial(outputs.collect, self._renderings, count)

    def _begin(self, layout: Layout, renderings: Sequence[Rendering]) -> None:
        if self._previous and self._previous.luma_format != layout.luma_format:
            self._previous = None
        packing = self._packing = Packing(layout, bool(renderings))
        self._renderings = renderings
        self._luma_bytes = packing.luma * packing.dtype.itemsize
        self._picture_bytes = packing.pitch * packing.dtype.itemsize
        most = batch_size(layout, renderings)
        self._pictures.reserve(
            self._luma_bytes + most * self._picture_bytes,
            keep=self._luma_bytes if self._previous else 0,
        )
        self._narrowed.reserve(most * _narrowed_bytes(packing, renderings))
        self._outputs.reserve(renderings, most)
        self._next_address = self._pictures.address + self._luma_bytes

    def _launch(self) -> None:
        packing, count, outputs, handle = self._packing, self._count, self._outputs, self._handle
        samples, results = self._pictures.flat(packing.dtype), outputs.device
        starts, to_host, _ = _place(self._renderings, count)

        memory.clear(results.address, count * _SUMS_BYTES, handle)
        known = self._previous is not None
        launches.measure(packing, samples, count, known, results.flat(np.int64), self._stream)
        for rendering, start in zip(self._renderings, starts, strict=True):
            renderer = self._renderer(rendering)
            images, first = results.flat(renderer.dtype), start // renderer.dtype.itemsize
            renderer.render(packing, samples, count, self._narrowed.flat(np.int16), images, first)
        last = self._next_address - self._picture_bytes
        memory.copy_on_device(self._pictures.address, last, self._luma_bytes, handle)
        memory.copy_to_host(outputs.host.ctypes.data, results.address, to_host, handle)
        outputs.arrived.record(self._stream)
