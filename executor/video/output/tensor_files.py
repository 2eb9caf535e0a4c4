"""Gathers the tensors of short recordings, so that files grow with the data."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count
from math import prod
from typing import IO, Any

import numpy as np
import pyarrow as pa

from executor.protocol import output_layout as layout
from executor.protocol.video_work import WorkError
from executor.video.output.model.records import Record, Span
from executor.video.output.storage.folder import DraftFile, Output
from executor.video.output.storage.journal import JournalPhase, Transaction
from executor.video.output.tables import BATCH_ROWS, Table, arrow_table, repeated

OWN_FILE_BYTES = 8 << 20  # fewer than this are gathered
OPEN_BYTES = 16 << 20  # a smaller gathered file takes more, for which it is written again
FULL_BYTES = 256 << 20
_CHUNK = 4 << 20


class TensorWriter:
    """Streams to a .npy file."""

    def __init__(self, output: Output, shape: Sequence[int], dtype: np.dtype[Any]) -> None:
        self._output, self._shape, self._dtype = output, tuple(shape), dtype
        self._draft = output.draft()
        self.bytes = 0
        self.finished()

    @property
    def rows(self) -> int:
        return self.bytes // (prod(self._shape) * self._dtype.itemsize)

    def append(self, content: memoryview) -> None:
        self._output.append(self._draft, content)
        self.bytes += len(content)

    def finished(self) -> DraftFile:
        """NumPy pads the header so that the number of rows can grow in place."""
        shape = (self.rows, *self._shape)
        header = {"descr": self._dtype.str, "fortran_order": False, "shape": shape}
        with self._output.writing():
            self._draft.file.seek(0)
            np.lib.format.write_array_header_1_0(self._draft.file, header)
        return self._draft

    def discard(self) -> None:
        self._output.discard(self._draft)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    np.lib.format.read_magic(file)
    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    return shape, dtype


def rows_in(output: Output, path: str, size: int) -> int | None:
    """None if it is cut short, or is no file of tensors."""
    with output.open(path, size) as file, output.writing():
        try:
            shape, dtype = _header(file)
        except (ValueError, EOFError):
            return None
        return shape[0] if file.tell() + prod(shape) * dtype.itemsize == size else None


def with_unused_rows(
    output: Output, records: Iterable[Record], sizes: Mapping[str, int]
) -> set[str]:
    used: Counter[str] = Counter()
    for span in (span for record in records for span in record.tensors):
        used[span.path] += span.rows
    return {
        path
        for path, rows in used.items()
        if path in sizes and (rows_in(output, path, sizes[path]) or 0) > rows
    }


class Gatherer:
    """For one shard. `sizes` are of the tensor files that are sound, and it adds those it makes.

    No name among those `known` is used for other tensors, as some row may still name it.
    """

    def __init__(
        self, transaction: Transaction, shard: str, sizes: dict[str, int], known: Iterable[str]
    ) -> None:
        self._transaction, self._output = transaction, transaction.output
        self._shard, self._sizes = shard, sizes
        self._numbers = count(1 + max(map(layout.gathered_number, known), default=0))
        self._open: tuple[str, TensorWriter] | None = None

    def gather(self, records: Sequence[Record], emptied: Collection[str] = ()) -> list[Record]:
        """Moves the tensors that are among the pieces, and those in the files `emptied`."""

        def moves(span: Span) -> bool:
            return span.path.startswith(layout.PIECES) or span.path in emptied

        spans = [span for record in records for span in record.tensors]
        if not any(map(moves, spans)):
            return list(records)
        # A recording that has lost its rows is about to get new tensors.
        for path in {s.path for each in records if each.rows for s in each.tensors if not moves(s)}:
            if layout.gathered_number(path) and self._sizes.get(path, OPEN_BYTES) < OPEN_BYTES:
                self._copy(path, into=path)
                break
        gathered = [
            record._replace(
                tensors=_merged(self._copy(*s) if moves(s) else s for s in record.tensors)
            )
            if any(map(moves, record.tensors))
            else record
            for record in records
        ]
        self._close()
        return gathered

    def _copy(self, path: str, first: int = 0, rows: int | None = None, *, into: str = "") -> Span:
        if self._open and self._open[1].bytes >= FULL_BYTES:
            self._close()
        with self._output.open(path, self._sizes[path]) as file, self._output.writing():
            shape, dtype = _header(file)
            if self._open is None:
                into = into or layout.gathered_tensor_file(self._shard, next(self._numbers))
                self._open = into, TensorWriter(self._output, shape[1:], dtype)
            into, writer = self._open
            span = Span(into, writer.rows, shape[0] if rows is None else rows)
            each = prod(shape[1:]) * dtype.itemsize
            file.seek(file.tell() + first * each)
            left = span.rows * each
            while left:
                if not (chunk := file.read(min(left, _CHUNK))):
                    raise WorkError(f"{self._output.at(path)} is cut short")
                writer.append(memoryview(chunk))
                left -= len(chunk)
        return span

    def _close(self) -> None:
        if self._open:
            (path, writer), self._open = self._open, None
            self._sizes[path] = self._transaction.add(JournalPhase.FIRST, writer.finished(), path)


def _merged(spans: Iterable[Span]) -> tuple[Span, ...]:
    merged: list[Span] = []
    for span in spans:
        if merged and (merged[-1].path, merged[-1].first + merged[-1].rows) == span[:2]:
            last = merged.pop()
            span = last._replace(rows=last.rows + span.rows)
        merged.append(span)
    return tuple(merged)


def tensor_columns(spans: Iterable[Span]) -> Iterator[Table]:
    for path, first, rows in spans:
        for start in range(first, first + rows, BATCH_ROWS):
            numbers = np.arange(start, min(start + BATCH_ROWS, first + rows), dtype=np.int64)
            table = arrow_table([{"tensor_row": numbers}])
            yield table.append_column(
                pa.field("tensor_file", pa.string()), repeated(path, len(table))
            )
