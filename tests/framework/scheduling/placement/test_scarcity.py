"""GPU nodes are kept for GPU work."""

import pytest

from framework.model.behavior import Behavior
from framework.model.labels import BEHAVIOR
from framework.model.resources import Resources
from framework.scheduling.refusals import Reason
from framework.scheduling.reports.explain import explain
from tests.support.world import World, app, refusals, run, why


@pytest.mark.parametrize(
    ("behavior", "label", "hosts"),
    [
        ("restricted", None, []),
        ("unrestricted", None, ["gpu"]),
        ("restricted", "unrestricted", ["gpu"]),
        ("unrestricted", "restricted", []),
    ],
)
def test_a_cpu_task_and_a_node_with_a_free_gpu(behavior, label, hosts):
    world = World(app_behavior=Behavior(behavior))
    world.add_node("gpu", gpus=2)
    world.deploy(app(labels={BEHAVIOR.name: label} if label else {}))
    world.settle()
    assert world.hosts() == hosts
    if not hosts:
        assert refusals(world, "gpu") == [(Reason.SCARCE, 0, 2)]
        assert "1 node fits, but is kept for GPU work" in str(explain(world.state, "/a"))


def test_a_node_whose_gpus_are_all_busy_takes_cpu_tasks(world):
    world.add_node("gpu", gpus=2)
    world.deploy(app("/a"))
    world.settle()
    world.deploy(app("/train", gpus=1, instances=2))
    world.settle()
    assert world.hosts("/a") == ["gpu"]


def test_an_offer_without_the_nodes_free_gpu_does_not_fool_the_rule(world):
    world.add_node("gpu", gpus=1)
    world.deploy(app())
    world.allocate(only=("cpus", "mem"))
    world.deliver()
    world.wait(2)
    assert refusals(world, "gpu") == [(Reason.SCARCE, 0, 1)]


def test_headroom_keeps_even_shares_until_it_has_seen_gpu_tasks_and_then_what_they_need():
    world = World(app_behavior=Behavior.HEADROOM)
    world.add_node("gpu", cpus=16, mem=65536, gpus=4)
    run(world, app("/cpu", instances=20))
    assert not world.tasks and "0 can be spared after 4 for each free GPU" in why(world, "/cpu")
    run(world, app("/gpu", cpus=2.5, gpus=1))
    assert len(world.alive("/cpu")) == 6
    run(world, app("/gpu", cpus=2.5, gpus=1, instances=4))
    assert len(world.alive("/gpu")) == 4


def test_headroom_learns_from_a_task_that_only_waits_and_after_a_restart_from_those_that_run():
    world = World(app_behavior=Behavior.HEADROOM)
    world.add_node("gpu", cpus=16, gpus=2)
    run(world, app("/waits", cpus=12, gpus=4), app("/cpu", cpus=1, instances=20))
    assert len(world.alive("/cpu")) == 10
    run(world, app("/runs", cpus=1, gpus=1), remove=["/waits", "/cpu"])
    world.crash()
    assert world.state.gpu_demand.reserve == Resources(1, 128)


def test_a_given_reserve_replaces_the_learned_one():
    world = World(app_behavior=Behavior.HEADROOM, reserve=Resources(cpus=1, mem=3000))
    world.add_node("gpu", cpus=16, mem=8000, gpus=2)
    run(world, app("/cpu", mem=1000, instances=9))
    assert len(world.tasks) == 2
