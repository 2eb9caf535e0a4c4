"""Writes one piece's rows as its batches come. On `commit` they appear among the pieces."""

from collections.abc import Generator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from executor.video.output.model.units import ROWS_SUFFIX, Made, Unit
from executor.video.output.storage.folder import DraftFile, Output
from executor.video.output.tables import BATCH_ROWS, Columns, Table, arrow_table, conformed
from executor.video.output.widening import widest

_BATCH_BYTES = 8 << 20


class PieceWriter:
    """A file has one schema, so another is begun whenever a column's type widens."""

    def __init__(self, output: Output, unit: Unit) -> None:
        self._output, self._unit = output, unit
        self._drafts: list[DraftFile] = []
        self._writer: Any = None  # of the last
        self._schema: Any = None
        self._batches: list[Columns] = []  # that are not yet written
        self._rows = self._bytes = 0

    def add(self, columns: Columns, rows: int) -> None:
        self._batches.append(columns)
        self._rows += rows
        self._bytes += sum(each.nbytes for each in columns.values() if isinstance(each, pa.Array))
        if self._rows >= BATCH_ROWS or self._bytes >= _BATCH_BYTES:
            self._write()

    def _write(self) -> None:
        table = arrow_table(self._batches)
        schema = widest([self._schema, table.schema]) if self._writer else table.schema
        table = conformed(table, schema)
        with self._output.writing():
            if not (self._writer and schema.equals(self._schema)):
                self._close()
                self._drafts.append(self._output.draft())
                self._writer = pa.ipc.new_stream(self._drafts[-1].file, schema)
                self._schema = schema
            self._writer.write_table(table)
        self._batches, self._rows, self._bytes = [], 0, 0

    def _close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()

    def finish(self) -> None:
        if self._batches:
            self._write()
        with self._output.writing():
            self._close()

    def commit(self) -> list[Made]:
        made: list[Made] = []
        while self._drafts:
            path = self._unit.path(f"{len(made)}.{ROWS_SUFFIX}" if made else ROWS_SUFFIX)
            made.append(Made(path, self._output.publish(self._drafts[0], path)))
            del self._drafts[0]
        return made

    def discard(self) -> None:
        with suppress(Exception):
            self._close()
        while self._drafts:
            self._output.discard(self._drafts.pop())


def read_piece(output: Output, piece: Made) -> Generator[Table, None, None]:
    with output.open(piece.path, piece.size) as file, output.writing():
        for batch in pa.ipc.open_stream(file):
            yield pa.Table.from_batches([batch])
