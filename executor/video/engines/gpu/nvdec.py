"""The only module that calls PyNvVideoCodec: what the card can decode, and one decoder."""

import ctypes
import logging
import threading
from functools import cache
from typing import Any

from attrs import frozen

from executor.video.demux.codecs.headers import Sequence
from executor.video.engines.contract import Picture, RefusedStreamError
from executor.video.engines.gpu import nvdec_errors
from executor.video.engines.gpu.cuda import Stream
from executor.video.engines.gpu.faults import blamed_on_card, from_nvdec

# A failed import logs several lines beside the exception, which already has the cause.
logging.getLogger("PyNvVideoCodec").disabled = True

import PyNvVideoCodec as nvc  # noqa: E402

_CODECS = {"h264": "H264", "hevc": "HEVC", "vp8": "VP8", "vp9": "VP9", "av1": "AV1"}
_asking = threading.Lock()


@frozen
class Capabilities:
    engines: int
    smallest: tuple[int, int]
    largest: tuple[int, int]
    most_macroblocks: int


def capabilities(codec: str, chroma: str, depth: int) -> Capabilities | None:
    """None if the card cannot decode this kind. Each new question costs a CUDA context."""
    with _asking, blamed_on_card("the GPU does not say what it decodes"):
        return _ask(codec, chroma, depth) if chroma != "4:0:0" else None


@cache
def _ask(codec: str, chroma: str, depth: int) -> Capabilities | None:
    caps = nvc.GetDecoderCaps(
        gpuid=0,
        codec=getattr(nvc.cudaVideoCodec, _CODECS[codec]),
        chromaformat=getattr(nvc.cudaVideoChromaFormat, chroma.replace(":", "")),
        bitdepth=depth,
    )
    if not caps["supported"]:
        return None
    return Capabilities(
        engines=max(1, caps["num_decoder_engines"]),
        smallest=(caps["width_min"], caps["height_min"]),
        largest=(caps["width_max"], caps["height_max"]),
        most_macroblocks=caps["mb_num_max"],
    )


def _objection(sequence: Sequence) -> str | None:
    layout, (width, height) = sequence.layout, sequence.coded_size
    caps = capabilities(sequence.codec, sequence.chroma, layout.depth)
    if caps is None:
        return f"this GPU does not decode {layout.depth}-bit {sequence.chroma} {sequence.codec}"
    size = f"{layout.width}x{layout.height}"
    if width < caps.smallest[0] or height < caps.smallest[1]:
        return "{} is too small for this GPU's decoder ({}x{})".format(size, *caps.smallest)
    macroblocks = -(-width // 16) * -(-height // 16)
    if width > caps.largest[0] or height > caps.largest[1] or macroblocks > caps.most_macroblocks:
        return "{} is too large for this GPU's decoder ({}x{})".format(size, *caps.largest)
    if sequence.crop_offset != (0, 0):
        return "the picture is cropped at the left or top, which PyNvVideoCodec gets wrong"
    across, down = layout.chroma_shift
    if layout.width % (1 << across) or layout.height % (1 << down):
        return f"{size} is an odd size, which NVDEC rounds"
    if layout.matrix == 0 and sequence.chroma == "4:4:4":
        return "the picture is stored as RGB"
    return None


class Decoder:
    """Decodes one kind of sequence into device memory, queuing its copies on `stream`."""

    def __init__(self, sequence: Sequence, stream: Stream) -> None:
        layout = self._layout = sequence.layout
        self.sequence = sequence
        luma_bytes = layout.width * layout.height * layout.sample_bytes
        self._frame_bytes = luma_bytes + (2 * luma_bytes >> sum(layout.chroma_shift))
        self._packet = nvc.PacketData()
        if objection := _objection(sequence):
            raise RefusedStreamError(objection)
        nvdec_errors.listen(nvc._PyNvVideoCodec.__file__)
        try:
            self._decoder = nvc.CreateDecoder(
                gpuid=0,
                codec=getattr(nvc.cudaVideoCodec, _CODECS[sequence.codec]),
                cudacontext=stream.context,
                cudastream=stream.handle,
                usedevicememory=True,
            )
        except Exception as error:
            raise from_nvdec("NVDEC cannot start", error) from error

    def feed(self, data: bytearray, stamp: int) -> list[Picture]:
        """A picture's `stamp` may be another's. Its `pixels`, a device address, last one call."""
        packet = self._packet
        packet.bsl_data = ctypes.addressof(ctypes.c_char.from_buffer(data))
        packet.bsl, packet.pts = len(data), stamp
        return self._decode(packet)

    def flush(self) -> list[Picture]:
        return self._decode(nvc.PacketData())

    def close(self) -> None:
        """Free the surfaces now, even if a traceback still refers to this object."""
        self._decoder = None

    def _decode(self, packet: Any) -> list[Picture]:
        try:
            frames = self._decoder.Decode(packet)
        except Exception as error:
            raise from_nvdec("NVDEC failed", error) from error
        pictures = []
        for frame in frames:
            if frame.framesize() != self._frame_bytes:
                raise RefusedStreamError("NVDEC gave a picture that is not as its header says")
            pictures.append(Picture(frame.getPTS(), self._layout, frame.GetPtrToPlane(0)))
        return pictures
