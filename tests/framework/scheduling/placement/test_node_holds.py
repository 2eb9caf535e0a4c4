"""A node is kept for a large task, and not for ever."""

import pytest

from framework.model.job import Job
from framework.model.task import TaskState
from framework.scheduling import events
from tests.support.world import app, run, start_run, why


@pytest.mark.parametrize("seconds_between_ends", [1, 500])
def test_a_stream_of_small_tasks_does_not_starve_a_large_one(world, seconds_between_ends):
    world.add_node("gpu", gpus=4)
    world.send(events.SetJob(Job("small", app("/small", gpus=1))), *[events.StartRun("small")] * 4)
    world.settle()
    run(world, app("/large", gpus=4))
    for _ in range(8):
        if small := [id for id in world.tasks if id.startswith("small")]:
            world.tell(small[0], TaskState.FINISHED)
        world.send(events.StartRun("small"))
        world.wait(seconds_between_ends)
        world.settle()
    assert len(world.alive("/large")) == 1


def test_a_node_is_not_kept_for_long_if_its_other_tasks_stay(world):
    world.add_node("gpu", gpus=4)
    run(world, app("/service", gpus=2), app("/brief", gpus=1))
    run(world, app("/large", gpus=4))
    run(world, app("/early", gpus=1))
    assert world.alive("/early"), "nothing has ended, so nothing is kept"
    run(world, app("/late", gpus=1), remove=["/brief"])
    assert "kept for /large" in why(world, "/late") and "gpu is kept for it" in why(world, "/large")
    world.wait(60)
    world.settle()
    assert world.alive("/late")


def test_a_task_gets_the_node_kept_for_it_although_another_of_its_class_stands_before_it(world):
    for name in "ab":
        world.add_node(name, gpus=2)
        run(world, app(f"/{name}1", gpus=1))
        run(world, app(f"/{name}2", gpus=1))
    run(world, app("/first", gpus=2), app("/second", gpus=2))
    run(world, remove=["/a1"])
    world.wait(30)
    run(world, remove=["/b1"])
    world.wait(20)
    assert [hold.owner for hold in world.state.holds.by_node.values()] == ["/second"]
    run(world, remove=["/b2"])
    assert world.hosts("/second") == ["b"]


def test_room_that_comes_free_as_a_hold_lapses_is_not_taken_for_withheld(world):
    world.add_node("a", gpus=2)
    first, last = start_run(world, gpus=1), start_run(world, gpus=1)
    run(world, app("/large", gpus=2))
    world.tell(world.alive(first)[0].id, TaskState.FINISHED)
    world.settle(rounds=1)
    world.wait(59.5)
    world.tell(world.alive(last)[0].id, TaskState.FINISHED)
    world.wait(0.6)
    assert world.state.holds.by_node and not world.state.holds.withheld
