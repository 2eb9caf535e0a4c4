"""What the pipeline asks of a decoder and its kernels, on the CPU or on a GPU.

A `Device` lasts as long as its process. Each decoder thread makes one `Engine`, and uses it alone,
for one run of packets after another:

    engine.open(source)
    for packet in [*packets, None]:
        for picture in engine.decode(packet):
            engine.add(picture, request)       # only the pictures that are kept
            ...
            collect = engine.submit()          # when the batch is full, or must change
            results = collect_previous()

An engine that has raised anything is closed and never used again.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from attrs import define, frozen
from numpy.typing import NDArray

from executor.protocol.video_work import UnusableGpuError
from executor.video.engines.grid import Cells
from executor.video.engines.rendering import Rendering
from executor.video.engines.terms import Term
from executor.video.formats import Layout, Source

if TYPE_CHECKING:
    import av

LARGEST_BATCH = 16 << 20
MOST_PICTURES = 64


class RefusedStreamError(Exception):
    """This engine cannot decode this stream, though another might. The message is the cause."""


@define
class Picture:
    """Valid only until the engine's next `decode`."""

    stamp: int  # the pts of its packet, untouched
    layout: Layout
    pixels: Any  # the engine's own business


@frozen
class Request:
    """What is to be computed from each picture."""

    terms: tuple[Term, ...] = ()
    on_host: tuple[Rendering, ...] = ()
    on_device: tuple[Rendering, ...] = ()  # to be left where they are made
    batch_bytes: int = LARGEST_BATCH  # of the host's memory, for a batch of more than one image
    cells: bool = False
    wanted_every: int = MOST_PICTURES  # pictures, if smaller batches cost the engine little

    @classmethod
    def union(cls, requests: "Sequence[Request]", batch_bytes: int) -> "Request":
        return cls(
            tuple(dict.fromkeys(term for each in requests for term in each.terms)),
            tuple(dict.fromkeys(image for each in requests for image in each.on_host)),
            tuple(dict.fromkeys(image for each in requests for image in each.on_device)),
            batch_bytes,
            any(each.cells for each in requests),
            min((each.wanted_every for each in requests), default=MOST_PICTURES),
        )

    @property
    def renderings(self) -> tuple[Rendering, ...]:
        """Each once, with those for the host first."""
        return tuple(dict.fromkeys(self.on_host + self.on_device))


class Sums(NamedTuple):
    """Of a term over each picture's pixels."""

    values: NDArray[np.int64]
    squares: NDArray[np.int64]


@frozen
class Results:
    """One batch, a row for each `add`. Its images last until an `add` after the next `submit`."""

    sums: Mapping[Term, Sums]
    # Arrays of [pictures, *rendering.shape]:
    on_host: Mapping[Rendering, NDArray[Any]]
    on_device: Mapping[Rendering, Any]
    cells: Cells  # [pictures, rows, columns], which last as images do. Empty unless requested


class ImageBuffer(Protocol):
    """Gathers images from several batches, on the engine's device, for another thread to use."""

    capacity: int

    def extend(self, images: Any, indexes: Sequence[int]) -> None:
        """Copy these of a batch's images `on_device`."""

    def close(self) -> None:
        """No more will be added."""

    def lend(self, use: Callable[[Any], object]) -> object:
        """Once, from any thread. `use` gets them as one array, which it may change or keep."""


class Engine(Protocol):
    is_asynchronous: bool  # whether a batch is still being worked on when `submit` returns

    @property
    def damage(self) -> str | None:
        """What the decoder found wrong with the stream since `open`, if anything."""

    @property
    def doubt(self) -> str | None:
        """After the flush: why its pictures may not be those that the CPU gives, if so."""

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

    def batch_size(self, layout: Layout, request: Request) -> int:
        """The most pictures of this kind that a batch may hold."""

    def add(self, picture: Picture, request: Request) -> None:
        """Put a picture in the open batch, all of which has one layout and one request."""

    def submit(self) -> Callable[[], Results]:
        """Close the open batch, which is not empty, without waiting. The result waits for it.

        Each batch is collected and used before anything is added to the batch after next, so two
        sets of buffers are enough.
        """

    def image_buffer(self, rendering: Rendering, capacity: int) -> ImageBuffer: ...

    def close(self) -> None: ...


class Device(Protocol):
    @property
    def decoder(self) -> str:
        """The table's name for it: `nvdec` or `cpu`."""

    @property
    def decoder_engines(self) -> int | None:
        """How many a card has. None for the CPU."""

    def engine(self) -> Engine:
        """Called in the thread that will use the engine."""

    def rule_out_fault(self, error: Exception | None = None) -> None:
        """Before a recording is blamed. Raises UnusableGpuError if the device may be the cause."""

    def make_room(self, error: UnusableGpuError) -> bool:
        """Free the memory that can be spared, if `error` is for lack of it. Says whether it is."""
