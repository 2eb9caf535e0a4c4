"""Frames that stay on the card, as a plugin gets them there. The plugins are in this file too."""

import json
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support import clips, driver
from tests.support.needs import ROOT
from tests.support.oracle import read_frames
from tests.support.video.harness import FRAMES_COMMAND, only, work

SIZE = (192, 128)
SOMETIMES = "color=gray,drawbox=x=40:y=40:w=60:h=60:c=red:t=fill:enable='lt(mod(n*n,13),4)'"


def taken(frames):
    """Through DLPack on the card, for a stream of the taker's."""
    if isinstance(frames, np.ndarray):
        return frames
    from cuda.core.utils import StridedMemoryView

    assert frames.__dlpack_device__() == (2, 0)  # CUDA's first
    capsule = frames.__dlpack__(stream=2, max_version=(1, 0))
    held = [capsule]  # so that the view has no reference to `frames` but the capsule's
    exporter = SimpleNamespace(__dlpack__=lambda **_: held.pop(), __dlpack_device__=lambda: (2, 0))
    return StridedMemoryView.from_dlpack(exporter, stream_ptr=-1)


def on_host(view):
    if isinstance(view, np.ndarray):
        return view
    from numba import cuda

    interface = {"shape": view.shape, "typestr": view.dtype.str, "data": (view.ptr, False)}
    return cuda.from_cuda_array_interface({"version": 3, **interface}).copy_to_host()


def colours(frames, column):
    samples = on_host(taken(frames)).reshape(len(frames), -1)[:, ::97]
    return {column: samples.astype(float).sum(axis=1)}


class Keeping:
    """Reads its first batch again at every call."""

    first = None

    def __call__(self, frames):
        self.first = taken(frames) if self.first is None else self.first
        return {"first": [int(on_host(self.first).sum())] * len(frames)}


def counting(frames):
    counts = driver.counters()
    return {name: [counts[name]] * len(frames) for name in ("allocations", "bytes_to_host")}


def assert_same_on_both(on_gpu, path, folder, columns, **settings):
    summary = on_gpu(work, path, folder / "gpu", device="gpu", **settings).summary
    work(path, folder / "cpu", **settings)
    assert (summary.failures, summary.decoders) == ((), ("nvdec",))
    ours, cpus = (only(read_frames(folder / each), *columns) for each in ("gpu", "cpu"))
    assert ours == cpus
    return ours


def test_gathered_gated_and_kept_frames_are_the_cpus(on_gpu, tmp_path):
    path = clips.clip(tmp_path / "a.mp4", size=SIZE, frames=100, source=SOMETIMES)
    function, floats = f"{__name__}:colours", {"size": [31, 17], "dtype": "float16"}
    plugins = [
        {"function": function, "args": {"column": "all"}, "batchSize": 45, "tensors": floats},
        {"function": function, "args": {"column": "gated"}, "batchSize": 7, "when": "moving"},
        {"function": f"{__name__}:Keeping", "batchSize": 10},
    ]
    columns = ("all", "gated", "colours_2_ran", "first")
    rows = assert_same_on_both(on_gpu, path, tmp_path, columns, plugin=plugins)
    assert 14 < sum(ran for _, _, ran, _ in rows) < 80
    assert len({first for *_, first in rows}) == 1


def test_no_frame_goes_to_the_host_and_buffers_are_reused(stand_in, tmp_path):
    path = clips.clip(tmp_path / "a.mp4", size=SIZE, frames=200)
    plugin = {"function": f"{__name__}:counting", "batchSize": 10}
    stand_in(work, path, tmp_path, device="gpu", plugin=plugin)
    rows = read_frames(tmp_path)
    assert rows[120]["allocations"] == rows[40]["allocations"]
    assert 0 < rows[-1]["bytes_to_host"] - rows[70]["bytes_to_host"] < 130 * 3 * np.prod(SIZE) / 10


class LateReader:
    """Its work is on a stream of its own, starts late, and is not waited for."""

    def __init__(self, taking):
        import torch

        as_tensor = partial(torch.as_tensor, device="cuda")
        self.take, self.first = {"as_tensor": as_tensor, "dlpack": torch.from_dlpack}[taking], None
        self.stream = torch.cuda.Stream()

    def __call__(self, frames):
        import torch

        if isinstance(frames, np.ndarray):
            return self.columns(torch.from_numpy(frames))
        with torch.cuda.stream(self.stream):
            images = self.take(frames)
            assert images.is_cuda
            assert images.data_ptr() == frames.__cuda_array_interface__["data"][0]
            torch.cuda._sleep(40_000_000)  # cycles
            return self.columns(images)

    def columns(self, images):
        self.first = images[0] if self.first is None else self.first
        sums = images.flatten(1).long().sum(1)
        return {"sum": sums, "first": self.first.long().sum() + 0 * sums}


@pytest.fixture
def with_torch(real):
    asked = [sys.executable, "-c", "import torch; assert torch.cuda.is_available()"]
    if not find_spec("torch") or subprocess.run(asked, capture_output=True).returncode:
        pytest.skip("no PyTorch that can use the card is installed")
    return real


@pytest.mark.gpu
@pytest.mark.parametrize("taking", ["dlpack", "as_tensor"])
def test_pytorch_gets_the_cpus_frames_with_no_copy(with_torch, tmp_path, taking):
    path = clips.clip(tmp_path / "a.mp4", size=SIZE, frames=300)
    plugin = {"function": f"{__name__}:LateReader", "args": {"taking": taking}, "batchSize": 12}
    rows = assert_same_on_both(with_torch, path, tmp_path, ("sum", "first"), plugin=plugin)
    assert {first for _, first in rows} == {rows[0][0]}
    assert len({total for total, _ in rows}) > 250


def save_random_models(folder):
    import transformers as library

    small = {"hidden_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2}
    library.Dinov2Model(library.Dinov2Config(**small)).save_pretrained(folder / "embedding")
    backbone = library.ResNetConfig(depths=[1] * 4, out_indices=[4])
    layers = {"encoder_layers": 1, "decoder_layers": 1, "num_queries": 3}
    detr = library.DetrConfig(backbone_config=backbone, **layers)
    library.DetrForObjectDetection(detr).save_pretrained(folder / "detector")


@pytest.mark.gpu
def test_the_examples_give_the_same_on_both_devices(with_torch, real_environment, tmp_path):
    if not find_spec("transformers"):
        pytest.skip("transformers is not installed")
    with_torch(save_random_models, tmp_path)
    path = clips.clip(tmp_path / "a.mp4", size=SIZE, frames=8)
    detector = {"model": str(tmp_path / "detector"), "threshold": 0, "size": 96}
    embedding = {"model": str(tmp_path / "embedding")}
    plugins = [
        {"function": "plugin_detector:Detector", "args": detector, "batchSize": 4},
        {"function": "plugin_embedding:Embedding", "args": embedding, "batchSize": 4},
    ]

    def run(device):
        options = ["--plugin", json.dumps(plugins), "--device", device, "--output"]
        command = [*FRAMES_COMMAND, path, *options, tmp_path / device]
        subprocess.run(command, cwd=ROOT / "examples", env=real_environment, check=True)
        rows = read_frames(tmp_path / device)
        scores = [[box["score"] for box in row["boxes"]] for row in rows]
        return np.hstack([scores, [row["embedding"] for row in rows]])

    ours = run("gpu")
    assert ours.shape == (8, 3 + 48)
    np.testing.assert_allclose(ours, run("cpu"), atol=1e-4)
