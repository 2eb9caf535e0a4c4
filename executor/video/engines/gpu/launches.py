"""How the kernels are launched for one batch: their grids, and the tables that they follow."""

from math import prod

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from executor.video.engines.gpu.cuda import Stream
from executor.video.engines.gpu.geometry import STRIP_ROWS
from executor.video.engines.gpu.native import kernel
from executor.video.engines.grid import grid_of
from executor.video.engines.rendering import Rendering, Taps
from executor.video.engines.terms import Term
from executor.video.formats import Layout


@frozen
class Packing:
    """Where pictures lie in a batch's memory, in samples.

    First comes the luma of the picture before the batch. The pictures follow it, with their chroma
    only if something will be rendered.
    """

    layout: Layout
    with_chroma: bool

    @property
    def luma(self) -> int:
        return self.layout.width * self.layout.height

    @property
    def pitch(self) -> int:
        chroma = 2 * self.luma >> sum(self.layout.chroma_shift)
        return self.luma + chroma if self.with_chroma else self.luma

    @property
    def planes(self) -> int:
        """Subsampled U and V are interleaved in one plane, as wide as Y's."""
        return 2 if self.layout.chroma_shift[0] else 3

    def for_kernels(self) -> tuple[int, ...]:
        layout = self.layout
        shift = 8 * layout.sample_bytes - layout.depth
        return self.luma, self.pitch, layout.width, layout.height, shift

    def narrowed_bytes(self, rendering: Rendering) -> int:
        """Of one picture between the two passes of resizing."""
        return 2 * len(rendering.luma_down.first) * self.planes * self.layout.width


def sum_term(
    stream: Stream, term: Term, packing: Packing, samples: int, count: int, known: bool, sums: int
) -> None:
    layout = packing.layout
    threads = (layout.width, -(-layout.height // STRIP_ROWS), count)
    kernel("sum_term", layout.sample_bytes, term).launch(
        stream, threads, samples, sums, *packing.for_kernels(), layout.scale, known
    )


def average_cells(stream: Stream, packing: Packing, samples: int, count: int, cells: int) -> None:
    grid = grid_of(packing.layout)
    kernel("average_cells", packing.layout.sample_bytes).launch(
        stream,
        (grid.columns, grid.rows, count),
        *(samples, cells, *packing.for_kernels(), grid.side, grid.columns, grid.shift),
    )


class Renderer:
    """One rendering's tables on the device."""

    def __init__(self, stream: Stream, rendering: Rendering) -> None:
        self._stream, self._rendering = stream, rendering
        self._down = _Filters(stream, rendering.luma_down, rendering.chroma_down)
        self._across = _Filters(stream, rendering.luma_across, rendering.chroma_across)
        self._colour, self._levels = map(stream.upload, (rendering.colour, rendering.levels))
        self._blank = None if rendering.blank is None else stream.upload(rendering.blank)

    def render(
        self, packing: Packing, samples: int, count: int, narrowed: int, images: int
    ) -> None:
        rendering, stream = self._rendering, self._stream
        width, planes = packing.layout.width, packing.planes
        rows, columns = len(rendering.luma_down.first), len(rendering.luma_across.first)
        if blank := self._blank:
            kernel("repeat").launch(
                stream, (blank.size, 1, count), blank.address, images, blank.size
            )
        kernel("resize_down", packing.layout.sample_bytes).launch(
            stream,
            (planes * width, rows, count),
            *(samples, narrowed, *self._down.arguments, *packing.for_kernels(), planes),
        )
        steps = (rendering.row_step, rendering.column_step, rendering.channel_step)
        kernel("resize_across_to_rgb", rendering.dtype.itemsize).launch(
            stream,
            (columns, rows, count),
            *(narrowed, images, self._levels.address, self._colour.address),
            *(*self._across.arguments, columns, width, planes),
            *(rendering.offset, prod(rendering.shape), *steps),
        )


class _Filters:
    """The taps of luma and chroma along one axis."""

    def __init__(self, stream: Stream, luma: Taps, chroma: Taps) -> None:
        self._tables = [stream.upload(_table(each)) for each in (luma, chroma)]
        counts = (each.weights.shape[1] for each in (luma, chroma))
        self.arguments = (*(each.address for each in self._tables), *counts)


def _table(taps: Taps) -> NDArray[np.int32]:
    """With a column for each output, so that neighbouring threads read neighbouring weights."""
    return np.vstack([taps.first, taps.weights.T], dtype=np.int32)
