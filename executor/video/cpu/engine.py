"""Decodes with PyAV, and runs the kernels on each picture while it is still in the cache."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any, cast

import av
import numpy as np
from attrs import frozen
from av.video.reformatter import Colorspace, VideoReformatter
from numpy.typing import NDArray

from executor.video.cpu.native import BAND, LANES, kernel
from executor.video.engine import SUMS, Layout, Picture, RefusedStreamError, Results, Source
from executor.video.ffmpeg_log import Listener
from executor.video.rendering import Rendering, Taps

_MOST_LANES = 8  # beyond this the GIL is the limit, so further cores go to frame threads
_BATCH_BYTES = 4 << 20
_BATCH_PICTURES = 64
_PLANAR = re.compile(r"yuv[ja]?(4\d\d)p(?:(\d+)le)?")
_CHROMA_SHIFTS = {
    "410": (2, 2),
    "411": (2, 0),
    "420": (1, 1),
    "422": (1, 0),
    "440": (0, 1),
    "444": (0, 0),
}
_FULL_RANGE = 2
# These mark each picture that they conceal errors in, and log errors about sound streams too.
_MARK_THEIR_DAMAGE = {"h264", "mpeg4", "mpeg1video", "mpeg2video"}


@frozen
class CpuDevice:
    cpus: float
    decoder: str = "cpu"

    @property
    def lanes(self) -> int:
        return max(1, min(math.ceil(self.cpus), _MOST_LANES))

    def engine(self) -> "CpuEngine":
        return CpuEngine()


class CpuEngine:
    damage: str | None = None

    def __init__(self) -> None:
        self._decoder: av.VideoCodecContext | None = None
        self._log = Listener()
        self._heeded: str | None = None  # the decoder, if errors in its log mean damage
        self._started: bool | None = None  # None until a packet has come
        self._converter = VideoReformatter()
        self._before: tuple[Layout, Any] | None = None
        self._painters: dict[Rendering, _Painter] = {}
        self._batch: _Batch | None = None

    def open(self, source: Source, threads: int) -> None:
        self._log, self._started = Listener(), None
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
            decoder.color_range = _FULL_RANGE if source.full_range else 0
            decoder.reorder_depth = source.reorder_depth
            decoder.thread_type, decoder.thread_count = "AUTO", threads
            decoder.options = {"flags": "+unaligned"}  # or a left crop is skipped
            with self._log.adopting_threads() if self._heeded else nullcontext():
                decoder.open()
        except (av.FFmpegError, ValueError) as error:
            raise RefusedStreamError(f"the {source.codec} decoder cannot start: {error}") from error
        self._decoder, self._before, self.damage = decoder, None, None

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

    def batch_size(self, layout: Layout, renderings: Sequence[Rendering]) -> int:
        size = sum(math.prod(each.shape) * each.dtype.itemsize for each in renderings)
        return max(1, min(_BATCH_PICTURES, _BATCH_BYTES // max(size, 1)))

    def add(self, picture: Picture, renderings: Sequence[Rendering]) -> None:
        layout, planes = picture.layout, picture.pixels.planes
        if self._batch is None:
            self._batch = _Batch(layout, renderings, self.batch_size(layout, renderings))
            self._painters = {
                each: self._painters.get(each) or _Painter(layout, each) for each in renderings
            }
        batch, luma = self._batch, planes[0]
        before = luma  # no difference
        if self._before is not None and _comparable(self._before[0], layout):
            before = self._before[1]
        batch.measure(
            *(luma.buffer_ptr, luma.line_size, before.buffer_ptr, before.line_size),
            *(layout.width, layout.height, batch.sums_at + batch.count * SUMS * 8),
        )
        for rendering, images in zip(renderings, batch.images, strict=True):
            self._painters[rendering].paint(planes, images[batch.count])
        self._before = (layout, luma)
        batch.count += 1

    def submit(self) -> Callable[[], Results]:
        batch, self._batch = self._batch, None
        assert batch is not None
        return batch.results

    def close(self) -> None:
        self._decoder = self._before = self._batch = None


def _comparable(one: Layout, other: Layout) -> bool:
    return (one.width, one.height, one.depth) == (other.width, other.height, other.depth)


@lru_cache(maxsize=64)
def _layout(name: str, width: int, height: int, matrix: int, colour_range: int) -> Layout:
    planar = _PLANAR.fullmatch(name)
    assert planar is not None
    full_range = colour_range == _FULL_RANGE or name.startswith("yuvj")
    return Layout(width, height, int(planar[2] or 8), _CHROMA_SHIFTS[planar[1]], matrix, full_range)


def _sample_bytes(layout: Layout) -> int:
    return 1 if layout.depth == 8 else 2


class _Batch:
    def __init__(self, layout: Layout, renderings: Sequence[Rendering], size: int) -> None:
        self.count = 0
        self.measure = kernel("measure", _sample_bytes(layout))
        self.sums = np.zeros((size, SUMS), np.int64)
        self.sums_at = self.sums.ctypes.data
        self.images = [np.empty((size, *each.shape), each.dtype) for each in renderings]

    def results(self) -> Results:
        images = [each[: self.count] for each in self.images]
        return Results(self.sums[: self.count], images, images)


def _from_even_samples(taps: Taps) -> Taps:
    odd = taps.first % 2 == 1
    weights = np.pad(taps.weights, ((0, 0), (0, 1)))
    weights[odd] = np.roll(weights[odd], 1, axis=1)
    return Taps(taps.first & ~1, weights if weights[:, -1].any() else weights[:, :-1])


class _Painter:
    """One rendering's buffers and kernel arguments, worked out once."""

    def __init__(self, layout: Layout, rendering: Rendering) -> None:
        self._rendering = rendering
        self._arrays: list[NDArray[Any]] = []  # whatever the addresses point into
        self._resize = kernel("resize", _sample_bytes(layout))
        self._paint = kernel("paint", rendering.dtype.itemsize)
        rows, columns = len(rendering.luma_down.first), len(rendering.luma_across.first)
        resized = np.zeros((3, -(-rows // BAND), columns, BAND), np.int16)
        scratch = np.zeros((2 * BAND, (layout.width // LANES + 2) * LANES), np.int16)
        luma = (layout.width, rendering.luma_down, rendering.luma_across)
        chroma_width = -(-layout.width >> layout.chroma_shift[0])
        chroma = (chroma_width, rendering.chroma_down, rendering.chroma_across)
        self._resize_arguments = [
            (
                *(self._address(out), layout.depth, width),
                *(self._address(scratch), scratch.strides[0]),
                *self._taps(down),
                *self._taps(_from_even_samples(across)),
            )
            for out, (width, down, across) in zip(resized, (luma, chroma, chroma), strict=True)
        ]
        self._paint_arguments = (
            *(self._address(resized), rows, columns),
            *(self._address(rendering.colour), self._address(rendering.levels)),
            *(rendering.row_step, rendering.column_step, rendering.channel_step),
        )

    def _address(self, array: NDArray[Any]) -> int:
        self._arrays.append(np.ascontiguousarray(array))
        return self._arrays[-1].ctypes.data

    def _taps(self, taps: Taps) -> tuple[int, int, int, int]:
        outputs, count = taps.weights.shape
        in_pairs = np.pad(taps.weights, ((0, 0), (0, count % 2)))
        return outputs, count, self._address(taps.first), self._address(in_pairs)

    def paint(self, planes: Sequence[Any], image: NDArray[Any]) -> None:
        for plane, arguments in zip(planes[:3], self._resize_arguments, strict=True):
            self._resize(plane.buffer_ptr, plane.line_size, *arguments)
        if self._rendering.blank is not None:
            image[...] = self._rendering.blank
        start = image.ctypes.data + self._rendering.offset * image.itemsize
        self._paint(start, *self._paint_arguments)
