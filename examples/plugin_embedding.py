"""A plugin that describes each frame by a vector, with DINOv2. similar_frames.py searches them.

pip install torch transformers
cd examples
framework frames RECORDINGS --output out --fps 1 --plugin plugin_embedding:Embedding
"""

import torch
from torch_frames import DEVICE, normalised
from transformers import AutoModel


class Embedding:
    def __init__(self, model="facebook/dinov2-small", size=224):
        self.model = AutoModel.from_pretrained(model).to(DEVICE).eval()
        self.size = int(size)

    @torch.inference_mode()
    def __call__(self, frames):
        """Each has length 1, so the dot product of two is their cosine similarity."""
        images = normalised(frames, lambda height, width: (self.size, self.size))
        vectors = self.model(pixel_values=images).pooler_output.flatten(1)
        return {"embedding": torch.nn.functional.normalize(vectors)}
