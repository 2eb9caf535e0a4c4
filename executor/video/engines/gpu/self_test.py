"""Finds out whether the card decodes at all, with a clip that cannot be to blame."""

from contextlib import closing

from executor.protocol.video_work import UnusableGpuError
from executor.video.demux.codecs.headers import h264_sequence
from executor.video.engines.gpu import nvdec, nvdec_errors
from executor.video.engines.gpu.cuda import Stream
from executor.video.engines.gpu.faults import blamed_on_card
from executor.video.formats import Source

_SIDE = 8  # macroblocks


def _number(value: int) -> str:
    """As an Exp-Golomb code."""
    code = f"{value + 1:b}"
    return code.zfill(2 * len(code) - 1)


def _unit(kind: int, *fields: str) -> bytes:
    bits = "".join(fields) + "1"
    bits += "0" * (-len(bits) % 8)
    return bytes([0x60 | kind]) + int(bits, 2).to_bytes(len(bits) // 8)


# One grey picture of H.264, in the order of the standard's syntax tables.
_SPS = _unit(
    7,
    f"{66:08b}{0xC0:08b}{30:08b}",  # Constrained Baseline, level 3
    *map(_number, (0, 0, 2, 1)),  # its id, 4 bits of frame_num, no reordering, one reference
    "0" + 2 * _number(_SIDE - 1),
    "1100",  # progressive, with no crop and no VUI
)
_PPS = _unit(8, "11", "00", "111", "000", "111", "000")  # every field is 0
_PICTURE = _unit(
    5,
    *map(_number, (0, 7, 0)),  # an I slice that starts at the first macroblock
    "0000" + "1" + "00" + "1",  # the rest of its header is 0
    _SIDE**2 * (_number(3) + "111"),  # each is predicted flat, and has no residual
)
CLIP = b"".join(b"\0\0\0\1" + unit for unit in (_SPS, _PPS, _PICTURE))


def check_decoding() -> None:
    """Raises UnusableGpuError. It takes as long as making a decoder does."""
    _, sequence = h264_sequence(_SPS, Source("h264", b"", 0, 0, ""))
    errors = nvdec_errors.heard.count
    with blamed_on_card("the GPU does not decode a test clip"):
        stream = Stream()
        with closing(nvdec.Decoder(sequence, stream)) as decoder:
            pictures = len(decoder.feed(bytearray(CLIP), 0)) + len(decoder.flush())
            stream.synchronize()
    if pictures != 1 or nvdec_errors.heard.count != errors:
        raise UnusableGpuError("the GPU decodes a test clip wrongly")
