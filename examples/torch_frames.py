"""What the two example models share: from a plugin's frames to a model's input."""

import torch
from transformers.utils import logging

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MEAN = torch.tensor([0.485, 0.456, 0.406], device=DEVICE)[:, None, None]  # ImageNet's
STD = torch.tensor([0.229, 0.224, 0.225], device=DEVICE)[:, None, None]

logging.disable_progress_bar()


def normalised(frames, shape_for):
    """[batch, 3, *shape_for(height, width)]. Float tensors are taken to be that already."""
    if DEVICE == "cpu" and hasattr(frames, "copy_to_host"):  # this PyTorch was built without CUDA
        frames = frames.copy_to_host()
    images = torch.from_dlpack(frames).to(DEVICE)  # no copy, if they are there already
    if images.is_floating_point():
        return images.float()
    images = images.permute(0, 3, 1, 2).float()
    if (shape := shape_for(*images.shape[2:])) != images.shape[2:]:
        images = torch.nn.functional.interpolate(images, shape, mode="bilinear", antialias=True)
    return (images / 255 - MEAN) / STD
