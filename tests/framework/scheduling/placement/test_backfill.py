"""Time limits, and the short runs that fill a held node."""

import re

import pytest

from executor.protocol.video_spec import VideoSpec
from framework.model.job import Job, Restart, RestartPolicy
from framework.model.task import TaskState
from framework.scheduling import events
from framework.scheduling.reports.dry_run import preview_run
from tests.support.world import PREEMPTIBLE, app, start_run, why

RETRIED = Restart(RestartPolicy.ON_FAILURE)


def limit(seconds, **more):
    return {"MAX_RUNTIME_SECONDS": str(seconds), **more} if seconds else more


def finish(world, owner):
    for task in world.alive(owner):
        world.tell(task.id, TaskState.FINISHED)
    world.settle(rounds=4)


@pytest.mark.parametrize("upset", [None, "restart", 86400, -86400])
@pytest.mark.parametrize(
    "fields",
    [
        {"labels": limit(20)},
        {"labels": limit(20, GANG_SIZE="2")},
        {"labels": limit(20), "video": VideoSpec(("/in",), "/out")},
    ],
)
def test_a_run_is_ended_at_its_limit_and_not_tried_again(world, fields, upset):
    world.add_node("a")
    owner = start_run(world, restart=RETRIED, **fields)
    ends_in = world.state.tasks.of(owner)[0].started_at + 20 - world.now
    if upset == "restart":
        world.crash()
        world.connect()
    elif upset:
        world.now += upset
        world.send(events.ClockJumped(upset))
    world.wait(ends_in - 0.1)
    assert not world.doomed
    world.wait(0.2)
    assert world.doomed == set(world.tasks)
    world.settle()
    (failed,) = world.state.histories["j"].failed
    assert failed.error == "It has run for its MAX_RUNTIME_SECONDS, 20 s" and not world.tasks


def test_a_start_that_hangs_counts_against_the_limit(world):
    world.add_node("a")
    world.send(events.SetJob(Job("j", app("/j", labels=limit(20)))), events.StartRun("j"))
    world.settle(rounds=30, start=False)
    assert "MAX_RUNTIME_SECONDS" in world.state.histories["j"].failed[0].error


def test_a_run_that_finished_while_the_scheduler_was_away_has_succeeded(world):
    world.add_node("a")
    owner = start_run(world, labels=limit(20))
    world.crash()
    world.update(world.alive(owner)[0].id, TaskState.FINISHED)
    world.wait(100)
    world.connect()
    assert world.state.histories["j"].successes == 1 and not world.doomed


def hold(world, blocker, *, as_gang):
    """Four GPUs are wanted. One is taken, by a run with these labels, and three stand empty."""
    for name in "ab"[: 1 + as_gang]:
        world.add_node(name, gpus=2 if as_gang else 4)
    blocking, first = start_run(world, "blocker", gpus=1, labels=blocker), start_run(world, gpus=1)
    size = {"gpus": 2, "labels": {"GANG_SIZE": "2"}} if as_gang else {"gpus": 4}
    large = start_run(world, "large", **size)
    finish(world, first)
    assert len(world.state.holds.by_node) == 1 + as_gang
    return blocking, large


@pytest.mark.parametrize("as_gang", [False, True])
def test_only_a_run_that_will_be_gone_in_time_fills_a_held_node(world, as_gang):
    blocking, large = hold(world, limit(75), as_gang=as_gang)
    due = world.state.tasks.of(blocking)[0].started_at + 75
    for seconds, count in ((20, 1), (55, 0), (None, 0)):
        job = Job("x", app("/x", gpus=1, labels=limit(seconds)))
        assert len(preview_run(world.state, job).nodes) == count
    short = start_run(world, "short", gpus=1, labels=limit(20))
    slow_to_stop = start_run(world, "slow", gpus=1, labels=limit(5), kill_grace=60)
    long = start_run(world, "long", gpus=1, labels=limit(50))
    assert world.alive(short) and not world.alive(long) and not world.alive(slow_to_stop)
    (advised,) = re.findall(r"use the label MAX_RUNTIME_SECONDS=(\d+)", why(world, long))
    assert world.alive(start_run(world, "advised", gpus=1, labels=limit(advised)))
    world.settle(rounds=50)
    assert due < world.state.tasks.of(large)[0].staged_at <= due + 3


@pytest.mark.parametrize("as_gang", [False, True])
@pytest.mark.parametrize(("seconds", "lasts"), [(3000, True), (86400, False), (None, False)])
def test_a_hold_lasts_if_limits_will_make_room_within_an_hour(world, seconds, lasts, as_gang):
    _, large = hold(world, limit(seconds), as_gang=as_gang)
    endless = start_run(world, "endless", gpus=1)
    world.wait(3000 - 15)
    world.settle()
    assert (bool(world.alive(large)), bool(world.alive(endless))) == (lasts, not lasts)


@pytest.mark.parametrize("blocker", [{}, limit(75, **PREEMPTIBLE, PRIORITY="-1")])
def test_nothing_fills_a_node_that_may_be_free_at_any_moment(world, blocker):
    world.add_node("a", gpus=3)
    start_run(world, "blocker", gpus=1, labels=blocker)
    start_run(world, "endless", gpus=1)
    first, _ = start_run(world, gpus=1), start_run(world, "large", gpus=3)
    finish(world, first)
    assert not world.alive(start_run(world, "short", gpus=1, labels=limit(5)))


@pytest.mark.parametrize("as_gang", [False, True])
def test_a_hold_stays_on_its_node_while_short_runs_fill_that(world, as_gang):
    world.add_node("other", gpus=2 if as_gang else 4)
    start_run(world, "endless", gpus=1 if as_gang else 3)
    brief = start_run(world, "brief", gpus=1)
    hold(world, limit(200), as_gang=as_gang)
    held = set(world.state.holds.by_node)
    for _ in range(3):
        assert world.alive(start_run(world, "short", gpus=1, labels=limit(100)))
    finish(world, brief)
    assert set(world.state.holds.by_node) == held


def test_the_window_ends_with_the_first_run_whose_end_is_enough(world):
    world.add_node("a", gpus=3)
    start_run(world, "sooner", gpus=1, labels=limit(60))
    start_run(world, "later", gpus=1, labels=limit(1000))
    first, _ = start_run(world, gpus=1), start_run(world, "large", gpus=2)
    finish(world, first)
    assert not world.alive(start_run(world, "long", gpus=1, labels=limit(100)))
    assert world.alive(start_run(world, "short", gpus=1, labels=limit(5)))
