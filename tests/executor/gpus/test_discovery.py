"""The real nvidia-ml-py, over a stand-in libnvidia-ml."""

import os

import pytest

from executor.gpus.discovery import take_inventory
from executor.protocol.gpus import Card
from tests.support import driver
from tests.support.gpu.child import Child
from tests.support.gpu.equipment import nvml_alone

ZEROS = "00000-0000-0000-0000-000000000000"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = nvml_alone(tmp_path_factory)
    with Child(driver.environment(folder)) as child:
        yield child


def cards_of(boards, visible=None, error=0):
    os.environ.update(STAND_IN_CARDS=boards, STAND_IN_NVML_ERROR=str(error))
    return take_inventory({} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}).well


def cards_without_a_library():
    import pynvml

    def missing(name):
        raise OSError(name)

    pynvml.CDLL = missing
    return take_inventory({}).well


def test_cards_are_described(node):
    assert node(cards_of, "gms") == (
        Card(f"GPU-a00{ZEROS}", "Stand-in GPU", 16 << 30),
        Card(f"MIG-a11{ZEROS}", "Stand-in GPU MIG 1g.4gb", 4 << 30),
        Card(f"MIG-a13{ZEROS}", "Stand-in GPU MIG 1g.4gb", 4 << 30),
        Card(f"GPU-a20{ZEROS}", "Stand-in GPU", 0),
    )


def test_there_are_none_with_no_driver():
    with Child(os.environ) as child:
        assert child(cards_without_a_library) == ()


@pytest.mark.parametrize("error", [9, 18], ids=["driver not loaded", "version mismatch"])
def test_there_are_none_when_nvml_does_not_start(node, error):
    assert node(cards_of, "gg", error=error) == ()


@pytest.mark.parametrize(
    ("boards", "visible", "expected"),
    [
        ("", None, ""),
        ("fglg", None, "GPU-a10 GPU-a30"),
        ("gg", "", ""),
        ("gg", "-1", ""),
        ("gg", "NoDevFiles", ""),
        ("ggg", "2, 0", "GPU-a20 GPU-a00"),
        ("ggg", "1,1", "GPU-a10"),
        ("ggg", "0,7,1", "GPU-a00"),
        ("ggg", "0,²,1", "GPU-a00"),
        ("fgg", "0", "GPU-a10"),
        ("lgg", "0,1", "GPU-a10"),
        ("gg", f"GPU-a10{ZEROS}", "GPU-a10"),
        ("gg", "GPU-a1,0", "GPU-a10 GPU-a00"),
        ("gg", "GPU-a", ""),
        ("gg", "GPU-b,0", ""),
        ("gm", "1", "MIG-a11 MIG-a13"),
        ("gm", "GPU-a1", "MIG-a11 MIG-a13"),
        ("gm", f"MIG-a13{ZEROS}", "MIG-a13"),
        ("gm", "MIG-a1", ""),
        ("gm", f"MIG-GPU-a10{ZEROS}/3/0", "MIG-a13"),
    ],
)
def test_only_working_visible_cards_are_found(node, boards, visible, expected):
    assert [card.uuid[:7] for card in node(cards_of, boards, visible)] == expected.split()
