"""A rollout is judged by whether its new tasks live, and a rollback goes to what served."""

import pytest

from framework.model.app import KillSelection, Upgrade
from framework.model.app_parts.network import Port
from framework.model.task import TaskState
from framework.scheduling import actions, events
from framework.scheduling.reports import failures, rollback
from tests.support.world import AT_ONCE, app, why


@pytest.fixture(autouse=True)
def node(world):
    world.add_node("n", cpus=20, ports=20)


def live(world, seconds, *apps):
    """A command that is a number fails after so many seconds."""
    if apps:
        world.deploy(*apps, force=True)
    for _ in range(seconds):
        world.settle(rounds=1)
        for task in list(world.state.tasks.values()):
            cmd = world.state.app_of(task).cmd
            if cmd.isdigit() and world.now >= (task.started_at or world.now) + int(cmd):
                world.tell(task.id, TaskState.FAILED, message="exit 1")


def target(world):
    version = rollback.of_app(world.state, world.state.current("/a"))
    return version and world.state.release("/a", version).app


@pytest.mark.parametrize(("labels", "seconds"), [({}, 10), ({"MIN_HEALTHY_SECONDS": "3"}, 3)])
def test_a_new_task_replaces_an_old_one_once_it_has_stayed_up(world, labels, seconds):
    live(world, 2, app())
    assert not world.state.deployments
    live(world, 1, app(cmd="new", labels=labels))
    world.wait(seconds - 0.1)
    assert not world.doomed and f"must stay up for {seconds} s" in why(world, "/a")
    world.crash()
    world.connect()
    world.wait(0.1)
    assert len(world.doomed) == 1


@pytest.mark.parametrize(("upgrade", "kills"), [(Upgrade(), 0), (Upgrade(0.5, 0), 2), (AT_ONCE, 4)])
def test_a_version_that_keeps_failing_never_succeeds_or_kills_more(world, upgrade, kills):
    live(world, 2, app(instances=4, upgrade=upgrade))
    live(world, 40, app(cmd="5", instances=4, upgrade=upgrade))
    live(world, 20, app(cmd="5", instances=5, upgrade=upgrade))
    assert len(world.doomed) == kills and world.state.deployments
    loop = failures.loop(world.state, world.state.current("/a"))
    assert "exit 1" in loop.reason and "framework app rollback /a" in loop.cure


def test_no_old_task_goes_while_some_of_the_new_keep_failing(world):
    live(world, 2, app(instances=2))
    live(world, 1, app(cmd="new", instances=2))
    for _ in range(6):
        world.tell(world.alive()[-1].id, TaskState.FAILED)
        live(world, 5)
    assert not world.doomed and "6 tasks failed lately" in why(world, "/a")
    live(world, 12)
    assert len(world.doomed) == 2 and not world.state.deployments


def test_the_tasks_that_last_are_those_that_outlive_two_bad_versions(world):
    fields = {"instances": 2, "kill_selection": KillSelection.OLDEST_FIRST}
    live(world, 12, app(**fields))
    good = {task.id for task in world.alive()}
    for cmd in ("5", "6"):
        live(world, 2, app(cmd=cmd, **fields))
    assert not good & world.doomed


BAD, STUCK, SLOWLY_BAD = app(cmd="5"), app(cpus=99), app(cmd="15")


@pytest.mark.parametrize("seconds_served", [2, 20])
@pytest.mark.parametrize(
    "later",
    [[BAD], [STUCK, BAD], [BAD, app(cmd="5", instances=2)], [SLOWLY_BAD, app(cmd="14")]],
)
def test_a_rollback_goes_to_the_last_version_that_served(world, seconds_served, later):
    live(world, seconds_served, app(cmd="good"))
    for each in later:
        live(world, 60 if each.cmd in ("14", "15") else 8, each)
    world.crash()
    world.connect()
    assert target(world) == app(cmd="good")
    live(world, 15, target(world))
    assert not world.state.deployments and target(world) is None


def test_a_rollback_undoes_a_scale(world):
    for instances in (1, 3, 99):
        live(world, 12, app(instances=instances))
    assert target(world).instances == 3


def test_a_rollback_overrides_no_deployment_in_which_others_wait(world):
    world.deploy(app("/a"), app("/b", dependencies=("/a",)))
    assert [rollback.may_override(world.state, id) for id in ("/a", "/b", "/")] == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize(
    ("fields", "left", "delay"),
    [
        ({"ports": (Port(),)}, 1, 5),
        ({"ports": (Port(),)}, 0, 0),
        ({}, 1, 0),
        ({"labels": {"SHUTDOWN_DELAY_SECONDS": "20"}}, 0, 20),
    ],
)
def test_a_task_leaves_the_listings_before_it_is_killed(world, fields, left, delay):
    live(world, 2, app(instances=2, **fields))
    world.deploy(app(instances=left, **fields))
    assert len(world.done(actions.KillDecided)) == 2 - left
    if delay:
        world.crash()
        world.connect()
        world.wait(delay - 0.1)
        assert not world.doomed
    world.wait(0.1)
    assert len(world.doomed) == 2 - left


def test_a_users_kill_does_not_wait(world):
    live(world, 2, app(labels={"SHUTDOWN_DELAY_SECONDS": "20"}))
    world.deploy(remove=["/a"])
    world.send(events.KillTasks(tuple(world.tasks)))
    assert world.doomed
