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


def running(world, cmd):
    return [task for task in world.state.tasks.values() if world.state.app_of(task).cmd == cmd]


@pytest.mark.parametrize(
    ("upgrade", "kept"), [(Upgrade(), 4), (Upgrade(1, 0), 4), (Upgrade(0.5, 0), 2)]
)
@pytest.mark.parametrize("new", [{"cmd": "3"}, {"cpus": 99}])
def test_the_version_that_served_keeps_its_capacity_while_the_new_one_does_not(
    world, upgrade, kept, new
):
    live(world, 12, app(cmd="good", instances=4, upgrade=upgrade))
    live(world, 8, app(instances=4, upgrade=upgrade, **new))
    for count in (1, kept):
        for task in running(world, "good")[:count]:
            world.tell(task.id, TaskState.FAILED)
        world.crash()
        world.connect()
        live(world, 36)
        assert sum(task.serving for task in running(world, "good")) == kept
    assert len(world.doomed) == 4 - kept and world.state.deployments
    live(world, 60, app(cmd="mended", instances=4, upgrade=upgrade))
    assert len(running(world, "mended")) == len(world.tasks) == 4


def test_the_last_good_task_is_replaced_behind_two_bad_versions(world):
    live(world, 12, app(cmd="good"))
    world.wait(60)
    for cmd in ("3", "4"):
        live(world, 6, app(cmd=cmd))
    world.tell(running(world, "good")[0].id, TaskState.FAILED)
    assert "the version that served" in why(world, "/a")
    live(world, 3)
    assert running(world, "good")


def test_an_old_task_that_dies_in_a_sound_upgrade_is_replaced_by_the_new_version(world):
    live(world, 12, app(cmd="good"))
    live(world, 1, app(cmd="new"))
    world.tell(running(world, "good")[0].id, TaskState.FAILED)
    live(world, 15)
    assert [each.app.cmd for each in world.launched] == ["good", "new"]


def test_an_old_version_that_finds_no_node_does_not_keep_the_new_one_waiting(world):
    live(world, 12, app(cmd="good", cpus=20))
    live(world, 1, app(cmd="new", cpus=2))
    world.inactive.add("n")
    world.tell(running(world, "good")[0].id, TaskState.FAILED)
    live(world, 35)
    world.add_node("small", cpus=2)
    live(world, 40)
    assert running(world, "new") and not world.state.deployments


def test_an_old_version_that_fails_too_is_not_launched_in_a_tight_loop(world):
    live(world, 12, app(cmd="good"))
    world.deploy(app(cmd="1"))
    for _ in range(100):
        live(world, 1)
        for task in running(world, "good"):
            world.tell(task.id, TaskState.FAILED)
    assert 2 <= sum(each.app.cmd == "good" for each in world.launched) <= 5


def test_the_version_that_served_leaves_a_closing_node_although_the_new_one_fails(world):
    live(world, 12, app(cmd="good"))
    live(world, 8, app(cmd="3"))
    world.add_node("other")
    world.downtimes["n"] = ((0, float("inf")),)
    for _ in range(45):
        live(world, 1)
        assert any(task.serving for task in running(world, "good"))
    assert [task.node.id for task in running(world, "good")] == ["other"]


@pytest.mark.parametrize(("life", "replaced_after"), [(15, 13), (15, 20), (300, 310)])
def test_a_version_that_crashes_after_its_trial_is_not_rolled_back_to(world, life, replaced_after):
    live(world, 12, app(cmd="good"))
    live(world, replaced_after, app(cmd=str(life)))
    live(world, 8, app(cmd="3"))
    world.crash()
    world.connect()
    assert target(world) == app(cmd="good")
    live(world, 15, target(world))
    assert target(world) is None


def test_one_early_failure_is_forgiven_once_a_task_has_stayed_up_ten_minutes(world):
    live(world, 12, app(cmd="first"))
    live(world, 15, app(cmd="good"))
    for _ in range(2):
        world.tell(running(world, "good")[0].id, TaskState.FAILED)
        live(world, 4)
        world.wait(600)
    world.tell(running(world, "good")[0].id, TaskState.FAILED)
    live(world, 8, app(cmd="3"))
    assert target(world) == app(cmd="good")


def test_a_version_that_failed_once_is_better_than_none(world):
    live(world, 12, app(cmd="good"))
    world.tell(running(world, "good")[0].id, TaskState.FAILED)
    live(world, 8, app(cmd="3"))
    assert target(world) == app(cmd="good")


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
