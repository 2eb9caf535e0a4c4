"""Just enough of H.264's syntax to tell, without decoding, what a packet is needed for."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from attrs import define

from executor.video.demux.headers import BadHeaderError, Bits, h264_record, h264_sequence
from executor.video.engines.contract import Source

_IDR, _SPS, _PPS = 5, 7, 8
_SLICES = (1, 2, _IDR)
_HEADER_BYTES = 48
_B, _I, _SI = 1, 2, 4
_START = b"\0\0\1"


@define
class Coding:
    """What a packet's first slice says."""

    idr: bool
    intra: bool
    bidirectional: bool
    needed_later: bool  # other packets may depend on this one
    has_parameters: bool


class Inspector:
    """Reads one stream's packets in order, and remembers the parameter sets among them."""

    def __init__(self, source: Source) -> None:
        self._source, extradata = source, source.extradata
        self._last_sequence = (b"", 0)
        is_record = extradata[:1] == b"\1" and extradata[6:]
        self.length_size, units = h264_record(extradata) if is_record else (0, _units(extradata, 0))
        self.may_hold_fields = False  # then a packet is not always a frame
        self._parameters: dict[tuple[int, int], bytes] = {}
        with suppress(IndexError, BadHeaderError):
            for unit in units:
                self._read_parameters(bytes(unit))

    def inspect(self, data: memoryview) -> Coding | None:
        """None if the packet holds no slice that makes sense."""
        kinds = set()
        with suppress(IndexError, BadHeaderError):
            for unit in _units(data, self.length_size):
                kind = unit[0] & 31
                if kind in (_SPS, _PPS):
                    kinds.add(kind)
                    self._parameters[kind, self._read_parameters(bytes(unit))] = bytes(unit)
                elif kind in _SLICES:
                    bits = Bits(bytes(unit[:9]), 1)
                    bits.number()
                    slice_type = bits.number() % 5
                    return Coding(
                        idr=kind == _IDR,
                        intra=slice_type in (_I, _SI),
                        bidirectional=slice_type == _B,
                        needed_later=bool(unit[0] & 0x60 or kinds),
                        has_parameters=len(kinds) == 2 == len(self._parameters),
                    )
        return None

    def parameters(self) -> bytes:
        """The parameter sets that have come in band, framed as the packets are."""
        return self._framed(unit for _, unit in sorted(self._parameters.items()))

    def stub(self, data: bytes) -> bytes:
        """The packet, cut off after its first slice's header. It decodes to a frame in no time."""
        units: list[bytes] = []
        with suppress(IndexError):
            for unit in map(bytes, _units(data, self.length_size)):
                if unit[0] & 31 in _SLICES:
                    return self._framed([*units, unit[:_HEADER_BYTES]])
                units.append(unit)
        return b""

    def _framed(self, units: Iterable[bytes]) -> bytes:
        size = self.length_size
        return b"".join((len(u).to_bytes(size) if size else b"\0" + _START) + u for u in units)

    def _read_parameters(self, unit: bytes) -> int:
        """Returns the set's id."""
        if unit[0] & 31 != _SPS:
            return Bits(unit[:8], 1).number(255)
        if unit != self._last_sequence[0]:
            number, sequence = h264_sequence(unit, self._source)
            self.may_hold_fields |= sequence.interlaced
            self._last_sequence = (unit, number)
        return self._last_sequence[1]


def _units(data: bytes | memoryview, length_size: int) -> Iterator[bytes | memoryview]:
    if length_size:
        at = 0
        while at < len(data):
            start = at + length_size
            at = start + int.from_bytes(data[at:start])
            if at > start:
                yield data[start:at]
        return
    whole = bytes(data)
    at = whole.find(_START)
    while at >= 0:
        start = at + len(_START)
        if whole[start] & 31 in _SLICES:
            yield whole[start : start + _HEADER_BYTES]  # not worth searching for its end
            return
        at = whole.find(_START, start)
        yield whole[start : at if at >= 0 else None].rstrip(b"\0")
