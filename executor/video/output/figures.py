"""Tells recordings apart by their stored rows, where nothing else is known of their content."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache

import xxhash

from executor.video.output.catalog import Catalog
from executor.video.output.model.records import Record
from executor.video.output.shard_writer import BrokenFileError, read_rows
from executor.video.output.storage.folder import Output
from executor.video.output.tables import Cursor

_COLUMNS = ("luma_mean", "sharpness")


def figures_in(output: Output, catalog: Catalog) -> Callable[[Record], Hashable]:
    """Gives a digest of a recording's figures. One that cannot be read is like no other."""

    @cache
    def of_shard(name: str) -> dict[str, int]:
        shard, digests = catalog.shards[name], {}
        rows = Cursor(read_rows(output, {path: shard.sizes[path] for path in shard.frames_files}))
        with suppress(BrokenFileError):
            for record in (each for each in shard.records if each.rows):
                table = rows.exactly(record.rows)
                figures = repr([table[column].to_pylist() for column in _COLUMNS])
                digests[record.recording] = xxhash.xxh3_128_intdigest(figures.encode())
        return digests

    return lambda record: of_shard(catalog.homes[record.recording]).get(record.recording, record)
