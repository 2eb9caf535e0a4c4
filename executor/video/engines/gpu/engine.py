"""The GPU's engine, which decodes on NVDEC."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import av

from executor.protocol.video_work import UnusableGpuError
from executor.video.demux import headers
from executor.video.engines.contract import (
    Layout,
    Picture,
    RefusedStreamError,
    Request,
    Results,
    Source,
)
from executor.video.engines.gpu import batches, nvdec, nvdec_errors
from executor.video.engines.gpu.bitstream import Bitstream, open_bitstream
from executor.video.engines.gpu.cuda import Stream
from executor.video.engines.gpu.faults import blamed_on_card

_SPARE_DECODERS = 2
_UNRELATED_STAMPS = 1 << 32  # so far apart, one of them was made up for a packet that had none


class GpuEngine:
    """One stream, on which a decoder writes its pictures and the kernels read them."""

    def __init__(self) -> None:
        self.damage: str | None = None
        self._stream = Stream()
        self._batches = batches.Batches(self._stream)
        self._bitstream: Bitstream
        self._was_fed = False
        self._decoder: nvdec.Decoder | None = None
        self._sequence: headers.Sequence | None = None  # the one that `_decoder` is in
        self._spare: list[nvdec.Decoder] = []  # flushed, the most recently used last
        self._opening_stamp: int | None = None  # of an open GOP's keyframe, until it is shown

    def open(self, source: Source, threads: int) -> None:
        self._bitstream = open_bitstream(source)
        self._batches.forget_previous()
        self.damage = self._opening_stamp = None
        self._was_fed = False

    def decode(self, packet: "av.Packet[Any] | None") -> list[Picture]:
        errors_before = nvdec_errors.heard.count
        try:
            pictures = self._finish() if packet is None else self._feed(packet)
        except RefusedStreamError:
            with blamed_on_card():  # a lost card fails here too, and then no stream is to blame
                self._stream.synchronize()
            raise
        dropped = 0 if self._opening_stamp is None else self._count_leading(pictures)
        if nvdec_errors.heard.count - errors_before > dropped:
            self.damage = self.damage or "NVDEC found errors in a picture"
        self.damage = self.damage or self._bitstream.damage
        return pictures[dropped:]

    def batch_size(self, layout: Layout, request: Request) -> int:
        return batches.batch_size(layout, request)

    def add(self, picture: Picture, request: Request) -> None:
        self._batches.add(picture, request)

    def submit(self) -> Callable[[], Results]:
        return self._batches.submit()

    def close(self) -> None:
        if self._decoder is not None:
            self._spare.append(self._decoder)
        with suppress(UnusableGpuError):
            self._drop_spares(keep=0)

    def _feed(self, packet: "av.Packet[Any]") -> list[Picture]:
        bitstream, stamp = self._bitstream, packet.pts or 0
        data, self._was_fed = bitstream.convert(packet), True
        if not data or bitstream.sequence is None:
            return []  # to the decoder, an empty packet would mean the end
        if self._decoder is not None and bitstream.sequence is self._sequence:
            return self._decoder.feed(data, stamp)
        if self._decoder is None and bitstream.has_open_gop:
            self._opening_stamp = stamp
        # In this order, so that the old decoder is not freed before its last pictures are added.
        decoder = self._decoder_for(bitstream.sequence)
        self._decoder, old = decoder, self._decoder
        self._sequence = bitstream.sequence
        return self._retire(old) + decoder.feed(data, stamp)

    def _finish(self) -> list[Picture]:
        if self._was_fed and self._bitstream.sequence is None:
            raise RefusedStreamError("the stream has no header that NVDEC could start from")
        self._decoder, old = None, self._decoder
        return self._retire(old)

    def _retire(self, decoder: nvdec.Decoder | None) -> list[Picture]:
        if decoder is None:
            return []
        self._spare.append(decoder)
        return decoder.flush()

    def _count_leading(self, pictures: list[Picture]) -> int:
        """An open GOP's first pictures refer to others that were never fed. FFmpeg hides them."""
        opening = self._opening_stamp or 0
        for index, picture in enumerate(pictures):
            if not 0 < opening - picture.stamp < _UNRELATED_STAMPS:
                self._opening_stamp = None
                return index
        return len(pictures)

    def _decoder_for(self, sequence: headers.Sequence) -> nvdec.Decoder:
        """Making a decoder takes as long as decoding a short recording, so they are used again."""
        for decoder in self._spare:
            if decoder.sequence == sequence:
                self._spare.remove(decoder)
                return decoder
        self._drop_spares(keep=_SPARE_DECODERS - 1)
        return nvdec.Decoder(sequence, self._stream.context, self._stream.handle)

    def _drop_spares(self, keep: int) -> None:
        while len(self._spare) > keep:
            with blamed_on_card():
                self._stream.synchronize()  # queued copies may still read its pictures
            self._spare.pop(0).close()
