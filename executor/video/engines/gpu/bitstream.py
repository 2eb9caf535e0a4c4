"""Puts packets in the form that NVDEC's parser wants, and follows their sequence and their order.

The parser is never given a container's extradata. It needs start codes, and every header in band.
Nor is it given a picture that it might hide, or show as rubbish, where that can be helped.
"""

from abc import ABC, abstractmethod
from collections.abc import Container
from contextlib import suppress
from typing import Any, ClassVar

import av

from executor.video.demux.codecs import headers
from executor.video.demux.codecs.frame_headers import Av1Order, FrameOrder, Vp8Order, Vp9Order
from executor.video.demux.codecs.headers import (
    CHROMA_SHIFTS,
    BadHeaderError,
    PictureParameters,
    Record,
    Sequence,
    payload_of,
)
from executor.video.demux.codecs.nal_units import (
    H264_SLICES,
    HEVC_SLICES,
    START_CODE,
    split_at_lengths,
    split_at_start_codes,
)
from executor.video.demux.codecs.picture_order import H264Order, HevcOrder, PictureOrder
from executor.video.engines.contract import RefusedStreamError
from executor.video.formats import FULL_RANGE, Layout, Source

_UNREADABLE = "a header cannot be read"


class Bitstream(ABC):
    order: PictureOrder

    def __init__(self, source: Source) -> None:
        self.source = source
        self.sequence: Sequence | None = None  # of the last packet; None until one is known

    @abstractmethod
    def convert(self, packet: "av.Packet[Any]") -> bytearray | None:
        """The packet as the parser wants it, if it is to be decoded.

        A decoder can start at the first, wherever `sequence` changes, and at `order.flush_first`.
        """


class _NalUnits(Bitstream):
    """H.264 and HEVC: a slice names its PPS, which names its SPS."""

    TYPES: ClassVar[tuple[int, ...]]  # of a unit, by its first byte
    SLICES: ClassVar[Container[int]]  # their first bytes
    PARAMETER_SETS: ClassVar[tuple[int, ...]]  # in the order that a decoder needs, ending SPS, PPS

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._length_bytes = 0  # 0 for start codes
        self._sets: dict[tuple[int, int], bytes] = {}  # by type and id
        self._sets_are_due = True
        self._sequences: dict[int, Sequence] = {}
        self._parameters: dict[int, PictureParameters] = {}
        self._last = bytearray()
        self._configure(source.extradata)

    def convert(self, packet: "av.Packet[Any]") -> bytearray | None:
        if packet.has_sidedata("new_extradata"):
            self._configure(bytes(packet.get_sidedata("new_extradata")))
        if self._length_bytes:
            units, is_cut = split_at_lengths(memoryview(packet), self._length_bytes)
            if is_cut:
                self.order.note_damage("a packet is cut short")
                units.pop()
            data = bytearray(START_CODE).join([b"\0", *units])
        else:
            data = bytearray(packet)
            units = split_at_start_codes(data, self.SLICES)
        leading = []
        while units and units[0][0] not in self.SLICES:
            leading.append(units.pop(0))
        if leading:
            self._read_sets(leading)
        if not units:
            self._note_no_slice(leading)
            return None
        try:
            is_decoded = self._read_slice(units[0], leading)
        except BadHeaderError:
            is_decoded = False
            self.order.note_damage(_UNREADABLE)
        if is_decoded and (self._sets_are_due or packet.is_keyframe or self.order.flush_first):
            sets = (b"\0" + START_CODE + unit for _, unit in sorted(self._sets.items()))
            data, self._sets_are_due = bytearray().join([*sets, data]), False
        if len(units) > 1:  # some muxers leave the next picture's sets after this one
            self._read_sets(units)
        self._last = data
        return data if is_decoded else None

    def _configure(self, extradata: bytes) -> None:
        if extradata[:1] == b"\1":
            try:
                self._length_bytes, listed = self._read_record(extradata)
                units = [memoryview(unit) for unit in listed]
            except IndexError:
                raise RefusedStreamError("the container's codec record is cut short") from None
        else:
            units = split_at_start_codes(extradata, self.SLICES)
        self._read_sets(units)

    def _read_sets(self, units: list[memoryview]) -> None:
        for unit in units:
            if (kind := self.TYPES[unit[0]]) in self.PARAMETER_SETS:
                try:
                    self._remember(kind, bytes(unit))
                except BadHeaderError:
                    self.order.note_damage(_UNREADABLE)

    def _remember(self, kind: int, unit: bytes) -> None:
        if unit in self._sets.values():
            return
        *_, sps, pps = self.PARAMETER_SETS
        if kind == sps:
            identifier, sequence = self._read_sps(unit)
            self._sequences[identifier] = sequence
        elif kind == pps:
            identifier, parameters = self._read_pps(unit)
            self._parameters[identifier] = parameters
        else:
            identifier = payload_of(unit[2:]).take(4)
        self._sets[kind, identifier], self._sets_are_due = unit, True

    def _activate(self, pps: int, may_change: bool) -> tuple[Sequence, PictureParameters] | None:
        """None where a recording begins before its first headers."""
        parameters = self._parameters.get(pps)
        found = self._sequences.get(parameters.sequence) if parameters else None
        if parameters is None or found is None:
            if self.order.started:
                raise BadHeaderError
            return None
        if found is not self.sequence:
            if found == self.sequence:
                found = self._sequences[parameters.sequence] = self.sequence
            elif found.interlaced:
                raise RefusedStreamError(
                    "it is interlaced, and PyNvVideoCodec would deinterlace it"
                )
            else:
                if self.order.started and not may_change:
                    self.order.note_doubt("its format changes where there is no IDR picture")
                self.sequence, self._sets_are_due = found, True
        return found, parameters

    @abstractmethod
    def _note_no_slice(self, units: list[memoryview]) -> None:
        """Is given all that the packet has."""

    @abstractmethod
    def _read_slice(self, unit: memoryview, leading: list[memoryview]) -> bool:
        """Whether to decode the packet of which this is the first."""

    @abstractmethod
    def _read_sps(self, unit: bytes) -> tuple[int, Sequence]: ...

    @abstractmethod
    def _read_pps(self, unit: bytes) -> tuple[int, PictureParameters]: ...

    @abstractmethod
    def _read_record(self, record: bytes) -> Record: ...


class _H264(_NalUnits):
    TYPES = tuple(byte & 0x1F for byte in range(256))
    SLICES = H264_SLICES
    PARAMETER_SETS = (7, 8)
    _END_OF_SEQUENCE = 10
    _HEADER_BYTES = 24  # enough to reach the flags after a slice's order count
    order: H264Order

    def __init__(self, source: Source) -> None:
        self.order = H264Order()
        super().__init__(source)

    def _note_no_slice(self, units: list[memoryview]) -> None:
        if not units or self.TYPES[units[-1][0]] != self._END_OF_SEQUENCE:  # as FFmpeg has it
            self.order.note_damage("a packet has no picture")

    def _read_slice(self, unit: memoryview, leading: list[memoryview]) -> bool:
        header, bits = unit[0], payload_of(unit[1 : self._HEADER_BYTES])
        bits.number()  # first_mb_in_slice
        slice_type = bits.number() % 5
        active = self._activate(bits.number(), may_change=header & 31 == H264Order.IDR)
        return active is not None and self.order.read(header, slice_type, bits, *active, leading)

    def _read_sps(self, unit: bytes) -> tuple[int, Sequence]:
        return headers.h264_sequence(unit, self.source)

    def _read_pps(self, unit: bytes) -> tuple[int, PictureParameters]:
        return headers.h264_picture_parameters(unit)

    def _read_record(self, record: bytes) -> Record:
        return headers.h264_record(record)


class _Hevc(_NalUnits):
    TYPES = tuple(byte >> 1 & 0x3F for byte in range(256))
    SLICES = HEVC_SLICES
    PARAMETER_SETS = (32, 33, 34)
    _ENDS = (b"\x48\1", b"\x4a\1")  # of a sequence, and of the stream
    _HEADER_BYTES = 64  # enough to reach the end of a slice's references
    order: HevcOrder

    def __init__(self, source: Source) -> None:
        self.order = HevcOrder()
        super().__init__(source)

    def _note_no_slice(self, units: list[memoryview]) -> None:
        """It may end a sequence."""
        self._last = bytearray(START_CODE).join([b"", *units])

    def _read_slice(self, unit: memoryview, leading: list[memoryview]) -> bool:
        bits = payload_of(unit[: self._HEADER_BYTES])
        header, kind = bits.take(16), self.TYPES[unit[0]]
        if not bits.take():  # first_slice_segment_in_pic_flag
            if self.order.started:
                raise BadHeaderError
            return False
        is_key = kind in HevcOrder.RANDOM_ACCESS
        drops_prior = is_key and bool(bits.take())
        after_end = is_key and self._follows_an_end(leading)
        active = self._activate(bits.number(), is_key and (kind != HevcOrder.CRA or after_end))
        return active is not None and self.order.read(header, drops_prior, bits, *active, after_end)

    def _follows_an_end(self, leading: list[memoryview]) -> bool:
        tail = self._last[-16:].rstrip(b"\0").rpartition(START_CODE)[2]
        return any(unit == end for unit in (tail, *leading) for end in self._ENDS)

    def _remember(self, kind: int, unit: bytes) -> None:
        layer = int.from_bytes(unit[:2]) >> 3 & 0x3F
        if layer == 0:  # the others are alpha planes and second views
            super()._remember(kind, unit)

    def _read_sps(self, unit: bytes) -> tuple[int, Sequence]:
        return headers.hevc_sequence(unit)

    def _read_pps(self, unit: bytes) -> tuple[int, PictureParameters]:
        return headers.hevc_picture_parameters(unit)

    def _read_record(self, record: bytes) -> Record:
        return headers.hevc_record(record)


class _Probed(Bitstream):
    """Codecs whose packets need no conversion. The CPU decodes a keyframe with a new header."""

    order: FrameOrder

    def __init__(self, source: Source, codec: str, order: FrameOrder) -> None:
        super().__init__(source)
        self._codec, self.order = codec, order
        self._header: bytes | None = None

    def convert(self, packet: "av.Packet[Any]") -> bytearray | None:
        data = bytes(packet)
        if packet.is_keyframe and (header := self.order.sequence_header(data)) != self._header:
            with suppress(av.FFmpegError):
                self._probe(data, header)
                self._header = header
        if self.sequence is None:
            return None
        self.order.read(data, self.sequence.coded_size)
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


_FRAME_ORDERS: dict[str, type[FrameOrder]] = {"vp8": Vp8Order, "vp9": Vp9Order, "av1": Av1Order}
_CODEC_OF_DECODER = {"libdav1d": "av1", "libaom-av1": "av1", "libvpx": "vp8", "libvpx-vp9": "vp9"}


def open_bitstream(source: Source) -> Bitstream:
    codec = _CODEC_OF_DECODER.get(source.codec, source.codec)
    if codec == "h264":
        return _H264(source)
    if codec == "hevc":
        return _Hevc(source)
    if codec in _FRAME_ORDERS:
        return _Probed(source, codec, _FRAME_ORDERS[codec]())
    if codec == "mpeg2video":
        raise RefusedStreamError(
            "MPEG-2 is not decoded on NVDEC, as decoders of it differ slightly"
        )
    raise RefusedStreamError(f"{codec} video is not decoded on NVDEC")
