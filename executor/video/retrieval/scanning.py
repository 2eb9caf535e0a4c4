"""Finds frames by counting from a recording's start, as they were first numbered."""

from collections.abc import Callable, Iterator, Sequence

from executor.video.demux.codecs.hevc import HevcInspector
from executor.video.demux.frame_matcher import FrameMatcher
from executor.video.demux.open_groups import closed, spliced
from executor.video.demux.recording import Coded, Recording
from executor.video.demux.timeline import Clock, Feed, Frame, MisplannedError, plan, unplanned
from executor.video.engines.contract import Engine, Picture

Choice = Callable[[Sequence[Frame]], Sequence[Frame]]


def scan(
    recording: Recording, engine: Engine, choose: Choice | None
) -> Iterator[tuple[Picture, Frame]]:
    """Gives at least the frames that `choose` takes of each group, and skips what it can.

    That may raise MisplannedError. With no `choose`, everything is decoded.
    """
    clock = Clock(recording)
    matcher = FrameMatcher(clock)

    def packets() -> Iterator[Coded | None]:
        for feed in _feeds(recording, clock, choose):
            matcher.expect(feed)
            yield from feed.packets
        yield None

    for coded in packets():
        for picture in engine.decode(coded.packet if coded else None):
            frame = matcher.identify(picture.stamp)
            if choose and matcher.missed:
                raise MisplannedError
            if frame and frame.kept:
                yield picture, frame


def _feeds(recording: Recording, clock: Clock, choose: Choice | None) -> Iterator[Feed]:
    source, packets = recording.source, recording.packets()
    hevc = HevcInspector(source) if source.codec == "hevc" else None
    if choose is None:
        return (Feed([c], None) for c in (unplanned(packets, source, hevc) if hevc else packets))

    def feeds() -> Iterator[Feed]:
        items = plan(packets, source, clock)
        for item in closed(items) if hevc else items:
            if isinstance(item, Coded):
                yield Feed([item], None)
            elif chosen := choose(item.frames):
                yield item.feed(chosen)

    return spliced(feeds(), hevc) if hevc else feeds()
