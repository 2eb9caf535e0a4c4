"""The GPU's engine, which decodes on NVDEC."""

from collections.abc import Callable
from typing import Any

import av

from executor.video.demux.codecs import headers
from executor.video.demux.codecs.picture_order import Awaited
from executor.video.engines.contract import Picture, RefusedStreamError, Request, Results
from executor.video.engines.gpu import batches, nvdec, nvdec_errors
from executor.video.engines.gpu.bitstream import Bitstream, open_bitstream
from executor.video.engines.gpu.cuda import Stream
from executor.video.engines.gpu.decoder_pool import DecoderPool
from executor.video.engines.gpu.image_buffer import GpuImageBuffer, SpareMemory
from executor.video.engines.rendering import Rendering
from executor.video.formats import Layout, Source


class GpuEngine:
    """One stream, on which a decoder writes its pictures and the kernels read them."""

    is_asynchronous = True

    def __init__(self) -> None:
        stream = Stream()
        self._batches = batches.Batches(stream)
        self._spare_memory = SpareMemory(stream)
        self._pool = DecoderPool(stream)
        self._decoder: nvdec.Decoder | None = None
        self._flushed: nvdec.Decoder | None = None  # whose last pictures may not be copied yet
        self._sequence: headers.Sequence | None = None  # the one that `_decoder` is in
        self._bitstream: Bitstream
        self._awaited = Awaited()
        self._was_fed = self._has_errors = False
        self._errors_heard = 0

    @property
    def damage(self) -> str | None:
        reported = "NVDEC found errors in a picture" if self._has_errors else None
        return self._bitstream.order.damage or reported

    @property
    def doubt(self) -> str | None:
        return self._bitstream.order.doubt or self._awaited.doubt

    def open(self, source: Source, threads: int) -> None:
        self._bitstream, self._awaited = open_bitstream(source), Awaited()
        self._batches.forget_previous()
        self._was_fed = self._has_errors = False
        self._errors_heard = nvdec_errors.heard.count

    def decode(self, packet: "av.Packet[Any] | None") -> list[Picture]:
        pictures = self._finish() if packet is None else self._feed(packet)
        first_shown, shown = self._bitstream.order.first_shown, []
        for picture in pictures:
            if (stamp := self._awaited.take(picture.stamp, first_shown)) is not None:
                picture.stamp = stamp
                shown.append(picture)
        if (heard := nvdec_errors.heard.count) != self._errors_heard:
            # Hidden pictures lack their references, so each may have been reported.
            self._has_errors |= heard - self._errors_heard > len(pictures) - len(shown)
            self._errors_heard = heard
        if packet is None:
            self._awaited.finish(first_shown)
        return shown

    def batch_size(self, layout: Layout, request: Request) -> int:
        return batches.batch_size(layout, request)

    def add(self, picture: Picture, request: Request) -> None:
        self._batches.add(picture, request)

    def submit(self) -> Callable[[], Results]:
        return self._batches.submit()

    def image_buffer(self, rendering: Rendering, capacity: int) -> GpuImageBuffer:
        return GpuImageBuffer(self._spare_memory, rendering, capacity)

    def close(self) -> None:
        for decoder in filter(None, (self._flushed, self._decoder)):
            self._pool.give_back(decoder)
        self._flushed = self._decoder = None
        self._pool.drop()

    def _feed(self, packet: "av.Packet[Any]") -> list[Picture]:
        bitstream, self._was_fed = self._bitstream, True
        data = bitstream.convert(packet)
        if data is None or bitstream.sequence is None:
            return []
        # Places rise in display order, so it is all the same whether the parser sorts them.
        order, place = bitstream.order, bitstream.order.place
        if place is not None:
            self._awaited.add(place, packet.pts or 0)
        if self._decoder and bitstream.sequence is self._sequence and not order.flush_first:
            return self._decoder.feed(data, place or 0)
        # Even for the same sequence, as the old decoder would write over its last pictures.
        pictures = self._retire()
        self._decoder, self._sequence = self._pool.take(bitstream.sequence), bitstream.sequence
        return pictures + self._decoder.feed(data, place or 0)

    def _finish(self) -> list[Picture]:
        if self._was_fed and self._bitstream.sequence is None:
            raise RefusedStreamError("the stream has no header that NVDEC could start from")
        return self._retire()

    def _retire(self) -> list[Picture]:
        """Flush the decoder, and make a spare of the one that was flushed before it."""
        if self._flushed:
            self._pool.give_back(self._flushed)
        self._flushed, self._decoder = self._decoder, None
        return self._flushed.flush() if self._flushed else []
