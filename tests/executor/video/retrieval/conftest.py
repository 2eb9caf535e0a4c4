import pytest

from tests.support.once import filled_once
from tests.support.video.harness import work
from tests.support.video.kinds import folder_of_kinds


@pytest.fixture(scope="session")
def kinds_output(tmp_path_factory):
    """Of one clip of each kind, with a tensor for each frame."""
    kinds = folder_of_kinds(tmp_path_factory)
    return filled_once(
        tmp_path_factory, "kinds-output", lambda out: work(kinds, out, tensors={"size": [24, 16]})
    )
