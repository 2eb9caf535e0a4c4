"""The units of work, and what a listing of the output says is left to do. No I/O.

A unit's receipt is written last, and is the record that it is done.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping, Sequence

from attrs import frozen

from executor.protocol import output_layout
from executor.protocol.output_layout import RECEIPTS, RECORDING_FOLDERS, STEM
from executor.protocol.video_spec import VideoSpec, write_spec
from executor.video.sources.storage import Entry

SMALLEST_PIECE = 8 << 20
_WRITTEN, _EMPTY = "written", "empty"
_NOT_IN_THE_ROWS = ("inputs", "output", "cpuFallback", "watch")


def digest(value: object, length: int) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def place_of(path: str) -> str | None:
    """The digest of the location of the recording that a file in the output belongs to."""
    stems = filter(None, map(STEM.match, path.split("/")))
    return next((stem["place"] for stem in stems), None)


def is_past_failure(receipt: str, run_id: str) -> bool:
    return ".failed-" in receipt and not receipt.endswith(f"-{digest(run_id, 8)}.json")


@frozen
class Input:
    entry: Entry
    stem: str
    pieces: int

    def units(self) -> list["Unit"]:
        return [Unit(self, piece) for piece in range(self.pieces)]


@frozen
class Unit:
    """One piece of a recording, or (piece None) summing it up once all its pieces are done."""

    input: Input
    piece: int | None

    @property
    def name(self) -> str:
        return output_layout.unit_name(self.input.stem, self.piece)

    @property
    def id(self) -> str:
        return digest(self.name, 16)

    @property
    def size(self) -> int:
        if self.piece is None:
            return 0
        size, pieces = self.input.entry.size, self.input.pieces
        return size * (self.piece + 1) // pieces - size * self.piece // pieces

    @property
    def path(self) -> str:
        """Of its Parquet file."""
        if self.piece is None:
            return output_layout.recordings_file(self.input.stem)
        return output_layout.frames_file(self.input.stem, self.piece)

    def receipt(self, run_id: str, *, failed: bool, empty: bool) -> str:
        state = f"failed-{digest(run_id, 8)}" if failed else _EMPTY if empty else _WRITTEN
        return f"{self.name}.{state}.json"

    def receipts(self, run_id: str) -> list[str]:
        """Any of these settles it for this run. Another run's failure does not."""
        kinds = ((False, False), (False, True), (True, False))
        return [self.receipt(run_id, failed=failed, empty=empty) for failed, empty in kinds]


@frozen
class Receipt:
    rows: int = 0
    frames: int = 0  # in the recording, as far as this unit saw
    duration: float = 0.0
    codec: str | None = None
    creation_time: str | None = None
    decoders: Sequence[str] = ()
    cause: str | None = None  # of failure


def combined(receipts: Sequence[Receipt]) -> Receipt:
    return Receipt(
        rows=sum(each.rows for each in receipts),
        frames=max(each.frames for each in receipts),
        duration=max(each.duration for each in receipts),
        codec=next((each.codec for each in receipts if each.codec), None),
        creation_time=next((each.creation_time for each in receipts if each.creation_time), None),
        decoders=sorted({name for each in receipts for name in each.decoders}),
        cause=next((each.cause for each in receipts if each.cause), None),
    )


def _settings(spec: VideoSpec) -> str:
    return digest({k: v for k, v in write_spec(spec).items() if k not in _NOT_IN_THE_ROWS}, 8)


def describe(entries: Iterable[Entry], spec: VideoSpec, smallest_piece: int) -> list[Input]:
    settings = _settings(spec)
    inputs = []
    for entry in entries:
        # Pieces grow with the file, up to what several can be held in memory at once.
        piece = min(max(entry.size // 32, smallest_piece), 4 * smallest_piece)
        pieces = max(1, entry.size // piece)
        version = digest([entry.size, entry.version, pieces], 8)
        stem = output_layout.stem_for(entry.title, digest(entry.public, 12), settings, version)
        inputs.append(Input(entry, stem, pieces))
    return inputs


@frozen
class Survey:
    todo: Sequence[Unit]
    stale: Sequence[tuple[str, str]]  # folders and names to remove first, in this order
    outdated: int  # recordings whose input or settings have changed
    clashing: int  # recordings that are not among the inputs, and were made with other settings
    summed_up: Mapping[str, str]  # the names of finished recordings' receipts, by location


def survey(
    inputs: Sequence[Input], listing: Mapping[str, Collection[str]], spec: VideoSpec, run_id: str
) -> Survey:
    """`listing` has the names in each of RECORDING_FOLDERS, listed in that order.

    It must be older than `inputs`, or another worker's newer files would look out of date.
    """
    stems = {digest(each.entry.public, 12): each.stem for each in inputs}
    settings = _settings(spec)
    stale, outdated, clashing = [], set(), set()
    for folder in RECORDING_FOLDERS:
        for name in listing[folder]:
            if not (stem := STEM.match(name)):
                continue
            if stem["place"] not in stems:
                if stem["settings"] != settings:
                    clashing.add(stem["place"])
            elif stem[0] != stems[stem["place"]]:
                stale.append((folder, name))
                outdated.add(stem["place"])

    def receipt_of(unit: Unit) -> str | None:
        written, *others = unit.receipts(run_id)
        folder, table = unit.path.split("/")
        if written in listing[RECEIPTS]:
            if table in listing[folder]:
                return written
            stale.append((RECEIPTS, written))  # someone has removed its rows
        return next((name for name in others if name in listing[RECEIPTS]), None)

    todo, summed_up = [], {}
    for each in inputs:
        missing = [unit for unit in each.units() if not receipt_of(unit)]
        whole = Unit(each, None)
        if missing:
            todo.extend(missing)
            stale[:0] = [(RECEIPTS, n) for n in whole.receipts(run_id) if n in listing[RECEIPTS]]
        elif receipt := receipt_of(whole):
            summed_up[each.entry.public] = receipt
        else:
            todo.append(whole)
    return Survey(todo, stale, len(outdated), len(clashing), summed_up)
