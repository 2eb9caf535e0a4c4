"""A card, as one decoder process uses it."""

import numpy as np
from numba import cuda

from executor.protocol.video_work import UnusableGpuError
from executor.video.engines.contract import (
    LUMA,
    Layout,
    Picture,
)
from executor.video.engines.gpu import batches, memory, nvdec, nvdec_errors
from executor.video.engines.gpu.engine import GpuEngine
from executor.video.engines.gpu.faults import blamed_on_card


class Gpu:
    decoder = "nvdec"

    def __init__(self) -> None:
        name = cuda.current_context().device.name
        caps = nvdec.capabilities("h264", "4:2:0", 8)
        if caps is None:
            raise UnusableGpuError(f"{name} has no H.264 decoder (some MIG profiles have none)")
        self.lanes = caps.engines
        nvdec_errors.listen()
        _try_a_kernel()

    def engine(self) -> GpuEngine:
        with blamed_on_card():
            return GpuEngine()


def _try_a_kernel() -> None:
    """Find out now, while there is still a choice of decoder, if this card can run them at all."""
    stream, side = memory.new_stream(), 16
    ones = cuda.to_device(np.ones(side * side, np.uint8), stream=stream)
    batch = batches.Batches(stream)
    batch.add(Picture(0, Layout(side, side), memory.address_of(ones)), ())
    if batch.submit()().sums[0, LUMA] != side * side:
        raise UnusableGpuError("a CUDA kernel gave a wrong sum")
