"""The Parquet files of the two tables.

Arrays are built from buffers, because `pyarrow.array` imports pandas wherever that is installed,
which takes longer than decoding a short clip.
"""

import io
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from executor.protocol.output_layout import EMPTY_FRAMES_FILE, FRAMES
from executor.video.output.catalog import Receipt
from executor.video.output.folder import Output
from executor.video.sources.storage import Entry

Column = NDArray[Any] | Sequence[str]
Columns = Mapping[str, Column]


def arrow_table(batches: Sequence[Columns]) -> Any:
    """The batches' rows, one after another. All have the same columns."""
    names = list(batches[0])
    arrays = [_array(_joined([batch[name] for batch in batches])) for name in names]
    return pa.Table.from_arrays(arrays, names=names)


def _joined(parts: Sequence[Column]) -> Column:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return list(chain.from_iterable(parts))


def parquet_writer(file: IO[bytes], schema: Any) -> Any:
    texts = [field.name for field in schema if field.type == pa.string()]
    return pq.ParquetWriter(file, schema, use_dictionary=texts, compression="snappy")


def _array(values: Column) -> Any:
    if not isinstance(values, np.ndarray):
        # A file's name need not be UTF-8, but Parquet's text must.
        encoded = {text: text.encode(errors="backslashreplace") for text in set(values)}
        items = [encoded[text] for text in values]
        offsets = np.cumsum([0, *map(len, items)], dtype=np.int32)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(items))]
        return pa.Array.from_buffers(pa.string(), len(items), buffers)
    if values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(_array(values.ravel()), values.shape[1])
    if values.dtype.kind == "U":
        return _array(values.tolist())
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values.copy()
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(data)])


def _file(table: Any) -> bytes:
    file = io.BytesIO()
    with parquet_writer(file, table.schema) as writer:
        writer.write_table(table)
    return file.getvalue()


def recordings_file(entry: Entry, receipt: Receipt) -> bytes:
    def text(value: str | None) -> Any:
        return _array([value]) if value else pa.nulls(1, pa.string())

    created = pa.nulls(1, pa.int64())
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(receipt.creation_time or "")
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        created = _array(np.array([round(seconds * 1e6)], np.int64))
    columns = {
        "recording": text(entry.public),
        "status": text("failed" if receipt.cause else "ok"),
        "cause": text(receipt.cause),
        "frames": _array(np.array([receipt.frames], np.int64)),
        "rows": _array(np.array([receipt.rows], np.int64)),
        "duration": _array(np.array([receipt.duration], np.float64)),
        "codec": text(receipt.codec),
        "creation_time": created.view(pa.timestamp("us", "UTC")),
        "decoder": text("+".join(receipt.decoders)),
        "bytes": _array(np.array([entry.size], np.int64)),
    }
    return _file(pa.Table.from_arrays(list(columns.values()), names=list(columns)))


class Placeholder:
    """A file with no rows, so that the frames table opens before it has any."""

    def __init__(self, output: Output, columns: Mapping[str, type]) -> None:
        self._output, self._columns = output, columns
        self._lock = threading.Lock()
        self._ensured = self._removed = False

    def ensure(self) -> None:
        with self._lock:
            if self._ensured or self._removed:
                return
            self._ensured = True
            if any(
                name.endswith(".parquet") and name[0] != "~" for name in self._output.names(FRAMES)
            ):
                return
            columns: Columns = {name: np.empty(0, kind) for name, kind in self._columns.items()}
            self._output.write(EMPTY_FRAMES_FILE, _file(arrow_table([columns])))

    def remove(self) -> None:
        with self._lock:
            if not self._removed:
                self._output.remove(EMPTY_FRAMES_FILE)
                self._removed = True
