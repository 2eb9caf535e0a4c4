"""Turns what a plugin returns into Arrow columns that Parquet can store."""

import io
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from executor.protocol.video_work import WorkError
from executor.video.output import tables
from executor.video.output.model.format_1 import stored_names
from executor.video.output.widening import wider
from executor.video.sources.storage import cause


class Returned:
    """One plugin's columns. Their names are those of its first call, and their types only widen."""

    def __init__(self, plugin: str, own_columns: Collection[str], givers: dict[str, str]) -> None:
        """`givers` is shared by all plugins, and says which of them gives each column."""
        self._plugin, self._own_columns, self._givers = plugin, own_columns, givers
        self._types: dict[str, Any] | None = None

    def columns(self, returned: Any, count: int) -> dict[str, Any]:
        """Copies, as the plugin may reuse its buffers."""
        if isinstance(returned, pa.Table | pa.RecordBatch):
            returned = dict(zip(returned.column_names, returned.columns, strict=True))
        if not (isinstance(returned, Mapping) or hasattr(returned, "iloc")):
            what = "nothing" if returned is None else f"one {type(returned).__name__}"
            raise self._fault(f'{what}, not a dict of columns such as {{"score": values}}')
        columns = {name: self._column(name, values, count) for name, values in returned.items()}
        columns = dict(zip(stored_names(columns), columns.values(), strict=True))
        if self._types is None:
            for name in columns:
                self.claim(name)
            self._types = dict.fromkeys(columns, pa.null())
        if columns.keys() != self._types.keys():
            raise self._fault(f"the columns {list(columns)} after {list(self._types)}")
        for name, before in self._types.items():
            found = columns[name].type
            if (both := wider(before, found)) is None:
                raise self._fault(f"the column {name} as {found} after {before}")
            self._types[name] = both
        return {name: columns[name] for name in self._types}

    def claim(self, name: object) -> None:
        """Names are compared in lower case, as DuckDB does."""
        if not isinstance(name, str) or not name:
            raise self._fault(f"a column named {name!r}, and a name must be some text")
        if name.lower() in self._own_columns:
            raise self._fault(f"a column named {name!r}, and the table has its own {name.lower()}")
        if other := self._givers.get(name.lower()):
            raise WorkError(f"the plugin {other} and the plugin {self._plugin} both give {name}")
        self._givers[name.lower()] = self._plugin

    def _column(self, name: object, values: Any, count: int) -> Any:
        try:
            column = _array(_on_host(values))
            if (stored := _as_stored(column.type)) != column.type:
                column = column.cast(stored)
        except Exception as error:
            raise self._fault(f"a column {name} that cannot be stored: {cause(error)}") from error
        if len(column) != count:
            raise self._fault(f"{len(column)} values of {name} for {count} frames")
        return column

    def _fault(self, what: str) -> WorkError:
        return WorkError(f"the plugin {self._plugin} returned {what}")


def _array(values: Any) -> Any:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return pa.concat_arrays(getattr(values, "chunks", [values]))
    if isinstance(values, str | bytes | Mapping | set) or not np.iterable(values):
        raise TypeError(f"it is one {type(values).__name__}, and not a value for each frame")
    if hasattr(values, "iloc"):  # pandas
        return _array(pa.array(values))
    if hasattr(values, "__array__"):
        values = np.asanyarray(values)
    else:
        values = [_on_host(each) for each in values]
        if (kinds := set(map(type, values))) in ({bool}, {int}, {float}, {str}):
            values = np.array(values, kinds.pop())  # which spares Arrow's import of pandas
    if isinstance(values, np.ndarray) and values.dtype.kind in "biufU" and values.size:
        return _of_numbers(values.astype(np.float32) if values.dtype == np.float16 else values)
    try:
        column = pa.array(values)
        _as_stored(column.type)
    except (pa.ArrowException, TypeError):
        column = pa.array(_plain(values))
    return pa.concat_arrays([column])


def _of_numbers(values: Any) -> Any:
    if values.ndim == 1:
        return tables.arrow_array(values.astype(values.dtype.newbyteorder("=")))
    inner = _of_numbers(values.reshape(-1, *values.shape[2:]))
    return pa.FixedSizeListArray.from_arrays(inner, values.shape[1])


def _plain(value: Any) -> Any:
    """With lists for the arrays within it. Parquet has no object without keys."""
    value = _on_host(value)
    if hasattr(value, "__array__") and (value := np.asanyarray(value)).dtype != object:
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()} or None
    is_list = isinstance(value, list | tuple | np.ndarray)
    return [_plain(each) for each in value] if is_list else value


def _on_host(values: Any) -> Any:
    if hasattr(values, "detach"):  # PyTorch
        values = values.detach().cpu()
        return (values.float() if "bfloat" in str(values.dtype) else values).numpy()[()]
    if hasattr(values, "copy_to_host"):  # Numba
        return values.copy_to_host()
    if hasattr(values, "__cuda_array_interface__"):
        from numba import cuda

        return cuda.as_cuda_array(values).copy_to_host()
    return values


@lru_cache(maxsize=256)
def _as_stored(kind: Any) -> Any:
    """The type that a column comes back from Parquet with. Raises if Parquet cannot hold it."""
    if pa.types.is_dictionary(kind):  # each batch would have a dictionary of its own
        return _as_stored(kind.value_type)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind in (pa.bool_(), pa.string()):
        return kind
    file = tables.parquet_file(tables.empty_table(pa.schema([("column", kind)])))
    return tables.parquet_reader(io.BytesIO(file)).schema_arrow[0].type
