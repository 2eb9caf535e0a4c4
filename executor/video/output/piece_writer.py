"""Writes one piece's rows as its batches come. On `commit` they appear among the pieces."""

from collections.abc import Generator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from executor.video.output.model.units import ROWS_SUFFIX, Made, Unit
from executor.video.output.storage.folder import DraftFile, Output
from executor.video.output.tables import BATCH_ROWS, Columns, Table, arrow_table


class PieceWriter:
    def __init__(self, output: Output, unit: Unit) -> None:
        self._output, self._path = output, unit.path(ROWS_SUFFIX)
        self._draft: DraftFile | None = None
        self._writer: Any = None
        self._batches: list[Columns] = []  # that are not yet written
        self._rows = 0

    def add(self, columns: Columns, rows: int) -> None:
        self._batches.append(columns)
        self._rows += rows
        if self._rows >= BATCH_ROWS:
            self._write()

    def _write(self) -> None:
        table = arrow_table(self._batches)
        with self._output.writing():
            if self._draft is None:
                self._draft = self._output.draft()
                self._writer = pa.ipc.new_stream(self._draft.file, table.schema)
            self._writer.write_table(table)
        self._batches, self._rows = [], 0

    def finish(self) -> None:
        if self._batches:
            self._write()
        if self._draft:
            with self._output.writing():
                self._writer.close()

    def commit(self) -> Made:
        assert self._draft is not None
        size, self._draft = self._output.publish(self._draft, self._path), None
        return Made(self._path, size)

    def discard(self) -> None:
        if self._draft:
            with suppress(Exception):
                self._writer.close()
            self._output.discard(self._draft)


def read_piece(output: Output, piece: Made) -> Generator[Table, None, None]:
    with output.open(piece.path, piece.size) as file, output.writing():
        for batch in pa.ipc.open_stream(file):
            yield pa.Table.from_batches([batch])
