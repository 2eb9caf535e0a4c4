"""The Arrow tables and Parquet files of an output.

Arrays are built from buffers, because `pyarrow.array` imports pandas wherever that is installed,
which takes longer than decoding a short clip.
"""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import IO, Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from executor.protocol.wall_time import MICROSECONDS
from executor.video.output import widening
from executor.video.output.model import format_1
from executor.video.output.model.records import Record
from executor.video.windows import END

BATCH_ROWS = 8192
SHARD_KEY = b"framework.shard"  # in a recordings file's footer: a copy of its part of the catalog

Table = Any
# Or an Arrow array. None, NaT and what a MaskedArray masks are null.
Column = NDArray[Any] | Sequence[str | None]
MOMENT = np.dtype("datetime64[us]")  # in UTC
Columns = Mapping[str, Column]


def arrow_table(batches: Sequence[Columns]) -> Any:
    """The batches' rows, one after another. All have the same columns."""
    names = list(batches[0])
    arrays = [arrow_array(_joined([batch[name] for batch in batches])) for name in names]
    return pa.Table.from_arrays(arrays, names=names)


def _joined(parts: Sequence[Column]) -> Column:
    if isinstance(parts[0], pa.Array):
        return cast(Column, widening.joined(list(parts)))
    if any(hasattr(each, "mask") for each in parts):
        joined: Column = np.ma.concatenate(parts)  # type: ignore[no-untyped-call]
        return joined
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(cast(Sequence[NDArray[Any]], parts))
    return list(chain.from_iterable(parts))


def parquet_writer(file: IO[bytes], schema: Any) -> Any:
    import pyarrow.parquet as pq  # which a decoder process has no need of

    texts = [field.name for field in schema if field.type == pa.string()]
    return pq.ParquetWriter(
        file, schema, use_dictionary=texts, compression="snappy", write_page_checksum=True
    )


def parquet_reader(file: IO[bytes]) -> Any:
    import pyarrow.parquet as pq

    return pq.ParquetFile(file, page_checksum_verification=True)


def as_named_now(table: Table, output_format: int | None) -> Table:
    """Rows as they were read from a file of the frames table."""
    if output_format != 1:
        return table
    return table.rename_columns(format_1.stored_names(table.column_names))


def repeated(text: str, count: int) -> Any:
    item = as_stored(text)
    offsets = np.arange(count + 1, dtype=np.int32) * len(item)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(item * count)]
    return pa.Array.from_buffers(pa.string(), count, buffers)


def timestamps(start: int | None, positions: NDArray[Any]) -> NDArray[Any]:
    if start is None:
        return np.full(len(positions), "NaT", MOMENT)
    moments: NDArray[np.int64] = start + np.rint(positions * MICROSECONDS).astype(np.int64)
    return moments.view(MOMENT)


def label_columns(record: Record, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Those that follow from its path and its clock, given the columns of some of its rows."""
    count, camera = len(stored["frame"]), record.camera
    columns = {
        "recording": repeated(record.recording, count),
        "camera": pa.nulls(count, pa.string()) if camera is None else repeated(camera, count),
    }
    if record.has_positions:
        positions = np.from_dlpack(stored["position"].combine_chunks())
        columns["timestamp"] = arrow_array(timestamps(record.start, positions))
    return columns


def as_stored(text: str) -> bytes:
    """A file's name need not be UTF-8, but Parquet's text must."""
    return text.encode(errors="backslashreplace")


def arrow_array(values: Column) -> Any:
    if isinstance(values, pa.Array):
        return values
    if not isinstance(values, np.ndarray):
        encoded = {text: as_stored(text or "") for text in set(values)}
        items = [encoded[text] for text in values]
        offsets = np.cumsum([0, *map(len, items)], dtype=np.int32)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(items))]
        array = pa.Array.from_buffers(pa.string(), len(items), buffers)
        return _nullable(array, values) if None in encoded else array
    if hasattr(values, "mask"):
        return _with_nulls(arrow_array(np.asarray(values)), ~np.ma.getmaskarray(values))
    if values.dtype == MOMENT:
        moments = arrow_array(values.view(np.int64)).view(pa.timestamp("us", "UTC"))
        return _with_nulls(moments, ~np.isnat(values))
    if values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(arrow_array(values.ravel()), values.shape[1])
    if values.dtype.kind == "U":
        return arrow_array(values.tolist())
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values.copy()
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(data)])


def _nullable(array: Any, present: Sequence[object]) -> Any:
    return _with_nulls(array, [each is not None for each in present])


def _with_nulls(array: Any, is_present: Sequence[bool] | NDArray[np.bool_]) -> Any:
    valid = np.packbits(is_present, bitorder="little")
    return pa.Array.from_buffers(
        array.type, len(array), [pa.py_buffer(valid), *array.buffers()[1:]]
    )


def parquet_file(table: Table, footer: Mapping[bytes, bytes] = {}) -> bytes:
    file = io.BytesIO()
    with parquet_writer(file, table.schema) as writer:
        if len(table):
            writer.write_table(table)
        writer.add_key_value_metadata(dict(footer))
    return file.getvalue()


def schema_of_columns(kinds: Mapping[str, str]) -> Any:
    """`kinds` are NumPy's names for their types."""
    return arrow_table([{name: np.empty(0, kind) for name, kind in kinds.items()}]).schema


def empty_table(schema: Any) -> Table:
    return pa.Table.from_batches([], schema)


def recordings_table(records: Sequence[Record]) -> Table:
    def texts(values: Sequence[str | None]) -> Any:
        array = arrow_array([each or "" for each in values])
        return _nullable(array, values) if values else array

    def numbers(values: Sequence[float], kind: type = np.int64) -> Any:
        return arrow_array(np.array(values, kind))

    def if_known(array: Any, is_known: Sequence[bool]) -> Any:
        return array if all(is_known) else _with_nulls(array, is_known)

    is_read = [not each.windows or each.end < END for each in records]  # to its end
    rotations = numbers([each.rotation or 0 for each in records], np.int32)
    times = [_microseconds(each.creation_time) for each in records]
    created = numbers([each or 0 for each in times]).view(pa.timestamp("us", "UTC"))
    columns = {
        "recording": texts([each.recording for each in records]),
        "status": texts(["failed" if each.cause else "ok" for each in records]),
        "cause": texts([each.cause for each in records]),
        "frames": if_known(numbers([each.frames for each in records]), is_read),
        "rows": numbers([each.rows for each in records]),
        "duration": if_known(numbers([each.duration for each in records], np.float64), is_read),
        "codec": texts([each.codec for each in records]),
        "creation_time": _nullable(created, times) if times else created,
        "decoder": texts([each.decoder for each in records]),
        "bytes": numbers([each.size for each in records]),
        "rotation": if_known(rotations, [each.rotation is not None for each in records]),
    }
    return pa.Table.from_arrays(list(columns.values()), names=list(columns))


def _microseconds(text: str | None) -> int | None:
    try:
        moment = datetime.fromisoformat(text or "")
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6)
    except (ValueError, OverflowError):
        return None


def conformed(table: Table, schema: Any, given: Mapping[str, Any] = {}) -> Table:
    """In this schema, with the `given` columns in place of its own, and nulls for any it lacks."""
    if not given and table.schema.equals(schema):
        return table
    found = dict(zip(table.column_names, table.columns, strict=True)) | dict(given)

    def column(field: Any) -> Any:
        if (values := found.get(field.name)) is None:
            return pa.nulls(len(table), field.type)
        return widening.widened(values, field.type)

    return pa.Table.from_arrays(list(map(column, schema)), schema=schema)


class Cursor:
    """Reads rows once, from first to last, holding one batch at a time."""

    def __init__(self, tables: Iterable[Table]) -> None:
        self._tables = iter(tables)
        self._rest: Table = ()

    def take(self, count: int) -> Iterator[Table]:
        while count:
            while not len(self._rest):
                self._rest = next(self._tables)
            taken, self._rest = self._rest.slice(0, count), self._rest.slice(count)
            count -= len(taken)
            yield taken

    def exactly(self, count: int) -> Table:
        tables = list(self.take(count))
        schema = widening.widest([each.schema for each in tables])
        return pa.concat_tables(conformed(each, schema) for each in tables)
