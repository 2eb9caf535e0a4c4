"""Runs the kernels on each picture while it is still in the cache, and gathers the results."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from executor.video.engines.contract import Picture, Request, Results, Sums
from executor.video.engines.cpu.geometry import BAND, LANES
from executor.video.engines.cpu.native import kernel
from executor.video.engines.grid import grid_of
from executor.video.engines.rendering import Rendering, Taps
from executor.video.formats import Layout

_MOST_BYTES = 4 << 20
_SUMS_BYTES = 2 * 8


def batch_size(request: Request) -> int:
    size = sum(each.image_bytes for each in request.renderings)
    return max(1, min(request.wanted_every, min(_MOST_BYTES, request.batch_bytes) // max(size, 1)))


class Batches:
    def __init__(self) -> None:
        self._previous: tuple[Layout, Any] | None = None  # and its Y plane
        self._painters: dict[Rendering, _Painter] = {}
        self._open: _Batch | None = None

    def forget_previous(self) -> None:
        self._previous = None

    def add(self, picture: Picture, request: Request) -> None:
        layout, planes = picture.layout, picture.pixels.planes
        if self._open is None:
            self._open = _Batch(layout, request)
            self._painters = {
                each: self._painters.get(each) or _Painter(layout, each)
                for each in request.renderings
            }
        batch, luma = self._open, planes[0]
        previous = luma
        if self._previous is not None and self._previous[0].luma_format == layout.luma_format:
            previous = self._previous[1]
        arguments = (
            *(luma.buffer_ptr, luma.line_size, previous.buffer_ptr, previous.line_size),
            *(layout.width, layout.height, layout.scale),
        )
        for sum_term, sums_at in batch.kernels:
            sum_term(*arguments, sums_at + batch.count * _SUMS_BYTES)
        if request.cells:
            batch.average_cells(luma.buffer_ptr, luma.line_size)
        for rendering, images in batch.images.items():
            self._painters[rendering].paint(planes, images[batch.count])
        self._previous = (layout, luma)
        batch.count += 1

    def submit(self) -> Callable[[], Results]:
        batch, self._open = self._open, None
        assert batch is not None
        return batch.results


class _Batch:
    def __init__(self, layout: Layout, request: Request) -> None:
        self.count, size = 0, batch_size(request)
        self._sums = {term: np.empty((size, 2), np.int64) for term in request.terms}
        self.kernels = [
            (kernel("sum_term", layout.sample_bytes, term), sums.ctypes.data)
            for term, sums in self._sums.items()
        ]
        self.images = {
            each: np.empty((size, *each.shape), each.dtype) for each in request.renderings
        }
        grid = self._grid = grid_of(layout)
        self._cells = np.empty((size if request.cells else 0, *grid.shape), np.int16)
        self._cells_at = self._cells.ctypes.data
        self._average = kernel("average_cells", layout.sample_bytes) if request.cells else None
        self._geometry = (layout.width, layout.height, grid.side, grid.shift)

    def average_cells(self, plane: int, stride: int) -> None:
        assert self._average is not None
        out = self._cells_at + self.count * self._grid.bytes_each
        self._average(plane, stride, *self._geometry, out)

    def results(self) -> Results:
        sums = {term: Sums(*each[: self.count].T) for term, each in self._sums.items()}
        images = {rendering: each[: self.count] for rendering, each in self.images.items()}
        return Results(sums, images, images, self._cells[: self.count])


def _from_even_samples(taps: Taps) -> Taps:
    odd = taps.first % 2 == 1
    weights = np.pad(taps.weights, ((0, 0), (0, 1)))
    weights[odd] = np.roll(weights[odd], 1, axis=1)
    return Taps(taps.first & ~1, weights if weights[:, -1].any() else weights[:, :-1])


class _Painter:
    """One rendering's buffers and kernel arguments, worked out once."""

    def __init__(self, layout: Layout, rendering: Rendering) -> None:
        self._rendering = rendering
        self._arrays: list[NDArray[Any]] = []  # whatever the addresses point into
        self._resize = kernel("resize", layout.sample_bytes)
        self._paint = kernel("paint", rendering.dtype.itemsize)
        rows, columns = len(rendering.luma_down.first), len(rendering.luma_across.first)
        resized = np.zeros((3, -(-rows // BAND), columns, BAND), np.int16)
        scratch = np.zeros((2 * BAND, (layout.width // LANES + 2) * LANES), np.int16)
        luma = (layout.width, rendering.luma_down, rendering.luma_across)
        chroma_width = -(-layout.width >> layout.chroma_shift[0])
        chroma = (chroma_width, rendering.chroma_down, rendering.chroma_across)
        self._resize_arguments = [
            (
                *(self._address(out), layout.depth, width),
                *(self._address(scratch), scratch.strides[0]),
                *self._taps(down),
                *self._taps(_from_even_samples(across)),
            )
            for out, (width, down, across) in zip(resized, (luma, chroma, chroma), strict=True)
        ]
        self._paint_arguments = (
            *(self._address(resized), rows, columns),
            *(self._address(rendering.colour), self._address(rendering.levels)),
            *(rendering.row_step, rendering.column_step, rendering.channel_step),
        )

    def _address(self, array: NDArray[Any]) -> int:
        self._arrays.append(np.ascontiguousarray(array))
        return self._arrays[-1].ctypes.data

    def _taps(self, taps: Taps) -> tuple[int, int, int, int]:
        outputs, count = taps.weights.shape
        in_pairs = np.pad(taps.weights, ((0, 0), (0, count % 2)))
        return outputs, count, self._address(taps.first), self._address(in_pairs)

    def paint(self, planes: Sequence[Any], image: NDArray[Any]) -> None:
        for plane, arguments in zip(planes[:3], self._resize_arguments, strict=True):
            self._resize(plane.buffer_ptr, plane.line_size, *arguments)
        if self._rendering.blank is not None:
            image[...] = self._rendering.blank
        start = image.ctypes.data + self._rendering.offset * image.itemsize
        self._paint(start, *self._paint_arguments)
