"""Tells from a container's packets whether some of the recording is missing.

Demuxers take an early end for the real one, so it is compared with the header's promise.
"""

from fractions import Fraction
from typing import Any

import av
from av.container import InputContainer

_TS_PACKET_SIZES = (188, 192, 204)
_UNCOUNTED = 1 << 30  # frames, in the header of an AVI that was written to a pipe
_MAY_JUMP: Any = av.format.Flags.ts_discont.value


def may_jump(container: InputContainer) -> bool:
    """Whether its format is one whose files can be joined end to end, as MPEG-TS's can."""
    return bool(container.format.flags & _MAY_JUMP)


def fraction(ratio: Any) -> Fraction:
    """0 if it is unknown. PyAV 18 gives a Fraction or None, and later ones a type of their own."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


class DamageCheck:
    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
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
            self.position = position
        self.count += 1

    def conclude(self) -> None:
        if missing := self._missing_end():
            self.damage = f"truncated: {missing}"
        elif self._torn is not None:
            self.damage = self.damage or f"truncated or damaged: packet {self._torn} is incomplete"

    def _missing_end(self) -> str | None:
        name, size = self._container.format.name, self._container.size or 0
        if name.startswith("mov") and len(entries := self._stream.index_entries):
            last = entries[len(entries) - 1]
            if 0 < size < last.pos + last.size:
                return f"it has {size} bytes, and its index needs {last.pos + last.size}"
        elif name == "mpegts":
            if all(size % each and (size - self.position) % each for each in _TS_PACKET_SIZES):
                return "it ends in the middle of a transport packet"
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
