"""Video work from Python. This module is the whole public Python surface."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from executor.protocol.video_keywords import read_target
from executor.protocol.video_spec import Fit
from executor.protocol.video_work import WorkError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

__all__ = ["Data", "Error", "open"]

Error = WorkError
Location = str | os.PathLike[str]


def open(output: Location) -> "Data":
    """The output of video work, in a folder or at a URL."""
    return Data(output)


class Data:
    """An output, open for reading."""

    def __init__(self, output: Location) -> None:
        from executor.video.output.reading import OutputReader

        self._reader = OutputReader(os.fspath(output))

    def __reduce__(self) -> tuple[type["Data"], tuple[str]]:
        """A data loader's processes each open it again."""
        return Data, (self._reader.location,)

    def __repr__(self) -> str:
        return f"video.open({self._reader.location!r})"

    @cached_property
    def frames(self) -> Any:
        """The frames table, as it was at the first use of this: a `pyarrow.Table`."""
        return self._reader.snapshot().frames()

    def pictures(
        self, rows: Any, size: Sequence[int] | None = None, *, fit: Fit | None = None
    ) -> "NDArray[np.uint8]":
        """RGB [n, height, width, 3], decoded from the recordings, in the order of `rows`.

        `rows` is a table or DataFrame with `recording` and `frame`. `size` is (width, height).
        `fit` is by default that of the output's tensors if they have this size, or else stretch.
        """
        from executor.video.retrieval.pictures import frames_of, pictures

        snapshot = self._reader.snapshot()
        target = read_target(size, fit, snapshot.settings("tensors"))
        return pictures(snapshot, frames_of(rows), target)
