"""Rows of a CSV file, as scripts and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from attrs import frozen

from executor.protocol.text import decoded

SEPARATORS = ",;\t|"
LINES_BEFORE_HEADER = 20  # at most: a title, or a spreadsheet's note on its separator
LATEST = 4e9  # seconds


class TraceError(Exception):
    """One line that names the file, the line and the cause."""


@frozen
class Row:
    where: str
    cells: Mapping[str, str]

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def name(self, column: str) -> str:
        if not self.text(column):
            raise TraceError(f"{self.where}: {column} is empty")
        return self.text(column)

    def whole(self, column: str) -> int:
        # 32.000 is thirty-two thousand to much of the world, so it is not read as 32.
        plain = re.fullmatch(
            r"\+?[0-9]{1,15}(\.0{1,2}|(\.[0-9]+)?[eE]\+?0?[0-9])?", self.text(column)
        )
        if not plain or not float(plain[0]).is_integer():
            raise self._wrong(column, "a whole number, with no separators")
        return int(float(plain[0]))

    def time(self, column: str) -> float | None:
        if not (text := self.text(column)):
            return None
        if not re.fullmatch(r"\+?[0-9]+(\.[0-9]+)?", text) or float(text) > LATEST:
            raise self._wrong(column, "a time in seconds")
        return float(text)

    def _wrong(self, column: str, wanted: str) -> TraceError:
        return TraceError(f"{self.where}: {column} must be {wanted}, not {self.text(column)!r}")


def read_rows(path: Path, required: Sequence[str], optional: Sequence[str]) -> Iterator[Row]:
    lines = io.StringIO(_text(path), newline=None).readlines()
    if not any(map(str.strip, lines)):
        raise TraceError(f"{path}: is empty")
    skipped, separator, header = _find_header(path, lines, required)
    if twice := [name for name in (*required, *optional) if header.count(name) > 1]:
        raise TraceError(f"{path}, line {skipped}: the column {twice[0]} is there twice")
    reader = csv.reader(lines[skipped:], delimiter=separator, skipinitialspace=True)
    found = False
    try:
        for cells in ([cell.strip() for cell in each] for each in reader):
            where = f"{path}, line {skipped + reader.line_num}"
            if any(cells[len(header) :]):
                raise TraceError(f"{where}: has {len(cells)} cells, and the header {len(header)}")
            if any(cells):
                found = True
                yield Row(where, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False)))
    except csv.Error as error:
        raise TraceError(f"{path}, line {skipped + reader.line_num}: {error}") from None
    if not found:
        raise TraceError(f"{path}: has no rows below its header")


def _text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise TraceError(f"{path}: {error.strerror}") from None
    try:
        return decoded(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TraceError(f"{path}, line {line}: is not UTF-8; save it as such") from None


def _find_header(
    path: Path, lines: Sequence[str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    """How many lines it ends, its separator, and its names."""
    missing = list(required)
    for number, line in enumerate(lines[:LINES_BEFORE_HEADER], start=1):
        for separator in SEPARATORS:
            names = [
                re.sub(r"[\s-]+", "_", cell.strip(" \t\n\"'\xa0")).lower()
                for cell in line.split(separator)
            ]
            missing = min(missing, [name for name in required if name not in names], key=len)
            if not missing:
                return number, separator, names
    raise TraceError(f"{path}: has no column {', '.join(missing)}; it needs {','.join(required)}")
