"""Just enough of H.264's syntax to tell, without decoding, what a packet is needed for."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from attrs import frozen

from executor.video.demux.headers import BadHeaderError, h264_record, h264_sequence, payload_of
from executor.video.demux.nal_units import (
    H264_SLICES,
    START_CODE,
    split_at_lengths,
    split_at_start_codes,
)
from executor.video.formats import Source

_IDR, _SPS, _PPS = 5, 7, 8
_HEADER_BYTES = 48
_B, _I, _SI = 1, 2, 4


@frozen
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
        kinds: tuple[int, ...] = ()
        try:
            for unit in _units(data, self.length_size):
                if unit[0] in H264_SLICES:
                    # The usual slice starts at macroblock 0, and has its type in the same byte.
                    start = unit[: 2 if unit[1] & 0x80 else 9].tobytes()
                    whole = _SPS in kinds and _PPS in kinds and len(self._parameters) == 2
                    return _coding(start, bool(kinds), whole)
                if (kind := unit[0] & 31) in (_SPS, _PPS):
                    kinds += (kind,)
                    self._parameters[kind, self._read_parameters(bytes(unit))] = bytes(unit)
        except (IndexError, BadHeaderError):
            pass
        return None

    def parameters(self) -> bytes:
        """The parameter sets that have come in band, framed as the packets are."""
        return self._framed(unit for _, unit in sorted(self._parameters.items()))

    def stub(self, data: bytes) -> bytes:
        """The packet, cut off after its first slice's header. It decodes to a frame in no time."""
        units: list[bytes] = []
        for unit in _units(data, self.length_size):
            if unit[0] in H264_SLICES:
                return self._framed([*units, bytes(unit[:_HEADER_BYTES])])
            units.append(bytes(unit))
        return b""

    def _framed(self, units: Iterable[bytes]) -> bytes:
        size = self.length_size
        return b"".join((len(u).to_bytes(size) if size else b"\0" + START_CODE) + u for u in units)

    def _read_parameters(self, unit: bytes) -> int:
        """Returns the set's id."""
        if unit[0] & 31 != _SPS:
            return payload_of(unit[1:8]).number(255)
        if unit != self._last_sequence[0]:
            number, sequence = h264_sequence(unit, self._source)
            self.may_hold_fields |= sequence.interlaced
            self._last_sequence = (unit, number)
        return self._last_sequence[1]


@lru_cache(maxsize=1024)
def _coding(start: bytes, follows_parameters: bool, follows_all_parameters: bool) -> Coding:
    bits = payload_of(start[1:])
    bits.number()  # first_mb_in_slice
    slice_type = bits.number() % 5
    return Coding(
        idr=start[0] & 31 == _IDR,
        intra=slice_type in (_I, _SI),
        bidirectional=slice_type == _B,
        needed_later=bool(start[0] & 0x60) or follows_parameters,
        has_parameters=follows_all_parameters,
    )


def _units(data: bytes | memoryview, length_size: int) -> list[memoryview]:
    if length_size:
        return split_at_lengths(memoryview(data), length_size)[0]
    return split_at_start_codes(bytes(data), H264_SLICES)
