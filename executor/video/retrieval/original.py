"""The recording that some rows were made from, once it is known to be the same as it was."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO, cast

import av
import numpy as np
from numpy.typing import NDArray

from executor.protocol.locations import is_url
from executor.protocol.video_work import WorkError
from executor.video.demux.mp4 import Mp4File, boxes_of
from executor.video.demux.recording import BadRecordingError, Recording
from executor.video.engines.contract import Picture, RefusedStreamError, Request
from executor.video.engines.cpu.batches import Batches
from executor.video.output.model import format_1
from executor.video.output.model.records import Record
from executor.video.output.model.units import SMALLEST_PIECE, piece_count, version_of
from executor.video.output.reading import Snapshot
from executor.video.sources import identity
from executor.video.sources.backends import storage_for
from executor.video.sources.naming import has_hidden_secret
from executor.video.sources.sparse import open_sparse
from executor.video.sources.storage import Entry, cause
from executor.video.stages.measure import Pictures
from executor.video.stages.measures import luma

_ROUNDING = 1e-9  # far less than one code of one pixel adds to a mean


class UnavailableError(WorkError):
    """A recording cannot give what its rows say that it has."""


class Original:
    def __init__(self, snapshot: Snapshot, name: str) -> None:
        self.name, self.record = name, snapshot.record(name)
        self.rows, self._open = snapshot.rows(self.record), snapshot.open_recording
        with self.reading():
            self._entry = self._find()
            if not (_looks_the_same(self._entry, self.record) or _had(self._entry, self.record)):
                raise self.changed()

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except identity.ChangedError as error:
            raise self.changed() from error
        except (OSError, BadRecordingError, RefusedStreamError, av.FFmpegError) as error:
            raise UnavailableError(f"cannot read {self.name}: {cause(error)}") from error

    def changed(self) -> UnavailableError:
        if not self.record.content:
            return UnavailableError(
                f"{self.name} is not as it was when it was processed, or has another date:"
                " process it again"
            )
        return UnavailableError(f"{self.name} has changed since it was processed: process it again")

    def confirm_content(self) -> None:
        """For when a picture does not give its row, which damage can explain. It may read all."""
        if not self._has_the_content:
            raise self.changed()

    @cached_property
    def _has_the_content(self) -> bool:
        entry, record = self._entry, self.record
        if record.content:
            return _has(entry, record)
        # Its size and its date are known to be the same.
        if record.excerpt:
            return identity.excerpt_of(entry, record.size) == record.excerpt
        return record.cause is not None

    @contextmanager
    def opened(self, *, quick: bool = False) -> Iterator[Recording]:
        with self.reading():
            check_unchanged = identity.watching(self._entry)
            file = self._file or self._entry.location
            with closing(Recording(file, stream=self.record.stream, quick=quick)) as recording:
                yield recording
            check_unchanged()

    def matches(self, frame: int, picture: Picture) -> bool | None:
        """Whether a picture from the CPU's engine gives this frame's row. None if it has none."""
        if (at := self.rows.index(frame)) is None:
            return None
        batches = Batches()
        batches.add(picture, Request(terms=tuple(luma.MEASURE.terms)))
        measured = Pictures.of(picture.layout, 1, batches.submit()().sums, {})
        return bool(
            abs(luma.luma_mean(measured)[0] - self.rows.luma_mean[at]) < _ROUNDING
            and abs(luma.luma_std(measured)[0] - self.rows.luma_std[at]) < _ROUNDING
        )

    def zero(self, recording: Recording) -> int:
        """The pts from which the seconds of its rows count."""
        start = recording.start if self.rows.has_positions else None
        return recording.first_pts if start is None else start

    def row_pts(self, recording: Recording) -> NDArray[np.int64]:
        ticks = np.rint(self.rows.seconds / float(recording.time_base)).astype(np.int64)
        return ticks + self.zero(recording)

    def by_pts(self, recording: Recording, frames: Collection[int]) -> dict[int, int]:
        """Those of these frames whose timestamps are known, by those."""
        rows, row_pts = {frame: self.rows.index(frame) for frame in frames}, self.row_pts(recording)
        if None in rows.values() and (indexed := self._indexed(recording)):
            return {indexed[frame]: frame for frame in frames}
        return {int(row_pts[at]): frame for frame, at in rows.items() if at is not None}

    def _indexed(self, recording: Recording) -> list[int]:
        """The pts of every frame, if it has an index that agrees with the rows."""
        location, size = self._entry.location, self._entry.size
        with nullcontext(self._file) if self._file else Path(location).open("rb") as file:
            place, boxes = file.tell(), boxes_of(file, size)
            file.seek(place)
        if boxes is None:
            return []
        zeros = cast(IO[bytes], Mp4File(boxes))
        with closing(Recording(zeros, stream=self.record.stream, is_blank=True)) as blank:
            stored = [each.pts or 0 for each in blank.packets() if not each.hidden]
        shown = sorted(set(stored))
        read = min(len(shown), self.record.frames) if self.record.windows else len(shown)
        if len(shown) != len(stored) or read != self.record.frames:
            return []
        if shown == stored and recording.source.reorder_depth:  # timed in decoding order
            return []
        agrees = np.array_equal(np.take(shown, self.rows.frame), self.row_pts(recording))
        return shown if agrees else []

    @cached_property
    def _file(self) -> IO[bytes] | None:
        """None if it is to be opened by its path."""
        entry = self._entry
        if not is_url(entry.location):
            return self._open(entry.location) if self._open else None
        return open_sparse(entry)

    def _find(self) -> Entry:
        location = self.record.recording
        if has_hidden_secret(location):
            raise UnavailableError(f"cannot read {self.name}: the output does not store its token")
        entry = storage_for(location).find(location)
        if entry is None or entry.is_folder:
            raise UnavailableError(
                f"{self.name} is gone: if it has moved, run `framework frames` on its new place"
            )
        return entry


def is_available(snapshot: Snapshot, name: str) -> bool:
    try:
        Original(snapshot, name)
    except WorkError:
        return False
    return True


def _has(entry: Entry, record: Record) -> bool:
    """The content that was processed. The file may have been touched, copied or added to."""
    if not record.content or entry.size < record.size:
        return False
    return identity.digest_of(entry, record.size, lambda: True) == record.content


_had = lru_cache(maxsize=1 << 14)(_has)  # or each batch of pictures would read such a file whole


def _looks_the_same(entry: Entry, record: Record) -> bool:
    of_format_1 = format_1.VERSION + version_of(entry, piece_count(entry.size, SMALLEST_PIECE))
    return entry.size == record.size and record.version in (entry.version, of_format_1)
