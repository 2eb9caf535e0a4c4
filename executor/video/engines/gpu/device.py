"""A card, as one decoder process uses it."""

import numpy as np

from executor.protocol.video_work import UnusableGpuError
from executor.video.engines.contract import Layout, Picture, Request
from executor.video.engines.gpu import batches, cuda, nvdec, nvdec_errors
from executor.video.engines.gpu.engine import GpuEngine
from executor.video.engines.gpu.faults import blamed_on_card
from executor.video.engines.terms import luma


class Gpu:
    decoder = "nvdec"

    def __init__(self) -> None:
        cuda.use_card()
        caps = nvdec.capabilities("h264", "4:2:0", 8)
        if caps is None:
            name = cuda.card().name
            raise UnusableGpuError(f"{name} has no H.264 decoder (some MIG profiles have none)")
        self.decoder_engines = caps.engines
        nvdec_errors.listen()
        _try_a_kernel()

    def engine(self) -> GpuEngine:
        with blamed_on_card():
            return GpuEngine()


def _try_a_kernel() -> None:
    """Find out now, while there is still a choice of decoder, if this card can run them at all."""
    stream, side = cuda.Stream(), 16
    ones = stream.upload(np.ones(side * side, np.uint8))
    batch = batches.Batches(stream)
    batch.add(Picture(0, Layout(side, side), ones.address), Request(terms=(luma,)))
    if batch.submit()().sums[luma].values[0] != side * side:
        raise UnusableGpuError("a CUDA kernel gave a wrong sum")
