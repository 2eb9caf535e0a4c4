import pytest

from tests.gpu import equipment
from tests.gpus.rig import Rig


@pytest.fixture(scope="session")
def whole_driver(tmp_path_factory):
    return equipment.whole_driver(tmp_path_factory)


@pytest.fixture
def rig(tmp_path_factory, tmp_path):
    with Rig(equipment.nvml_alone(tmp_path_factory), tmp_path / "rig") as made:
        yield made
