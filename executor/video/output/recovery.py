"""Works out what a shard holds from its own files, where the catalog does not say or is wrong.

That is so for an output of format 1, and after a file has been removed or cut short.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import pyarrow as pa
from attrs import Factory, define, evolve

from executor.protocol import output_layout as layout
from executor.video.output.model import format_1, records
from executor.video.output.model.records import Record, Shard, Span, joined, part_of
from executor.video.output.model.settings import PLUGIN, ROWS, TENSORS, THUMBNAILS, UNKNOWN
from executor.video.output.storage.folder import MissingFileError, Output
from executor.video.output.tables import SHARD_KEY, as_stored, parquet_reader
from executor.video.output.tensor_files import rows_in

LOST = "some of its rows are missing from the output"
UNREADABLE = (pa.ArrowException, OSError, ValueError, KeyError, MissingFileError)
_IMAGE_COLUMNS = {TENSORS: ["tensor_file", "tensor_row"], THUMBNAILS: ["thumbnail"]}


@define
class _Found:
    """Of one recording, in the frames table."""

    rows: int = 0
    tensors: list[Span] = Factory(list)
    thumbnails: defaultdict[str, int] = Factory(lambda: defaultdict(int))  # how many in each folder

    def add(self, row: Mapping[str, Any]) -> None:
        self.rows += 1
        if path := row.get("tensor_file"):
            last = self.tensors[-1] if self.tensors else Span("", 0, 0)
            if (last.path, last.first + last.rows) == (path, row["tensor_row"]):
                self.tensors[-1] = Span(path, last.first, last.rows + 1)
            else:
                self.tensors.append(Span(path, row["tensor_row"], 1))
        if path := row.get("thumbnail"):
            self.thumbnails[path.rpartition("/")[0]] += 1


class Recovery:
    """`sizes` are of the files that are there, in the folders of the tables, tensors and sheets."""

    def __init__(self, output: Output, number: int | None, sizes: Mapping[str, int]) -> None:
        self._output, self._format, self._sizes = output, number, sizes
        self.unreadable: set[str] = set()
        self.renamed: set[str] = set()  # plugins' columns of format 1, by their new names

    def adopted(self, name: str, frames_files: Sequence[str]) -> Shard:
        """A shard that the catalog does not have."""
        listed: list[Record] = []
        path = layout.recordings_file(name)
        with suppress(*UNREADABLE), self._output.open(path, self._sizes[path]) as file:
            reader = parquet_reader(file)
            if copy := (reader.metadata.metadata or {}).get(SHARD_KEY):
                (shard,) = records.loads(copy)
                return evolve(shard, sizes={**shard.sizes, path: self._sizes[path]})
            listed = list(map(_record, _rows(reader.read(use_threads=False))))
        sizes = {path: self._sizes[path]} if listed else {}
        files, found, names = self._scan(frames_files)
        if self._format == 1:
            written, names = names, format_1.stored_names(names)
            self.renamed.update(set(names).difference(written))
        shard = Shard(name, listed, frames_files=files, sizes=sizes)
        shard = self._recounted(shard, files, found)
        return self._of_format_1(shard, found, names)

    def mended(self, shard: Shard) -> Shard:
        """One whose files of the frames table are not as the catalog says."""
        files, found, _ = self._scan([path for path in shard.frames_files if path in self._sizes])
        recounted = self._recounted(shard, files, found)
        return recounted.holding(recounted.records, {}, {})

    def _scan(self, paths: Sequence[str]) -> tuple[dict[str, int], dict[str, _Found], list[str]]:
        """The readable files with their first frames, what they hold, and their columns."""
        files: dict[str, int] = {}
        found: dict[str, _Found] = {}
        names: dict[str, None] = {}
        wanted = ["recording", "frame", "tensor_file", "tensor_row", "thumbnail"]
        for path in sorted(paths):
            try:
                with self._output.open(path, self._sizes[path]) as file:
                    reader = parquet_reader(file)
                    table = reader.read(wanted, use_threads=False)
                runs = [name for name, _ in groupby(_rows(table), lambda row: row["recording"])]
                first = table["frame"][0].as_py()
            except (*UNREADABLE, IndexError):
                self.unreadable.add(path)
                continue
            if len(set(runs)) < len(runs):  # someone has sorted it
                self.unreadable.add(path)
                continue
            files[path] = first if files else 0
            names |= dict.fromkeys(reader.schema_arrow.names)
            for row in _rows(table):
                (found.get(row["recording"]) or found.setdefault(row["recording"], _Found())).add(
                    row
                )
        return files, found, list(names)

    def _recounted(self, shard: Shard, files: dict[str, int], found: Mapping[str, _Found]) -> Shard:
        known = {as_stored(each.recording).decode(): each for each in shard.records}
        counted = []
        for name in {**found, **known}:
            record, there = known.get(name) or Record(name, cause=LOST), found.get(name, _Found())
            if there.rows != record.rows:
                record = record._replace(cause=LOST, settled_frame=0, settled_rows=0, failure=None)
            tensors = tuple(there.tensors) if there.rows else record.tensors
            counted.append(record._replace(rows=there.rows, tensors=tensors))
        sizes = {k: v for k, v in shard.sizes.items() if not k.startswith(layout.FRAMES)}
        sizes |= {path: self._sizes[path] for path in files}
        return evolve(shard, records=counted, frames_files=files, sizes=sizes)

    def _of_format_1(self, shard: Shard, found: Mapping[str, _Found], names: list[str]) -> Shard:
        """A shard of a later format that has lost its catalog comes here too, with no stem."""
        stem, sizes = layout.STEM.fullmatch(shard.name), dict(shard.sizes)
        columns = {part: own for part, own in _IMAGE_COLUMNS.items() if own[0] in names}
        taken = {*format_1.COLUMNS, *(name for own in columns.values() for name in own)}
        columns[ROWS] = [name for name in names if name in format_1.COLUMNS]
        if others := [name for name in names if name not in taken]:
            columns[PLUGIN] = others
        described = []
        for record in shard.records:
            files = dict(self._images(shard.name, found.get(record.recording, _Found())))
            sizes |= {path: size for path, size in files.items() if size is not None}
            broken = {part_of(path) for path, size in files.items() if size is None}
            described.append(
                record._replace(
                    version=format_1.VERSION + stem["version"] if stem else "",
                    parts=joined({*columns, *map(part_of, files)} - broken) if stem else "",
                    images=tuple(path for path in files if part_of(path) != TENSORS),
                )
            )
        settings = {
            part: {UNKNOWN: stem and stem["settings"]} for r in described for part in r.held
        }
        return evolve(shard, sizes=sizes).holding(
            described, settings, columns if stem else {ROWS: names}
        )

    def _images(self, stem: str, found: _Found) -> Iterator[tuple[str, int | None]]:
        """With their sizes, if they are whole."""
        for path, _, _ in found.tensors:
            size = self._sizes.get(path)
            yield path, size if size and rows_in(self._output, path, size) else None
        for folder, count in found.thumbnails.items():
            sizes = [size for size in self._output.sizes(folder).values() if size]
            yield folder, sum(sizes) if len(sizes) >= count else None
        if (sheet := layout.sheet_file(stem)) in self._sizes:
            yield sheet, self._sizes[sheet] or None


def _rows(table: Any) -> Iterator[dict[str, Any]]:
    if "creation_time" in table.column_names:  # as text, or pandas would be imported
        index = table.column_names.index("creation_time")
        table = table.set_column(index, "creation_time", table[index].cast(pa.string()))
    for batch in table.to_batches(8192):
        yield from batch.to_pylist()


def _record(row: Mapping[str, Any]) -> Record:
    same = ("recording", "rows", "frames", "duration", "codec", "creation_time", "decoder", "cause")
    return Record(size=row["bytes"], **{name: row[name] for name in same})
