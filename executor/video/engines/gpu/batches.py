"""Gathers pictures on the device, runs the kernels on them together, and brings the results back.

Everything is queued on the decoder's stream, which alone keeps it in order. The host waits only
for a batch's one copy back, and by then it has usually decoded the next.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
from attrs import frozen

from executor.video.engines.contract import Picture, Request, Results, Sums
from executor.video.engines.gpu import launches
from executor.video.engines.gpu.cuda import DeviceMemory, Event, Stream, pinned_bytes
from executor.video.engines.gpu.faults import blamed_on_card
from executor.video.engines.gpu.geometry import PARTS
from executor.video.engines.gpu.image_buffer import on_device
from executor.video.engines.gpu.launches import Packing, Renderer
from executor.video.engines.grid import grid_of
from executor.video.engines.rendering import Rendering
from executor.video.engines.terms import Term
from executor.video.formats import Layout

_MOST_PICTURES = 32
_MOST_BYTES = 192 << 20  # on the device, for one decoder thread
_SUMS_BYTES = 2 * PARTS * 8
_ALIGNMENT = 256  # as CUDA aligns an allocation, which a plugin's own kernels may count on
_RENDERERS_KEPT = 32


def batch_size(layout: Layout, request: Request) -> int:
    packing = Packing(layout, bool(request.renderings))
    on_card = packing.pitch * layout.sample_bytes + _narrowed_bytes(packing, request)
    on_card += 2 * sum(rendering.image_bytes for rendering in request.renderings)
    on_host = sum(rendering.image_bytes for rendering in request.on_host) or 1
    return max(1, min(_MOST_PICTURES, _MOST_BYTES // on_card, request.batch_bytes // on_host))


def _narrowed_bytes(packing: Packing, request: Request) -> int:
    return max(map(packing.narrowed_bytes, request.renderings), default=0)


@frozen
class _Offsets:
    """Where a batch's results lie. What stays on the device is last, so one copy takes the rest."""

    sums: Mapping[Term, int]
    images: Mapping[Rendering, int]
    cells_shape: tuple[int, int, int]
    sums_end: int  # where the cells start
    host_end: int
    end: int

    @classmethod
    def of(cls, layout: Layout, request: Request, count: int) -> "_Offsets":
        sums = {term: index * count * _SUMS_BYTES for index, term in enumerate(request.terms)}
        sums_end, grid = len(sums) * count * _SUMS_BYTES, grid_of(layout)
        grids = count if request.cells else 0
        end = host_end = sums_end + grids * grid.bytes_each
        images = {}
        for rendering in request.renderings:
            images[rendering] = -(-end // _ALIGNMENT) * _ALIGNMENT
            end = images[rendering] + count * rendering.image_bytes
            if rendering in request.on_host:
                host_end = end
        return cls(sums, images, (grids, *grid.shape), sums_end, host_end, end)


class _Outputs:
    """One batch's results on the device, and pinned memory to copy them to."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self.device = DeviceMemory(stream, 0)
        self.host = np.empty(0, np.uint8)
        self.arrived = Event()

    def reserve(self, offsets: _Offsets) -> None:
        if offsets.end > self.device.size:
            self.device = DeviceMemory(self._stream, offsets.end)
        if offsets.host_end > self.host.size:
            self.host = pinned_bytes(self._stream, offsets.host_end)

    def collect(self, request: Request, offsets: _Offsets, count: int) -> Results:
        self.arrived.wait()
        parts = np.ndarray((len(request.terms), count, 2, PARTS), np.int64, self.host)
        totals = parts.sum(axis=3).transpose(0, 2, 1)
        on_host: dict[Rendering, Any] = {
            each: np.ndarray((count, *each.shape), each.dtype, self.host, offsets.images[each])
            for each in request.on_host
        }
        return Results(
            {term: Sums(*total) for term, total in zip(request.terms, totals, strict=True)},
            on_host,
            {
                each: on_device(
                    each, self.device.address + offsets.images[each], count, self.device
                )
                for each in request.on_device
            },
            np.ndarray(offsets.cells_shape, np.int16, self.host, offsets.sums_end),
        )


class Batches:
    """Its memory only ever grows, so a long run's use of it is flat."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._pictures = self._narrowed = DeviceMemory(stream, 0)
        self._outputs, self._spare_outputs = _Outputs(stream), _Outputs(stream)
        self._renderer = lru_cache(_RENDERERS_KEPT)(partial(Renderer, stream))
        self._previous: Layout | None = None  # of the picture whose luma starts `_pictures`
        # The open batch:
        self._count = 0
        self._packing = Packing(Layout(0, 0), with_chroma=False)
        self._request = Request()
        self._luma_bytes = self._picture_bytes = self._next_address = 0

    def forget_previous(self) -> None:
        self._previous = None

    def add(self, picture: Picture, request: Request) -> None:
        """Queue a copy of the picture, as the decoder is about to write over it."""
        if not self._count:
            if request is not self._request or picture.layout != self._packing.layout:
                self._prepare(picture.layout, request)
            self._next_address = self._pictures.address + self._luma_bytes
        self._stream.copy_on_device(self._next_address, picture.pixels, self._picture_bytes)
        self._next_address += self._picture_bytes
        self._count += 1

    def submit(self) -> Callable[[], Results]:
        request, count, outputs = self._request, self._count, self._outputs
        layout = self._packing.layout
        offsets = _Offsets.of(layout, request, count)
        if offsets.end > outputs.device.size or offsets.host_end > outputs.host.size:
            outputs.reserve(_Offsets.of(layout, request, batch_size(layout, request)))
        with blamed_on_card():
            self._launch(offsets)
        self._outputs, self._spare_outputs = self._spare_outputs, outputs
        self._previous, self._count = layout, 0
        return partial(outputs.collect, request, offsets, count)

    def _prepare(self, layout: Layout, request: Request) -> None:
        if self._previous and self._previous.luma_format != layout.luma_format:
            self._previous = None
        packing = self._packing = Packing(layout, bool(request.renderings))
        self._request = request
        self._luma_bytes = packing.luma * layout.sample_bytes
        self._picture_bytes = packing.pitch * layout.sample_bytes
        most = batch_size(layout, request)
        if (size := self._luma_bytes + most * self._picture_bytes) > self._pictures.size:
            larger = DeviceMemory(self._stream, size)
            if self._previous:
                self._stream.copy_on_device(
                    larger.address, self._pictures.address, self._luma_bytes
                )
            self._pictures = larger
        if (size := most * _narrowed_bytes(packing, request)) > self._narrowed.size:
            self._narrowed = DeviceMemory(self._stream, size)

    def _launch(self, offsets: _Offsets) -> None:
        stream, outputs = self._stream, self._outputs
        samples, results = self._pictures.address, outputs.device.address
        pictures = (self._packing, samples, self._count)
        if offsets.sums:
            stream.clear(results, offsets.sums_end)
        for term, offset in offsets.sums.items():
            launches.sum_term(stream, term, *pictures, self._previous is not None, results + offset)
        if self._request.cells:
            launches.average_cells(stream, *pictures, results + offsets.sums_end)
        for rendering, offset in offsets.images.items():
            self._renderer(rendering).render(*pictures, self._narrowed.address, results + offset)
        stream.copy_on_device(samples, self._next_address - self._picture_bytes, self._luma_bytes)
        if offsets.host_end:
            stream.copy_to_host(outputs.host.ctypes.data, results, offsets.host_end)
        outputs.arrived.record(stream)
