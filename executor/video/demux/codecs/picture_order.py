"""Tells from H.264's and HEVC's slice headers which pictures FFmpeg shows, and in what order.

A picture's *place* is a number that rises in display order: its picture order count, carried on
past each IDR picture. Where the standard or FFmpeg leaves the outcome open, there is a *doubt*.
"""

from collections.abc import Iterator, Sequence

from executor.video.demux.codecs import headers
from executor.video.demux.codecs.headers import (
    BadHeaderError,
    Bits,
    ReferenceSet,
    hevc_reference_set,
)

_RUN = 1 << 33  # from one IDR picture's place to the next's: more than any order count
_NEVER = 1 << 63
_REACH = 1 << 16  # of order counts: a short-term reference is never so far off


class PictureOrder:
    """Is told of each packet in decoding order. What it says is about the latest."""

    def __init__(self) -> None:
        self.place: int | None = None  # None if the packet gives no picture
        self.first_shown = 0  # pictures before this place lack their references
        self.flush_first = False  # or a decoder would throw away the pictures that it holds
        self.doubt: str | None = None
        self.damage: str | None = None
        self.started = False
        self._base = self._count = 0  # the order count is that of the last reference picture

    def note_doubt(self, cause: str) -> None:
        self.doubt = self.doubt or cause

    def note_damage(self, cause: str) -> None:
        self.damage = self.damage or cause

    def _restart(self) -> None:
        self.started, self._base, self._count = True, self._base + _RUN, 0

    def _nearest_count(self, low_bits: int, width: int) -> int:
        half = 1 << width - 1
        return self._count + half - (self._count + half - low_bits) % (2 * half)


class H264Order(PictureOrder):
    IDR, _SEI, _RECOVERY_POINT = 5, 6, 6
    _B, _INTRA = 1, (2, 4)

    def __init__(self) -> None:
        super().__init__()
        self.first_shown = _NEVER
        self._frame_number = 0  # of the last reference picture
        self._recovery_number: int | None = None  # of the picture that ends a gradual refresh

    def read(
        self,
        header: int,
        slice_type: int,
        bits: Bits,
        sequence: headers.Sequence,
        parameters: headers.PictureParameters,
        leading: Sequence[memoryview],
    ) -> bool:
        """Whether to decode it. `bits` go on from the PPS's id, and `leading` units precede it."""
        counting = sequence.counting
        number = bits.take(counting.frame_number_bits)
        is_idr, is_reference = header & 31 == self.IDR, header & 0x60
        if is_idr:
            self._restart()
            self.first_shown = min(self.first_shown, self._base)
            bits.number()  # idr_pic_id
        elif not self.started:
            if not self._start(number, slice_type in self._INTRA, sequence, leading):
                return False
        elif (number - self._frame_number) % (1 << counting.frame_number_bits) > 1:
            self.note_doubt(
                "pictures are missing, or their numbering starts again without a keyframe"
            )
        if counting.order_bits:
            count = self._nearest_count(bits.take(counting.order_bits), counting.order_bits)
        else:
            count = self._count = self._count + 1
            if slice_type == self._B and counting.in_cycles:
                self.note_doubt("its B pictures are ordered by a cycle of offsets")
        self.place = self._base + count
        if is_reference:
            self._frame_number, self._count = number, count
            if number == self._recovery_number and self.first_shown == _NEVER:
                self.first_shown = self.place
        if self.first_shown == _NEVER and slice_type in self._INTRA:
            self.note_doubt("it starts with an I picture that decoding cannot start at")
        self.flush_first = is_idr and self._drops_prior_pictures(bits, counting, parameters)
        return True

    def _start(
        self, number: int, intra: bool, sequence: headers.Sequence, leading: Sequence[memoryview]
    ) -> bool:
        """Without an IDR picture: at an open GOP's keyframe, or where a gradual refresh begins."""
        wait = 0 if intra and sequence.counting.references <= 1 else None
        for kind, payload in self._messages(leading):
            if kind == self._RECOVERY_POINT:
                bits = Bits(payload)
                wait = bits.number()
                is_exact = bits.take()  # exact_match_flag
                if not is_exact or not (wait or intra):
                    self.note_doubt("it starts at a recovery point that is not exact")
        if wait is None and not intra:
            return False
        self._restart()
        if wait is not None:
            self._recovery_number = (number + wait) % (1 << sequence.counting.frame_number_bits)
        self._frame_number = number
        return True

    def _messages(self, units: Sequence[memoryview]) -> Iterator[tuple[int, bytes]]:
        for unit in (each for each in units if each[0] & 31 == self._SEI):
            data = bytes(unit[1:]).replace(b"\0\0\3", b"\0\0")
            while len(data) > 2:
                kind, data = _long_number(data)
                size, data = _long_number(data)
                yield kind, data[:size]
                data = data[size:]

    @staticmethod
    def _drops_prior_pictures(
        bits: Bits, counting: headers.Counting, parameters: headers.PictureParameters
    ) -> bool:
        """FFmpeg ignores no_output_of_prior_pics_flag in H.264, and shows them."""
        has_bottom = parameters.has_bottom_order and (counting.order_bits or counting.has_deltas)
        bits.skip_numbers(counting.has_deltas + bool(has_bottom) + parameters.has_redundant_count)
        return bool(bits.take())


def _long_number(data: bytes) -> tuple[int, bytes]:
    """As an SEI message gives its type and size, and what follows."""
    rest = data.lstrip(b"\xff")
    return 255 * (len(data) - len(rest)) + int.from_bytes(rest[:1]), rest[1:]


class HevcOrder(PictureOrder):
    RANDOM_ACCESS = range(16, 24)
    _RASL, _IDR, CRA = (8, 9), (19, 20), 21
    _COUNTED_FROM = frozenset((1, 3, 5, *RANDOM_ACCESS))
    _I = 2

    def __init__(self) -> None:
        super().__init__()
        self._skips_leading = False
        self._highest = 0
        self._decoded = [0] * _REACH  # recent places, each at its own remainder

    def read(
        self,
        header: int,
        drops_prior: bool,
        bits: Bits,
        sequence: headers.Sequence,
        parameters: headers.PictureParameters,
        after_end: bool,
    ) -> bool:
        """Whether to decode it. `bits` go on from the PPS's id."""
        kind, width = header >> 9 & 0x3F, sequence.counting.order_bits
        bits.take(parameters.extra_bits)
        slice_type = bits.number()
        is_shown = not parameters.has_output_flag or bits.take()
        low_bits = 0 if kind in self._IDR else bits.take(width)
        self.flush_first = False
        if kind in self.RANDOM_ACCESS:
            self._skips_leading = kind != self.CRA or after_end or not self.started
            if self._skips_leading:
                self.flush_first = self.started and (drops_prior or kind == self.CRA)
                if self.flush_first and sequence.counting.reorders:  # FFmpeg obeys it in HEVC
                    self.note_doubt("a keyframe tells decoders to drop the pictures that they hold")
                self._restart()
                self._count = low_bits
            elif self._base + self._nearest_count(low_bits, width) <= self._highest:
                self.note_doubt("its numbering of pictures goes back at a keyframe")
        elif not self.started:
            if slice_type == self._I:
                self.note_doubt("it starts with an I picture that decoding cannot start at")
            return False
        elif self._skips_leading and kind in self._RASL:
            return False
        count = self._nearest_count(low_bits, width)
        if kind in self._COUNTED_FROM and header & 7 == 1:  # in the lowest temporal layer
            self._count = count
        place = self._base + count
        if kind not in self.RANDOM_ACCESS:
            self._check_references(place, bits, sequence.counting.reference_sets)
        self._decoded[place % _REACH] = place
        self._highest = max(self._highest, place)
        self.place = place if is_shown else None
        return True

    def _check_references(self, place: int, bits: Bits, sets: tuple[ReferenceSet, ...]) -> None:
        """NVIDIA's parser makes up for one that was lost, and need not say so."""
        if not bits.take():
            references = hevc_reference_set(bits, sets, in_slice=True)
        elif (index := bits.take((len(sets) - 1).bit_length())) < len(sets):
            references = sets[index]
        else:
            raise BadHeaderError
        for offset, is_used in references:
            if is_used and self._decoded[(place + offset) % _REACH] != place + offset:
                self.note_damage("a picture refers to one that is missing")


class Awaited:
    """The packets that a decoder has been fed, until their pictures come.

    NVIDIA's parser may sort timestamps, or hand on those of pictures that it hides. So a picture is
    taken to be the earliest that is still awaited, and in the end none may be left.
    """

    def __init__(self) -> None:
        self.doubt: str | None = None
        self._stamps: dict[int, int] = {}  # by place
        self._last = -1

    def add(self, place: int, stamp: int) -> None:
        if place <= self._last or place in self._stamps:
            self.doubt = self.doubt or "its pictures are numbered out of order"
        self._stamps[place] = stamp

    def take(self, claimed: int, first_shown: int) -> int | None:
        """The stamp of the next picture, unless it is hidden. The decoder `claimed` its place."""
        stamps = self._stamps
        if not stamps:
            self.doubt = self.doubt or "NVDEC gave more pictures than there are packets"
            return None
        place = min(stamps)
        if claimed != place and claimed in stamps:
            self._give_up([each for each in stamps if each < claimed], first_shown)
            place = claimed
        self._last, stamp = place, stamps.pop(place)
        return stamp if place >= first_shown else None

    def finish(self, first_shown: int) -> None:
        self._give_up(list(self._stamps), first_shown)

    def _give_up(self, places: list[int], first_shown: int) -> None:
        for place in places:
            del self._stamps[place]
            if place >= first_shown:
                self.doubt = self.doubt or "NVDEC gave no picture for a packet"
