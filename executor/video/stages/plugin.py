"""Calls the user's function on each batch of RGB frames, and checks the columns that it returns."""

import hashlib
import inspect
import sys
import threading
import traceback
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

import numpy as np
from attrs import evolve
from numpy.typing import NDArray

from executor.protocol.video_work import WorkError
from executor.video.demux.recording import BadRecordingError
from executor.video.engines.contract import Request
from executor.video.engines.rendering import Rendering
from executor.video.formats import Layout
from executor.video.output.model.settings import PLUGIN
from executor.video.output.tables import Columns
from executor.video.sources.storage import cause
from executor.video.stages.images import ImageStage, tensor_rendering
from executor.video.stages.stage import Batch, Piece, Stage


class PluginColumns(ImageStage):
    part = PLUGIN

    @classmethod
    def for_piece(cls, piece: Piece) -> Sequence[Stage]:
        parts = [part for part in piece.unit.input.parts if part.startswith(PLUGIN)]
        return [cls(piece, part, is_last=part == parts[-1]) for part in parts]

    def __init__(self, piece: Piece, part: str, *, is_last: bool) -> None:
        super().__init__(piece)
        self.part, self._is_last = part, is_last

    def plan(self, layout: Layout) -> Rendering:
        """A plugin may write to its images, so only the last shares them with other stages."""
        piece = self.piece
        tensors = piece.unit.input.parts[self.part]["tensors"] and piece.spec.tensors
        shared = tensor_rendering(piece, layout, tensors or None)
        return shared if self._is_last else _own(shared, self.part)

    def request(self, layout: Layout) -> Request:
        return Request(on_device=(self.rendering(layout),))

    def add(self, batch: Batch) -> Columns:
        images = batch.results.on_device[self.rendering(batch.layout)]
        return self.piece.plugins[self.part](images, len(batch.frames))


@lru_cache(maxsize=32)
def _own(rendering: Rendering, part: str) -> Rendering:
    return evolve(rendering)


class Plugin:
    """Is loaded once in a process."""

    def __init__(self, name: str, own_columns: Collection[str]) -> None:
        self._name, self._own_columns = name, own_columns
        self._lock = threading.Lock()  # so that the function need not be thread-safe
        self._columns: dict[str, str] | None = None
        sys.path.append(str(Path.cwd()))
        try:
            self._function = resolve_name(name)
        except (Exception, SystemExit) as error:
            raise WorkError(f"cannot load the plugin {name}: {_described(error)}") from error
        if not callable(self._function):
            raise WorkError(f"the plugin {name} is not a function")
        self.code = _code_digest(
            sys.modules[name.partition(":")[0]], inspect.getmodule(self._function)
        )

    def __call__(self, frames: Any, count: int) -> dict[str, NDArray[Any]]:
        with self._lock:
            try:
                returned = self._function(frames)
            except (Exception, SystemExit) as error:
                where = traceback.extract_tb(error.__traceback__)[-1]
                raise BadRecordingError(
                    f"the plugin raised {_described(error)}"
                    f" ({Path(where.filename).name}, line {where.lineno})"
                ) from error
            if not isinstance(returned, Mapping):
                raise self._fault(f"a {type(returned).__name__}, not a dict of columns")
            columns = {name: self._column(name, each, count) for name, each in returned.items()}
            kinds = {name: _kind(values) for name, values in columns.items()}
            if self._columns is None:
                self._columns = kinds
            if kinds != self._columns:
                raise self._fault(f"the columns {kinds} after {self._columns}")
            return {name: columns[name] for name in self._columns}

    def _column(self, name: object, values: Any, count: int) -> NDArray[Any]:
        if not isinstance(name, str) or not name or name.lower() in self._own_columns:
            raise self._fault(f"a column named {name!r}, which cannot be added to the table")
        try:
            column = np.array(_on_host(values))  # a copy, as the function may reuse its buffers
        except Exception as error:
            raise self._fault(f"a column {name} that is no array: {cause(error)}") from error
        if column.dtype.kind not in "biufU" or column.ndim not in (1, 2) or not column.size:
            raise self._fault(f"a column {name} that is not of numbers, booleans, text or vectors")
        if len(column) != count:
            raise self._fault(f"{len(column)} values of {name} for {count} frames")
        return column.astype(np.float32) if column.dtype == np.float16 else column

    def _fault(self, what: str) -> WorkError:
        return WorkError(f"the plugin {self._name} returned {what}")


def _code_digest(*modules: ModuleType | None) -> str:
    """Of the module that is named, and of the one that it takes the function from."""
    code = hashlib.sha256()
    for module in dict.fromkeys(filter(None, modules)):
        with suppress(OSError, TypeError):  # it has no file of its own
            code.update(Path(inspect.getfile(module)).read_bytes())
    return code.hexdigest()[:12]


def _on_host(values: Any) -> Any:
    if hasattr(values, "detach"):  # PyTorch
        return values.detach().cpu().numpy()
    if hasattr(values, "copy_to_host"):  # Numba
        return values.copy_to_host()
    if hasattr(values, "__cuda_array_interface__"):
        from numba import cuda

        return cuda.as_cuda_array(values).copy_to_host()
    return values


def _kind(values: NDArray[Any]) -> str:
    name = "text" if values.dtype.kind == "U" else values.dtype.name
    return name + "".join(f"[{length}]" for length in values.shape[1:])


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {cause(error)}"
