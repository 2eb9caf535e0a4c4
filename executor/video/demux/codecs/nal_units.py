"""Finds the NAL units in a packet of H.264 or HEVC, which has either lengths or start codes."""

from collections.abc import Container

START_CODE = b"\0\0\1"
# The first bytes of slices. Decoders ignore HEVC's reserved types.
H264_SLICES = frozenset(byte for byte in range(256) if byte & 31 in (1, 2, 5))
HEVC_SLICES = frozenset((*range(2 * 10), *range(2 * 16, 2 * 22)))


def split_at_lengths(data: memoryview, length_bytes: int) -> tuple[list[memoryview], bool]:
    """The units, and whether the last is cut short."""
    units, at, size = [], 0, len(data)
    while (start := at + length_bytes) < size:
        at = start + int.from_bytes(data[at:start])
        if at > start:
            units.append(data[start:at])
    return units, at > size


def split_at_start_codes(data: bytes | bytearray, slices: Container[int]) -> list[memoryview]:
    """Up to the first slice, whose end is not worth searching for."""
    units = []
    start = data.find(START_CODE) + 3
    while 3 <= start < len(data):
        if data[start] in slices:
            units.append(memoryview(data)[start:])
            break
        end = data.find(START_CODE, start)
        if unit := data[start : None if end < 0 else end].rstrip(b"\0"):
            units.append(memoryview(unit))
        start = end + 3
    return units
