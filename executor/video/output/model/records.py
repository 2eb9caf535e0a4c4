"""What the output knows of each recording and each shard, and the JSON that stores it. No I/O."""

import json
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from attrs import Factory, evolve, frozen

from executor.protocol import output_layout as layout
from executor.video.output.model.settings import ROWS, SHEET, TENSORS, THUMBNAILS, Settings
from executor.video.windows import END, Window, Windows


class Span(NamedTuple):
    """Consecutive tensors of one file."""

    path: str
    first: int
    rows: int


class FailedAttempt(NamedTuple):
    """Of the last attempt. The rows of an earlier one may have been kept."""

    run: str
    stem: str
    cause: str
    is_transient: bool
    at: float
    tries: int


class Record(NamedTuple):
    recording: str
    # Its file:
    size: int = 0
    version: str = ""
    inode: int = 0
    modified: float = 0.0
    content: str = ""  # a digest, where one is known
    # Its row of the recordings table:
    rows: int = 0
    frames: int = 0
    duration: float = 0.0
    codec: str | None = None
    creation_time: str | None = None
    decoder: str | None = None
    cause: str | None = None
    # What is stored of it:
    parts: str = ""  # with spaces between them
    tensors: tuple[Span, ...] = ()
    images: tuple[str, ...] = ()  # its folders of thumbnails, and its sheet
    settled_frame: int = 0  # its rows before this frame would stand if the file grew
    settled_rows: int = 0
    failure: FailedAttempt | None = None
    origin: str = ""  # of its file, as `Entry` gives it
    clock: str = ""  # its container's time at position 0, in ISO 8601
    camera: str | None = None
    start: int | None = None  # the timestamp of position 0, in microseconds since 1970
    has_positions: bool = False  # which format 1 did not store
    rotation: int | None = None
    stream: int = 0  # which of its video streams
    windows: Windows = ()  # that its rows are from
    end: int = END  # of its positions, if it has been read that far
    excerpt: str = ""  # a digest of a little of its file, if it was read only in part

    @property
    def held(self) -> frozenset[str]:
        return _held(self.parts)

    @property
    def files(self) -> set[str]:
        return {*(span.path for span in self.tensors), *self.images}

    @property
    def title(self) -> str:
        return self.recording.rpartition("/")[2]

    def without(self, parts: Collection[str]) -> "Record":
        return self._replace(
            parts=joined(self.held.difference(parts)),
            tensors=() if TENSORS in parts else self.tensors,
            images=tuple(path for path in self.images if part_of(path) not in parts),
        )


@cache
def _held(parts: str) -> frozenset[str]:
    return frozenset(parts.split())


def joined(parts: Iterable[str]) -> str:
    return " ".join(sorted(parts))


def part_of(path: str) -> str:
    return {layout.THUMBNAILS: THUMBNAILS, layout.SHEETS: SHEET}.get(path.split("/")[0], TENSORS)


@frozen
class Shard:
    """Its rows are its records' in turn. They never move to another file, or a reader could see
    them twice or not at all.
    """

    name: str
    records: Sequence[Record] = ()
    settings: Settings = Factory(dict)
    columns: Mapping[str, Sequence[str]] = {}  # by part
    frames_files: Mapping[str, int] = {}  # with the frame that each starts at; format 1 had several
    sizes: Mapping[str, int] = {}  # of all its files; of a folder, the sum of those in it

    @property
    def rows(self) -> int:
        return sum(record.rows for record in self.records)

    @property
    def page(self) -> str:
        return page_of(self.name)

    def holding(
        self, records: Sequence[Record], settings: Settings, columns: Mapping[str, Sequence[str]]
    ) -> "Shard":
        """With these records, and with the settings of only the parts that they have."""
        filled = {record.parts for record in records if record.rows}
        held = {part for parts in filled for part in _held(parts)}
        known = {**self.columns}
        for part, names in columns.items():
            known[part] = list(dict.fromkeys([*known.get(part, ()), *names]))
        return evolve(
            self,
            records=records,
            settings={k: v for k, v in {**self.settings, **settings}.items() if k in held},
            columns={k: v for k, v in known.items() if k in held or (filled and k == ROWS)},
        )


def page_of(shard: str) -> str:
    """The file of the catalog that describes it. Format 1's many small shards share sixteen."""
    stem = layout.STEM.fullmatch(shard)
    return f"format1-{stem['place'][0]}" if stem else shard


# These words are stored. Each is at the place of its field, so a field can be renamed.
_RECORD_KEYS = (
    *("recording", "size", "version", "inode", "modified", "content", "rows", "frames"),
    *("duration", "codec", "creation_time", "decoder", "cause", "parts", "tensors", "images"),
    *("settled_frame", "settled_rows", "failure", "origin", "clock", "camera", "start"),
    *("has_positions", "rotation", "stream", "windows", "end", "excerpt"),
)


def dumps(shards: Iterable[Shard]) -> bytes:
    """By column, which is quick to read for thousands of records."""
    return json.dumps(
        [
            {
                "name": shard.name,
                "settings": shard.settings,
                "columns": shard.columns,
                "frames_files": shard.frames_files,
                "sizes": shard.sizes,
                "records": dict(zip(_RECORD_KEYS, zip(*shard.records, strict=True), strict=True)),
            }
            for shard in shards
        ],
        separators=(",", ":"),
    ).encode()


def loads(content: bytes) -> list[Shard]:
    """Raises ValueError."""
    try:
        return [_shard(each) for each in json.loads(content)]
    except (KeyError, TypeError) as error:
        raise ValueError(repr(error)) from error


def _shard(stored: dict[str, Any]) -> Shard:
    found = stored["records"]
    for key, default in zip(_RECORD_KEYS[1:], Record._field_defaults.values(), strict=True):
        found.setdefault(key, [default] * len(found["recording"]))
    for key in ("codec", "decoder", "parts", "camera"):  # most records have the same
        found[key] = [text and sys.intern(text) for text in found[key]]
    found["tensors"] = [tuple(map(Span._make, each)) if each else () for each in found["tensors"]]
    found["images"] = map(tuple, found["images"])
    found["windows"] = [tuple(map(Window._make, each)) if each else () for each in found["windows"]]
    found["failure"] = [each and FailedAttempt(*each) for each in found["failure"]]
    records = list(map(Record._make, zip(*(found[key] for key in _RECORD_KEYS), strict=True)))
    if not layout.is_shard(stored["name"]):
        raise ValueError("its shard has no valid name")
    rest = (stored[key] for key in ("settings", "columns", "frames_files", "sizes"))
    return Shard(stored["name"], records, *rest)
