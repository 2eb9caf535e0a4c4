import pytest

from tests.support.clips import ffmpeg
from tests.support.dashboard.browser import Visit, chromium
from tests.support.video.harness import work


# Not for the session: while Playwright is open, no other event loop can run on this thread.
@pytest.fixture(scope="package")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def visit(browser, start_api):
    """Opens a tab. It fails the test at any error of a script, or request to another place."""
    visits = []
    yield lambda url, **options: visits.append(Visit(browser, url, **options)) or visits[-1]
    for each in visits:
        each.close()


@pytest.fixture
def open_page(visit, api):
    return visit(api.url).open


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
