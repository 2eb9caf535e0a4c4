"""Rows of a CSV file, as scripts and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from attrs import frozen

from executor.protocol.text import NotTextError, decoded

SEPARATORS = ",;\t"
LATEST = 4e9  # seconds

_NUMBER = re.compile(r"\+?[0-9]{1,15}(\.[0-9]+)?([eE][-+]?0?[0-9])?")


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
        number = _number(text := self.text(column))
        # 32.000 is thirty-two thousand to much of the world, so it is not read as 32.
        if number is None or not number.is_integer() or text.endswith(".000"):
            raise self._wrong(column, "a whole number, with no separators")
        return int(number)

    def number(self, column: str) -> float:
        if (number := _number(self.text(column))) is None:
            raise self._wrong(column, "a number, like 2 or 0.5")
        return number

    def time(self, column: str) -> float | None:
        if not (text := self.text(column)):
            return None
        if (number := _number(text)) is None or number > LATEST:
            raise self._wrong(column, "a time in seconds, like 3600.5")
        return number

    def _wrong(self, column: str, wanted: str) -> TraceError:
        return TraceError(f"{self.where}: {column} must be {wanted}, not {self.text(column)!r}")


def _number(text: str) -> float | None:
    """`float` alone would also take -1, nan, inf and 1_000."""
    return float(text) if _NUMBER.fullmatch(text) else None


def read_rows(path: Path, required: Sequence[str], optional: Sequence[str]) -> Iterator[Row]:
    lines = io.StringIO(_text(path), newline=None).readlines()
    if not any(map(str.strip, lines)):
        raise TraceError(f"{path}: is empty")
    skipped, separator, header = _find_header(path, lines, required)
    if twice := [name for name in (*required, *optional) if header.count(name) > 1]:
        raise TraceError(f"{path}, line {skipped}: the column {twice[0]} is there twice")
    # Unless it is strict, a quote that is never closed takes all the rows after it.
    reader = csv.reader(lines[skipped:], delimiter=separator, skipinitialspace=True, strict=True)
    found, line = False, skipped
    try:
        for cells in ([cell.strip() for cell in each] for each in reader):
            line = skipped + reader.line_num
            where = f"{path}, line {line}"
            if any(cells[len(header) :]):
                raise TraceError(f"{where}: has {len(cells)} cells, and the header {len(header)}")
            if any(cells):
                found = True
                yield Row(where, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False)))
    except csv.Error as error:
        raise TraceError(f"{path}, line {line + 1}: {error}; check its quotes") from None
    if not found:
        raise TraceError(f"{path}: has no rows below its header")


def _text(path: Path) -> str:
    try:
        return decoded(path.read_bytes())
    except (OSError, NotTextError) as error:
        raise TraceError(f"{path}: {getattr(error, 'strerror', error)}") from None


def _find_header(
    path: Path, lines: Sequence[str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    """Its line's number, its separator, and its names. A title may stand above it."""
    missing = list(required)
    for number, line in enumerate(lines, start=1):
        for separator in SEPARATORS:
            cells = line.lower().split(separator)
            names = ["_".join(re.findall(r"[^\s\"'-]+", cell)) for cell in cells]
            missing = min(missing, [name for name in required if name not in names], key=len)
            if not missing:
                return number, separator, names
    needs = ",".join(required)
    if len(missing) == len(required):
        raise TraceError(f"{path}: has no header {needs}, parted by commas, semicolons or tabs")
    raise TraceError(f"{path}: has no column {', '.join(missing)}; it needs {needs}")
