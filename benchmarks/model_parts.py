"""The plugins and programs that models.py times. Each notes when its model has been loaded."""

import os
import site
import sys
import time
from pathlib import Path

import numpy as np

SIDE = 224


def note_loaded():
    Path("loaded").write_text(str(time.time()))


def seen(frames, rows):
    return {"seen": rows["frame"]}


class Waiting:
    """To its host, a model on another device looks like this."""

    def __init__(self, seconds_each=0):
        self.seconds_each = seconds_each
        note_loaded()

    def __call__(self, frames):
        time.sleep(self.seconds_each * len(frames))
        return {}


class Embedding:
    def __init__(self, model):
        import plugin_embedding

        self.embed = plugin_embedding.Embedding(model)
        self.embed(np.zeros((1, SIDE, SIDE, 3), np.uint8))  # a first call loads libraries
        note_loaded()

    def __call__(self, frames):
        return self.embed(frames)


def alone(model, count, batch):
    import torch
    from torch_frames import DEVICE
    from transformers import Dinov2Config, Dinov2Model

    if Path(model).is_absolute() and not Path(model).exists():
        shape = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)  # the small
        Dinov2Model(shape).save_pretrained(model)
    count, batch = int(count), int(batch)
    frames = torch.randint(256, (batch, SIDE, SIDE, 3), dtype=torch.uint8, device=DEVICE)
    embed = Embedding(model)
    for done in range(0, count, batch):
        embed(frames[: count - done])["embedding"].cpu()
    os._exit(0)  # as a decoder process ends, with no time spent on unloading


def daft(packages, model, fps, batch, *paths):
    """`packages` is the folder that has PyTorch."""
    site.addsitedir(packages)
    os.environ["DO_NOT_TRACK"] = "1"
    import daft

    vector = daft.DataType.embedding(daft.DataType.float32(), 384)

    @daft.cls(max_concurrency=1, use_process=False)
    class Embed:
        def __init__(self):
            self.embed = Embedding(model)

        @daft.method.batch(return_dtype=vector, batch_size=int(batch))
        def vectors(self, images):
            return list(self.embed(np.stack(images.to_pylist()))["embedding"].numpy())

    frames = daft.read_video_frames(list(paths), SIDE, SIDE, sample_interval_seconds=1 / int(fps))
    frames = frames.with_column("embedding", Embed().vectors(frames["data"]))
    frames.exclude("data").write_parquet("daft")
    os._exit(0)


if __name__ == "__main__":
    {"alone": alone, "daft": daft}[sys.argv[1]](*sys.argv[2:])
