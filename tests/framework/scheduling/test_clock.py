"""A wall clock that jumps."""

import pytest

from framework.model.job import Job, Schedule
from framework.model.task import TaskState
from framework.scheduling import actions, events
from tests.support.world import app, run

DAY = 86400


def set_clock(world, seconds, *, reported=False):
    world.now += seconds
    world.send(*[events.ClockJumped(seconds)] * reported)


@pytest.mark.parametrize("how", ["unnoticed", "reported", "while it is stopped"])
def test_schedules_go_on_after_the_clock_was_a_day_ahead(world, how):
    world.send(events.SetJob(Job("j", app("/j"), schedules=(Schedule("s", "* * * * *"),))))
    set_clock(world, DAY, reported=how == "reported")
    if how == "while it is stopped":
        world.now -= DAY
        world.crash()
    else:
        set_clock(world, -DAY, reported=how == "reported")
    before = len(world.done(actions.RunStarted))
    world.wait(185)
    assert len(world.done(actions.RunStarted)) == before + 3


def test_a_small_correction_fires_no_time_twice(world):
    world.send(events.SetJob(Job("j", app("/j"), schedules=(Schedule("s", "0 * * * *"),))))
    world.wait(3610)
    set_clock(world, -30)
    world.wait(100)
    assert len(world.state.runs) == 1


def test_nothing_waits_a_day_for_what_began_while_the_clock_was_ahead(world):
    world.add_node("n")
    run(world, app())
    set_clock(world, DAY)
    world.deploy(app(cmd="new"), app("/b"))
    world.settle(rounds=2)
    world.tell(world.alive("/b")[0].id, TaskState.FAILED)
    set_clock(world, -DAY)
    world.settle(rounds=12)
    assert len(world.alive()) == len(world.alive("/b")) == 1 and not world.state.deployments


def test_a_jump_forward_ends_no_wait(world):
    world.add_node("n")
    run(world, app())
    world.deploy(app(cmd="new"))
    world.settle(rounds=2)
    world.deploy(app("/slow"))
    world.settle(rounds=2, start=False)
    set_clock(world, DAY, reported=True)
    world.wait(2)
    assert not world.doomed
