"""Cuts a recording into pieces that decode independently and give the unsplit rows between them.

The number of pieces follows from the file's size alone, so workers agree on them without talking.
Piece n starts at the first group centred past n shares of it. A row depends on the two before it,
so a piece only measures its first two frames, and the piece before decodes on to write their rows.
A piece in which no group is centred is empty.

One `Reader` walks from the start, through the index if there is one and otherwise through the
packets, and is handed from piece to piece.
"""

from collections.abc import Iterable, Iterator
from typing import IO

from attrs import evolve

from executor.protocol.video_spec import VideoSpec
from executor.video.demux.codecs.hevc import HevcInspector
from executor.video.demux.index import Index, IndexWalk, Stretch, loaded
from executor.video.demux.open_groups import closed, spliced
from executor.video.demux.recording import Coded, Recording
from executor.video.demux.resume import resumed
from executor.video.demux.timeline import Clock, Feed, Frame, PictureGroup, plan, unplanned
from executor.video.demux.within import within
from executor.video.windows import Windows

OVERLAP = 2  # a row may depend on this many before it


def cut(
    items: Iterable[PictureGroup | Coded], size: int, pieces: int
) -> Iterator[tuple[int, Feed]]:
    """Feeds with the piece that each belongs to, which never decreases."""
    piece = 0
    seam: list[
        tuple[PictureGroup, list[Frame]]
    ] = []  # groups that may become the next piece's first

    def share(group: PictureGroup) -> int:
        return min(pieces - 1, group.position * pieces // max(size, 1))

    started = False
    for item in items:
        if isinstance(item, Coded):
            yield from ((piece, group.feed(kept)) for group, kept in seam)
            seam = []
            yield piece, Feed([item], None)
            continue
        kept = [frame for frame in item.frames if frame.kept]
        if not kept:
            continue
        if not seam and (share(item) == piece or not started):
            started = True
            yield piece, item.feed(kept)
            continue
        seam.append((item, kept))
        shared = [frame.number for _, frames in seam for frame in frames][:OVERLAP]
        if len(shared) == OVERLAP:
            for group, frames in seam:
                yield piece, group.feed([frame for frame in frames if frame.number in shared])
            piece = share(seam[0][0])
            for group, frames in seam:
                marked = [evolve(f, warm_up=True) if f.number in shared else f for f in frames]
                yield piece, group.feed(marked)
            seam = []
    yield from ((piece, group.feed(kept)) for group, kept in seam)


class Reader:
    def __init__(
        self,
        recording: Recording,
        spec: VideoSpec,
        size: int,
        pieces: int,
        *,
        planned: bool = True,
        first_frame: int = 0,
        windows: Windows = (),
        index: Index | None = None,
    ) -> None:
        self.recording, self.planned = recording, planned
        self.view = recording.view()
        self.clock = Clock(recording, spec.fps, spec.keyframes_only, windows)
        self.unplanned_from: int | None = None  # the piece that runs to the end, once that is met
        self._walk = IndexWalk(index, is_partial=bool(windows)) if index else None
        source, items = recording.source, self._items()
        items = closed(items) if source.codec == "hevc" else items
        items = within(items, self.clock, OVERLAP) if windows else items
        self._feeds = cut(
            resumed(items, first_frame, OVERLAP) if first_frame else items, size, pieces
        )
        self._ahead: tuple[int, Feed] | None = None
        self._passed = 0  # the last piece that the walk of the index has been brought to

    def _items(self) -> Iterator[PictureGroup | Coded]:
        source, packets = self.recording.source, self.recording.packets()
        if self._walk:
            return self._walk.groups(self.clock)
        if self.planned:
            return plan(packets, source, self.clock)
        is_hevc = source.codec == "hevc"
        return unplanned(packets, source, HevcInspector(source)) if is_hevc else packets

    @property
    def is_indexed(self) -> bool:
        """Then a piece asks for its `stretch`, and otherwise for its `feeds`."""
        return self._walk is not None

    @property
    def damage(self) -> str | None:
        return (self._walk.recording if self._walk else self.recording).damage

    def close(self) -> None:
        self.recording.close()
        if self._walk:
            self._walk.recording.close()

    def feeds(self, piece: int) -> Iterator[Feed]:
        """Ask for pieces in rising order."""
        return self._spliced(self._planned_for(piece))

    def stretch(self, piece: int) -> Stretch:
        """Ask for pieces in rising order. Nothing but the index is read."""
        assert self._walk is not None
        feeds = list(self._planned_for(piece))
        if piece and not feeds:
            return Stretch([], [], range(0), is_reordered=False)
        stretch = self._walk.stretch(feeds, self._ahead[1].packets[0] if self._ahead else None)
        return evolve(stretch, bytes=range(0)) if self.clock.has_left_out else stretch

    def load(self, stretch: Stretch, file: IO[bytes]) -> Iterator[Feed]:
        """From any thread, at any time."""
        return self._spliced(loaded(stretch, file, self.recording.source))

    def _spliced(self, feeds: Iterator[Feed]) -> Iterator[Feed]:
        source = self.recording.source
        return spliced(feeds, HevcInspector(source)) if source.codec == "hevc" else feeds

    def _planned_for(self, piece: int) -> Iterator[Feed]:
        while entry := self._ahead or next(self._feeds, None):
            owner, feed = self._ahead = entry
            if feed.frames is None:
                self.unplanned_from = owner
            if owner > piece or (owner < piece and feed.frames is None):
                return  # what is not planned runs to the end, in the piece where it starts
            if self._walk and owner > self._passed:
                self._walk.pass_to(feed.packets[0])
                self._passed = owner
            self._ahead = None
            if owner == piece:
                yield feed
