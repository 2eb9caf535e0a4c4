"""Nodes that an admin empties."""

import pytest

from framework.api.views.nodes import drain_json, nodes_json
from framework.model.app import Upgrade
from framework.model.node import Node
from framework.model.task import TaskState
from framework.scheduling import events
from framework.scheduling.reports.dry_run import preview
from tests.support.world import PREEMPTIBLE, app, run, start_run, why


def left(world, host="a"):
    return drain_json(world.state, host, world.now)["tasks"]


def states(world):
    return {node["id"]: node["state"] for node in nodes_json(world.state)}


@pytest.mark.parametrize(("health", "fewest"), [(1, 4), (0.5, 2)])
def test_a_service_moves_within_its_minimum_health_whatever_the_deadline(world, health, fewest):
    world.add_node("a")
    run(world, app(instances=4, upgrade=Upgrade(health, 0.25)))
    world.send(events.DrainNode("a", 1))
    world.settle(rounds=30)
    assert world.hosts() == ["a"] * fewest and "a is draining" in why(world, "/a")
    assert [each["stuck"] for each in left(world)] == [True] * fewest
    world.add_node("b")
    for _ in range(30):
        world.settle(rounds=1)
        assert sum(task.serving for task in world.state.tasks.values()) >= fewest
    assert world.hosts() == ["b"] * 4 and not left(world)
    assert states(world) == {"a": "draining", "b": "ready"}


@pytest.mark.parametrize("upset", [None, "restart", "clock"])
@pytest.mark.parametrize("labels", [{}, {"GANG_SIZE": "2"}])
def test_a_run_has_until_the_deadline_and_then_starts_again_elsewhere(world, upset, labels):
    world.add_node("a")
    owner = start_run(world, labels=labels)
    first = world.hosts(owner)
    world.add_node("b")
    world.send(events.DrainNode("a", 100))
    world.send(events.DrainNode("a"))  # as one who only wants to wait for it
    if upset == "restart":
        world.crash()
        world.connect()
    elif upset == "clock":
        world.now += 86400
        world.send(events.ClockJumped(86400))
    world.wait(99)
    assert not world.doomed
    world.settle(rounds=12)
    assert world.hosts(owner) == ["b"] * len(first) and not world.state.work[owner].failures


def test_with_no_deadline_a_run_stays_and_a_users_kill_is_final(world):
    world.add_node("a")
    owner = start_run(world)
    world.add_node("b")
    world.send(events.DrainNode("a"))
    world.wait(86400)
    assert not world.doomed
    world.send(events.KillTasks((world.alive(owner)[0].id,)))
    world.settle()
    assert not world.tasks and world.state.histories["j"].failures == 1


def test_an_undrain_keeps_what_has_not_left_and_lets_tasks_in(world):
    world.add_node("a")
    run(world, app())
    owner = start_run(world)
    world.send(events.DrainNode("A", 60))
    run(world, app("/new"))
    assert "framework node undrain a" in str(preview(world.state, [app("/x")])[0].explanation)
    world.send(events.UndrainNode("a"))
    world.settle(rounds=70)
    assert not world.doomed and world.hosts() == world.hosts(owner) == world.hosts("/new") == ["a"]


def test_a_host_stays_drained_when_its_agent_comes_back_under_another_id(world):
    world.add_node("a")
    world.deliver()
    world.send(events.DrainNode("a"))
    del world.nodes["a"]
    world.add_node("a2")
    world.nodes["a2"] = Node("a2", "a")
    run(world, app())
    assert not world.tasks and states(world)["a2"] == "draining"
    with pytest.raises(events.ConflictError, match="All of the host a"):
        world.send(events.UndrainNode("a2"))
    with pytest.raises(events.NotFoundError, match="'b'"):
        world.send(events.DrainNode("b"))


def test_nobody_is_evicted_from_a_drained_node(world):
    world.add_node("a", gpus=1)
    owner = start_run(world, gpus=1, labels=PREEMPTIBLE)
    world.send(events.DrainNode("a"))
    run(world, app(gpus=1))
    assert not world.doomed
    world.tell(world.alive(owner)[0].id, TaskState.FINISHED)
    world.settle()
    assert not world.tasks and not world.state.holds.by_node
