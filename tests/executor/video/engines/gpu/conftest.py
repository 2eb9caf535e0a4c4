"""These need only the gpu extra, pytest and ffmpeg, so that scripts/check-card can run them."""

import os

import pytest

from executor.gpus.discovery import take_inventory
from tests.support.gpu import equipment
from tests.support.gpu.child import Child


@pytest.fixture(scope="session")
def stand_in_environment(tmp_path_factory):
    return equipment.whole_driver(tmp_path_factory)


@pytest.fixture(scope="session")
def card_environment(tmp_path_factory):
    if not take_inventory(os.environ).well:
        pytest.skip("this machine has no NVIDIA card")
    return os.environ | equipment.kernel_cache(tmp_path_factory)


@pytest.fixture(scope="session")
def card(card_environment):
    with Child(card_environment) as child:
        yield child


@pytest.fixture(scope="session")
def real_environment(card_environment, card):
    if cause := card(equipment.why_no_decoder):
        pytest.skip(f"this card cannot decode: {cause}")
    return card_environment


@pytest.fixture(scope="session")
def stand_in(stand_in_environment):
    """Calls a function in a process that has the stand-in driver, with a Turing card."""
    with Child(stand_in_environment()) as child:
        yield child


@pytest.fixture(scope="session")
def real(real_environment, card):
    return card


# A test that takes any of these three runs over the stand-in, and again on a card if there is one.
EITHER = ["stand_in", pytest.param("real", marks=pytest.mark.gpu)]


@pytest.fixture(params=EITHER)
def on_gpu(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=EITHER)
def gpu_environment(request):
    environment = request.getfixturevalue(f"{request.param}_environment")
    return environment() if callable(environment) else environment


@pytest.fixture(params=["stand_in", pytest.param("card", marks=pytest.mark.gpu)])
def on_cuda(request):
    """For kernels, which run on a card with no NVDEC too."""
    return request.getfixturevalue(request.param)
