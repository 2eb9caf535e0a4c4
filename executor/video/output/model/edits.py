"""What becomes of a recording's record and rows, given the receipt of decoding it. No I/O."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter

from attrs import Factory, evolve, frozen

from executor.protocol import output_layout as layout
from executor.protocol.video_spec import VideoSpec
from executor.video.output.model.labels import labelled
from executor.video.output.model.records import FailedAttempt, Record, Span, joined
from executor.video.output.model.settings import ROWS, SHEET, TIMES, Settings
from executor.video.output.model.units import ROWS_SUFFIX, Input, Made, Need, Receipt
from executor.video.sources.identity import as_text
from executor.video.sources.storage import Entry
from executor.video.windows import union

_POSITIONS = ("position", "timestamp", "camera")  # the columns that format 1 lacks


@frozen
class Edit:
    """Its rows are the first `kept` of the old ones, and then those of its pieces.

    With `is_joined`, the pieces have the same rows as the old ones, and give further columns.
    With `inserted_at`, their rows come after only so many of the old ones.
    """

    old: Record | None
    new: Record | None
    kept: int = 0
    files: Sequence[Made] = ()  # that decoding has made
    settings: Settings = Factory(dict)  # of the parts that were made
    columns: Mapping[str, Sequence[str]] = {}  # likewise
    is_joined: bool = False
    sets_aside: bool = False
    inserted_at: int | None = None

    @classmethod
    def of_record(cls, old: Record, new: Record) -> "Edit":
        return cls(old, new, old.rows)

    @property
    def pieces(self) -> list[Made]:
        return [each for each in self.files if each.path.endswith(ROWS_SUFFIX)]

    @property
    def changes_rows(self) -> bool:
        old, new = self.old or Record(""), self.new or Record("")
        labels = attrgetter("recording", "tensors", "camera", "start")
        relabelled = labels(old) != labels(new)
        return bool(self.pieces or self.kept != old.rows or (self.kept and relabelled))


def located(record: Record, entry: Entry) -> Record:
    return record._replace(
        recording=entry.public,
        size=entry.size,
        version=entry.version,
        inode=entry.inode,
        origin=entry.origin,
        modified=entry.modified or record.modified,
    )


def relabelled(record: Record, spec: VideoSpec, wanted: Settings) -> Edit:
    """With the camera and the start that these settings give it."""
    own = {TIMES: wanted[TIMES]} if TIMES in wanted else {}
    new = labelled(record, spec)._replace(parts=joined({*record.held - {TIMES}, *own}))
    columns = {ROWS: ["camera"]} if new.camera and record.rows else {}
    return Edit(record, new, record.rows, settings=own, columns=columns)


def outdated(record: Record, stale: Collection[str]) -> Edit:
    """For a recording that cannot be redone with the new settings."""
    if ROWS in stale:
        return Edit(record, None, sets_aside=bool(record.rows))
    if record.held.isdisjoint(stale):
        return Edit.of_record(record, record)
    return Edit(record, record.without(stale), record.rows, sets_aside=True)


def is_no_result(receipt: Receipt) -> bool:
    """Whether the old rows, if there are any, are better than what decoding gave."""
    if not receipt.is_decoded:
        return True
    return bool(receipt.cause) and not receipt.rows


def decoded(done: Input, receipt: Receipt, run: str, now: float, stale: Collection[str]) -> Edit:
    """`stale` are the parts whose settings are being replaced."""
    old = done.base
    failure = None
    if receipt.cause:
        again = old and old.failure and old.failure.stem == done.stem and old.failure.tries
        failure = FailedAttempt(
            run, done.stem, receipt.cause, receipt.is_transient, now, 1 + (again or 0)
        )
    if old and old.rows and (is_no_result(receipt) or _is_same(done, receipt, stale)):
        return Edit.of_record(old, old._replace(failure=failure))
    sets_aside = bool(old and old.rows and not old.held.isdisjoint(stale))
    if old and done.need is Need.PARTS:
        return _with_parts(old, done, receipt, stale, sets_aside)
    if old and done.need is Need.WINDOW:
        return _with_window(old._replace(failure=failure), done, receipt)
    earlier = old if old and done.first_frame else Record("")
    kept = earlier.settled_rows
    settled = receipt.settled or (done.first_frame, 0)
    new = _placed(located(Record("", modified=now), done.entry), receipt)._replace(
        content=(done.content or _content(receipt)) if receipt.is_decoded else "",
        excerpt=receipt.excerpt if receipt.windows else "",
        rows=kept + receipt.rows,
        frames=receipt.frames,
        duration=receipt.duration,
        codec=receipt.codec,
        creation_time=receipt.creation_time,
        stream=done.parts[ROWS].get("stream", 0),
        windows=receipt.windows,
        decoder=_decoders(earlier, receipt),
        cause=receipt.cause,
        parts=joined(done.parts),
        tensors=(*_first(kept, earlier.tensors), *_tensors(receipt)),
        images=tuple(dict.fromkeys((*earlier.images, *_images(receipt)))),
        settled_frame=settled[0] if receipt.is_decoded else 0,
        settled_rows=kept + settled[1] if receipt.is_decoded else 0,
        failure=failure,
    )
    sets_aside |= bool(old and old.rows and not old.cause and done.need is Need.CHANGED)
    return Edit(old, new, kept, receipt.files, done.parts, receipt.columns, sets_aside=sets_aside)


def _is_same(done: Input, receipt: Receipt, stale: Collection[str]) -> bool:
    """A damaged recording is tried by each run, mostly to the same end."""
    old = done.base
    assert old is not None
    is_alike = (old.cause, old.rows, old.held) == (
        receipt.cause,
        receipt.rows,
        frozenset(done.parts),
    )
    is_retry = done.need is Need.WHOLE and old.cause is not None
    gains_positions = TIMES in done.parts and not old.has_positions
    return is_retry and is_alike and old.held.isdisjoint(stale) and not gains_positions


def _with_parts(
    old: Record, done: Input, receipt: Receipt, stale: Collection[str], sets_aside: bool
) -> Edit:
    if receipt.cause or receipt.rows != old.rows:  # so all of it is to be redone
        cause = "it decodes to other frames than it did"
        return evolve(outdated(old, stale), new=old.without(stale)._replace(cause=cause))
    new = old.without({*stale, *done.parts})
    new = new._replace(
        content=old.content or _content(receipt),
        parts=joined({*new.held, *done.parts}),
        tensors=(*new.tensors, *_tensors(receipt)),
        images=(*new.images, *_images(receipt)),
        failure=None,
    )
    columns = {part: names for part, names in receipt.columns.items() if part in done.parts}
    if TIMES in done.parts and not old.has_positions:
        new, columns = _placed(new, receipt), {**columns, ROWS: _POSITIONS}
    return Edit(old, new, old.rows, receipt.files, done.parts, columns, True, sets_aside)


def _with_window(old: Record, done: Input, receipt: Receipt) -> Edit:
    """Its sheet no longer shows all of its rows, and is drawn again by a later pass."""
    (window,) = receipt.windows or done.windows
    at = sum(each.rows for each in old.windows if each.start < window.start)
    end = min(old.end, receipt.end)
    new = old.without({SHEET}) if receipt.rows else old
    new = new._replace(
        rows=old.rows + receipt.rows,
        frames=max(old.frames, receipt.frames),
        duration=max(old.duration, receipt.duration),
        decoder=_decoders(old, receipt),
        cause=receipt.cause,
        tensors=(*_first(at, old.tensors), *_tensors(receipt), *_after(at, old.tensors)),
        images=(*new.images, *_images(receipt)),
        settled_frame=0,
        settled_rows=0,
        windows=union([*old.windows, window._replace(rows=receipt.rows)], end),
        end=end,
    )
    return Edit(
        done.base, new, old.rows, receipt.files, done.parts, receipt.columns, inserted_at=at
    )


def _placed(record: Record, receipt: Receipt) -> Record:
    return record._replace(
        has_positions=receipt.is_decoded,
        clock=receipt.clock,
        camera=receipt.camera,
        start=receipt.start,
        rotation=receipt.rotation,
        end=receipt.end,
    )


def _content(receipt: Receipt) -> str:
    """There is no digest of a file that was read only in part."""
    return "" if receipt.windows else as_text(receipt.content)


def _decoders(earlier: Record, receipt: Receipt) -> str | None:
    names = {*receipt.decoders, *(earlier.decoder or "").split("+")} - {""}
    return "+".join(sorted(names)) or None


def _tensors(receipt: Receipt) -> list[Span]:
    return [Span(each.path, 0, each.rows) for each in receipt.files if each.path.endswith(".npy")]


def _images(receipt: Receipt) -> list[str]:
    folders = (layout.THUMBNAILS, layout.SHEETS)
    return [each.path for each in receipt.files if each.path.startswith(folders)]


def _first(rows: int, spans: Iterable[Span]) -> Iterator[Span]:
    for span in spans:
        if rows > 0:
            yield span._replace(rows=min(span.rows, rows))
        rows -= span.rows


def _after(rows: int, spans: Iterable[Span]) -> Iterator[Span]:
    for span in spans:
        if (skipped := max(rows, 0)) < span.rows:
            yield Span(span.path, span.first + skipped, span.rows - skipped)
        rows -= span.rows
