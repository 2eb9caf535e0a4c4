"""A card, as one decoder process uses it."""

import numpy as np

from executor.protocol.video_work import UnusableGpuError
from executor.video.engines.contract import Picture, Request
from executor.video.engines.gpu import batches, cuda, decoder_pool, nvdec
from executor.video.engines.gpu.engine import GpuEngine
from executor.video.engines.gpu.faults import blamed_on_card, is_out_of_memory, one_line
from executor.video.engines.gpu.self_test import check_decoding
from executor.video.engines.terms import luma
from executor.video.formats import Layout


class GpuDevice:
    decoder = "nvdec"

    def __init__(self) -> None:
        cuda.use_card()
        caps = nvdec.capabilities("h264", "4:2:0", 8)
        if caps is None:
            name = cuda.card().name
            raise UnusableGpuError(f"{name} has no H.264 decoder (some MIG profiles have none)")
        self.decoder_engines = caps.engines
        _try_a_kernel()
        check_decoding()

    def engine(self) -> GpuEngine:
        with blamed_on_card():
            return GpuEngine()

    def rule_out_fault(self, error: Exception | None = None) -> None:
        if error and is_out_of_memory(error):  # a plugin's, which is not to blame for a full card
            raise UnusableGpuError(f"the GPU is full: {one_line(error)}") from error
        check_decoding()

    def make_room(self, error: UnusableGpuError) -> bool:
        if is_full := is_out_of_memory(error):
            decoder_pool.drop_all_spares()
        return is_full


def _try_a_kernel() -> None:
    """Find out now, while there is still a choice of decoder, if this card can run them at all."""
    stream, side = cuda.Stream(), 16
    ones = stream.upload(np.ones(side * side, np.uint8))
    batch = batches.Batches(stream)
    batch.add(Picture(0, Layout(side, side), ones.address), Request(terms=(luma,)))
    if batch.submit()().sums[luma].values[0] != side * side:
        raise UnusableGpuError("a CUDA kernel gave a wrong sum")
