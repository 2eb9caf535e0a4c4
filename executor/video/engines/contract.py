"""What the pipeline asks of a decoder and its kernels, on the CPU or on a GPU.

A `Device` lasts as long as its process. Each decoder thread makes one `Engine`, and uses it alone,
for one run of packets after another:

    engine.open(source)
    for packet in [*packets, None]:
        for picture in engine.decode(packet):
            engine.add(picture, renderings)    # only the pictures that are kept
            ...
            collect = engine.submit()          # when the batch is full, or must change
            results = collect_previous()

An engine that has raised anything is closed and never used again.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from attrs import define, frozen
from numpy.typing import NDArray

if TYPE_CHECKING:
    import av

    from executor.video.engines.rendering import Rendering

# The columns of `Results.sums`: sums over one picture's Y codes as stored, at any depth.
# DIFFERENCE is from the picture added before it, and both of its sums are 0 if there was none since
# `open` or its layout differed in size or depth. LAPLACIAN leaves out the border.
LUMA, LUMA_SQUARED, DIFFERENCE_ABSOLUTE, DIFFERENCE_SQUARED, LAPLACIAN, LAPLACIAN_SQUARED = range(6)
SUMS = 6
FULL_RANGE = 2  # as FFmpeg's `color_range` says it


class RefusedStreamError(Exception):
    """This engine cannot decode this stream, though another might. The message is the cause."""


@frozen
class Source:
    """A video stream, as its container describes it."""

    codec: str  # FFmpeg's name for the decoder: h264, hevc, vp9, libdav1d...
    extradata: bytes  # for H.264: an avcC record, Annex B parameter sets, or nothing
    width: int  # this and the next two are of the first picture, and may change later
    height: int
    pixel_format: str  # FFmpeg's name, such as yuv420p; may be empty for H.264
    matrix: int = 2  # as in Layout; the bitstream's own tags overrule these two
    full_range: bool = False
    reorder_depth: int = 0
    codec_tag: str = ""
    bits_per_coded_sample: int = 0


@frozen(cache_hash=True)
class Layout:
    """How a decoded picture is stored. Reuse one object while it holds: that is compared first."""

    width: int  # after cropping
    height: int
    depth: int = 8
    chroma_shift: tuple[int, int] = (1, 1)  # log2 of the subsampling across and down
    matrix: int = 2  # H.273 matrix coefficients: 1 is BT.709, 2 untagged, 5 and 6 BT.601
    full_range: bool = False

    @property
    def sample_bytes(self) -> int:
        return 1 if self.depth == 8 else 2

    @property
    def luma_format(self) -> tuple[int, int, int]:
        """Pictures that agree in this can be compared sample by sample."""
        return self.width, self.height, self.depth


@define
class Picture:
    """Valid only until the engine's next `decode`."""

    stamp: int  # the pts of its packet, untouched
    layout: Layout
    pixels: Any  # the engine's own business


@frozen
class Results:
    """One batch, a row for each `add`. Valid until the first `add` after the next `submit`."""

    sums: NDArray[np.int64]  # [pictures, SUMS]
    # For each rendering, [pictures, *rendering.shape] of rendering.dtype:
    on_host: Sequence[NDArray[Any] | None]  # if its `to_host`
    on_device: Sequence[Any]  # if its `to_plugin`: complete, and left where it was made


class Engine(Protocol):
    damage: str | None
    """What the decoder first found wrong with the stream since `open`, if anything."""

    def open(self, source: Source, threads: int) -> None:
        """Get ready for packets that start at a keyframe. May raise RefusedStreamError.

        Any earlier stream was flushed and its batches collected. `threads` is for CPU decoders.
        """

    def decode(self, packet: "av.Packet[Any] | None") -> Iterable[Picture]:
        """Feed one packet, or flush with None. Pictures come in display order.

        A packet is as its container stores it (so H.264 may have length prefixes), is never empty,
        and always has a pts. Leave it intact: another thread may be decoding it too. The picture of
        a packet marked `is_discard` may be returned or hidden. May raise RefusedStreamError.
        """

    def batch_size(self, layout: Layout, renderings: "Sequence[Rendering]") -> int:
        """The most pictures of this kind that a batch may hold."""

    def add(self, picture: Picture, renderings: "Sequence[Rendering]") -> None:
        """Put a picture in the open batch, all of which has one layout and the same renderings."""

    def submit(self) -> Callable[[], Results]:
        """Close the open batch, which is not empty, without waiting. The result waits for it.

        Each batch is collected and used before anything is added to the batch after next, so two
        sets of buffers are enough.
        """

    def close(self) -> None: ...


class Device(Protocol):
    @property
    def decoder(self) -> str:
        """The table's name for it: `nvdec` or `cpu`."""

    @property
    def lanes(self) -> int:
        """How many engines, each in a thread of its own, keep it busy."""

    def engine(self) -> Engine:
        """Called in the thread that will use the engine."""
