"""Which of several nodes a task gets."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from framework.model.app_parts.network import Port
from framework.model.behavior import Behavior
from tests.support.world import MIXED_NODES, World, app, run


def placements_when_offers_come_singly(order):
    world = World(app_behavior=Behavior.UNRESTRICTED)
    for name, cpus, gpus in MIXED_NODES:
        world.add_node(name, cpus=cpus, gpus=gpus)
    world.deliver()
    world.deploy(app("/cpu", cpus=3, instances=7), app("/gpu", cpus=2, gpus=1, instances=4))
    for name in order:
        world.allocate(order=lambda _, name=name: [name])
        world.deliver()
        world.wait(0.1)
    return world.hosts("/cpu"), world.hosts("/gpu")


@pytest.mark.parametrize("order", [sorted, lambda names: sorted(names, reverse=True)])
def test_cpu_nodes_come_first_and_gpus_are_packed_in_any_order_of_offers(order):
    world = World(app_behavior=Behavior.UNRESTRICTED)
    for name, gpus in (("a-eight", 8), ("b-cpu", 0), ("c-two", 2)):
        world.add_node(name, gpus=gpus)
    world.deploy(app("/cpu", instances=3), app("/gpu", gpus=1, instances=2))
    world.allocate(order=order)
    world.deliver()
    world.wait(1)
    assert world.hosts("/cpu") == ["b-cpu"] * 3
    assert world.hosts("/gpu") == ["c-two"] * 2


def test_a_cpu_heavy_gpu_task_avoids_the_node_whose_other_gpu_it_would_strand(world):
    world.add_node("small", cpus=16, gpus=2)
    world.add_node("large", cpus=64, gpus=4)
    run(world, app("/usual", cpus=4, gpus=1, instances=9, labels={"POOL": "elsewhere"}))
    run(world, app("/heavy", cpus=15, gpus=1))
    assert world.hosts("/heavy") == ["large"]


def test_small_tasks_leave_a_whole_node_for_a_large_one(world):
    for name in "abc":
        world.add_node(name, gpus=4)
    for number in range(8):
        run(world, app(f"/small-{number}", gpus=1))
    run(world, app("/large", gpus=4))
    assert len(world.alive("/large")) == 1


@settings(max_examples=30)
@given(st.permutations("abcdef"))
def test_the_order_of_offers_does_not_matter(order):
    cpu, gpu = placements_when_offers_come_singly(order)
    assert (cpu, gpu) == placements_when_offers_come_singly("abcdef")
    assert len(cpu) == 7 and Counter(cpu)["a"] == Counter(cpu)["b"] == 2 and "e" not in gpu


def test_a_node_without_the_port_is_passed_over_for_one_that_ranks_lower(world):
    for number in range(6):
        world.add_node(f"n{number}", cpus=2 + number, ports=9 if number == 5 else 2)
    run(world, app(ports=(Port(31008),), require_ports=True))
    assert world.hosts() == ["n5"]
