"""What `framework output` does: describe an output, verify it, and prune it."""

import calendar
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

from attrs import frozen

from executor.protocol import output_layout as layout
from executor.protocol.video_work import WorkError
from executor.video.output import shard_writer
from executor.video.output.catalog import Catalog
from executor.video.output.dataset import DataSet
from executor.video.output.model.edits import Edit
from executor.video.output.model.records import Record
from executor.video.output.model.settings import Settings
from executor.video.output.recovery import LOST, UNREADABLE
from executor.video.output.revision import STAMP
from executor.video.output.storage.folder import Output
from executor.video.output.tables import parquet_reader
from executor.video.sources import identity

_IMAGE_FOLDERS = (layout.TENSORS, layout.THUMBNAILS, layout.SHEETS)
_DOUBLED = "is there twice, with different settings: run the work with --replace"


@contextmanager
def _reading(location: str) -> Iterator[tuple[Output, Catalog]]:
    """Under the lock, if the output has one that this user may take."""
    data, catalog = DataSet.existing(location), None
    with ExitStack() as stack:
        with suppress(WorkError):
            if data.output.format() == layout.FORMAT:
                catalog = stack.enter_context(data.locked()).catalog
        yield data.output, catalog or data.glance()


@frozen
class Description:
    format: int | None
    settings: Settings
    columns: dict[str, str]
    recordings: int
    failed: int
    frames: int
    files: int
    bytes: int
    replaced_bytes: int
    gone: list[str]


def describe(location: str) -> Description:
    with _reading(location) as (output, catalog):
        records = list(catalog.records())
    sizes = [
        size for top in layout.TOP_FOLDERS if top != layout.REPLACED for size in _sizes(output, top)
    ]
    return Description(
        format=catalog.format,
        settings={part: values for each in catalog.settings for part, values in each.items()},
        columns={field.name: str(field.type) for field in catalog.schema or ()},
        recordings=len(records),
        failed=sum(1 for each in records if each.cause),
        frames=sum(each.rows for each in records),
        files=len(sizes),
        bytes=sum(sizes),
        replaced_bytes=sum(_sizes(output, layout.REPLACED)),
        gone=sorted(identity.gone(each.recording for each in records)),
    )


def _sizes(output: Output, folder: str) -> Iterator[int]:
    for path, entry in output.entries(folder).items():
        if not entry.is_folder:
            yield entry.size
        elif not entry.is_link:
            yield from _sizes(output, path)


def verify(location: str) -> list[str]:
    """A line for each fault. It reads every row, and checks the size of every image file."""
    with _reading(location) as (output, catalog):
        faults = dict.fromkeys(catalog.unreadable, "is broken")
        if layout.SWAPPING in catalog.sizes:  # with no journal left that would remove it
            faults[layout.SWAPPING] = "is broken"
        saved = [shard for page in catalog.pages.values() for shard in page.shards]
        expected = {path: size for shard in saved for path, size in shard.sizes.items()}
        tables = {path for path in expected if layout.shard_of(path)}
        tables |= {layout.recordings_file(name) for name in catalog.shards}
        tables |= {path for shard in catalog.shards.values() for path in shard.frames_files}
        if catalog.format != 1:
            tables |= {layout.FRAMES_SCHEMA, layout.RECORDINGS_SCHEMA}
            if catalog.format is None:
                faults[layout.FORMAT_FILE] = "is missing or broken"
            for name in catalog.shards.keys() - {shard.name for shard in saved}:
                faults[f"{layout.CATALOG}/{catalog.shards[name].page}"] = "is missing or broken"
        for path in tables:
            if (size := catalog.sizes.get(path)) is None:
                faults[path] = "is missing"
            elif size != expected.get(path, size) or not _is_readable(output, path, size):
                faults[path] = "is broken"
        for _, path in catalog.faults(output):
            faults[path] = "is not whole" if output.has(path) else "is missing"
    lost = [f"{each.recording}: {LOST}" for each in catalog.records() if each.cause == LOST]
    lost += [f"{name} {_DOUBLED}" for name in catalog.doubled]
    return [f"{path} {fault}" for path, fault in sorted(faults.items())] + lost


def _is_readable(output: Output, path: str, size: int) -> bool:
    with suppress(*UNREADABLE, WorkError), output.open(path, size) as file:
        rows = parquet_reader(file).metadata.num_rows
        return bool(sum(map(len, shard_writer.read_rows(output, {path: size}))) == rows)
    return False


@frozen
class Pruned:
    recordings: list[str]
    frames: int
    replaced: list[str]  # folders of work that was set aside
    out_of_reach: list[str]  # recordings that were kept, as they may not be gone


def prune(
    location: str,
    *,
    missing: bool = False,
    unreachable: bool = False,
    replaced: bool = False,
    older_than: float | None = None,
    dry_run: bool = False,
) -> Pruned:
    """`older_than`, in seconds, narrows the others. Alone, it chooses among all recordings."""
    out_of_reach: list[str] = []
    before = float("inf") if older_than is None else time.time() - older_than

    def choose(output: Output, catalog: Catalog) -> tuple[list[Record], list[str]]:
        if catalog.doubled:
            raise WorkError(f"{catalog.doubled[0]} {_DOUBLED}")
        times = _times(output, catalog)
        old = [each for name, each in catalog.by_location.items() if times[name] < before]
        if missing:
            gone = identity.gone(each.recording for each in old)
            old = [each for each in old if each.recording in gone]
            if not unreachable:
                out_of_reach.extend(sorted(doubtful := _out_of_reach(old)))
                old = [each for each in old if each.recording not in doubtful]
        aside = [name for name in sorted(output.names(layout.REPLACED)) if _stamp(name) < before]
        folders = [f"{layout.REPLACED}/{name}" for name in aside if replaced]
        return old if missing or not replaced else [], folders

    if dry_run:
        with _reading(location) as (output, catalog):
            records, folders = choose(output, catalog)
    else:
        data = DataSet.existing(location)
        data.output.prepare()
        with data.locked() as access:
            catalog = access.catalog
            records, folders = choose(data.output, catalog)
            thorough = replaced and older_than is None
            edited = {catalog.homes[each.recording] for each in records}
            with_tensors = (
                n for n, s in catalog.shards.items() if any(map(layout.gathered_number, s.sizes))
            )
            access.revise(
                [Edit(each, None) for each in records],
                compacted={*edited, *(with_tensors if thorough else ())},
                removed=[*folders, *(_abandoned(data, catalog) if thorough else ())],
            )
    names = sorted(each.recording for each in records)
    return Pruned(names, sum(each.rows for each in records), folders, out_of_reach)


def _out_of_reach(records: Iterable[Record]) -> set[str]:
    is_within_reach = cache(identity.is_within_reach)
    return {
        each.recording
        for each in records
        if not is_within_reach(each.recording.rpartition("/")[0] or "/", each.origin)
    }


def _times(output: Output, catalog: Catalog) -> dict[str, float]:
    """When each recording's file was last written. Format 1 knew only when it was decoded."""
    tables = output.entries(layout.RECORDINGS)
    decoded = {layout.shard_of(path): entry.modified for path, entry in tables.items()}
    return {
        name: record.modified or decoded.get(catalog.homes[name]) or time.time()
        for name, record in catalog.by_location.items()
    }


def _stamp(folder: str) -> float:
    with suppress(ValueError):
        return calendar.timegm(time.strptime(folder.partition("-")[0], STAMP))
    return time.time()


def _abandoned(data: DataSet, catalog: Catalog) -> list[str]:
    """The files of work that was never finished, unless a worker may be about to."""
    if data.workers():
        return []
    output = data.output
    named = {path for record in catalog.records() for path in record.files}
    images = (
        f"{top}/{n}" for top in _IMAGE_FOLDERS for n in output.names(top) if layout.STEM.match(n)
    )
    pieces = (f"{layout.PIECES}/{name}" for name in output.names(layout.PIECES))
    return [*(path for path in images if path not in named), *pieces]
