"""What an output holds: the pages of its catalog, checked against the files that are there."""

import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import pyarrow as pa
from attrs import define

from executor.protocol import output_layout as layout
from executor.protocol.video_work import WorkError
from executor.video.output.model import format_1, records
from executor.video.output.model.records import Record, Shard, part_of
from executor.video.output.model.settings import Settings
from executor.video.output.recovery import UNREADABLE, Recovery
from executor.video.output.storage.folder import MissingFileError, Output
from executor.video.output.tables import as_named_now, empty_table, parquet_reader


@define(slots=False)
class Page:
    """A file of the catalog. Each version of it has a name of its own."""

    shards: list[Shard]

    @cached_property
    def records(self) -> dict[str, Record]:
        return {each.recording: each for shard in self.shards for each in shard.records}


class Pages:
    """Reads each once. Thread-safe."""

    def __init__(self, output: Output) -> None:
        self._output, self._lock = output, threading.Lock()
        self._known: dict[str, Page] = {}

    def current(self) -> dict[str, Page]:
        """By path. One that is damaged, or has just been replaced, is empty."""
        paths = [f"{layout.CATALOG}/{name}" for name in sorted(self._output.names(layout.CATALOG))]
        with self._lock:
            self._known = {path: self._known.get(path) or self._read(path) for path in paths}
            return self._known

    def remember(self, path: str, page: Page) -> None:
        with self._lock:
            self._known = self._known | {path: page}

    def record_at(self, location: str) -> Record | None:
        """It needs no lock on the output, and may be wrong while the tables are being changed."""
        pages = self.current().values()
        return next((page.records[location] for page in pages if location in page.records), None)

    def _read(self, path: str) -> Page:
        with suppress(MissingFileError, ValueError):
            return Page(records.loads(self._output.read([path])[0]))
        return Page([])


@define(slots=False)
class Catalog:
    format: int | None
    pages: Mapping[str, Page]
    shards: dict[str, Shard]
    sizes: Mapping[str, int]  # of the files that are there, but for thumbnails
    schema: Any  # of the frames table; None if there is none yet
    unsaved: set[str]  # shards that the pages lack, or have wrong
    deviant: set[str]  # shards with a file of another schema
    unreadable: set[str]  # files of the frames table
    lacking: set[str]  # of the two files that give the schemas
    renamed: set[str]  # columns that the files of format 1 still have under their old names

    @property
    def is_sound(self) -> bool:
        """Whether its tables and its catalog need no mending."""
        is_amiss = self.unsaved or self.deviant or self.unreadable or self.lacking
        has_pages = all(page.shards for page in self.pages.values())
        return self.format == layout.FORMAT and has_pages and not is_amiss

    @cached_property
    def homes(self) -> dict[str, str]:
        """Each recording's shard."""
        return {
            each.recording: name for name, shard in self.shards.items() for each in shard.records
        }

    @cached_property
    def by_location(self) -> dict[str, Record]:
        return {each.recording: each for each in self.records()}

    @cached_property
    def stems(self) -> dict[str, str]:
        """The recording whose images have each."""
        return {
            stem[0]: record.recording
            for record in self.records()
            if record.tensors or record.images
            for path in record.files
            if (stem := layout.STEM.match(path.rpartition("/")[2]))
        }

    @property
    def doubled(self) -> list[str]:
        """Recordings that are there twice, as two runs at once could leave them in format 1."""
        counts = Counter(record.recording for record in self.records())
        return [name for name, count in counts.items() if count > 1]

    def records(self) -> Iterator[Record]:
        return (record for shard in self.shards.values() for record in shard.records)

    @cached_property
    def settings(self) -> list[Settings]:
        """Those of its shards, each once. Unless it is of format 1, they differ only in parts."""
        distinct: list[Settings] = []
        for shard in self.shards.values():
            if shard.settings and shard.settings not in distinct:
                distinct.append(shard.settings)
        return distinct

    def faults(self, output: Output, only: Collection[str] = ()) -> Iterator[tuple[Record, str]]:
        """Each recording's tensor files, sheets and thumbnail folders that are not whole."""
        for shard in self.shards.values():
            for record in (each for each in shard.records if each.tensors or each.images):
                for path in sorted(record.files) if not only or record.recording in only else ():
                    if path.startswith(layout.THUMBNAILS):
                        is_whole = sum(output.sizes(path).values()) >= shard.sizes.get(path, 1e99)
                    else:
                        is_whole = self.sizes.get(path, -1) == shard.sizes.get(path)
                    if not is_whole:
                        yield record, path

    def broken_parts(self, output: Output, only: Collection[str] = ()) -> dict[Record, set[str]]:
        broken = defaultdict(set)
        for record, path in self.faults(output, only):
            broken[record].add(part_of(path))
        return dict(broken)


def inspect(output: Output, pages: Pages, known: Mapping[str, Settings]) -> Catalog:
    """It changes nothing. `known` are the settings that shards of format 1 may have, by digest."""
    number, current = output.format(), pages.current()
    sizes: dict[str, int] = {}
    for folder in (layout.FRAMES, layout.RECORDINGS, layout.TENSORS, layout.SHEETS):
        sizes |= output.sizes(folder)
    shards = {shard.name: shard for page in current.values() for shard in page.shards}
    saved, recovery = dict(shards), Recovery(output, number, sizes)
    for name, paths in _unlisted(sizes, shards.values()).items():
        shards[name] = recovery.adopted(name, paths)
    for name, shard in shards.items():
        if any(sizes.get(path) != shard.sizes.get(path) for path in shard.frames_files):
            shards[name] = recovery.mended(shard)
    schemas = {
        p: _schema_of(output, p, sizes) for p in (layout.FRAMES_SCHEMA, layout.RECORDINGS_SCHEMA)
    }
    lacking = {path for path, schema in schemas.items() if schema is None}
    schema, deviant = schemas[layout.FRAMES_SCHEMA], set[str]()
    if schema is None:
        schema, deviant = _common_schema(output, number, sizes, shards.values())
    for name, shard in shards.items():
        shards[name] = format_1.recognised(shard, known, is_mixed=bool(deviant)) or shard
    unsaved = {
        name
        for name, shard in shards.items()
        if shard is not saved.get(name)
        or sizes.get(path := layout.recordings_file(name), -1) != shard.sizes.get(path)
    }
    amiss = unsaved, deviant, recovery.unreadable, lacking, recovery.renamed
    return Catalog(number, current, shards, sizes, schema, *amiss)


def _unlisted(sizes: Iterable[str], shards: Iterable[Shard]) -> dict[str, list[str]]:
    """The shards that have files and are not among these, with their files of the frames table."""
    names = {shard.name for shard in shards}
    found: dict[str, list[str]] = {}
    for path in sorted(sizes):
        if (name := layout.shard_of(path)) and name not in names:
            found.setdefault(name, []).extend([path] * path.startswith(layout.FRAMES))
    return found


def _schema_of(output: Output, path: str, sizes: Mapping[str, int]) -> Any:
    with suppress(*UNREADABLE), output.open(path, sizes[path]) as file:
        return parquet_reader(file).schema_arrow.remove_metadata()
    return None


def _common_schema(
    output: Output, number: int | None, sizes: Mapping[str, int], shards: Iterable[Shard]
) -> tuple[Any, set[str]]:
    found = [(s.name, _schema_of(output, path, sizes)) for s in shards for path in s.frames_files]
    if not found:
        return _schema_of(output, format_1.PLACEHOLDER, sizes), set()
    try:  # format 1 let an edited plugin change its columns
        schema = pa.unify_schemas([each for _, each in found], promote_options="permissive")
    except pa.ArrowException as error:
        raise WorkError(
            f"the files in {output.at(layout.FRAMES)} disagree on a column's type ({error}):"
            " delete those of the older plugin, and the next run makes them again"
        ) from error
    deviant = {name for name, each in found if not each.equals(schema)}
    return as_named_now(empty_table(schema), number).schema, deviant
