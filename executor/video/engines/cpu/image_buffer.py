"""A batch of images in the host's memory, which is its user's to keep."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from executor.video.engines.rendering import Rendering


class CpuImageBuffer:
    def __init__(self, rendering: Rendering, capacity: int) -> None:
        self.capacity, self._count = capacity, 0
        self._images = np.empty((capacity, *rendering.shape), rendering.dtype)

    def extend(self, images: Any, indexes: Sequence[int]) -> None:
        for index in indexes:
            self._images[self._count] = images[index]
            self._count += 1

    def close(self) -> None:
        pass

    def lend(self, use: Callable[[Any], object]) -> object:
        return use(self._images[: self._count])
