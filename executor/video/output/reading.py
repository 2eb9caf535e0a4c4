"""An output as its readers see it. Nothing is locked or written."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import IO, Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from attrs import define, frozen
from numpy.typing import NDArray

from executor.protocol import output_layout as layout
from executor.protocol.locations import is_url
from executor.protocol.video_work import WorkError
from executor.video.output.catalog import Catalog
from executor.video.output.dataset import DataSet
from executor.video.output.model.records import Record
from executor.video.output.recovery import LOST
from executor.video.output.storage.folder import Output
from executor.video.output.tables import (
    Table,
    as_named_now,
    as_stored,
    conformed,
    empty_table,
    parquet_reader,
)
from executor.video.sources.storage import cause

_FIGURES = ("frame", "time", "position", "luma_mean", "luma_std")
_SHARDS_KEPT = 16
_MOST_RETRIES, _RETRY_SECONDS = 3, 0.5

T = TypeVar("T")


@frozen
class Rows:
    """What finds the frames of one recording's rows, and tells them from others. In order."""

    frame: NDArray[np.int64]
    time: NDArray[np.float64]
    position: NDArray[np.float64]  # NaN in rows of format 1
    luma_mean: NDArray[np.float64]
    luma_std: NDArray[np.float64]

    @property
    def has_positions(self) -> bool:
        return not np.isnan(self.position).any()

    @property
    def seconds(self) -> NDArray[np.float64]:
        return self.position if self.has_positions else self.time

    def index(self, frame: int) -> int | None:
        at = int(np.searchsorted(self.frame, frame))
        return at if at < len(self.frame) and self.frame[at] == frame else None

    def frame_before(self, frame: int) -> int:
        """The last up to this one that has a row, or else this one."""
        at = int(np.searchsorted(self.frame, frame, "right"))
        return int(self.frame[at - 1]) if at else frame


class OutputReader:
    def __init__(self, location: str) -> None:
        self._data = DataSet.existing(location)
        self.location, self._lock = self._data.output.location, threading.Lock()
        self._last = Snapshot(self._data.output, self._data.glance())

    def snapshot(self) -> "Snapshot":
        """What it holds now."""
        with self._lock:
            if self._data.pages.current().keys() != self._last.catalog.pages.keys():
                self._last = Snapshot(self._data.output, self._data.glance())
            return self._last

    def read(self, reading: "Callable[[Snapshot], T]") -> T:
        """If it fails while a worker replaces files, it is tried again on the newer ones."""
        for _ in range(_MOST_RETRIES):
            snapshot = self.snapshot()
            if snapshot.loss and self._is_outdated(snapshot):
                continue
            try:
                return reading(snapshot)
            except WorkError:
                if not self._is_outdated(snapshot):
                    raise
        return reading(self.snapshot())

    def _is_outdated(self, snapshot: "Snapshot") -> bool:
        if self._data.output.has(layout.JOURNAL):
            time.sleep(_RETRY_SECONDS)
        return self.snapshot() is not snapshot


@define(slots=False, eq=False)
class Snapshot:
    output: Output
    catalog: Catalog
    open_table: Callable[[str], Any] | None = None  # if given, it opens each local Parquet file
    # If given, FFmpeg gets a local recording from this, and can open no file by itself.
    open_recording: Callable[[str], IO[bytes]] | None = None

    def __attrs_post_init__(self) -> None:
        self._figures = lru_cache(_SHARDS_KEPT)(self._read_figures)

    def settings(self, part: str) -> Mapping[str, Any]:
        return next((each[part] for each in self.catalog.settings if part in each), {})

    def record(self, name: str) -> Record:
        if name not in self.records:
            raise WorkError(f"the output {self.output.location} has no recording {name}")
        return self.records[name]

    @cached_property
    def records(self) -> dict[str, Record]:
        """By their names in the tables."""
        return {as_stored(each.recording).decode(): each for each in self.catalog.records()}

    @cached_property
    def loss(self) -> str:
        """A line to show if the frames table lacks rows that it once had."""
        lost = sum(each.cause == LOST for each in self.catalog.records())
        line = f"{self.output.location} has lost rows of {lost} recording(s): run the work again"
        return line if lost else ""

    def frames(self) -> Table:
        return self._read(self._files, self.schema)

    def dataset(self) -> Any:
        """The frames table, of which a query reads only what it needs."""
        import pyarrow.dataset

        if self.catalog.renamed:
            return pyarrow.dataset.dataset(self.frames())
        self._check_unmixed()
        paths, files = list(map(self.output.at, self._files)), None
        if self.open_table:
            kind = pyarrow.dataset.ParquetFileFormat()
            fragments = [kind.make_fragment(self.open_table(path)) for path in paths]
            return pyarrow.dataset.FileSystemDataset(fragments, self.schema, kind)
        if paths and is_url(self.output.location):
            import fsspec

            files, _ = fsspec.url_to_fs(self.output.location)
            paths = [fsspec.url_to_fs(path)[1] for path in paths]
        return pyarrow.dataset.dataset(paths, self.schema, "parquet", files)

    def rows(self, record: Record) -> Rows:
        table = self._figures(self.catalog.homes[record.recording])
        own = table.filter(pc.equal(table["recording"], as_stored(record.recording).decode()))
        return Rows(*(own[name].to_numpy() for name in _FIGURES))

    def shard_table(self, name: str, columns: Sequence[str]) -> Table:
        """Its rows are those of its records in turn."""
        shard = self.catalog.shards[name]
        schema = pa.schema([self.schema.field(each) for each in columns])
        table = self._read(sorted(shard.frames_files), schema)
        if len(table) != shard.rows:
            raise WorkError(f"the frames table of {self.output.location} is being changed")
        return table

    @property
    def _files(self) -> list[str]:
        return [path for each in self.catalog.shards.values() for path in sorted(each.frames_files)]

    @property
    def schema(self) -> Any:
        if self.catalog.schema is None:
            raise WorkError(f"the output {self.output.location} has no frames table yet")
        return self.catalog.schema

    def _read_figures(self, shard: str) -> Table:
        kinds = dict.fromkeys(_FIGURES, pa.float64()) | {"frame": pa.int64()}
        schema = pa.schema({"recording": pa.string(), **kinds})
        return self._read(sorted(self.catalog.shards[shard].frames_files), schema)

    def _open(self, path: str, size: int) -> Any:
        if self.open_table:
            return self.open_table(self.output.at(path))
        return self.output.open(path, size)

    def _read(self, paths: Sequence[str], schema: Any) -> Table:
        # A file may have been replaced since the catalog was read.
        sizes = self.output.sizes(layout.FRAMES) if is_url(self.output.location) else {}
        tables = [empty_table(schema)]
        for path in paths:
            try:
                with self._open(path, sizes.get(path, 0)) as file:
                    reader = parquet_reader(file)
                    names = [name for name in schema.names if name in reader.schema_arrow.names]
                    table = reader.read(None if self.catalog.renamed else names, use_threads=False)
                    tables.append(conformed(as_named_now(table, self.catalog.format), schema))
            except (pa.ArrowException, OSError) as error:
                raise WorkError(f"cannot read {self.output.at(path)}: {cause(error)}") from error
        self._check_unmixed()
        return pa.concat_tables(tables)

    def _check_unmixed(self) -> None:
        if self.output.has(layout.SWAPPING):
            raise WorkError(
                "the frames table is half replaced:"
                f" run `framework output verify {self.output.location}` to finish that"
            )
