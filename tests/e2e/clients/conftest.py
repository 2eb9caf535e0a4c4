import pytest

from tests.support.waiting import until


@pytest.fixture
def framework(mesos, serve):
    """On real Mesos, with an agent that has a GPU and one that has none."""
    started = serve("--master", mesos.address, wait=False)
    mesos.add_agent("cpu", "cpus:4;mem:2048")
    mesos.add_agent("gpu", "cpus:2;mem:1024;gpus:1")
    until(lambda: "connected to" in started.log.read_text())
    return started
