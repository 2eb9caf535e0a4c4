"""An output of each format, with its recordings, as its release wrote it. Never make one again."""

import tarfile
from pathlib import Path

PIECE = 1200
SETTINGS = {
    "tensors": {"size": [8, 8]},
    "thumbnails": {"width": 16},
    "contactSheet": True,
    "fps": 5,
    "plugin": "sample_plugin:redness",
}
PLUGIN = "def redness(frames):\n    return {'red': frames[..., 0].mean(axis=(1, 2))}\n"


def unpack(number, folder):
    """Into `recordings`, which was at /recordings, and `out`. The plugin is beside them."""
    with tarfile.open(Path(__file__).with_name(f"{number}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    (folder / "sample_plugin.py").write_text(PLUGIN)
    return folder / "recordings", folder / "out"
