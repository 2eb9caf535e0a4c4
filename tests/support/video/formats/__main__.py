"""Keeps a sample of a new format. It writes to /recordings for a moment."""

import os
import shutil
import tarfile
import tempfile
from pathlib import Path

from executor.protocol.output_layout import FORMAT
from tests.support.video.formats import PIECE, SETTINGS, unpack
from tests.support.video.harness import work

with tempfile.TemporaryDirectory() as name:
    os.chdir(name)
    recordings = Path(shutil.copytree(unpack(1, Path(name))[0], "/recordings"))
    try:
        work(recordings, Path(name, "new"), piece=PIECE, **SETTINGS)
        with tarfile.open(Path(__file__).with_name(f"{FORMAT}.tar.xz"), "x:xz") as archive:
            archive.add(recordings, "recordings")
            archive.add("new", "out")
    finally:
        shutil.rmtree(recordings)
