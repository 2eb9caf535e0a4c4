"""The units of work, and their receipts. No I/O.

A unit leaves its files among the pieces, and then its receipt, which is the record that it is done.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property
from itertools import accumulate

from attrs import Factory, evolve, field, frozen

from executor.protocol.output_layout import PIECES, stem_for
from executor.video.output.model.records import Record
from executor.video.output.model.settings import Settings, digest
from executor.video.sources.storage import Entry
from executor.video.windows import END, Window, Windows

ROWS_SUFFIX = "arrows"  # of a piece's rows, which are an Arrow stream
SMALLEST_PIECE = 8 << 20
KEYFRAME_PIECES = 16  # times as large, or the keyframes that two pieces decode would be many


class Need(Enum):
    """Why a recording is to be decoded."""

    WHOLE = auto()  # it is new, or had failed, or its rows are to have other settings
    CHANGED = auto()  # its file has other content
    GROWN = auto()  # its file has more content
    PARTS = auto()  # its rows stand, and lack some parts
    WINDOW = auto()  # its rows stand, and `from` and `to` ask for others too


@frozen
class Input:
    """A recording that is to be decoded."""

    entry: Entry
    stem: str
    pieces: int
    parts: Settings = Factory(dict)  # that are to be made
    need: Need = Need.WHOLE
    base: Record | None = None  # what the output had at its location
    content: str = ""  # its digest, if that is known already
    first_frame: int = 0  # the rows before this one stand
    windows: Windows = ()  # that are to be decoded

    @property
    def name(self) -> str:
        return f"{self.stem}.{digest([sorted(self.parts), self.first_frame], 6)}"

    def units(self) -> list["Unit"]:
        return [Unit(self, piece) for piece in range(self.pieces)]


def piece_count(size: int, smallest_piece: int) -> int:
    """Pieces grow with the file, up to what several can be held in memory at once."""
    return max(1, size // min(max(size // 32, smallest_piece), 4 * smallest_piece))


def place_of(location: str) -> str:
    return digest(location, 12)


def version_of(entry: Entry, pieces: int) -> str:
    return digest([entry.size, entry.version, pieces], 8)


def stem_of(entry: Entry, settings_digest: str, pieces: int) -> str:
    return stem_for(entry.title, place_of(entry.public), settings_digest, version_of(entry, pieces))


@frozen
class Unit:
    """One piece of a recording, or (piece None) summing it up once all its pieces are done."""

    input: Input
    piece: int | None

    @property
    def is_whole(self) -> bool:
        return self.piece is None or self.input.pieces == 1

    @property
    def name(self) -> str:
        return f"{self.input.name}.{'all' if self.is_whole else f'{self.piece:06}'}"

    @cached_property
    def id(self) -> str:
        return digest(self.name, 16)

    @property
    def bytes(self) -> range:
        """Its share of the file."""
        if self.piece is None:
            return range(0)
        size, pieces = self.input.entry.size, self.input.pieces
        return range(size * self.piece // pieces, size * (self.piece + 1) // pieces)

    @property
    def size(self) -> int:
        return len(self.bytes)

    def path(self, suffix: str) -> str:
        """Of one of its files among the pieces."""
        return f"{PIECES}/{self.name}.{suffix}"

    def receipts(self, run_id: str) -> tuple[str, str]:
        """Either settles it for this run: success, or this run's own failure."""
        return self.path("done.json"), self.path(f"failed-{digest(run_id, 8)}.json")


@frozen
class Made:
    """A file that a unit has written, or a folder that it has added to."""

    path: str
    size: int
    rows: int = 0


def _windows(stored: Iterable[Sequence[int]]) -> Windows:
    return tuple(map(Window._make, stored))


@frozen
class Receipt:
    rows: int = 0
    frames: int = 0  # in the recording, as far as this unit saw
    duration: float = 0.0
    codec: str | None = None
    creation_time: str | None = None
    clock: str = ""
    camera: str | None = None
    start: int | None = None
    rotation: int | None = None
    windows: Windows = field(default=(), converter=_windows)  # with their rows, as far as it saw
    end: int = END  # of the recording's positions
    decoders: Sequence[str] = ()
    cause: str | None = None  # of failure
    is_decoded: bool = True  # to its end, even if that showed damage
    is_transient: bool = False  # whether the failure may pass by itself
    is_misplanned: bool = False  # then the pieces are void, and it must be decoded as one
    content: int = 0  # its share of the file's digest
    excerpt: str = ""  # from the first piece, if there are windows
    files: Sequence[Made] = ()
    columns: Mapping[str, Sequence[str]] = {}  # by part
    settled: tuple[int, int] | None = None  # a frame and its row, before which all rows are final


def combined(receipts: Sequence[Receipt]) -> Receipt:
    sizes: Counter[str] = Counter()
    rows: Counter[str] = Counter()
    for made in (made for each in receipts for made in each.files):
        sizes[made.path] += made.size
        rows[made.path] += made.rows
    before = accumulate((each.rows for each in receipts), initial=0)
    sound = next((at for at, each in enumerate(receipts) if each.cause), len(receipts))
    settled = [
        (each.settled[0], count + each.settled[1])
        for each, count in zip(receipts[: sound + 1], before, strict=False)
        if each.settled
    ]
    # Pieces share a clock, which a later one may have moved on while an earlier one was reading it.
    furthest = max(reversed(receipts), key=lambda each: (each.frames, each.codec is not None))
    return evolve(
        furthest,
        rows=sum(each.rows for each in receipts),
        duration=max(each.duration for each in receipts),
        decoders=sorted({name for each in receipts for name in each.decoders}),
        cause=next((each.cause for each in receipts if each.cause), None),
        is_decoded=all(each.is_decoded for each in receipts),
        is_transient=any(each.is_transient for each in receipts),
        is_misplanned=any(each.is_misplanned for each in receipts),
        content=sum(each.content for each in receipts),
        excerpt=receipts[0].excerpt,
        files=[Made(path, size, rows[path]) for path, size in sizes.items()],
        columns={part: names for each in receipts for part, names in each.columns.items()},
        settled=settled[-1] if settled else None,
    )
