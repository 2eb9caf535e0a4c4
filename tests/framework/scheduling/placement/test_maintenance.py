"""Nodes that are about to go down."""

import math

import pytest

from framework.model.labels import BEHAVIOR
from framework.model.offer import Offer, ResourceSlice
from framework.model.resources import Resources
from framework.scheduling import events
from framework.scheduling.reports.explain import explain
from tests.support.world import PREEMPTIBLE, WITH_DATA, app, reserve, run, why

DRAINING = ((0, math.inf),)


def test_tasks_leave_a_node_five_minutes_before_its_downtime_and_none_arrives(world):
    world.add_node("a")
    run(world, app(instances=2))
    world.add_node("b", cpus=99)
    world.downtimes["a"] = ((world.now + 400, world.now + 1000),)
    world.settle(rounds=90)
    assert world.hosts() == ["a", "a"]
    world.settle(rounds=20, start=False)
    assert not world.doomed
    run(world, app("/new"))
    assert world.hosts() + world.hosts("/new") == ["b"] * 3
    world.wait(900)
    run(world, app("/after"))
    assert world.hosts("/after") == ["a"]


def test_a_borrower_that_was_to_be_evicted_still_leaves_a_node_that_closes(world):
    world.add_node("gpu", cpus=4, gpus=1)
    run(world, app("/borrower", cpus=4, labels=PREEMPTIBLE))
    run(world, app("/train", gpus=1))
    world.downtimes["gpu"] = DRAINING
    world.settle()
    run(world, remove=["/train"])
    world.add_node("cpu")
    world.settle()
    assert world.hosts("/borrower") == ["cpu"]


def test_not_even_its_own_volumes_bring_a_task_to_a_node_that_closes(world):
    world.downtimes["a"] = DRAINING
    world.add_node("a")
    kept = reserve(world, "/a", world.nodes["a"])
    world.deploy(app(container=WITH_DATA))
    world.deliver()
    world.connected = False  # the model of Mesos knows no reservations
    slices = (
        ResourceSlice(Resources(1, 128), reservation=kept.id),
        ResourceSlice(Resources(disk=10), reservation=kept.id, volume="data"),
    )
    offer = Offer("o", world.nodes["a"], slices, "*")
    world.wait(1)
    world.send(events.Offered((offer,)))
    world.wait(2)
    assert not world.state.tasks and "maintenance" in why(world, "/a")


@pytest.mark.parametrize("ready", [{"gpus": 1}, {"cpus": 2}, {"cpus": 1}])
@pytest.mark.parametrize("said", ["about to go down for maintenance", "deactivated", "down"])
def test_why_names_a_node_that_would_do_and_is_out_of_service(world, ready, said):
    world.add_node("ready", **ready)
    run(world, app("/filler", cpus=1, labels={BEHAVIOR.name: "unrestricted"}))
    world.add_node("cpu")
    world.deliver()
    if said == "down":
        del world.nodes["cpu"]
    elif said == "deactivated":
        world.inactive.add("cpu")
    else:
        world.downtimes["cpu"] = DRAINING
    run(world, app(cpus=2), app("/large", cpus=9))
    assert f"cpu is {said}" in why(world, "/a") and said not in why(world, "/large")
    assert not explain(world.state, "/a").never
