"""Upgrades, their order and their undoing."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from framework.model.app import Upgrade
from framework.model.app_parts.checks import HealthCheck, Protocol, ReadinessCheck
from framework.model.app_parts.network import Port
from framework.model.deployment import Folder
from framework.model.task import TaskState
from framework.model.teams import DEFAULT_TEAM, TeamQuota
from framework.scheduling import actions, events
from framework.scheduling.reports.explain import explain
from framework.scheduling.workloads import groups
from tests.support.world import World, app, run

BY_EXECUTOR = (HealthCheck(Protocol.COMMAND, command="true"),)


@pytest.fixture(autouse=True)
def node(world):
    world.add_node("n", gpus=0)


def commands(world):
    return sorted(placement.app.cmd for placement, _ in world.tasks.values())


@settings(max_examples=60)
@given(
    st.integers(1, 10), st.integers(0, 10), st.integers(0, 10), st.randoms(use_true_random=False)
)
def test_an_upgrade_stays_within_its_strategy_at_every_moment(instances, health, over, random):
    world = World()
    world.add_node("n", cpus=99)
    fields = {"instances": instances, "upgrade": Upgrade(health / 10, over / 10)}
    fields["labels"] = {"MIN_HEALTHY_SECONDS": "2"}
    world.deploy(app(cmd="old", **fields))
    world.settle()
    fewest = math.ceil(instances * health / 10)
    most = max(instances * (10 + over) // 10, fewest + 1)
    world.deploy(app(cmd="new", **fields))
    for _ in range(200):
        world.wait(1)
        world.allocate()
        world.deliver()
        serving = [id for id in world.tasks if world.states[id] is TaskState.RUNNING]
        assert len(set(serving) - world.doomed) >= fewest and len(world.tasks) <= most
        if pending := [id for id in world.tasks if id in world.doomed or id not in serving]:
            id = random.choice(pending)
            world.tell(id, TaskState.KILLED if id in world.doomed else TaskState.RUNNING)
    assert commands(world) == ["new"] * instances and not world.state.deployments


def stuck_upgrade(world):
    world.deploy(app(cmd="good", instances=2, health_checks=BY_EXECUTOR))
    world.settle()
    old = world.alive()
    for task in old:
        world.tell(task.id, TaskState.RUNNING, healthy=True)
    id = world.deploy(app(cmd="bad", instances=2, health_checks=BY_EXECUTOR))
    world.settle()
    assert commands(world) == ["bad", "bad", "good", "good"]
    return old, id


@pytest.mark.parametrize("how", ["rollback", "the old file again"])
def test_undoing_a_stuck_upgrade_keeps_the_old_tasks(world, how):
    old, id = stuck_upgrade(world)
    world.crash()
    world.connect()
    if how == "rollback":
        world.send(events.CancelDeployment(id, "back"))
    else:
        world.deploy(app(cmd="good", instances=2, health_checks=BY_EXECUTOR), force=True)
    world.settle()
    assert world.alive() == old and not world.state.deployments
    assert world.state.current("/a").app.cmd == "good"


def test_an_old_task_outlasts_a_failed_check_while_the_new_version_is_broken(world):
    (old, _), _ = stuck_upgrade(world)
    for healthy in (False, True, False, False):
        world.tell(old.id, TaskState.RUNNING, healthy=healthy)
    assert not world.doomed
    world.tell(old.id, TaskState.RUNNING, healthy=False)
    assert world.doomed == {old.id}


def test_a_locked_app_refuses_a_change_and_nothing_changes(world):
    _, id = stuck_upgrade(world)
    before = dict(world.stored)
    with pytest.raises(events.ConflictError) as refusal:
        world.deploy(app(cmd="third"), app("/other"))
    world.send()
    assert refusal.value.deployments == (id,) and world.stored == before


def test_scaling_keeps_tasks_and_a_restart_replaces_them(world):
    world.deploy(app())
    world.settle()
    first = world.alive()[0]
    world.deploy(app(instances=2))
    world.settle()
    assert first in world.alive()
    before = world.alive()
    world.deploy(restart=frozenset({"/a"}))
    world.settle(rounds=15)
    assert len(world.alive()) == 2 and not any(task in before for task in world.alive())


def test_apps_start_after_what_they_and_their_groups_depend_on(world):
    folders = {"/shop": Folder("/shop", dependencies=("/data",))}
    apps = app("/shop/web", dependencies=("/shop/api",)), app("/shop/api"), app("/data/db")
    world.deploy(*apps, folders=folders)
    world.settle(start=False)
    assert "must first finish with /data/db" in explain(world.state, "/shop/web").reason
    world.crash()
    world.connect()
    world.settle()
    assert [each.task.owner for each in world.launched] == ["/data/db", "/shop/api", "/shop/web"]


def test_an_app_whose_step_has_not_come_keeps_running_its_old_version(world):
    world.deploy(app("/db", cmd="db1"), app("/web", cmd="web1", dependencies=("/db",)))
    world.settle()
    world.deploy(app("/db", cmd="db2"), app("/web", cmd="web2", dependencies=("/db",)))
    world.tell(world.alive("/web")[0].id, TaskState.FAILED)
    world.settle(start=False)
    assert commands(world) == ["db1", "db2", "web1"]


def test_a_cycle_through_stored_apps_is_refused(world):
    world.deploy(app("/a", dependencies=("/b",)))
    with pytest.raises(events.InvalidError, match=r"/. -> /. -> /."):
        world.deploy(app("/b", dependencies=("/a",)))


def test_an_app_and_a_group_with_apps_cannot_share_an_id(world):
    world.deploy(app("/g/a", instances=0))
    for clash in ("/g", "/g/a/b"):
        with pytest.raises(events.ConflictError):
            world.deploy(app(clash))
    world.deploy(remove=["/g/a"])
    world.deploy(app("/g"))
    assert not world.state.folders


def test_a_group_can_be_read_as_it_was(world):
    world.deploy(app("/g/a", instances=0))
    version = world.state.version
    world.deploy(app("/g/b", instances=0), remove=["/g/a"])
    assert [each.id for each in groups.tree(world.state, "/g").apps] == ["/g/b"]
    assert [each.id for each in groups.tree(world.state, "/g", version).apps] == ["/g/a"]


def test_history_is_bounded(world):
    for number in range(130):
        world.deploy(app(cmd=f"v{number}", instances=0))
    assert len(world.state.releases) <= 51 and len(world.state.past_deployments) == 50


def test_service_ports_are_distinct(world):
    world.deploy(app("/a", ports=(Port(), Port(10001))), app("/b", ports=(Port(),)))
    ports = [world.state.current(id).app.service_ports for id in ("/a", "/b")]
    assert ports == [(10000, 10001), (10002,)]


def test_an_upgrade_that_needs_the_gpu_of_its_old_version_says_what_would_help(world):
    world.add_node("gpu", gpus=1)
    world.deploy(app(cmd="old", gpus=1))
    world.settle()
    world.deploy(app(cmd="new", gpus=1))
    world.settle()
    why = explain(world.state, "/a")
    assert "needs 1 GPU on one node" in why.reason and "The old version holds" in why.reason
    assert "minimumHealthCapacity to 0 " in why.cure
    world.deploy(app(cmd="new", gpus=1, upgrade=Upgrade(0, 1)), force=True)
    world.settle()
    assert commands(world) == ["new"]


def test_so_does_one_that_needs_its_port(world):
    for cmd in ("old", "new"):
        world.deploy(app(cmd=cmd, ports=(Port(31001),), require_ports=True))
        world.settle()
    why = explain(world.state, "/a")
    assert "needs port 31001. The old version holds" in why.reason
    assert "minimumHealthCapacity to 0 " in why.cure


def test_an_upgrade_that_goes_on_at_its_teams_limit_is_given_no_cure(world):
    world.add_node("gpu", gpus=4)
    world.send(events.SetQuota(DEFAULT_TEAM, TeamQuota(limit=2)))
    run(world, app(cmd="old", gpus=1, instances=2))
    lasting = {"MIN_HEALTHY_SECONDS": "10"}
    world.deploy(app(cmd="new", gpus=1, instances=2, upgrade=Upgrade(0.5, 1), labels=lasting))
    world.settle(rounds=6)
    assert sorted(commands(world)) == ["new", "old"]
    assert str(explain(world.state, "/a")) == "1 of its new tasks must stay up for 10 s"
    world.settle(rounds=20)
    assert commands(world) == ["new", "new"]


def probed(world, **answer):
    probe = world.done(actions.Probe)[-1]
    world.send(events.Probed(probe.task_id, probe.check, **answer))


def test_a_health_check_spares_a_task_in_its_grace_period_and_then_counts(world):
    check = HealthCheck(path="/ok", grace_period=100, interval=10, max_failures=2)
    world.deploy(app(ports=(Port(),), health_checks=(check,)))
    world.settle(rounds=2)
    (task,), probe = world.alive(), world.done(actions.Probe)[-1]
    assert (probe.host, probe.port, probe.path) == ("n", task.ports[0], "/ok")
    for _ in range(5):
        probed(world, error="refused")
    assert world.state.deployments and not world.doomed
    assert explain(world.state, "/a").reason.endswith("healthy and ready (refused)")
    probed(world, status=302)
    assert world.alive()[0].health[0].cause is None
    for status in (500, 200, 500):
        probed(world, status=status)
    assert not world.state.deployments and not world.doomed
    probed(world, status=404)
    assert world.doomed == {task.id}
    world.tell(task.id, TaskState.KILLED, message="Command terminated with signal Terminated")
    cause = "Its HTTP health check failed 2 times in a row: /ok answered 404"
    assert world.state.failures["/a"].message == cause


def test_a_timeout_of_0_leaves_time_to_answer(world):
    world.deploy(app(ports=(Port(),), health_checks=(HealthCheck(timeout=0),)))
    world.settle(rounds=2)
    assert world.done(actions.Probe)[-1].timeout == 20


def test_readiness_holds_a_deployment_and_never_kills(world):
    check = ReadinessCheck(ready_statuses=(204,))
    world.deploy(app(ports=(Port(name="http-api"),), readiness_checks=(check,)))
    world.settle(rounds=2)
    for _ in range(10):
        probed(world, status=200)
    assert world.state.deployments and not world.doomed
    assert "(its readiness check answered 200)" in explain(world.state, "/a").reason
    probed(world, status=204)
    assert not world.state.deployments


@pytest.mark.parametrize("has_ended", [True, False])
def test_an_app_that_is_created_again_has_none_of_the_old_versions(world, has_ended):
    run(world, app("/g/a", env={"KEY": "hunter2"}))
    first = world.state.version
    world.deploy(remove=["/g/a"])
    world.settle(rounds=2 * has_ended)
    world.deploy(app("/g/a"), force=True)
    assert [each.app.env for each in world.state.versions_of("/g/a")] == [{}]
    with pytest.raises(events.NotFoundError, match="went with the removed app"):
        groups.tree(world.state, "/g", first)
    world.settle()
    assert not any("hunter2" in row for row in world.stored.values())
