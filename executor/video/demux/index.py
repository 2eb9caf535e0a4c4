"""Plans an MP4 recording from its index, so that a piece reads only its own packets.

The plan takes each of the index's keyframes for the start of a group. Each piece checks that, and
all else that the plan assumes, against the packets in its own stretch of the file.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import pairwise
from operator import attrgetter
from typing import IO, cast

import av
from attrs import define, frozen

from executor.video.demux.codecs.inspector import Coding, Inspector
from executor.video.demux.mp4 import Boxes, Mp4File, boxes_of, read_at
from executor.video.demux.recording import BadRecordingError, Coded, Recording
from executor.video.demux.timeline import (
    GROUP_BYTES,
    GROUP_PACKETS,
    Clock,
    Feed,
    MisplannedError,
    PictureGroup,
    group_of,
    inspector_for,
)
from executor.video.formats import Source

_KEY = Coding(True, intra=True, bidirectional=False, needed_later=True, has_parameters=True)
_TRAILING = Coding(False, False, False, needed_later=True, has_parameters=False)
_LEADING = Coding(False, False, False, needed_later=True, has_parameters=False, leads=True)
_HEADERS = 16 << 10  # enough of a packet to reach its first slice
_SMALL_GAP = 256 << 10  # not worth another request


@frozen
class Index:
    boxes: Boxes
    seconds: float
    packets: int
    keyframe_bytes: int  # on average
    stream: int

    def recording(self, file: IO[bytes] | None = None) -> Recording:
        return _recording(self.boxes, self.stream, file)


def _recording(boxes: Boxes, stream: int, file: IO[bytes] | None = None) -> Recording:
    return Recording(cast(IO[bytes], Mp4File(boxes, file)), stream=stream, is_blank=file is None)


def index_of(file: IO[bytes], size: int, stream: int = 0) -> Index | None:
    """None unless the index, and the keyframes that are tried, suit a plan."""
    if (boxes := boxes_of(file, size)) is None:
        return None
    with suppress(BadRecordingError), closing(_recording(boxes, stream)) as recording:
        inspector, keys, count, end = inspector_for(recording.source), [], 0, boxes.media.start
        if inspector is None or not inspector.length_size:
            return None
        for entry in recording.index_entries:
            if (position := entry.pos) < end:
                return None
            if entry.is_keyframe:
                keys.append((count, position, entry.size))
            count, end = count + 1, position + entry.size
        if len(keys) < 2 or keys[0][0] or end > boxes.media.stop:
            return None
        for (first, start, _), (last, stop, _) in pairwise([*keys, (count, end, 0)]):
            if last - first > GROUP_PACKETS or stop - start > GROUP_BYTES:
                return None
        for _, position, length in sorted({keys[1], keys[len(keys) // 2]}):
            coding = inspector.inspect(read_at(file, position, min(length, _HEADERS)))
            if not (coding and coding.starts_group) or inspector.is_irregular:
                return None
        keyframe_bytes = sum(each[2] for each in keys) // len(keys)
        return Index(boxes, recording.seconds, count, keyframe_bytes, stream)
    return None


@define
class Sample(Coded):
    """A packet that has not been read."""

    size: int = 0
    leads: bool = False
    is_in_first_group: bool = False


@frozen
class Stretch:
    """One piece's work."""

    feeds: Sequence[Feed]  # of samples
    samples: Sequence[Sample]  # all that are to be read, in order
    bytes: range  # the stretches of all pieces make up the file, if all of it is wanted
    is_reordered: bool  # whether the index shows any packet before an earlier one

    @property
    def spans(self) -> list[range]:
        """Of the file, that the piece reads."""
        spans = [self.bytes]
        for each in (each for each in self.samples if each.position >= self.bytes.stop):
            is_near = each.position - spans[-1].stop < _SMALL_GAP
            start = spans.pop().start if is_near else each.position
            spans.append(range(start, each.position + each.size))
        return spans


class IndexWalk:
    """Goes through the index once, and remembers the samples that no piece has been given yet."""

    def __init__(self, index: Index, *, is_partial: bool) -> None:
        """If it `is_partial`, pieces read and check only the packets that they may decode."""
        self._is_partial = is_partial
        self.recording, self._size = index.recording(), index.boxes.size
        self._samples: deque[Sample] = deque()
        self._start = 0  # of the next stretch, in bytes
        self._is_reordered = False

    def groups(self, clock: Clock) -> Iterator[PictureGroup]:
        held: list[tuple[Coded, Coding]] = []
        nothing = av.Packet()
        may_lead, is_first, key_time, last_time = self.recording.codec == "hevc", True, 0, None
        for coded in self.recording.packets():
            packet, time = coded.packet, coded.pts
            if time is None or packet.has_sidedata("new_extradata"):
                raise MisplannedError
            if coded.keyframe:
                if held:
                    yield self._group(held, clock)
                held, is_first, key_time = [], not held, time
            self._is_reordered |= last_time is not None and time < last_time
            last_time, leads = time, may_lead and time < key_time
            sample = Sample(
                *(nothing, coded.stamp, time, coded.duration, coded.keyframe, coded.hidden),
                *(coded.position, False, packet.size, leads, is_first),
            )
            if not self._is_partial:
                self._samples.append(sample)
            held.append((sample, _KEY if coded.keyframe else _LEADING if leads else _TRAILING))
        yield self._group(held, clock)

    @staticmethod
    def _group(held: list[tuple[Coded, Coding]], clock: Clock) -> PictureGroup:
        group = group_of(held, clock)
        if group is None or any(frame.stamp is None for frame in group.frames):
            raise MisplannedError
        return group

    def pass_to(self, first: Coded | None) -> list[Sample]:
        """Gives the samples before a piece's first, or all that are left."""
        passed = []
        while self._samples and (first is None or self._samples[0].stamp < first.stamp):
            passed.append(self._samples.popleft())
        self._start = first.position if first else self._size
        return passed

    def stretch(self, feeds: Sequence[Feed], following: Coded | None) -> Stretch:
        """From where the walk was last passed to."""
        start, own = self._start, self.pass_to(following)
        beyond = {
            coded.stamp: cast(Sample, coded)
            for feed in feeds
            for coded in feed.packets
            if self._is_partial or (following and coded.stamp >= following.stamp)
        }
        samples = own + sorted(beyond.values(), key=attrgetter("stamp"))
        return Stretch(feeds, samples, range(start, self._start), self._is_reordered)


def loaded(stretch: Stretch, file: IO[bytes], source: Source) -> Iterator[Feed]:
    """Its feeds with their packets, less those that no kept frame turns out to need."""
    inspector = inspector_for(source)
    assert inspector is not None
    checked = _checked(stretch, file, inspector)
    planned = {coded.stamp for feed in stretch.feeds for coded in feed.packets}
    at_hand: dict[int, tuple[bytes, Coding]] = {}
    for feed in stretch.feeds:
        while feed.packets[-1].stamp not in at_hand:
            stamp, data, coding = next(checked)
            if stamp in planned:
                at_hand[stamp] = data, coding
        kept = {frame.stamp for frame in feed.frames or () if frame.kept}
        packets = [
            coded.holding(at_hand[coded.stamp][0])
            for coded in feed.packets
            if coded.stamp in kept or at_hand[coded.stamp][1].needed_later
        ]
        stamps = {coded.stamp for coded in packets}
        first = feed.borrowed.stamp if feed.borrowed else feed.packets[-1].stamp + 1
        at_hand = {stamp: each for stamp, each in at_hand.items() if stamp >= first}
        yield Feed(packets, [f for f in feed.frames or () if f.stamp in stamps], feed.borrowed)
    deque(checked, maxlen=0)


def _checked(
    stretch: Stretch, file: IO[bytes], inspector: Inspector
) -> Iterator[tuple[int, bytes, Coding]]:
    for sample in stretch.samples:
        data = read_at(file, sample.position, sample.size)
        coding = inspector.inspect(data)
        if (
            coding is None
            or inspector.is_irregular
            or (coding.starts_group, coding.leads) != (sample.keyframe, sample.leads)
            or (coding.bidirectional and not stretch.is_reordered)
            or (coding.leads and coding.is_open and sample.is_in_first_group and not sample.hidden)
            or (sample.keyframe and not coding.has_parameters and inspector.differs_from_header)
        ):
            raise MisplannedError
        yield sample.stamp, data, coding
