"""Tells from a container's packets whether some of the recording is missing.

Demuxers take an early end for the real one, so it is compared with the header's promise.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import av
from av.container import InputContainer

_TS_PACKET_SIZES = (188, 192, 204)
_UNCOUNTED = 1 << 30  # frames, in the header of an AVI that was written to a pipe
_OGG_PAGE, _OGG_HEADER, _LONGEST_OGG_PAGE, _LAST_OGG_PAGE = b"OggS\0", 27, 65307, 4
_MAY_JUMP: Any = av.format.Flags.ts_discont.value


def may_jump(container: InputContainer) -> bool:
    """Whether its format is one whose files can be joined end to end, as MPEG-TS's can."""
    return bool(container.format.flags & _MAY_JUMP)


def fraction(ratio: Any) -> Fraction:
    """0 if it is unknown. PyAV 18 gives a Fraction or None, and later ones a type of their own."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def _ends_an_ogg_stream(tail: bytes) -> bool:
    """Whether the last page is whole, and marked as its stream's last."""
    page = tail[tail.rfind(_OGG_PAGE) :]
    if len(page) < _OGG_HEADER:
        return False
    body = _OGG_HEADER + page[_OGG_HEADER - 1]
    return bool(page[5] & _LAST_OGG_PAGE) and body + sum(page[_OGG_HEADER:body]) <= len(page)


class DamageCheck:
    def __init__(
        self, container: InputContainer, stream: av.VideoStream, tail: Callable[[int], bytes]
    ) -> None:
        """`tail` reads the file's last bytes."""
        self._tail = tail
        # An AVI's frames are timed by counting them, so only its index shows that some are lost.
        self._indexed = len(stream.index_entries) if container.format.name == "avi" else 0
        self._last_size = 0
        self.damage: str | None = None
        self.count = 0  # of the stream's packets
        self.position = 0  # of the furthest of them, in bytes
        self._container, self._stream, self._index = container, stream, stream.index
        self._may_be_joined = may_jump(container)
        self._promises_time = container.format.name.startswith(("matroska", "flv", "avi"))
        self._torn: int | None = None
        self._ends: dict[int, int] = {}  # of each stream, in its own time base

    def note(self, packet: "av.Packet[Any]") -> None:
        """Every stream's, in order."""
        index = packet.stream_index
        if self._promises_time:
            pts, ends = packet.pts, self._ends
            if (start := packet.dts if pts is None else pts) is not None:
                ends[index] = max(ends.get(index, start), start + (packet.duration or 0))
        if index != self._index:
            return
        # Where two transport streams are joined, the packet before the joint looks cut.
        if self._torn is not None and self.count - self._torn > 3:
            self.damage = self.damage or f"damaged: packet {self._torn} is incomplete"
        if packet.is_keyframe and self._may_be_joined:
            self._torn = None
        if packet.is_corrupt and self._torn is None:
            self._torn = self.count
        if (position := packet.pos or 0) > self.position:
            self.position, self._last_size = position, packet.size
        self.count += 1

    def conclude(self) -> None:
        if missing := self._missing_end():
            self.damage = f"truncated: {missing}"
        elif self._torn is not None:
            self.damage = self.damage or f"truncated or damaged: packet {self._torn} is incomplete"
        elif self.count < self._indexed:
            lost = f"damaged: it has {self.count} of the {self._indexed} frames in its index"
            self.damage = self.damage or lost

    def _missing_end(self) -> str | None:
        name, size = self._container.format.name, self._container.size or 0
        if name.startswith("mov") and len(entries := self._stream.index_entries):
            last = entries[len(entries) - 1]
            if 0 < size < last.pos + last.size:
                return f"it has {size} bytes, and its index needs {last.pos + last.size}"
        elif name == "mpegts":
            if all(size % each and (size - self.position) % each for each in _TS_PACKET_SIZES):
                return "it ends in the middle of a transport packet"
        elif name == "ogg":
            if not _ends_an_ogg_stream(self._tail(_LONGEST_OGG_PAGE)):
                return "it lacks the page that ends an Ogg stream"
        elif name == "yuv4mpegpipe":
            if self.count and self.position + self._last_size < size:
                return "it ends in the middle of a frame"
        elif self._ends:
            return self._missing_time()
        return None

    def _missing_time(self) -> str | None:
        container, streams = self._container, self._container.streams
        reached = max(end * fraction(streams[index].time_base) for index, end in self._ends.items())
        promised = Fraction(container.duration or 0, av.time_base)
        if container.format.name == "avi":
            frames = self._stream.frames
            promised = fraction(self._stream.time_base) * (frames if frames < _UNCOUNTED else 0)
        step = (reached - Fraction(container.start_time or 0, av.time_base)) / max(self.count, 1)
        if promised - reached > max(Fraction(1, 4), 2 * step):
            return f"it ends at {float(reached):.2f} s of {float(promised):.2f} s"
        return None
