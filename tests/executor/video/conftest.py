from pathlib import Path

import pytest

from executor.video.worker import supervisor
from tests.support.video.preloaded import Preloaded

# These ask what a decoder process makes. The tests of the worker and the engines start real ones.
PRELOADED = {"demux", "output", "retrieval", "sources", "stages"}


@pytest.fixture(autouse=True)
def preloaded_decoders(request, monkeypatch):
    folder = request.path.relative_to(Path(__file__).parent).parts[0]
    if folder in PRELOADED and "capfd" not in request.fixturenames:  # which would hear nothing
        monkeypatch.setattr(supervisor, "_spawn", Preloaded)
