"""Finds packets by their timestamps. Containers mislead, so what is found must be checked."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from attrs import frozen

from executor.video.demux.recording import Coded, Recording
from executor.video.demux.timeline import GROUP_BYTES, inspector_for
from executor.video.sources.sparse import SparseFile

_FIRST_STEP_SECONDS = 0.25
_MOST_OVERTAKING = 32  # packets that come before one, and are shown after it


class NotFoundError(Exception):
    """The recording must be read from its start instead."""


class Sought(NamedTuple):
    coded: Coded
    pts: int
    needed_later: bool = True
    bidirectional: bool = False


@frozen
class Run:
    """The least that a decoder needs for some frames, from a keyframe on."""

    packets: list[Coded]
    frames: Mapping[int, int]  # their numbers, by stamp


def packets_from(recording: Recording, pts: int) -> Iterator[Sought]:
    """From the last keyframe that is not shown after `pts`."""
    step = round(_FIRST_STEP_SECONDS / recording.time_base) or 1
    back = 0
    while True:  # MPEG-TS lands on any frame, and an open group's keyframe may be too late
        packets, size = _inspected(recording, pts - back), 0
        held: list[Sought] = []
        if isinstance(recording.file, SparseFile):
            recording.file.expected = _extent(recording, pts)
        for each in packets:
            if each.coded.keyframe and each.pts <= pts:
                held, size = [each], 0
            elif held:
                held.append(each)
            if (size := size + each.coded.packet.size) > GROUP_BYTES:
                raise NotFoundError
            if each.pts >= pts:
                break
        if held:
            return chain(held, packets)
        if pts - back < recording.first_pts - step:
            raise NotFoundError
        back = max(2 * back, step)


def _extent(recording: Recording, pts: int) -> range:
    """The bytes from the keyframe before `pts` up to it, where an index tells."""
    entries = recording.stream.index_entries
    if not recording.stream.container.format.name.startswith(("mov", "matroska")):
        return range(0)
    key, own = entries.search_timestamp(pts), entries.search_timestamp(pts, any_frame=True)
    if key < 0:
        return range(0)
    if entries[own].size:
        return range(entries[key].pos, entries[own].pos + entries[own].size)
    return range(entries[key].pos, entries[min(key + 1, len(entries) - 1)].pos)


def _inspected(recording: Recording, pts: int) -> Iterator[Sought]:
    if not recording.seek(pts):
        raise NotFoundError
    inspector = inspector_for(recording.source)

    def inspected(coded: Coded) -> Sought:
        if coded.pts is None:
            raise NotFoundError
        coding = inspector.inspect(memoryview(coded.packet)) if inspector else None
        if inspector is None or coding is None:
            return Sought(coded, coded.pts)
        coded.keyframe = coding.starts_group or (coded.keyframe and coding.intra)
        is_needed = coding.needed_later or inspector.is_irregular
        return Sought(coded, coded.pts, is_needed, coding.bidirectional)

    return map(inspected, recording.packets())


def runs(recording: Recording, frames: Mapping[int, int]) -> Iterator[Run]:
    """`frames` are numbers by pts. The last comes first, so that no group is read twice."""
    left = sorted(frames)
    while left:
        last, overtaking = left[-1], 0
        packets: list[Coded] = []
        awaited: set[int] = set()
        found: dict[int, int] = {}
        for coded, pts, needed_later, _ in packets_from(recording, last):
            while not packets and left and left[-1] >= pts:
                awaited.add(left.pop())
            if pts in awaited and not coded.hidden:
                awaited.remove(pts)
                found[coded.stamp] = frames[pts]
            if needed_later or coded.stamp in found:
                packets.append(coded)
            overtaking += pts > last
            if not awaited or overtaking > _MOST_OVERTAKING:
                break
        if awaited:
            raise NotFoundError
        yield Run(packets, found)
