"""Tells, without decoding, what a packet of H.264 or HEVC is needed for: what both codecs share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from typing import ClassVar

from attrs import frozen

from executor.video.demux.codecs.headers import BadHeaderError, Record
from executor.video.demux.codecs.nal_units import START_CODE, split_at_lengths, split_at_start_codes
from executor.video.formats import Source


@frozen
class Coding:
    """What a packet's first slice says."""

    starts_group: bool  # an IDR picture, or HEVC's CRA
    intra: bool
    bidirectional: bool
    needed_later: bool  # other packets may depend on this one
    has_parameters: bool  # all that have come in band
    leads: bool = False  # it is shown before the keyframe that it follows
    is_open: bool = False  # it, or a picture that leads it, may depend on the group before


class Inspector(ABC):
    """Reads one stream's packets in order, and remembers the parameter sets among them."""

    SLICES: ClassVar[Container[int]]  # their first bytes

    def __init__(self, source: Source, read_record: Callable[[bytes], Record]) -> None:
        self.is_irregular = False  # then a packet is not always a frame
        self.length_size = 0
        self._in_header: dict[tuple[int, int], bytes] = {}  # by type and id
        self._in_band: dict[tuple[int, int], bytes] = {}
        extradata = source.extradata
        with suppress(IndexError, BadHeaderError):
            units: Iterable[bytes | memoryview]
            if extradata[:1] == b"\1":
                self.length_size, units = read_record(extradata)
            else:
                units = self._units(extradata)
            for unit in map(bytes, units):
                if key := self._read_parameters(unit):
                    self._in_header[key] = unit

    @property
    def differs_from_header(self) -> bool:
        return not self._in_band.items() <= self._in_header.items()

    def inspect(self, data: bytes | memoryview) -> Coding | None:
        """None if the packet holds no slice that makes sense."""
        keys: set[tuple[int, int]] = set()
        try:
            for unit in self._units(data):
                if unit[0] in self.SLICES:
                    has_all = bool(keys) and len(keys) == len(self._in_band)
                    return self._read_slice(unit, data, bool(keys), has_all)
                if key := self._read_parameters(unit):
                    keys.add(key)
                    self._in_band[key] = bytes(unit)
        except (IndexError, BadHeaderError):
            pass
        return None

    def parameters(self) -> bytes:
        """The parameter sets that have come in band, framed as the packets are."""
        return self._framed(unit for _, unit in sorted(self._in_band.items()))

    def header_parameters(self) -> bytes:
        """Those of the container's header, framed likewise."""
        return self._framed(unit for _, unit in sorted(self._in_header.items()))

    def _framed(self, units: Iterable[bytes]) -> bytes:
        size = self.length_size
        return b"".join((len(u).to_bytes(size) if size else b"\0" + START_CODE) + u for u in units)

    def _units(self, data: bytes | memoryview) -> list[memoryview]:
        if self.length_size:
            return split_at_lengths(memoryview(data), self.length_size)[0]
        return split_at_start_codes(bytes(data), self.SLICES)

    @abstractmethod
    def _read_parameters(self, unit: bytes | memoryview) -> tuple[int, int] | None:
        """Its type and id, if it is a parameter set."""

    @abstractmethod
    def _read_slice(
        self, unit: memoryview, packet: bytes | memoryview, has_some: bool, has_all: bool
    ) -> Coding:
        """The packet has some parameter sets before this slice, or all of them."""
