"""Footage whose cuts and movement are known."""

import numpy as np
from PIL import Image

from tests.support.clips import ffmpeg

_DARK = "lutyuv=y=16+(val-16)*0.25"
_BARS = "pad=iw:2*trunc(ih*0.88):0:(oh-ih)/2"

# Filters, none of which adds a cut or takes one away.
LOOKS = {
    "plain": "null",
    "dark": _DARK,
    "letterboxed": _BARS,
    "dark, letterboxed": f"{_DARK},{_BARS}",
    "dark, noisy": f"{_DARK},noise=c0s=8:c0f=t",
}


def yard(width=1280, height=720, seed=1):
    """A still picture's luma: smooth ground under a fine texture, with some hard edges."""
    random = np.random.default_rng(seed)
    ground = Image.fromarray(random.uniform(100, 170, (9, 16)).astype(np.float32))
    luma = np.array(ground.resize((width, height), Image.Resampling.BICUBIC))
    luma[: height // 4, ::40] = 220
    return luma + random.normal(0, 4, luma.shape).astype(np.float32)


def filmed(path, lumas, *, noise=3.0, gop=10, quality=26):
    """As a camera would: with sensor noise, and keyframes that are coded finer than the rest."""
    height, width = lumas[0].shape
    random = np.random.default_rng(2)
    grain = noise * random.standard_normal(2 * width * height, np.float32)
    raw = path.with_suffix(".raw")
    with raw.open("wb") as file:
        for luma, at in zip(lumas, random.choice(width * height, len(lumas)), strict=True):
            noisy = luma + grain[at : at + luma.size].reshape(luma.shape)
            file.write(noisy.clip(0, 255).astype(np.uint8).tobytes())
    ffmpeg(
        *("-f", "rawvideo", "-pix_fmt", "gray", "-s", f"{width}x{height}", "-i", raw),
        *("-pix_fmt", "yuv420p", "-preset", "superfast", "-threads", 1),
        *("-crf", quality, "-g", gop, "-sc_threshold", 0, path),
    )
    raw.unlink()
    return path
