import signal
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import driver
from tests.support.api.served import Served
from tests.support.gpu import equipment
from tests.support.gpu.rig import Rig
from tests.support.mesos import namespaces
from tests.support.mesos.cluster import Cluster, installed_library
from tests.support.mesos.isolated import IsolatedCluster, NoIsolationError
from tests.support.mesos.library import NoMesosError
from tests.support.needs import unavailable
from tests.support.once import filled_once
from tests.support.running import Framework
from tests.support.zookeeper import ZooKeeper

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the commands to which tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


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


@pytest.fixture
def isolated(tmp_path, tmp_path_factory):
    """A real master as production runs it. The test adds the agents, which see `tmp_path`."""
    if cause := namespaces.obstacle():
        pytest.skip(cause)
    tmp_path.chmod(0o755)
    libraries = filled_once(tmp_path_factory, "driver", driver.build)
    visible = [tmp_path, *map(Path, equipment.kernel_cache(tmp_path_factory).values())]
    try:
        cluster = IsolatedCluster(tmp_path / "mesos", libraries, visible=visible)
    except NoMesosError as error:
        unavailable(str(error))
    with cluster:
        try:
            cluster.new_node()  # even root may be refused one, as in a container
        except NoIsolationError as error:
            pytest.skip(str(error))
        yield cluster.start_master()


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


# Tests are slow if they start a real component, or lie where all of them do.
REAL_MESOS = {"start_mesos", "isolated"}
SLOW_FIXTURES = {*REAL_MESOS, "zookeeper", "serve", "whole_driver"}
SLOW_FOLDERS = ("tests/e2e/", "tests/framework/ui/", "tests/executor/video/engines/gpu/")


def pytest_collection_modifyitems(items):
    for item in items:
        fixtures = getattr(item, "fixturenames", ())
        if REAL_MESOS.intersection(fixtures):
            item.add_marker(pytest.mark.mesos)
        if SLOW_FIXTURES.intersection(fixtures) or item.nodeid.startswith(SLOW_FOLDERS):
            item.add_marker(pytest.mark.slow)
