"""Puts packets in the form that NVDEC's parser wants, and follows which sequence they are in.

The parser is never given a container's extradata. It needs start codes, and every header in band.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from typing import Any, ClassVar

import av

from executor.video.demux.headers import (
    CHROMA_SHIFTS,
    BadHeaderError,
    Bits,
    Record,
    Sequence,
    h264_record,
    h264_sequence,
    hevc_record,
    hevc_sequence,
)
from executor.video.engines.contract import FULL_RANGE, Layout, RefusedStreamError, Source

_START_CODE = b"\0\0\1"
_MPEG2_SEQUENCE = _START_CODE + b"\xb3"
_SLICE_HEADER_BYTES = 24  # enough to reach the id of its PPS


class Bitstream(ABC):
    def __init__(self, source: Source) -> None:
        self.source = source
        self.sequence: Sequence | None = None  # of the last packet; None until one is known
        self.damage: str | None = None
        # Whether pictures after the last keyframe, but shown before it, need earlier packets.
        self.has_open_gop = False

    @abstractmethod
    def convert(self, packet: "av.Packet[Any]") -> bytearray:
        """The packet as the parser wants it. A decoder can start wherever `sequence` changes."""


class _NalUnits(Bitstream):
    """H.264 and HEVC: a slice names its PPS, which names its SPS."""

    SLICES: ClassVar[Container[int]]
    PARAMETER_SETS: ClassVar[tuple[int, ...]]  # in the order that a decoder needs, ending SPS, PPS

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._length_bytes = 0  # 0 for start codes
        self._sets: dict[tuple[int, int], bytes] = {}  # by type and id
        self._sequences: dict[int, Sequence] = {}
        self._sequence_of_pps: dict[int, int] = {}
        self._configure(source.extradata)

    def convert(self, packet: "av.Packet[Any]") -> bytearray:
        before, restarts = self.sequence, packet.is_keyframe
        if packet.has_sidedata("new_extradata"):
            self._configure(bytes(packet.get_sidedata("new_extradata")))
            restarts = True
        if self._length_bytes:
            units = self._split_at_lengths(memoryview(packet))
            data = bytearray(_START_CODE).join([b"\0", *units]) if units else bytearray()
        else:
            data = bytearray(packet)
            units = self._split_at_start_codes(data)
        self._follow(units, restarts)
        if restarts or self.sequence is not before:
            headers = (b"\0" + _START_CODE + unit for _, unit in sorted(self._sets.items()))
            return bytearray().join([*headers, data])
        return data

    def _configure(self, extradata: bytes) -> None:
        if extradata[:1] == b"\1":
            try:
                self._length_bytes, listed = self._read_record(extradata)
                units = [memoryview(unit) for unit in listed]
            except IndexError:
                raise RefusedStreamError("the container's codec record is cut short") from None
        else:
            units = self._split_at_start_codes(extradata)
        self._follow(units, may_switch=False)

    def _split_at_lengths(self, data: memoryview) -> list[memoryview]:
        units, at = [], 0
        while (start := at + self._length_bytes) < len(data):
            at = start + int.from_bytes(data[at:start])
            if at > len(data):
                self.damage = self.damage or "a packet is cut short"
            elif at > start:
                units.append(data[start:at])
        return units

    def _split_at_start_codes(self, data: bytes | bytearray) -> list[memoryview]:
        """Up to the first slice, whose end is not worth searching for."""
        units: list[memoryview] = []
        start = data.find(_START_CODE) + 3
        while 3 <= start < len(data):
            if self._type(data[start]) in self.SLICES:
                return [*units, memoryview(data)[start:]]
            end = data.find(_START_CODE, start)
            if unit := data[start : None if end < 0 else end].rstrip(b"\0"):
                units.append(memoryview(unit))
            start = end + 3
        return units

    def _follow(self, units: Iterable[memoryview], may_switch: bool) -> None:
        """Read up to the first slice. Most packets have no headers, and cost next to nothing."""
        for unit in units:
            kind = self._type(unit[0])
            try:
                if kind in self.PARAMETER_SETS:
                    may_switch = True
                    self._remember(kind, bytes(unit))
                elif kind in self.SLICES:
                    if may_switch or self.sequence is None:
                        self._activate(self._pps_of_slice(kind, bytes(unit[:_SLICE_HEADER_BYTES])))
                    return
            except BadHeaderError:
                self.damage = self.damage or "a header cannot be read"

    def _remember(self, kind: int, unit: bytes) -> None:
        if unit in self._sets.values():
            return
        *_, sps, pps = self.PARAMETER_SETS
        if kind == sps:
            identifier, sequence = self._read_sps(unit)
            self._sequences[identifier] = sequence
        elif kind == pps:
            bits = self._bits(unit)
            identifier = bits.number(255)
            self._sequence_of_pps[identifier] = bits.number(31)
        else:
            identifier = self._bits(unit).take(4)
        self._sets[kind, identifier] = unit

    def _activate(self, pps: int) -> None:
        found = self._sequences.get(self._sequence_of_pps.get(pps, -1))
        if found is not None and found != self.sequence:
            self.sequence = found

    @abstractmethod
    def _type(self, first_byte: int) -> int: ...

    @abstractmethod
    def _bits(self, unit: bytes) -> Bits: ...

    @abstractmethod
    def _read_sps(self, unit: bytes) -> tuple[int, Sequence]: ...

    @abstractmethod
    def _pps_of_slice(self, kind: int, unit: bytes) -> int: ...

    @abstractmethod
    def _read_record(self, record: bytes) -> Record: ...


class _H264(_NalUnits):
    SLICES = (1, 2, 5)
    PARAMETER_SETS = (7, 8)
    _IDR = 5

    def _type(self, first_byte: int) -> int:
        return first_byte & 0x1F

    def _bits(self, unit: bytes) -> Bits:
        return Bits(unit, 1)

    def _read_sps(self, unit: bytes) -> tuple[int, Sequence]:
        return h264_sequence(unit, self.source)

    def _pps_of_slice(self, kind: int, unit: bytes) -> int:
        self.has_open_gop = kind != self._IDR
        bits = self._bits(unit)
        bits.skip_numbers(2)  # first_mb_in_slice, slice_type
        return bits.number()

    def _read_record(self, record: bytes) -> Record:
        return h264_record(record)


class _Hevc(_NalUnits):
    SLICES = range(32)
    PARAMETER_SETS = (32, 33, 34)
    _RANDOM_ACCESS = range(16, 24)

    def _type(self, first_byte: int) -> int:
        return first_byte >> 1 & 0x3F

    def _bits(self, unit: bytes) -> Bits:
        return Bits(unit, 2)

    def _read_sps(self, unit: bytes) -> tuple[int, Sequence]:
        return hevc_sequence(unit, self.source)

    def _remember(self, kind: int, unit: bytes) -> None:
        layer = int.from_bytes(unit[:2]) >> 3 & 0x3F
        if layer == 0:  # the others are alpha planes and second views
            super()._remember(kind, unit)

    def _pps_of_slice(self, kind: int, unit: bytes) -> int:
        bits = self._bits(unit)
        bits.take(2 if kind in self._RANDOM_ACCESS else 1)
        return bits.number()

    def _read_record(self, record: bytes) -> Record:
        return hevc_record(record)


class _Probed(Bitstream):
    """Codecs whose packets need no conversion. The CPU decodes a keyframe with a new header."""

    def __init__(self, source: Source, codec: str, header_of: Callable[[bytes], bytes]) -> None:
        super().__init__(source)
        self._codec, self._header_of = codec, header_of
        self._header: bytes | None = None
        self.has_open_gop = codec == "mpeg2video"
        self._preface = source.extradata if codec == "mpeg2video" else b""

    def convert(self, packet: "av.Packet[Any]") -> bytearray:
        data = bytes(packet)
        if packet.is_keyframe and _MPEG2_SEQUENCE not in data[:4]:
            data = self._preface + data
        if packet.is_keyframe and (header := self._header_of(data)) != self._header:
            with suppress(av.FFmpegError):
                self._probe(data, header)
                self._header = header
        return bytearray(data)

    def _probe(self, data: bytes, header: bytes) -> None:
        decoder: Any = av.CodecContext.create(self.source.codec, "r")
        for frame in [*decoder.decode(av.Packet(data)), *decoder.decode(None)][:1]:
            if (found := self._describe(frame, header)) != self.sequence:
                self.sequence = found

    def _describe(self, frame: av.VideoFrame, header: bytes) -> Sequence:
        pixels, size, tagged = frame.format, (frame.width, frame.height), frame.color_range
        chroma = next(
            (name for name in CHROMA_SHIFTS if name.replace(":", "") in pixels.name), None
        )
        if chroma is None:
            raise RefusedStreamError(f"NVDEC does not decode {pixels.name} pictures")
        layout = Layout(
            *size,
            depth=pixels.components[0].bits,
            chroma_shift=CHROMA_SHIFTS[chroma],
            matrix=self.source.matrix if frame.colorspace == 2 else frame.colorspace,
            full_range=tagged == FULL_RANGE if tagged else self.source.full_range,
        )
        demands = tuple(header) if self._codec == "av1" else ()  # film grain takes more surfaces
        return Sequence(self._codec, layout, chroma, size, demands=demands)


def _av1_header(data: bytes) -> bytes:
    """The sequence header, which is short, and comes first or after a temporal delimiter."""
    data = data.removeprefix(b"\x12\0")
    return data[: 2 + int.from_bytes(data[1:2])]


_HEADERS: dict[str, Callable[[bytes], bytes]] = {
    "vp8": lambda data: data[3:10],
    "vp9": lambda data: data[:9],
    "av1": _av1_header,
    "mpeg2video": lambda data: data.partition(_MPEG2_SEQUENCE)[2][:3],
}
_CODEC_OF_DECODER = {"libdav1d": "av1", "libaom-av1": "av1", "libvpx": "vp8", "libvpx-vp9": "vp9"}


def open_bitstream(source: Source) -> Bitstream:
    codec = _CODEC_OF_DECODER.get(source.codec, source.codec)
    if codec == "h264":
        return _H264(source)
    if codec == "hevc":
        return _Hevc(source)
    if codec in _HEADERS:
        return _Probed(source, codec, _HEADERS[codec])
    raise RefusedStreamError(f"{codec} video is not decoded on NVDEC")
