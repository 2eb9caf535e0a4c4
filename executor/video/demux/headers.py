"""Reads H.264's and HEVC's parameter sets, as far as they tell how a decoder must be set up.

PyNvVideoCodec hides a change of size and ignores a crop's offset, so neither can be left to it.
The names of skipped fields are those of the standards' syntax tables.
"""

from collections.abc import Generator, Iterator

from attrs import frozen

from executor.video.engines.contract import Layout, Source

CHROMA_SHIFTS = {"4:0:0": (0, 0), "4:2:0": (1, 1), "4:2:2": (1, 0), "4:4:4": (0, 0)}
_CHROMA_FORMATS = dict(enumerate(CHROMA_SHIFTS))
_H264_HIGH_PROFILES = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}
_EXTENDED_SAMPLE_ASPECT = 255

# A container's avcC or hvcC record: how many bytes give each unit's length, and the parameter sets.
# Reading one that is cut short raises IndexError, after the sets that it has.
Record = tuple[int, Iterator[bytes]]


class BadHeaderError(Exception):
    pass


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


class Bits:
    def __init__(self, unit: bytes, header_bytes: int) -> None:
        payload = unit[header_bytes:].replace(b"\0\0\3", b"\0\0")
        self._value = int.from_bytes(payload)
        self._left = 8 * len(payload)

    def take(self, count: int = 1) -> int:
        if count > self._left:
            raise BadHeaderError
        self._left -= count
        taken, self._value = divmod(self._value, 1 << self._left)
        return taken

    def number(self, most: int = 1 << 32) -> int:
        """An Exp-Golomb code. A signed one has the same length."""
        zeros = self._left - self._value.bit_length()
        value = self.take(2 * zeros + 1) - 1
        if value > most:
            raise BadHeaderError
        return value

    def skip_numbers(self, count: int) -> None:
        for _ in range(count):
            self.number()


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
    bits = Bits(unit, 1)
    profile, constraints, level = bits.take(8), bits.take(8), bits.take(8)
    identifier = bits.number(31)
    chroma, depth = "4:2:0", 8
    if profile in _H264_HIGH_PROFILES:
        chroma, depth = _h264_sample_format(bits)
    bits.number()  # log2_max_frame_num_minus4
    _skip_h264_picture_order(bits)
    references = bits.number()
    bits.take()  # gaps_in_frame_num_value_allowed_flag
    columns, rows = bits.number() + 1, bits.number() + 1
    fields = 1 if bits.take() else 2
    bits.take(fields)  # mb_adaptive_frame_field_flag if interlaced, direct_8x8_inference_flag
    coded_size = (16 * columns, 16 * rows * fields)
    size, offset = _read_crop(bits, coded_size, chroma, fields)
    matrix, full_range, buffering = _h264_usability(bits, source)
    layout = Layout(*size, depth, CHROMA_SHIFTS[chroma], matrix, full_range)
    demands = (profile, constraints, level, references, buffering)
    return identifier, Sequence("h264", layout, chroma, coded_size, offset, fields == 2, demands)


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


def _skip_h264_picture_order(bits: Bits) -> None:
    kind = bits.number(2)
    if kind == 0:
        bits.number()
    elif kind == 1:
        bits.take()
        bits.skip_numbers(2)
        bits.skip_numbers(bits.number(255))


def _read_crop(
    bits: Bits, coded_size: tuple[int, int], chroma: str, fields: int = 1
) -> tuple[tuple[int, int], tuple[int, int]]:
    if not bits.take():
        return coded_size, (0, 0)
    across, down = CHROMA_SHIFTS[chroma]
    left, right = bits.number() << across, bits.number() << across
    top, bottom = fields * bits.number() << down, fields * bits.number() << down
    size = (coded_size[0] - left - right, coded_size[1] - top - bottom)
    if min(size) <= 0:
        raise BadHeaderError
    return size, (left, top)


def _h264_usability(bits: Bits, source: Source) -> tuple[int, bool, int]:
    """The VUI's matrix, range and picture buffering. Some cameras cut it short."""
    matrix, full_range, buffering = source.matrix, source.full_range, -1
    try:
        if bits.take():
            if bits.take() and bits.take(8) == _EXTENDED_SAMPLE_ASPECT:
                bits.take(32)
            if bits.take():
                bits.take()  # overscan_appropriate_flag
            if bits.take():
                full_range = bool(bits.take(4) & 1)
                if bits.take():
                    matrix = bits.take(24) & 0xFF
            buffering = _h264_buffering(bits)
    except BadHeaderError:
        pass
    return matrix, full_range, buffering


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


def hevc_sequence(unit: bytes, source: Source) -> tuple[int, Sequence]:
    """An SPS's id, and what it describes. The colour tags are those that the demuxer found."""
    bits = Bits(unit, 2)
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
    bits.skip_numbers(2)  # bit_depth_chroma_minus8, log2_max_pic_order_cnt_lsb_minus4
    buffering = [bits.number() for _ in range(3 * (sub_layers + 1 if bits.take() else 1))]
    layout = Layout(*size, depth, CHROMA_SHIFTS[chroma], source.matrix, source.full_range)
    demands = (profile_and_level, *buffering)
    return identifier, Sequence("hevc", layout, chroma, coded_size, offset, demands=demands)
