"""Reads VP8's, VP9's and AV1's frame headers, as far as they tell whether a packet gives a picture.

VP9 and AV1 may change size between keyframes, which NVDEC hides by scaling. That is a doubt.
The names of skipped fields are those of the standards' syntax tables.
"""

from collections.abc import Iterator

from executor.video.demux.codecs.headers import BadHeaderError, Bits
from executor.video.demux.codecs.picture_order import PictureOrder

_RESIZED = "it changes size between keyframes, which NVDEC hides by scaling"
_HEADER_BYTES = 16


class FrameOrder(PictureOrder):
    """These codecs show their pictures in the order of their packets."""

    def read(self, data: bytes, size: tuple[int, int]) -> None:
        """`size` is the last keyframe's."""
        self._count += 1
        try:
            self.place = self._count if self._is_shown(data, size) else None
        except (BadHeaderError, IndexError):
            self.place = self._count
            self.note_doubt("a frame's header cannot be read")

    @staticmethod
    def sequence_header(keyframe: bytes) -> bytes:
        """The bytes that describe its pictures."""
        raise NotImplementedError

    def _is_shown(self, data: bytes, size: tuple[int, int]) -> bool:
        raise NotImplementedError


class Vp8Order(FrameOrder):
    @staticmethod
    def sequence_header(keyframe: bytes) -> bytes:
        return keyframe[3:10]

    def _is_shown(self, data: bytes, size: tuple[int, int]) -> bool:
        return bool(data[0] & 0x10)


class Vp9Order(FrameOrder):
    @staticmethod
    def sequence_header(keyframe: bytes) -> bytes:
        return keyframe[:9]

    def _is_shown(self, data: bytes, size: tuple[int, int]) -> bool:
        shown = False
        for start in self._frame_starts(data):
            shown |= self._read_frame(Bits(data[start : start + _HEADER_BYTES]), size)
        return shown

    @staticmethod
    def _frame_starts(data: bytes) -> Iterator[int]:
        """A superframe has several frames, and ends in an index of their lengths."""
        yield (start := 0)
        marker = data[-1]
        frames, width = (marker & 7) + 1, (marker >> 3 & 3) + 1
        index = data[-2 - frames * width :]
        if marker >> 5 == 6 and index[0] == marker:
            for at in range(1, (frames - 1) * width + 1, width):
                yield (start := start + int.from_bytes(index[at : at + width], "little"))

    def _read_frame(self, bits: Bits, size: tuple[int, int]) -> bool:
        if bits.take(2) != 2:  # frame_marker
            raise BadHeaderError
        profile = bits.take() + 2 * bits.take()
        bits.take(profile == 3)
        if bits.take():  # show_existing_frame
            return True
        is_key, is_shown, is_resilient = not bits.take(), bits.take(), bits.take()
        is_intra = is_key or (not is_shown and bits.take())
        bits.take(0 if is_key or is_resilient else 2)  # reset_frame_context
        if is_intra:
            bits.take(24)  # frame_sync_code
            if is_key or profile:  # color_config
                bits.take(profile >= 2)
                is_rgb = bits.take(3) == 7
                bits.take(profile % 2 if is_rgb else 1 + 3 * (profile % 2))
            bits.take(0 if is_key else 8)  # refresh_frame_flags
        else:
            bits.take(8 + 3 * 4)  # and the references
        has_own_size = is_intra or not bits.take(3)  # found_ref, until one is
        if has_own_size and (bits.take(16) + 1, bits.take(16) + 1) != size:
            self.note_doubt(_RESIZED)
        return bool(is_shown)


class Av1Order(FrameOrder):
    _SEQUENCE, _FRAMES = 1, (3, 6)
    _KEY, _SWITCH = 0, 3
    _PER_FRAME = 2  # a tool that each frame turns on or off

    def __init__(self) -> None:
        super().__init__()
        self._is_still = False
        self._id_bits = 0
        self._screen_tools = self._integer_vectors = self._PER_FRAME

    @staticmethod
    def sequence_header(keyframe: bytes) -> bytes:
        """It is short, and comes first or after a temporal delimiter."""
        data = keyframe.removeprefix(b"\x12\0")
        return data[: 2 + int.from_bytes(data[1:2])]

    def _is_shown(self, data: bytes, size: tuple[int, int]) -> bool:
        for kind, start, end in self._units(data):
            if kind == self._SEQUENCE:
                self._read_sequence(Bits(data[start:end]))
            elif kind in self._FRAMES and not self._is_still:
                self._read_frame(Bits(data[start : start + _HEADER_BYTES]))
        return True  # every temporal unit shows one frame

    @staticmethod
    def _units(data: bytes) -> Iterator[tuple[int, int, int]]:
        at = 0
        while at < len(data):
            header = data[at]
            at += 2 if header & 4 else 1
            size, shift, goes_on = 0 if header & 2 else len(data), 0, header & 2
            while goes_on:
                size, goes_on = size | (data[at] & 0x7F) << shift, data[at] & 0x80
                at, shift = at + 1, shift + 7
            yield header >> 3 & 15, at, at + size
            at += size

    def _read_sequence(self, bits: Bits) -> None:
        self._is_still = bool(bits.take(5) & 1)  # reduced_still_picture_header
        if self._is_still:
            return
        if bits.take():  # timing_info
            if bits.take(65) & 1:
                bits.number()
            if bits.take():
                self.note_doubt("its header has a decoder model, which is not read")
        has_delays = bits.take()
        for _ in range(bits.take(5) + 1):  # operating points
            bits.take(bits.take(17) & 31 > 7)
            bits.take(4 if has_delays and bits.take() else 0)
        bits.take(bits.take(4) + bits.take(4) + 2)  # the largest size
        self._id_bits = bits.take(4) + bits.take(3) + 3 if bits.take() else 0
        bits.take(2 * (bits.take(8) & 1))  # tools, two of which need order hints
        self._screen_tools = self._PER_FRAME if bits.take() else bits.take()
        is_fixed = self._screen_tools and not bits.take()
        self._integer_vectors = bits.take() if is_fixed else self._PER_FRAME

    def _read_frame(self, bits: Bits) -> None:
        if bits.take():  # show_existing_frame
            return
        kind, is_shown = bits.take(2), bits.take()
        bits.take(not is_shown)  # showable_frame
        bits.take(not (kind == self._KEY and is_shown))  # error_resilient_mode
        bits.take()  # disable_cdf_update
        screen_tools = bits.take() if self._screen_tools == self._PER_FRAME else self._screen_tools
        bits.take(bool(screen_tools) and self._integer_vectors == self._PER_FRAME)
        bits.take(self._id_bits)
        if kind == self._SWITCH or bits.take():  # frame_size_override_flag
            self.note_doubt(_RESIZED)
