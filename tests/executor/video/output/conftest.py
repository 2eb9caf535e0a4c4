import shutil

import pytest

from tests.support.clips import NOISY, clip
from tests.support.once import filled_once


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """`a` is long enough to be split, and `c` is the start of `d`."""

    def fill(folder):
        clip(folder / "a.mp4", frames=60, size=(32, 32), source=NOISY)
        clip(folder / "b.mp4", frames=7, size=(32, 32), source="testsrc")
        whole = clip(folder / "d.h264", frames=90, size=(32, 32), source=NOISY).read_bytes()
        (folder / "c.h264").write_bytes(whole[: whole.index(b"\0\0\0\1\x67", len(whole) // 2)])

    return filled_once(tmp_path_factory, "output-clips", fill)


@pytest.fixture
def inputs(clips, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a.mp4", "b.mp4"):
        shutil.copy(clips / name, tmp_path / "in")
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def frames_given(tmp_path, monkeypatch):
    """How many the plugin `redness` has been given since the last asking."""
    log = tmp_path / "log"
    monkeypatch.setenv("PLUGIN_LOG", str(log))

    def count():
        lines = log.read_text().split() if log.exists() else []
        log.unlink(missing_ok=True)
        return sum(map(int, lines))

    return count
