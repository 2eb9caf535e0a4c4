"""Writes one piece's rows as its batches come. They appear only on `commit`."""

from contextlib import suppress
from typing import Any

from executor.video.output.folder import Draft, Output
from executor.video.output.tables import Columns, arrow_table, parquet_writer

_ROW_GROUP = 8192


class PieceWriter:
    def __init__(self, output: Output, path: str) -> None:
        self._output, self._path = output, path
        self._draft: Draft | None = None
        self._writer: Any = None
        self._batches: list[Columns] = []  # of the row group being gathered
        self._rows = 0

    def add(self, columns: Columns, rows: int) -> None:
        self._batches.append(columns)
        self._rows += rows
        if self._rows >= _ROW_GROUP:
            self._write_row_group()

    def _write_row_group(self) -> None:
        table = arrow_table(self._batches)
        with self._output.writing():
            if self._draft is None:
                self._draft = self._output.draft(self._path)
                self._writer = parquet_writer(self._draft.file, table.schema)
            self._writer.write_table(table)
        self._batches, self._rows = [], 0

    def finish(self) -> None:
        if self._batches:
            self._write_row_group()
        if self._draft:
            with self._output.writing():
                self._writer.close()

    def commit(self) -> None:
        assert self._draft is not None
        self._output.publish(self._draft)
        self._draft = None

    def discard(self) -> None:
        if self._draft:
            with suppress(Exception):
                self._writer.close()
            self._output.discard(self._draft)
