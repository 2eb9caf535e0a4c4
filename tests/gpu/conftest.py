import os
from importlib.util import find_spec

import pytest

from executor.gpus.discovery import take_inventory
from tests.gpu.child import Child
from tests.support import driver
from tests.support.needs import unavailable


@pytest.fixture(scope="session")
def gpu_extra():
    if not (find_spec("PyNvVideoCodec") and find_spec("numba_cuda")):
        unavailable("the gpu extra is not installed")


@pytest.fixture(scope="session")
def kernel_cache(tmp_path_factory):
    """A fresh one, as Numba does not notice a change to a function that a kernel calls."""
    return {"NUMBA_CACHE_DIR": str(tmp_path_factory.mktemp("kernels"))}


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    return driver.build(tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="session")
def stand_in_environment(gpu_extra, libraries, kernel_cache):
    return lambda **settings: driver.environment(libraries, **settings) | kernel_cache


@pytest.fixture(scope="session")
def real_environment(kernel_cache):
    if not take_inventory(os.environ).well:
        pytest.skip("this machine has no NVIDIA card")
    return os.environ | kernel_cache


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
