"""The CUDA kernels' time for a frame, beside the CPU's kernels. It needs a card, but no NVDEC.

Run it from a checkout: python benchmarks/gpu_kernels.py. The times include gathering the pictures
into batches and bringing the results to the host.
"""

import argparse
import sys
import time
from pathlib import Path

import av
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from executor.protocol.video_spec import Tensors
from executor.video.engines.contract import Picture, Request
from executor.video.engines.cpu import batches as on_cpu
from executor.video.engines.gpu import batches as on_gpu
from executor.video.engines.gpu.cuda import Stream, card
from executor.video.engines.rendering import plan_rendering
from executor.video.formats import Layout, Orientation
from executor.video.stages.measures import TERMS


def microseconds(batches, picture, request, size, seconds):
    def submit():
        for _ in range(size):
            batches.add(picture, request)
        return batches.submit()

    submit()()  # compiles the kernels
    began, collect, frames = time.perf_counter(), submit(), size
    while time.perf_counter() - began < seconds:
        earlier, collect, frames = collect, submit(), frames + size
        earlier()
    collect()
    return (time.perf_counter() - began) / frames * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="1920x1080", help="of the pictures")
    parser.add_argument("--seconds", type=float, default=2, help="for each figure")
    arguments = parser.parse_args()
    layout = Layout(*map(int, arguments.size.split("x")))
    noise = np.random.default_rng(0).integers(256, size=(layout.height * 3 // 2, layout.width))
    noise, stream = noise.astype(np.uint8), Stream()
    surface = stream.upload(noise)
    on_card = Picture(0, layout, surface.address)
    on_host = Picture(0, layout, av.VideoFrame.from_ndarray(noise, "yuv420p"))
    tensors = plan_rendering(layout, Orientation(), Tensors((224, 224)))
    print(f"{f'Kernels on {card().name}':34}us a frame  on one core  ratio")
    for name, images in {"table": (), "table, 224x224 tensors": (tensors,)}.items():
        request, seconds = Request(TERMS, images), arguments.seconds
        size = on_gpu.batch_size(layout, request)
        gpu = microseconds(on_gpu.Batches(stream), on_card, request, size, seconds)
        cpu = microseconds(on_cpu.Batches(), on_host, request, on_cpu.batch_size(request), seconds)
        print(f"  {name:32}{gpu:10.1f}{cpu:13.1f}{cpu / gpu:7.1f}")


if __name__ == "__main__":
    main()
