import uuid
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.support.api.served import Served
from tests.support.gpu import equipment
from tests.support.gpu.rig import Rig
from tests.support.mesos.cluster import Cluster, installed_library
from tests.support.mesos.library import NoMesosError
from tests.support.needs import unavailable
from tests.support.running import Framework
from tests.support.zookeeper import ZooKeeper

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


@pytest.fixture
def start_mesos(tmp_path):
    """Starts a real master with these flags. The test adds the agents."""
    try:
        installed_library()
    except NoMesosError as error:
        unavailable(str(error))
    with ExitStack() as stack:
        yield lambda **flags: stack.enter_context(
            Cluster(tmp_path / "mesos", **flags)
        ).start_master()


@pytest.fixture
def mesos(start_mesos):
    return start_mesos()


@pytest.fixture(scope="session")
def zookeeper(tmp_path_factory):
    with ZooKeeper(tmp_path_factory.mktemp("zookeeper")) as server:
        yield server


@pytest.fixture
def zk_url(zookeeper):
    """A place of its own for a state."""
    return f"zk://{zookeeper.address}/{uuid.uuid4()}"


@pytest.fixture
def start_api():
    started = []
    yield lambda **options: started.append(Served(**options)) or started[-1]
    for each in started:
        each.close()


@pytest.fixture
def api(start_api):
    return start_api()


@pytest.fixture(scope="session")
def whole_driver(tmp_path_factory):
    return equipment.whole_driver(tmp_path_factory)


@pytest.fixture
def rig(tmp_path_factory, tmp_path):
    with Rig(equipment.nvml_alone(tmp_path_factory), tmp_path / "rig") as made:
        yield made


@pytest.fixture
def serve(tmp_path):
    """Starts `framework run` with these arguments. Its log is shown if the test fails."""
    started = []

    def start(*arguments, wait=True, **options):
        started.append(Framework(tmp_path / f"framework-{len(started)}", *arguments, **options))
        return started[-1].start(wait)

    yield start
    for framework in started:
        framework.stop()
        print(framework.log.read_text())
    assert not any("Traceback" in framework.log.read_text() for framework in started)


def pytest_collection_modifyitems(items):
    for item in items:
        if "start_mesos" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.mesos)
