"""`why` tells the truth, and advises only what would help."""

import math

import pytest

from framework.model.app_parts.constraint import Constraint, Operator
from framework.model.labels import BEHAVIOR
from framework.model.node import Node
from framework.scheduling import events
from framework.scheduling.reports.explain import explain
from tests.support.world import WITH_DATA, app, reserve, run, why


def test_not_now_is_told_from_never(world):
    world.add_node("gpu-7", gpus=4)
    world.deploy(app("/holder", gpus=2))
    world.settle()
    world.deploy(app("/later", gpus=4), app("/never", gpus=8))
    world.settle()
    later, never = explain(world.state, "/later"), explain(world.state, "/never")
    assert (later.reason, later.never) == (
        "needs 4 GPUs on one node; the most free is 2, on gpu-7",
        False,
    )
    assert (never.reason, never.never) == (
        "needs 8 GPUs on one node; the most that any has is 4, on gpu-7",
        True,
    )


def test_why_names_maintenance(world):
    world.downtimes["a"] = ((0, math.inf),)
    world.add_node("a")
    run(world, app())
    assert why(world, "/a").startswith("1 node fits, but a is about to go down for maintenance")


def test_why_does_not_advise_a_wipe_while_the_node_with_the_volumes_is_there(world):
    world.add_node("a")
    reserve(world, "/a", world.nodes["a"])
    run(world, app(container=WITH_DATA))
    assert why(world, "/a") == "waits for its volumes on a: it starts when they are offered"


def test_why_names_an_agent_that_makes_no_offers(world):
    world.inactive.add("a")
    world.add_node("a")
    run(world, app())
    assert why(world, "/a").startswith("1 node fits, but a is deactivated")


def test_more_instances_than_a_constraint_allows_mean_never(world):
    world.add_node("large", gpus=1)
    world.add_node("small")
    run(world, app(gpus=1, instances=2, constraints=(Constraint("hostname", Operator.UNIQUE),)))
    assert explain(world.state, "/a").never and "large already has 1 instance" in why(world, "/a")


def test_nodes_that_are_all_in_another_region_mean_never(world):
    world.add_node("far", region="east")
    run(world, app())
    assert explain(world.state, "/a").never and "@region" in why(world, "/a")


@pytest.mark.parametrize(
    ("labels", "cure"),
    [
        ({}, "use --gpu-scheduling-behavior headroom"),
        ({BEHAVIOR.name: "restricted"}, f"use the label {BEHAVIOR}=headroom"),
    ],
)
def test_headroom_is_the_cure_only_where_it_would_help(world, labels, cure):
    world.add_node("gpu", gpus=2)
    run(world, app(labels=labels))
    assert cure not in why(world, "/a") and "headroom would not spare" in why(world, "/a")
    run(world, app("/train", gpus=1))
    assert cure in why(world, "/a")


def one_machine(world, cpus):
    """`cpus` are the CPU node's."""
    world.add_node("local-gpu", cpus=4 - cpus, gpus=1)
    world.add_node("local-cpu", cpus=cpus)
    for id in world.nodes:
        world.nodes[id] = Node(id, "localhost")
    world.send(events.Connected("framework", events.EMBEDDED))
    world.settle()


@pytest.mark.parametrize(("cpus", "less"), [(0.5, "ask for at most 0.5 cpus; or "), (0, "")])
def test_a_task_too_large_for_the_cpu_node_waits_only_for_the_last_gpu_to_go(world, cpus, less):
    one_machine(world, cpus)
    run(world, app())
    found = explain(world.state, "/a")
    assert found.never
    assert found.cure.startswith(f"{less}start the scheduler with --gpu-node-share 0.74; or ")
    world.deploy(app("/train", gpus=1))
    assert not explain(world.state, "/a").never
    world.settle()
    assert world.alive()


@pytest.mark.parametrize("name", ["local-gpu", "localhost"])
def test_a_drained_node_is_called_what_the_operator_called_it(world, name):
    one_machine(world, 2)
    world.send(events.DrainNode(name))
    run(world, app(gpus=1))
    assert f"but {name} is draining" in why(world, "/a")
