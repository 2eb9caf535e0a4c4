import os

import pytest

from executor.gpus.discovery import take_inventory
from tests.support.gpu import equipment
from tests.support.gpu.child import Child


@pytest.fixture(scope="session")
def stand_in_environment(tmp_path_factory):
    return equipment.whole_driver(tmp_path_factory)


@pytest.fixture(scope="session")
def real_environment(tmp_path_factory):
    if not take_inventory(os.environ).well:
        pytest.skip("this machine has no NVIDIA card")
    return os.environ | equipment.kernel_cache(tmp_path_factory)


@pytest.fixture(scope="session")
def stand_in(stand_in_environment):
    """Calls a function in a process that has the stand-in driver, with a Turing card."""
    with Child(stand_in_environment()) as child:
        yield child


@pytest.fixture(scope="session")
def real(real_environment):
    with Child(real_environment) as child:
        yield child


# A test that takes either of these two runs over the stand-in, and again on a card if there is one.
EITHER = ["stand_in", pytest.param("real", marks=pytest.mark.gpu)]


@pytest.fixture(params=EITHER)
def on_gpu(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=EITHER)
def gpu_environment(request):
    environment = request.getfixturevalue(f"{request.param}_environment")
    return environment() if callable(environment) else environment
