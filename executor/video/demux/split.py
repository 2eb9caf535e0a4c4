"""Cuts a recording into pieces that decode independently and give the unsplit rows between them.

The number of pieces follows from the file's size alone, so workers agree on them without talking.
Piece n starts at the first group centred past n shares of it. A row depends on the two before it,
so a piece only measures its first two frames, and the piece before decodes on to write their rows.
A piece in which no group is centred is empty.

Nothing seeks: one `Reader` walks the packets from the start, and is handed from piece to piece.
"""

from collections.abc import Iterable, Iterator

from attrs import evolve

from executor.protocol.video_spec import VideoSpec
from executor.video.demux.recording import Coded, Recording
from executor.video.demux.resume import resumed
from executor.video.demux.timeline import Clock, Feed, Frame, Group, plan
from executor.video.formats import View

OVERLAP = 2  # a row may depend on this many before it


def cut(items: Iterable[Group | Coded], size: int, pieces: int) -> Iterator[tuple[int, Feed]]:
    """Feeds with the piece that each belongs to, which never decreases."""
    piece = 0
    seam: list[tuple[Group, list[Frame]]] = []  # groups that may become the next piece's first

    def share(group: Group) -> int:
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
    ) -> None:
        self.recording, self.planned = recording, planned
        pictured = spec.tensors or spec.thumbnails or spec.contact_sheet or spec.plugin
        self.view = recording.view() if pictured else View()
        self.clock = Clock(recording.time_base, spec.fps, spec.keyframes_only)
        packets = recording.packets()
        items = plan(packets, recording.source, self.clock) if planned else packets
        self._feeds = cut(
            resumed(items, first_frame, OVERLAP) if first_frame else items, size, pieces
        )
        self._ahead: tuple[int, Feed] | None = None

    def feeds(self, piece: int) -> Iterator[Feed]:
        """Ask for pieces in rising order."""
        while entry := self._ahead or next(self._feeds, None):
            owner, feed = self._ahead = entry
            if owner > piece or (owner < piece and feed.frames is None):
                return  # what is not planned runs to the end, in the piece where it starts
            self._ahead = None
            if owner == piece:
                yield feed
