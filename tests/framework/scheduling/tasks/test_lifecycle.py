"""Tasks that fail, vanish, hang or come back."""

import pytest

from framework.model.app import Backoff, KillSelection, Unreachable
from framework.model.task import TaskState
from framework.scheduling import actions, events
from framework.scheduling.reports.explain import explain
from tests.support.world import app


@pytest.fixture(autouse=True)
def node(world):
    world.add_node("n")


def started(world, **fields):
    world.deploy(app(**fields))
    world.settle()
    return world.alive()[0]


def delay_after(world, state, **details):
    world.tell(world.alive()[0].id, state, **details)
    delay = (world.state.delayed_until("/a") or world.now) - world.now
    world.wait(delay)
    world.settle(rounds=1)
    return round(delay, 3)


def test_the_delay_grows_to_its_cap_and_a_quiet_spell_clears_it(world):
    started(world, backoff=Backoff(2, 3, 30))
    assert [delay_after(world, TaskState.FAILED) for _ in range(4)] == [2, 6, 18, 30]
    world.wait(31)
    assert delay_after(world, TaskState.FINISHED) == 2


def test_a_killed_task_is_replaced_at_once(world):
    started(world, backoff=Backoff(seconds=100))
    assert delay_after(world, TaskState.KILLED) == 0
    assert len(world.alive()) == 1


def test_a_task_that_its_check_kills_at_once_is_not_relaunched_in_a_hot_loop(world):
    world.deploy(app(backoff=Backoff(0, 1, 0)))
    world.settle(rounds=1)
    (task,) = world.alive()
    world.tell(task.id, TaskState.KILLED, healthy=False)
    assert world.state.delayed_until("/a") == task.staged_at + 1


def test_task_error_is_shown_and_never_retried_in_a_hot_loop(world):
    task = started(world, backoff=Backoff(0, 1, 0))
    world.tell(task.id, TaskState.ERROR, message="Invalid 'gpus' resource")
    world.settle(rounds=50)
    assert len(world.launched) == 1
    assert "TASK_ERROR: Invalid 'gpus' resource" in explain(world.state, "/a").reason


@pytest.mark.parametrize("cure", ["reset", "new configuration"])
def test_a_delay_can_be_ended(world, cure):
    world.tell(started(world, backoff=Backoff(seconds=200)).id, TaskState.FAILED)
    world.send(events.ResetDelay("/a")) if cure == "reset" else world.deploy(app(cmd="mended"))
    world.settle()
    assert len(world.alive()) == 1


@pytest.mark.parametrize(("selection", "survivor"), [*zip(KillSelection, (0, 1), strict=True)])
def test_scaling_down_follows_the_kill_selection(world, selection, survivor):
    for instances in (1, 2, 1):
        started(world, instances=instances, kill_selection=selection)
    assert world.alive() == [world.launched[survivor].task]


def test_an_unreachable_task_is_replaced_in_time_and_the_surplus_killed_on_its_return(world):
    task = started(world, unreachable=Unreachable(60, 600))
    world.tell(task.id, TaskState.UNREACHABLE)
    world.settle(rounds=59)
    assert len(world.launched) == 1
    world.settle(rounds=3)
    assert len(world.launched) == 2
    world.tell(task.id, TaskState.RUNNING)
    world.settle()
    assert world.alive() == [task]


def test_a_task_that_was_given_up_is_killed_when_it_comes_back(world):
    task = started(world)
    world.tell(task.id, TaskState.UNREACHABLE)
    world.settle()
    assert task.id not in world.state.tasks
    world.tell(task.id, TaskState.RUNNING)
    assert task.id in world.doomed


def test_with_the_strategy_disabled_an_unreachable_task_is_waited_for(world):
    world.tell(started(world, unreachable=None).id, TaskState.UNREACHABLE)
    world.wait(86400)
    world.settle()
    assert len(world.launched) == 1


def test_a_kill_is_repeated_until_it_works(world):
    task = started(world, kill_grace=7)
    world.deploy(remove=["/a"])
    world.wait(80)
    assert world.done(actions.Kill) == [actions.Kill(task.id, "n", 7)] * 3


def test_a_task_that_never_starts_is_killed(world):
    world.deploy(app())
    world.settle(start=False)
    world.wait(580)
    assert not world.doomed
    world.wait(60)
    assert world.doomed == {world.launched[0].task.id}
    world.settle()
    assert world.state.failures["/a"].message == "It did not start within 600 s"


def test_a_task_that_started_while_the_scheduler_was_away_is_not_killed_as_late(world):
    world.deploy(app())
    world.settle(start=False)
    world.crash()
    world.update(world.alive()[0].id, TaskState.RUNNING)
    world.wait(3600)
    world.connect()
    world.settle()
    assert not world.doomed and len(world.launched) == 1


def test_a_launch_that_was_stored_but_never_sent_is_made_again(world):
    world.settle(rounds=1)
    world.deploy(app())
    world.allocate()
    world.send(*world.in_flight, lose_actions=True)
    (lost,) = world.state.tasks
    world.crash()
    world.connect()
    world.settle()
    assert [task.id != lost for task in world.alive()] == [True]


def test_reconciliation_asks_again_about_tasks_that_the_master_is_silent_on(world):
    task = started(world)
    world.crash()
    world.log.clear()
    world.send(events.Connected("framework"))
    world.wait(31)
    asked = [[t.id for t in each.tasks] for each in world.done(actions.Reconcile) if each.tasks]
    assert asked == [[task.id]] * 3


def test_a_removed_framework_keeps_its_apps_and_forgets_its_id_and_tasks(world):
    started(world)
    world.send(events.Removed())
    world.crash()
    assert (world.state.framework_id, len(world.state.tasks)) == (None, 0)
    assert list(world.state.apps) == ["/a"]
