import pytest


@pytest.fixture(params=["embedded", pytest.param("mesos", marks=pytest.mark.mesos)])
def back_end(request):
    """The arguments that choose each back end in turn."""
    if request.param == "embedded":
        return ["--cpus", "4"]
    mesos = request.getfixturevalue("mesos")
    mesos.add_agent("cpu", "cpus:4;mem:4096")
    return ["--master", mesos.address]


@pytest.fixture
def framework(back_end, serve):
    return serve(*back_end)
