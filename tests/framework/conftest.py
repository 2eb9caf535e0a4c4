import pytest

from tests.support.clips import ffmpeg
from tests.support.dashboard.cameras import make_cameras
from tests.support.video.harness import work


@pytest.fixture(scope="session")
def output(tmp_path_factory):
    """Real output: of a clip with cuts at 2 s and 4 s, and of a file that is no video."""
    folder = tmp_path_factory.mktemp("video")
    inputs = folder / "in"
    inputs.mkdir()
    shots = [
        ("-f", "lavfi", "-i", f"{n}=s=96x64:r=25:d=2") for n in ("testsrc2", "smptebars", "testsrc")
    ]
    joined = ("-filter_complex", "concat=n=3", "-pix_fmt", "yuv420p")
    ffmpeg(*(word for shot in shots for word in shot), *joined, inputs / "<b>gate.mp4")
    (inputs / "broken.mp4").write_bytes(b"not a video")
    work(inputs, folder / "out", thumbnails={"width": 48})
    return folder / "out"


@pytest.fixture(scope="session")
def cameras(tmp_path_factory):
    return make_cameras(tmp_path_factory.mktemp("cameras"))
