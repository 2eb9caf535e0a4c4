"""Video work from Python. This module is the whole public Python surface."""

import math
import numbers
import os
import warnings
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from executor.protocol.video_keywords import in_keywords, read_keywords, read_target
from executor.protocol.video_spec import Fit, anchored
from executor.protocol.video_work import Summary, WorkError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

__all__ = ["Data", "Error", "open", "process"]

Error = WorkError
Location = str | os.PathLike[str]


def process(
    inputs: Location | Iterable[Location],
    output: Location,
    *,
    device: Literal["auto", "gpu", "cpu"] = "auto",
    cpus: float | None = None,
    mem: float | None = None,
    **settings: Any,
) -> Summary:
    """Do what `framework frames` does. `settings` are the keys of `video`, in snake case.

    `plugin` may also be a function or a class. A recording that fails gives a warning, and
    Error is raised if all do.
    """
    from executor.video.worker.alone import run_interruptibly
    from executor.video.worker.live_plugins import named

    if device not in ("auto", "gpu", "cpu"):
        raise Error(f"device must be auto, gpu or cpu, not {device!r}")
    for name, value in (("cpus", cpus), ("mem", mem)):
        if not (value is None or (isinstance(value, numbers.Real) and 0 < value < math.inf)):
            raise Error(f"{name} must be a number above 0, not {value!r}")
    plugin, code = named(settings.pop("plugin", None))
    inputs = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    spec = read_keywords({"inputs": inputs, "output": output, "plugin": plugin, **settings})
    try:
        summary = run_interruptibly(
            anchored(spec, Path.cwd()),
            device=device,
            cpus=cpus,
            mem=mem,
            code=code,
            warn=lambda text: warnings.warn(in_keywords(text), stacklevel=4),
        )
    except WorkError as error:
        error.args = (in_keywords(str(error)),)
        raise
    if summary.failed:
        first = summary.failures[0]
        text = (
            f"{summary.failed} of {summary.recordings} recording(s) failed,"
            f" such as {first.recording}: {first.cause}"
        )
        if summary.failed >= summary.recordings:
            raise Error(text)
        warnings.warn(text, stacklevel=2)
    return summary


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
        table, loss = self._reader.read(lambda now: (now.frames(), now.loss))
        if loss:
            warnings.warn(loss, stacklevel=3)
        return table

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
