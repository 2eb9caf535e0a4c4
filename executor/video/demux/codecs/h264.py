"""Just enough of H.264's syntax to tell, without decoding, what a packet is needed for."""

from functools import lru_cache

from executor.video.demux.codecs.headers import h264_record, h264_sequence, payload_of
from executor.video.demux.codecs.inspector import Coding, Inspector
from executor.video.demux.codecs.nal_units import H264_SLICES
from executor.video.formats import Source

_IDR, _SPS, _PPS = 5, 7, 8
_HEADER_BYTES = 48
_B, _I, _SI = 1, 2, 4


class H264Inspector(Inspector):
    SLICES = H264_SLICES

    def __init__(self, source: Source) -> None:
        self._source = source
        self._last_sequence = (b"", 0)
        super().__init__(source, h264_record)

    def stub(self, data: bytes) -> bytes:
        """The packet, cut off after its first slice's header. It decodes to a frame in no time."""
        units: list[bytes] = []
        for unit in self._units(data):
            if unit[0] in H264_SLICES:
                return self._framed([*units, bytes(unit[:_HEADER_BYTES])])
            units.append(bytes(unit))
        return b""

    def _read_parameters(self, unit: bytes | memoryview) -> tuple[int, int] | None:
        kind = unit[0] & 31
        if kind != _SPS:
            return (kind, payload_of(unit[1:8]).number(255)) if kind == _PPS else None
        if unit != self._last_sequence[0]:
            number, sequence = h264_sequence(bytes(unit), self._source)
            self.is_irregular |= sequence.interlaced
            self._last_sequence = (bytes(unit), number)
        return kind, self._last_sequence[1]

    def _read_slice(
        self, unit: memoryview, packet: bytes | memoryview, has_some: bool, has_all: bool
    ) -> Coding:
        # The usual slice starts at macroblock 0, and has its type in the same byte.
        return _coding(unit[: 2 if unit[1] & 0x80 else 9].tobytes(), has_some, has_all)


@lru_cache(maxsize=1024)
def _coding(start: bytes, follows_parameters: bool, follows_all_parameters: bool) -> Coding:
    bits = payload_of(start[1:])
    bits.number()  # first_mb_in_slice
    slice_type = bits.number() % 5
    return Coding(
        starts_group=start[0] & 31 == _IDR,
        intra=slice_type in (_I, _SI),
        bidirectional=slice_type == _B,
        needed_later=bool(start[0] & 0x60) or follows_parameters,
        has_parameters=follows_all_parameters,
    )
