"""Writes a shard's files of the frames table again, with some of its recordings edited."""

from bisect import bisect_left
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from executor.protocol.video_work import WorkError
from executor.video.output.model.edits import Edit
from executor.video.output.model.records import Record
from executor.video.output.piece_writer import read_piece
from executor.video.output.storage.folder import DraftFile, Output
from executor.video.output.storage.journal import JournalPhase, Transaction
from executor.video.output.tables import (
    BATCH_ROWS,
    Cursor,
    Table,
    conformed,
    label_columns,
    parquet_reader,
    parquet_writer,
)
from executor.video.output.tensor_files import tensor_columns

_GROUP_ROWS, _GROUP_BYTES = 128 << 10, 16 << 20


class BrokenFileError(WorkError):
    """It has the size that it should, and cannot be read."""

    def __init__(self, path: str) -> None:
        super().__init__(f"the output's {path} is broken: run the work again to mend it")
        self.path = path


class FramesWriter:
    """Each file takes the rows from its first frame up to the next file's."""

    def __init__(
        self, transaction: Transaction, phase: JournalPhase, files: Mapping[str, int], schema: Any
    ) -> None:
        self._transaction, self._phase, self.schema = transaction, phase, schema
        self._files = list(files.items())
        self._open: tuple[DraftFile, Any] | None = None
        self._group: list[Table] = []
        self._rows = self._bytes = 0
        self._sizes: dict[str, int] = {}

    def add(self, table: Table) -> None:
        while len(self._files) > 1:
            frames = np.from_dlpack(table["frame"].combine_chunks())
            if (end := bisect_left(frames, self._files[1][1])) == len(table):
                break
            self._gather(table.slice(0, end))
            self._close_file()
            table = table.slice(end)
        self._gather(table)

    def close(self) -> dict[str, int]:
        """The sizes of the files that got rows."""
        self._close_file()
        return self._sizes

    def _gather(self, table: Table) -> None:
        if len(table):
            self._group.append(table)
            self._rows, self._bytes = self._rows + len(table), self._bytes + table.nbytes
        if self._rows >= _GROUP_ROWS or self._bytes >= _GROUP_BYTES:
            self._write_group()

    def _write_group(self) -> None:
        output = self._transaction.output
        with output.writing():
            if self._open is None:
                draft = output.draft()
                self._open = draft, parquet_writer(draft.file, self.schema)
            self._open[1].write_table(pa.concat_tables(self._group).combine_chunks())
        self._group, self._rows, self._bytes = [], 0, 0

    def _close_file(self) -> None:
        if self._group:
            self._write_group()
        path, _ = self._files.pop(0)
        if self._open:
            (draft, writer), self._open = self._open, None
            with self._transaction.output.writing():
                writer.close()
            self._sizes[path] = self._transaction.add(self._phase, draft, path)


def read_rows(output: Output, sizes: Mapping[str, int]) -> Iterator[Table]:
    for path, size in sizes.items():
        try:
            with output.open(path, size) as file:
                for batch in parquet_reader(file).iter_batches(BATCH_ROWS, use_threads=False):
                    yield pa.Table.from_batches([batch])
        except (pa.ArrowException, OSError) as error:
            raise BrokenFileError(path) from error


def write_rows(
    output: Output,
    old_rows: Iterable[Table],
    contents: Sequence[Edit | Record],
    dropped: Collection[str],
    writer: FramesWriter,
    aside: FramesWriter,
) -> None:
    """`contents` has every old record in order, with an edit in the place of each that changes.

    The old values of the columns `dropped` are not kept.
    """
    old = Cursor(old_rows)

    def kept(tables: Iterable[Table]) -> Iterator[Table]:
        for table in tables:
            yield table.drop_columns([name for name in table.column_names if name in dropped])

    def pass_on(count: int) -> None:
        for table in kept(old.take(count)):
            writer.add(conformed(table, writer.schema))

    def own_rows(edit: Edit) -> Iterator[Table]:
        left = edit.kept
        for table in old.take(edit.old.rows if edit.old else 0):
            if edit.sets_aside:
                aside.add(conformed(table, aside.schema))
            if left:
                yield table.slice(0, left)
                left -= min(left, len(table))

    unchanged = 0
    for each in contents:
        if isinstance(each, Record):
            unchanged += each.rows
            continue
        pass_on(unchanged)
        unchanged = 0
        for table in _edited(output, each, kept(own_rows(each)), writer.schema):
            writer.add(table)
    pass_on(unchanged)


def _edited(output: Output, edit: Edit, old: Iterator[Table], schema: Any) -> Iterator[Table]:
    new = (table for piece in edit.pieces for table in read_piece(output, piece))
    record = edit.new or Record("")
    tensors = Cursor(tensor_columns(record.tensors))

    def finished(table: Table, given: dict[str, Any]) -> Table:
        if record.tensors:
            given |= _columns(tensors.exactly(len(table)))
        return conformed(table, schema, given)

    joined, names = Cursor(new), [name for names in edit.columns.values() for name in names]

    def revised(table: Table) -> Table:
        given = {}
        if edit.is_joined:
            given = {k: v for k, v in _columns(joined.exactly(len(table))).items() if k in names}
        return finished(table, given | label_columns(record, _columns(table) | given))

    rows, first = Cursor(old), edit.kept if edit.inserted_at is None else edit.inserted_at
    yield from map(revised, rows.take(first))
    if not edit.is_joined:
        yield from (finished(table, {}) for table in new)
    yield from map(revised, rows.take(edit.kept - first))
    deque(old, maxlen=0)  # which passes over the rest, or sets them aside


def _columns(table: Table) -> dict[str, Any]:
    return dict(zip(table.column_names, table.columns, strict=True))
