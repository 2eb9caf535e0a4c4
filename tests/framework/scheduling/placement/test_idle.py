"""Tasks that give up GPUs which they leave unused."""

import pytest

from executor.protocol.gpus import Reading
from executor.protocol.messages import Usage
from framework.model.job import Job
from framework.model.teams import TeamQuota
from framework.scheduling import events
from framework.scheduling.actions import KillDecided
from tests.support.world import AT_ONCE, PREEMPTIBLE, app, run, start_run, why

IDLE = {"IDLE_RECLAIM_SECONDS": "600"}


def report(world, task, *idle):
    readings = tuple(Reading(f"GPU-{n}", idle_seconds=each) for n, each in enumerate(idle))
    world.send(events.WorkerSaid(Usage(task.id, readings)))


@pytest.mark.parametrize(
    ("labels", "idle", "goes"),
    [
        (IDLE, (600, 900), True),
        (IDLE | {"PRIORITY": "9"}, (600, 600), True),
        (IDLE, (599, 900), False),
        (IDLE, (None, None), False),
        (IDLE, (900,), False),
        ({}, (9000, 9000), False),
    ],
)
def test_a_task_gives_way_once_all_its_gpus_have_idled_so_long(world, labels, idle, goes):
    world.add_node("a", gpus=2)
    run(world, app("/notebook", gpus=2, labels=labels))
    run(world, app(gpus=1))
    assert ("/notebook gives way once its GPUs have idled" in why(world, "/a")) == bool(labels)
    report(world, world.alive("/notebook")[0], *idle)
    world.settle()
    assert (bool(world.alive()), bool(world.alive("/notebook"))) == (goes, not goes)
    causes = [each.cause for each in world.done(KillDecided)]
    assert causes == ["Its GPUs have idled. It is evicted for /a"] * goes


def test_it_stays_while_nothing_waits_and_an_old_reading_proves_nothing(world):
    world.add_node("a", gpus=1)
    run(world, app("/notebook", gpus=1, labels=IDLE))
    report(world, world.alive("/notebook")[0], 900)
    world.settle(rounds=16)
    run(world, app(gpus=1))
    assert not world.doomed


def test_two_idle_tasks_do_not_take_turns(world):
    world.add_node("a", gpus=1)
    run(world, app("/first", gpus=1, labels=IDLE))
    run(world, app("/second", gpus=1, labels=IDLE))
    for _ in range(10):
        report(world, next(iter(world.state.tasks.values())), 900)
        world.settle()
    assert len(world.doomed) == 1 and "evicts nobody" in why(world, "/first")
    world.deploy(world.state.current("/first").app, restart=frozenset({"/first"}), force=True)
    report(world, world.alive("/second")[0], 900)
    world.settle()
    assert world.alive("/first")


def test_the_runs_of_an_array_do_not_evict_each_other_one_after_another(world):
    world.add_node("a", gpus=1)
    sweep = Job("sweep", app("/sweep", gpus=1, labels=IDLE))
    world.send(events.SetJob(sweep), events.StartArray(sweep, {}, "0-9", None))
    for _ in range(6):
        world.settle(rounds=5)
        report(world, next(iter(world.state.tasks.values())), 900)
    assert len(world.doomed) == 1


@pytest.mark.parametrize("is_guaranteed", [False, True])
def test_it_does_not_return_to_the_room_that_it_was_evicted_to_make(world, is_guaranteed):
    for name in "ab":
        world.add_node(name, gpus=1)
    world.send(*[events.SetQuota("vision", TeamQuota(guarantee=1))] * is_guaranteed)
    run(world, app("/vision/notebook", gpus=1, labels=IDLE | {"PRIORITY": "9"}))
    gang = start_run(world, gpus=1, labels=PREEMPTIBLE | {"GANG_SIZE": "2"})
    report(world, world.alive("/vision/notebook")[0], 900)
    world.settle()
    assert len(world.alive(gang)) == 2 and len(world.doomed) == 1


def test_a_guarantee_lets_no_task_into_room_that_its_own_team_would_clear_again(world):
    world.add_node("a", gpus=1)
    world.send(events.SetQuota("vision", TeamQuota(guarantee=2)))
    labels = PREEMPTIBLE | {"PRIORITY": "9"}
    for _ in range(4):
        start_run(world, "vision.lent", gpus=1, labels=labels)
    run(world, app("/vision/api", gpus=1))
    assert world.alive("/vision/api") and len(world.doomed) == 1


def test_idle_gpus_go_before_those_at_work(world):
    world.add_node("a", gpus=3)
    run(world, app("/notebook", gpus=2, labels=IDLE))
    run(world, app("/lent", gpus=1, labels=PREEMPTIBLE, upgrade=AT_ONCE))
    report(world, world.alive("/notebook")[0], 900, 900)
    run(world, app(gpus=1))
    assert world.alive() and world.alive("/lent") and len(world.doomed) == 1


def test_a_victim_that_goes_back_to_work_in_time_stays(world):
    world.add_node("a", gpus=2)
    run(world, app("/notebook", gpus=1, labels=IDLE), app("/lent", gpus=1, labels=PREEMPTIBLE))
    (task,) = world.alive("/notebook")
    report(world, task, 900)
    run(world, app(gpus=2))  # and the other victim waits for its replacement
    assert world.state.holds.by_node["a"].evicts
    report(world, task, 0)
    world.add_node("b", gpus=1)
    world.settle()
    assert task.id not in world.doomed and not any(t.moving for t in world.state.tasks.values())


def test_a_gang_goes_only_when_every_member_idles(world):
    for name in "ab":
        world.add_node(name, gpus=1)
    owner = start_run(world, gpus=1, labels=IDLE | {"GANG_SIZE": "2"})
    first, second = world.alive(owner)
    report(world, first, 900)
    run(world, app(gpus=1))
    assert not world.doomed
    report(world, second, 900)
    world.settle()
    assert world.alive() and not world.alive(owner) and not world.state.work[owner].failures


@pytest.mark.parametrize(
    ("team", "quota", "labels"),
    [
        ("audio", TeamQuota(guarantee=1), PREEMPTIBLE),  # the idle one's team is guaranteed it
        ("vision", TeamQuota(limit=1), {}),
    ],
)
def test_a_guarantee_does_not_cover_an_idle_gpu(world, team, quota, labels):
    world.add_node("a", gpus=1)
    world.send(events.SetQuota(team, quota))
    run(world, app("/audio/notebook", gpus=1, labels=IDLE))
    report(world, world.alive("/audio/notebook")[0], 900)
    run(world, app("/vision/a", gpus=1, labels=labels))
    world.settle(rounds=40)
    assert world.alive("/vision/a") and len(world.doomed) == 1


def test_teams_with_no_guarantee_take_idle_gpus_from_each_other(world):
    world.add_node("a", gpus=2)
    world.send(events.SetQuota("other", TeamQuota(guarantee=1)))
    run(world, app("/audio/notebook", gpus=1, labels=IDLE))
    report(world, world.alive("/audio/notebook")[0], 900)
    run(world, app("/vision/a", gpus=1))
    assert world.alive("/vision/a")
