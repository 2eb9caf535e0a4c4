"""How the kernels are launched for one batch: their grids, and the tables that they follow."""

from math import prod
from typing import Any

import numpy as np
from attrs import frozen
from numba import cuda
from numpy.typing import NDArray

from executor.video.engines.contract import Layout
from executor.video.engines.gpu import kernels
from executor.video.engines.rendering import Rendering, Taps


@frozen
class Packing:
    """Where pictures lie in a batch's memory, in samples.

    First comes the luma of the picture before the batch. The pictures follow it, with their chroma
    only if something will be rendered.
    """

    layout: Layout
    with_chroma: bool

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"u{self.layout.sample_bytes}")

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
        shift = 8 * self.dtype.itemsize - layout.depth
        return self.luma, self.pitch, layout.width, layout.height, shift

    def narrowed_size(self, rendering: Rendering) -> int:
        """How many int16 values one picture has between the two passes of resizing."""
        return len(rendering.luma_down.first) * self.planes * self.layout.width


def measure(
    packing: Packing, samples: Any, count: int, known: bool, sums: Any, stream: Any
) -> None:
    strips = -(-packing.layout.height // kernels.STRIP_ROWS)
    launch = _over(kernels.measure, packing.layout.width, strips, count, stream)
    launch(samples, *packing.for_kernels(), int(known), sums)


class Renderer:
    """One rendering's tables on the device."""

    def __init__(self, rendering: Rendering, stream: Any) -> None:
        def upload(array: NDArray[Any]) -> Any:
            return cuda.to_device(np.ascontiguousarray(array), stream=stream)

        self.rendering = rendering
        self.dtype = np.dtype(f"u{rendering.dtype.itemsize}")  # floats are looked up, as bits
        self._stream = stream
        self._down = upload(_table(rendering.luma_down)), upload(_table(rendering.chroma_down))
        self._across = (
            upload(_table(rendering.luma_across)),
            upload(_table(rendering.chroma_across)),
        )
        self._colour = upload(rendering.colour)
        self._levels = upload(rendering.levels.view(self.dtype))
        blank = rendering.blank
        self._blank = None if blank is None else upload(blank.view(self.dtype).ravel())

    def render(
        self, packing: Packing, samples: Any, count: int, narrowed: Any, images: Any, first: int
    ) -> None:
        """Put `count` images in `images`, from its element `first`."""
        rendering, stream = self.rendering, self._stream
        width, planes, size = packing.layout.width, packing.planes, prod(rendering.shape)
        rows, columns = len(rendering.luma_down.first), len(rendering.luma_across.first)
        if self._blank is not None:
            _over(kernels.repeat, size, 1, count, stream)(self._blank, images, first)
        _over(kernels.resize_down, planes * width, rows, count, stream)(
            samples, *packing.for_kernels(), planes, *self._down, narrowed
        )
        steps = (size, rendering.row_step, rendering.column_step, rendering.channel_step)
        _over(kernels.resize_across_to_rgb, columns, rows, count, stream)(
            *(narrowed, width, planes, *self._across, self._colour, self._levels),
            *(images, first + rendering.offset, steps),
        )


def _table(taps: Taps) -> NDArray[np.int32]:
    """With a column for each output, so that neighbouring threads read neighbouring weights."""
    return np.vstack([taps.first, taps.weights.T], dtype=np.int32)


def _over(kernel: Any, across: int, down: int, pictures: int, stream: Any) -> Any:
    return kernel[(-(-across // kernels.BLOCK), down, pictures), (kernels.BLOCK, 1, 1), stream]
