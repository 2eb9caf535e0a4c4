"""Reads H.264's and HEVC's parameter sets, for what it takes to set up a decoder and follow it.

PyNvVideoCodec hides a change of size and ignores a crop's offset, so neither can be left to it.
The names of skipped fields are those of the standards' syntax tables.
"""

from collections.abc import Generator, Iterator
from contextlib import suppress

from attrs import frozen

from executor.video.formats import Layout, Source

CHROMA_SHIFTS = {"4:0:0": (0, 0), "4:2:0": (1, 1), "4:2:2": (1, 0), "4:4:4": (0, 0)}
_CHROMA_FORMATS = dict(enumerate(CHROMA_SHIFTS))
_H264_HIGH_PROFILES = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}
_EXTENDED_SAMPLE_ASPECT = 255

# A container's avcC or hvcC record: how many bytes give each unit's length, and the parameter sets.
# Reading one that is cut short raises IndexError, after the sets that it has.
Record = tuple[int, Iterator[bytes]]
# The pictures that an HEVC picture keeps: how far off in order each is, and whether it is used.
ReferenceSet = tuple[tuple[int, bool], ...]


class BadHeaderError(Exception):
    pass


@frozen
class Counting:
    """How a sequence's slices number their pictures."""

    order_bits: int = 0  # of the order count; none if slices do not give it
    reorders: bool = False  # HEVC
    reference_sets: tuple[ReferenceSet, ...] = ()
    frame_number_bits: int = 0  # H.264
    in_cycles: bool = False  # pic_order_cnt_type 1
    has_deltas: bool = False  # from that cycle
    references: int = 0


@frozen
class PictureParameters:
    """A PPS: the id of its SPS, and which fields it adds near the start of a slice's header."""

    sequence: int
    has_bottom_order: bool = False  # H.264
    has_redundant_count: bool = False
    has_output_flag: bool = False  # HEVC
    extra_bits: int = 0


@frozen
class Sequence:
    """A run of pictures. One decoder can take any runs that are equal, one after another."""

    codec: str
    layout: Layout
    chroma: str
    coded_size: tuple[int, int]
    crop_offset: tuple[int, int] = (0, 0)  # left and top
    interlaced: bool = False
    # Whatever else decides how many surfaces a decoder makes, which it never reconsiders.
    demands: tuple[int, ...] = ()
    counting: Counting = Counting()


class Bits:
    """Reads fields from the start of some bytes. It is used for every packet, so it is terse."""

    __slots__ = ("_left", "_value")

    def __init__(self, data: bytes) -> None:
        self._value, self._left = int.from_bytes(data), 8 * len(data)

    def take(self, count: int = 1) -> int:
        left = self._left = self._left - count
        if left < 0:
            raise BadHeaderError
        taken = self._value >> left
        self._value -= taken << left
        return taken

    def number(self, most: int = 1 << 32) -> int:
        """An Exp-Golomb code. A signed one has the same length."""
        left = self._left = 2 * self._value.bit_length() - self._left - 1
        if left < 0 or (code := self._value >> left) > most + 1:
            raise BadHeaderError
        self._value -= code << left
        return code - 1

    def skip_numbers(self, count: int) -> None:
        for _ in range(count):
            self.number()


def payload_of(escaped: bytes | memoryview) -> Bits:
    """A NAL unit's, without the bytes that keep it from imitating a start code."""
    return Bits(bytes(escaped).replace(b"\0\0\3", b"\0\0"))


def h264_record(record: bytes) -> Record:
    def units() -> Iterator[bytes]:
        at = yield from _listed_units(record, 6, record[5] & 0x1F)
        yield from _listed_units(record, at + 1, record[at])

    return (record[4] & 3) + 1, units()


def hevc_record(record: bytes) -> Record:
    def units() -> Iterator[bytes]:
        at = 23
        for _ in range(record[22]):
            at = yield from _listed_units(record, at + 3, record[at + 1] << 8 | record[at + 2])

    return (record[21] & 3) + 1, units()


def _listed_units(record: bytes, at: int, count: int) -> Generator[bytes, None, int]:
    """Returns where they end."""
    for _ in range(count):
        start, at = at + 2, at + 2 + (record[at] << 8 | record[at + 1])
        if unit := record[start:at]:
            yield unit
    return at


def h264_sequence(unit: bytes, source: Source) -> tuple[int, Sequence]:
    """An SPS's id, and what it describes."""
    bits = payload_of(unit[1:])
    profile, constraints, level = bits.take(8), bits.take(8), bits.take(8)
    identifier = bits.number(31)
    chroma, depth = "4:2:0", 8
    if profile in _H264_HIGH_PROFILES:
        chroma, depth = _h264_sample_format(bits)
    counting = _h264_counting(bits)
    bits.take()  # gaps_in_frame_num_value_allowed_flag
    columns, rows = bits.number() + 1, bits.number() + 1
    fields = 1 if bits.take() else 2
    bits.take(fields)  # mb_adaptive_frame_field_flag if interlaced, direct_8x8_inference_flag
    coded_size = (16 * columns, 16 * rows * fields)
    size, offset = _read_crop(bits, coded_size, chroma, fields)
    matrix, full_range, buffering = _h264_usability(bits, source)
    layout = Layout(*size, depth, CHROMA_SHIFTS[chroma], matrix, full_range)
    demands = (profile, constraints, level, buffering)
    interlaced = fields == 2
    return identifier, Sequence(
        "h264", layout, chroma, coded_size, offset, interlaced, demands, counting
    )


def h264_picture_parameters(unit: bytes) -> tuple[int, PictureParameters]:
    """A PPS's id, and what it says."""
    bits = payload_of(unit[1:])
    identifier, sequence, has_bottom_order = bits.number(255), bits.number(31), bits.take(2) & 1
    if bits.number():  # slice groups, which FFmpeg does not decode either
        raise BadHeaderError
    bits.skip_numbers(2)  # num_ref_idx_default_active_minus1
    bits.take(3)  # weighted prediction
    bits.skip_numbers(3)  # quantizers
    return identifier, PictureParameters(sequence, bool(has_bottom_order), bool(bits.take(3) & 1))


def _h264_sample_format(bits: Bits) -> tuple[str, int]:
    chroma = _CHROMA_FORMATS[bits.number(3)]
    if chroma == "4:4:4":
        bits.take()  # separate_colour_plane_flag
    depth = bits.number(8) + 8
    bits.number()  # bit_depth_chroma_minus8
    bits.take()  # qpprime_y_zero_transform_bypass_flag
    if bits.take():
        for index in range(12 if chroma == "4:4:4" else 8):
            if bits.take():
                _skip_scaling_list(bits, 16 if index < 6 else 64)
    return chroma, depth


def _skip_scaling_list(bits: Bits, length: int) -> None:
    scale = 8
    for _ in range(length):
        code = bits.number()
        scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
        if scale == 0:
            return


def _h264_counting(bits: Bits) -> Counting:
    frame_number_bits, kind = bits.number(12) + 4, bits.number(2)
    order_bits = bits.number(12) + 4 if kind == 0 else 0
    has_deltas = kind == 1 and not bits.take()
    if kind == 1:
        bits.skip_numbers(2)
        bits.skip_numbers(bits.number(255))
    return Counting(
        order_bits,
        frame_number_bits=frame_number_bits,
        in_cycles=kind == 1,
        has_deltas=has_deltas,
        references=bits.number(),
    )


def _read_crop(
    bits: Bits, coded_size: tuple[int, int], chroma: str, fields: int = 1
) -> tuple[tuple[int, int], tuple[int, int]]:
    left = right = top = bottom = 0
    if bits.take():
        across, down = CHROMA_SHIFTS[chroma]
        left, right = bits.number() << across, bits.number() << across
        top, bottom = fields * bits.number() << down, fields * bits.number() << down
    size = (coded_size[0] - left - right, coded_size[1] - top - bottom)
    if min(size) <= 0:
        raise BadHeaderError
    return size, (left, top)


def _h264_usability(bits: Bits, source: Source) -> tuple[int, bool, int]:
    """The VUI's matrix, range and picture buffering. Some cameras cut it short."""
    tags, buffering = (source.matrix, source.full_range), -1
    with suppress(BadHeaderError):
        if bits.take():
            tags = _colour_tags(bits, *tags)
            buffering = _h264_buffering(bits)
    return *tags, buffering


def _colour_tags(bits: Bits, matrix: int, full_range: bool) -> tuple[int, bool]:
    """From the start of a VUI, where it has them."""
    if bits.take() and bits.take(8) == _EXTENDED_SAMPLE_ASPECT:
        bits.take(32)
    if bits.take():
        bits.take()  # overscan_appropriate_flag
    if bits.take():
        full_range = bool(bits.take(4) & 1)
        if bits.take():
            matrix = bits.take(24) & 0xFF
    return matrix, full_range


def _h264_buffering(bits: Bits) -> int:
    if bits.take():
        bits.skip_numbers(2)  # chroma_sample_loc_type
    if bits.take():
        bits.take(65)  # timing
    if _skip_reference_decoder(bits) | _skip_reference_decoder(bits):
        bits.take()  # low_delay_hrd_flag
    bits.take()  # pic_struct_present_flag
    if not bits.take():
        return -1
    bits.take()
    bits.skip_numbers(5)
    return bits.number()  # max_dec_frame_buffering


def _skip_reference_decoder(bits: Bits) -> bool:
    if not bits.take():
        return False
    schedules = bits.number(31) + 1
    bits.take(8)
    for _ in range(schedules):
        bits.skip_numbers(2)
        bits.take()
    bits.take(20)
    return True


def hevc_sequence(unit: bytes) -> tuple[int, Sequence]:
    """An SPS's id, and what it describes. FFmpeg takes no colour tags from HEVC's container."""
    bits = payload_of(unit[2:])
    sub_layers = bits.take(8) >> 1 & 7
    profile_and_level = bits.take(96)
    present = [(bits.take(), bits.take()) for _ in range(sub_layers)]
    if sub_layers:
        bits.take(2 * (8 - sub_layers))
    bits.take(sum(88 * profile + 8 * level for profile, level in present))
    identifier = bits.number(15)
    chroma = _CHROMA_FORMATS[bits.number(3)]
    if chroma == "4:4:4":
        bits.take()  # separate_colour_plane_flag
    coded_size = (bits.number(), bits.number())
    size, offset = _read_crop(bits, coded_size, chroma)
    depth = bits.number(8) + 8
    bits.number()  # bit_depth_chroma_minus8
    order_bits = bits.number(12) + 4
    buffering = [bits.number() for _ in range(3 * (sub_layers + 1 if bits.take() else 1))]
    _skip_hevc_coding_tools(bits)
    sets: tuple[ReferenceSet, ...] = ()
    for _ in range(bits.number(64)):
        sets += (hevc_reference_set(bits, sets),)
    for _ in range(bits.number(32) if bits.take() else 0):  # long-term references
        bits.take(order_bits + 1)
    tags = (2, False)
    with suppress(BadHeaderError):
        tags = _colour_tags(bits, *tags) if bits.take(3) & 1 else tags
    layout = Layout(*size, depth, CHROMA_SHIFTS[chroma], *tags)
    demands = (profile_and_level, *buffering)
    interlaced = profile_and_level >> 54 & 3 == 1  # the source, and not also progressive
    counting = Counting(order_bits, reorders=buffering[-2] > 0, reference_sets=sets)
    return identifier, Sequence(
        "hevc", layout, chroma, coded_size, offset, interlaced, demands, counting
    )


def _skip_hevc_coding_tools(bits: Bits) -> None:
    bits.skip_numbers(6)  # the sizes and depths of blocks
    if bits.take() and bits.take():  # scaling lists
        for coefficients in 6 * [16] + 6 * [64] + 8 * [65]:
            bits.skip_numbers(coefficients if bits.take() else 1)
    if bits.take(3) & 1:  # pcm_enabled_flag
        bits.take(8)
        bits.skip_numbers(2)
        bits.take()


def hevc_reference_set(
    bits: Bits, earlier: tuple[ReferenceSet, ...], *, in_slice: bool = False
) -> ReferenceSet:
    """st_ref_pic_set: those before the picture and then those after it, the nearest first."""
    found = []
    if earlier and bits.take():  # it is an earlier set, shifted
        other = earlier[-1 - (bits.number(len(earlier) - 1) if in_slice else 0)]
        shift = (-1 if bits.take() else 1) * (bits.number() + 1)
        for offset, _ in (*other, (0, False)):
            is_used = bool(bits.take())
            if (is_used or bits.take()) and offset + shift:
                found.append((offset + shift, is_used))
        return tuple(sorted(found, key=lambda each: (each[0] > 0, abs(each[0]))))
    for direction, count in ((-1, bits.number(16)), (1, bits.number(16))):
        offset = 0
        for _ in range(count):
            offset += direction * (bits.number() + 1)
            found.append((offset, bool(bits.take())))
    return tuple(found)


def hevc_picture_parameters(unit: bytes) -> tuple[int, PictureParameters]:
    """A PPS's id, and what it says."""
    bits = payload_of(unit[2:])
    identifier, sequence, has_output_flag = bits.number(63), bits.number(15), bits.take(2) & 1
    return identifier, PictureParameters(
        sequence, has_output_flag=bool(has_output_flag), extra_bits=bits.take(3)
    )
