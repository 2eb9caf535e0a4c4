"""The CPU's engine, which decodes with PyAV."""

import re
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import lru_cache
from typing import Any, cast

import av
from av.video.reformatter import Colorspace, VideoReformatter

from executor.video.demux.ffmpeg_log import LogListener
from executor.video.engines.contract import Picture, RefusedStreamError, Request, Results
from executor.video.engines.cpu.batches import Batches, batch_size
from executor.video.engines.cpu.image_buffer import CpuImageBuffer
from executor.video.engines.rendering import Rendering
from executor.video.formats import FULL_RANGE, Layout, Source

_PLANAR = re.compile(r"yuv[ja]?(4\d\d)p(?:(\d+)le)?")
_CHROMA_SHIFTS = {
    "410": (2, 2),
    "411": (2, 0),
    "420": (1, 1),
    "422": (1, 0),
    "440": (0, 1),
    "444": (0, 0),
}
# These mark each picture that they conceal errors in, and log errors about sound streams too.
_MARK_THEIR_DAMAGE = {"h264", "mpeg4", "mpeg1video", "mpeg2video"}


class CpuDevice:
    decoder = "cpu"
    decoder_engines = None

    def engine(self) -> "CpuEngine":
        return CpuEngine()

    def rule_out_fault(self, error: Exception | None = None) -> None:
        """A CPU has no faults of its own."""

    def make_room(self, error: Exception) -> bool:
        return False


class CpuEngine:
    is_asynchronous = False

    damage: str | None = None
    doubt = None

    def __init__(self) -> None:
        self._decoder: av.VideoCodecContext | None = None
        self._log = LogListener()
        self._heeded: str | None = None  # the decoder, if errors in its log mean damage
        self._started: bool | None = None  # None until a packet has come
        self._converter = VideoReformatter()
        self._batches = Batches()

    def open(self, source: Source, threads: int) -> None:
        self._log, self._started = LogListener(), None
        self._heeded = None if source.codec in _MARK_THEIR_DAMAGE else source.codec
        try:
            decoder = cast(av.VideoCodecContext, av.CodecContext.create(source.codec, "r"))
            decoder.extradata = source.extradata or None
            decoder.width, decoder.height = source.width, source.height
            if source.pixel_format:
                decoder.pix_fmt = source.pixel_format
            if source.codec_tag:
                decoder.codec_tag = source.codec_tag
            decoder.bits_per_coded_sample = source.bits_per_coded_sample
            decoder.colorspace = source.matrix
            decoder.color_range = FULL_RANGE if source.full_range else 0
            decoder.reorder_depth = source.reorder_depth
            decoder.thread_type, decoder.thread_count = "AUTO", threads
            decoder.options = {"flags": "+unaligned"}  # or a left crop is skipped
            with self._log.adopting_threads() if self._heeded else nullcontext():
                decoder.open()
        except (av.FFmpegError, ValueError) as error:
            raise RefusedStreamError(f"the {source.codec} decoder cannot start: {error}") from error
        self._decoder, self.damage = decoder, None
        self._batches.forget_previous()

    def decode(self, packet: "av.Packet[Any] | None") -> Iterable[Picture]:
        assert self._decoder is not None
        if self._started is None:
            self._started = packet is None or packet.is_keyframe
        try:
            with self._log:
                frames = self._decoder.decode(packet)
        except av.FFmpegError as error:
            self.damage = self.damage or f"a packet cannot be decoded ({error.strerror})"
            return ()
        if not self._started:  # a recording may begin between keyframes, where nothing decodes
            self._log.errors.clear()
            self._started = bool(frames)
        elif self._heeded in self._log.errors:
            self.damage = self.damage or f"the decoder says: {self._log.errors[self._heeded]}"
        return [self._picture(frame) for frame in frames]

    def _picture(self, frame: av.VideoFrame) -> Picture:
        if frame.is_corrupt:
            self.damage = self.damage or "the decoder had to conceal errors in a picture"
        stamp, name = frame.pts, frame.format.name
        if not _PLANAR.fullmatch(name):
            frame = self._as_planar(frame)
            name = frame.format.name
        layout = _layout(name, frame.width, frame.height, frame.colorspace, frame.color_range)
        return Picture(-1 if stamp is None else stamp, layout, frame)

    def _as_planar(self, frame: av.VideoFrame) -> av.VideoFrame:
        """Colour that is not planar YUV keeps its Y codes, or gets BT.601's if it has none."""
        if frame.format.is_rgb or frame.format.has_palette:
            return self._converter.reformat(
                frame, format="yuv444p", dst_colorspace=Colorspace.ITU601, dst_color_range="MPEG"
            )
        return self._converter.reformat(frame, format="yuv444p")

    def batch_size(self, layout: Layout, request: Request) -> int:
        return batch_size(request)

    def add(self, picture: Picture, request: Request) -> None:
        self._batches.add(picture, request)

    def submit(self) -> Callable[[], Results]:
        return self._batches.submit()

    def image_buffer(self, rendering: Rendering, capacity: int) -> CpuImageBuffer:
        return CpuImageBuffer(rendering, capacity)

    def close(self) -> None:
        self._decoder, self._batches = None, Batches()


@lru_cache(maxsize=64)
def _layout(name: str, width: int, height: int, matrix: int, colour_range: int) -> Layout:
    planar = _PLANAR.fullmatch(name)
    assert planar is not None
    full_range = colour_range == FULL_RANGE or name.startswith("yuvj")
    return Layout(width, height, int(planar[2] or 8), _CHROMA_SHIFTS[planar[1]], matrix, full_range)
