"""Just enough of HEVC's syntax to tell, without decoding, what a packet is needed for."""

import re
from collections.abc import Iterator

from executor.video.demux.codecs.headers import (
    BadHeaderError,
    hevc_picture_parameters,
    hevc_record,
    hevc_sequence,
    payload_of,
)
from executor.video.demux.codecs.inspector import Coding, Inspector
from executor.video.demux.codecs.nal_units import HEVC_SLICES, START_CODE
from executor.video.formats import Source

_LEADING, _RASL, _BLA, _IDR, _CRA = range(6, 10), (8, 9), 16, (19, 20), 21
_VPS, _SPS, _PPS, _ENDS = 32, 33, 34, (36, 37)
# A unit that ends a sequence, after the last byte of its start code or its length.
_LAST_BYTES = {bytes([before, kind << 1, 1]) for before in (1, 2) for kind in _ENDS}
_B, _I = 0, 2


class HevcInspector(Inspector):
    SLICES = HEVC_SLICES

    def __init__(self, source: Source) -> None:
        self._known: dict[bytes, int] = {}  # the id of the latest SPS
        self._codings: dict[tuple[bytes, bool, bool], Coding] = {}
        self._reorders = self._has_ended = False
        self._sub_layers = 1
        self._extra_bits: dict[int, int] = {}  # by PPS
        super().__init__(source, hevc_record)

    def as_broken_link(self, packet: bytes) -> bytes | None:
        """A CRA picture as a BLA picture, which tells a decoder that what came before is unrelated.

        None for any other picture.
        """
        data = bytearray(packet)
        for at in self._unit_starts(packet):
            if data[at] == _CRA << 1:
                data[at] = _BLA << 1
        return None if data == packet else bytes(data)

    def _unit_starts(self, data: bytes) -> Iterator[int]:
        if not self.length_size:
            yield from (found.end() for found in re.finditer(START_CODE + b"(?=.)", data, re.S))
            return
        at = 0
        while (start := at + self.length_size) < len(data):
            yield start
            at = start + int.from_bytes(data[at:start])

    def _read_parameters(self, unit: bytes | memoryview) -> tuple[int, int] | None:
        kind = unit[0] >> 1
        self._has_ended |= kind in _ENDS
        if kind not in (_VPS, _SPS, _PPS):
            return None
        unit = bytes(unit)
        if unit[1] >> 3:  # of another layer: an alpha plane, or a second view
            self.is_irregular = True
            return None
        if kind == _VPS:
            return kind, unit[2] >> 4
        self._codings.clear()
        if kind == _PPS:
            number, parameters = hevc_picture_parameters(unit)
            self._extra_bits[number] = parameters.extra_bits
            self.is_irregular |= parameters.has_output_flag
            return kind, number
        if unit not in self._known:
            number, sequence = hevc_sequence(unit)
            self._reorders |= sequence.counting.reorders
            self._sub_layers = max(self._sub_layers, (unit[2] >> 1 & 7) + 1)
            self._known = {unit: number}
        return kind, self._known[unit]

    def _read_slice(
        self, unit: memoryview, packet: bytes | memoryview, has_some: bool, has_all: bool
    ) -> Coding:
        # The usual slice has its type in its first byte.
        is_short = unit[0] < _BLA << 1 and unit[2] >= 0xC4
        key = (unit[: 3 if is_short else 6].tobytes(), has_some, has_all)
        if (coding := self._codings.get(key)) is None:
            if len(self._codings) > 1024:
                self._codings.clear()
            coding = self._codings[key] = self._coding(*key)
        self.is_irregular |= self._has_ended and coding.is_open  # decoders drop pictures there
        self._has_ended = bytes(packet[-3:]) in _LAST_BYTES
        return coding

    def _coding(self, start: bytes, has_some: bool, has_all: bool) -> Coding:
        kind, sub_layer, bits = start[0] >> 1, start[1] & 7, payload_of(start[2:] + b"\xff")
        is_key = kind >= _BLA
        if not bits.take():  # first_slice_segment_in_pic_flag
            raise BadHeaderError
        if is_key:
            drops_prior_pictures = bool(bits.take()) and self._reorders
            self.is_irregular |= drops_prior_pictures or kind not in (*_IDR, _CRA)
        bits.take(self._extra_bits.get(bits.number(63), 0))
        slice_type = bits.number(_I)
        return Coding(
            starts_group=is_key,
            intra=slice_type == _I,
            bidirectional=slice_type == _B and self._reorders,
            needed_later=is_key or kind % 2 == 1 or sub_layer < self._sub_layers or has_some,
            has_parameters=has_all,
            leads=kind in _LEADING,
            is_open=kind == _CRA or kind in _RASL,
        )
