"""Faults that one scheduler meets alone, and the cases that the fault runs have found."""

import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import psutil
import pytest
from attrs import evolve

from framework.clusters.mesos.cluster import Identity, MesosCluster
from framework.clusters.mesos.master import MasterAccess
from framework.model.app import Unreachable
from framework.model.app_parts.network import Port
from framework.model.job import Job
from framework.model.node import Node
from framework.model.task import TaskState
from framework.scheduling import actions, core, events
from framework.scheduling.state import State
from framework.scheduling.state.timers import Timers
from framework.scheduling.workloads.deployments import PAST_KEPT
from tests.support.api.served import Served
from tests.support.waiting import free_port, until
from tests.support.world import World, app


def test_on_a_full_disk_it_refuses_the_change_says_why_and_loses_nothing(serve, tmp_path):
    framework = serve("--cpus", 1)
    limit = (framework.folder / "state.db-wal").stat().st_size + 200_000
    psutil.Process(framework.process.pid).rlimit(psutil.RLIMIT_FSIZE, (limit, limit))
    stored = []
    while True:
        new = {"id": f"/a{len(stored)}", "cmd": "x" * 20_000, "instances": 0}
        if not (reply := framework.call("POST", "/v2/apps", new)).ok:
            break
        stored.append(new["id"])
    assert reply.status_code == 503 and "cannot write the state" in reply.text
    assert framework.process.wait(60) == 1
    assert "error: cannot write the state" in framework.log.read_text()
    assert [each["id"] for each in framework.start().get("/v2/apps")["apps"]] == stored != []


@pytest.mark.parametrize(
    "victim",
    [
        "framework.clusters.local.cluster.LocalCluster._connect",
        "framework.clusters.mesos.cluster.MesosCluster.disconnected",
        "framework.service.journal.Journal.explain_waiting",
    ],
)
def test_a_bug_in_any_thread_ends_the_process_with_its_cause(victim):
    program = f"""
from unittest.mock import patch
from framework.cli import main
with patch({victim!r}, side_effect=RuntimeError("planted")):
    main()
"""
    arguments = ["--master", f"127.0.0.1:{free_port()}"] if "mesos" in victim else []
    command = [sys.executable, "-c", program, "run", "--listen", "127.0.0.1:0", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "RuntimeError: planted" in done.stderr


def test_a_refusal_that_no_request_caused_ends_the_service():
    served = Served()
    served.service.post(events.StartRun("no-such-job"))
    until(served.service.failure.done)
    with pytest.raises(AssertionError, match="NotFoundError"):
        served.close()


@contextmanager
def subscribed(mesos, posted):
    cluster = MesosCluster(MasterAccess(mesos.address), Identity(user="nobody"))
    cluster.start(None, posted.append)
    try:
        until(lambda: any(isinstance(each, events.Connected) for each in posted))
        yield cluster
    finally:
        cluster.stop(unregister=False)


def test_a_call_on_a_subscription_that_is_over_is_lost_and_not_invalid(mesos):
    with subscribed(mesos, posted := []) as cluster:
        cluster._driver.stream_id = "00000000-0000-4000-8000-000000000000"
        cluster.act(actions.HoldRoles(frozenset("a")))
        until(lambda: sum(isinstance(each, events.Connected) for each in posted) == 2)
    assert not [each for each in posted if isinstance(each, Exception)]


def test_a_framework_whose_id_was_never_stored_soon_goes(mesos, monkeypatch):
    monkeypatch.setattr("framework.clusters.mesos.cluster.PROVISIONAL_TIMEOUT", 0.1)
    with subscribed(mesos, []):
        assert mesos.frameworks()
    until(lambda: not mesos.frameworks(), seconds=20)


def test_one_that_was_stored_stays_for_a_week_even_with_nothing_to_run(mesos, serve):
    serve("--master", mesos.address).stop()
    assert mesos.frameworks()[0]["framework_info"]["failover_timeout"] == 7 * 24 * 3600


@pytest.fixture
def world():
    world = World()
    world.add_node("n")
    return world


@pytest.mark.parametrize("absent", ["scheduler", "agent"])
def test_time_out_of_sight_does_not_count_against_a_launch(world, absent):
    world.deploy(app(unreachable=Unreachable(9000, 9000)))
    world.settle(start=False)
    (task,) = world.alive()
    if absent == "scheduler":
        world.hang_up()
        world.send(events.Disconnected("cut"))
    else:
        world.tell(task.id, TaskState.UNREACHABLE)
    world.wait(3000)
    world.update(task.id, TaskState.STARTING)
    world.connect() if absent == "scheduler" else world.deliver()
    world.wait(590)
    assert not world.doomed
    world.wait(50)
    assert world.doomed == {task.id}


def start_a_run(world):
    world.send(events.SetJob(Job("j", app("/j"))), events.StartRun("j"))
    world.settle(start=False)
    return world.launched[0].task


def test_a_run_whose_launch_never_reached_the_real_master_is_launched_again(world, mesos):
    task, posted = start_a_run(world), []
    mesos.add_agent("a", "cpus:1;mem:64")
    with subscribed(mesos, posted) as cluster:
        cluster.act(actions.Reconcile((evolve(task, node=Node(*mesos.agent_ids("a"), "a")),)))
        (status,) = until(lambda: [each for each in posted if isinstance(each, events.Status)])
    del world.tasks[task.id]
    world.send(status)
    world.settle()
    assert len(world.launched) == 2 and world.state.runs


def test_a_run_that_went_with_its_agent_is_not_launched_again(world):
    task = start_a_run(world)
    del world.tasks[task.id]
    world.send(events.Status(task.id, TaskState.GONE, "n", "Reconciliation: Latest task state"))
    world.settle()
    assert len(world.launched) == 1 and world.state.histories["j"].failures == 1


def test_a_run_whose_task_is_being_killed_gets_no_second_one(world):
    world.send(events.KillTasks((start_a_run(world).id,)))
    world.doomed.clear()  # it takes its time
    world.settle()
    assert len(world.launched) == 1


def calls_made_by(work):
    count = 0

    def note(*_):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count


def test_one_more_change_costs_the_same_however_many_apps_there_are():
    def costs(count):
        def change(id, apps):
            core.handle(state, events.Deploy(id, apps), 1.0)
            core.conclude(state, 1.0)

        def member(id, **fields):
            return app(id, instances=0, ports=(Port(),), **fields)

        state = State()
        change("all", {id: member(id) for n in range(count) for id in [f"/g{n % 5}/a{n}"]})
        new = [member(f"/g1/new{n}", dependencies=("/g1/a1",)) for n in range(PAST_KEPT + 1)]
        return sorted(calls_made_by(partial(change, each.id, {each.id: each})) for each in new)

    few, (*many, dropping_the_first_deployment) = costs(10), costs(500)
    assert max(many) < 1.1 * max(few)
    assert dropping_the_first_deployment < max(few) + 500 * 30


def test_timers_that_were_moved_or_cancelled_do_not_pile_up():
    timers = Timers()
    timers.set(events.ReconcileDue(), 1)
    for number in range(5000):
        timers.set(events.TaskDue(str(number)), 600 + number)
        timers.cancel(events.TaskDue(str(number)))
    timers.set(events.TaskDue("last"), 2)
    assert len(timers._heap) < 100
    assert [timers.pop_due(10**6) for _ in range(3)] == [
        events.ReconcileDue(),
        events.TaskDue("last"),
        None,
    ]
