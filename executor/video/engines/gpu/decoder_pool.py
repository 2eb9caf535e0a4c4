"""Keeps flushed decoders, as making one takes as long as decoding a short recording."""

import threading
from contextlib import suppress
from weakref import WeakSet

from executor.protocol.video_work import UnusableGpuError
from executor.video.demux.codecs.headers import Sequence
from executor.video.engines.gpu.cuda import Stream
from executor.video.engines.gpu.nvdec import Decoder

_SPARES = 2
_pools: "WeakSet[DecoderPool]" = WeakSet()
_lock = threading.Lock()


class DecoderPool:
    """One engine's decoders, which all write on its stream."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._spare: list[Decoder] = []  # the most recently used last
        with _lock:
            _pools.add(self)

    def take(self, sequence: Sequence) -> Decoder:
        with _lock:
            for decoder in self._spare:
                if decoder.sequence == sequence:
                    self._spare.remove(decoder)
                    return decoder
        self.drop(keep=_SPARES - 1)
        return Decoder(sequence, self._stream)

    def give_back(self, decoder: Decoder) -> None:
        """Once a copy of each of its pictures has been queued."""
        with _lock:
            self._spare.append(decoder)

    def drop(self, keep: int = 0) -> None:
        with _lock:
            count = max(len(self._spare) - keep, 0)
            dropped, self._spare = self._spare[:count], self._spare[count:]
        if dropped:
            with suppress(UnusableGpuError):  # whatever uses the card next will say so
                self._stream.synchronize()  # queued copies may still read their pictures
        for decoder in dropped:
            decoder.close()


def drop_all_spares() -> None:
    """Of every decoder thread, to make room on a card that is full."""
    with _lock:
        pools = list(_pools)
    for pool in pools:
        pool.drop()
