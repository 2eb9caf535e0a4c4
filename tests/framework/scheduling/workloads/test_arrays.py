"""Arrays, and the jobs of `framework exec`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from framework.model.array import read_indexes, write_indexes
from framework.model.job import Job
from framework.model.task import TaskState
from framework.scheduling import events
from framework.scheduling.reports.teams import standings
from framework.scheduling.workloads import arrays, execs
from tests.support.world import app, why

SWEEP = Job("sweep", app("/sweep", cpus=0.1))


@pytest.fixture
def world(world):
    world.add_node("n")
    world.send(events.SetJob(SWEEP))
    return world


def start(world, indexes, most=None, job=SWEEP):
    world.send(events.StartArray(job, {}, indexes, most))
    return max(world.state.arrays.values(), key=lambda each: each.version)


def running(world):
    world.settle(rounds=3)
    return {int(each.app.env["ARRAY_INDEX"]): id for id, (each, _) in world.tasks.items()}


def to_its_end(world, failing=()):
    """Returns the indexes that ran at each time."""
    waves = []
    while tasks := running(world):
        waves.append(sorted(tasks))
        for index, id in tasks.items():
            world.tell(id, TaskState.FAILED if index in failing else TaskState.FINISHED)
        world.crash()
        world.connect()
    return waves


def test_each_index_runs_once_and_only_the_failed_again_whatever_restarts(world):
    array = start(world, "0-29", most=12)
    world.send(events.SetJob(Job("report", app("/report", cpus=99), dependencies=("sweep",))))
    waves = to_its_end(world, failing={3, 20})
    assert waves == [list(range(12)), list(range(12, 24)), list(range(24, 30))]
    results = world.state.array_results.of(array.key)
    assert len(results) == 30 and {each.index for each in results if each.run.error} == {3, 20}
    (filed,) = world.state.histories["sweep"].runs
    assert (filed.id, filed.error) == (array.id, "2 of its 30 runs failed") and not world.state.runs

    world.send(events.RetryArray(SWEEP, {}, array.id, 1))
    assert to_its_end(world) == [[3], [20]]
    (filed,) = world.state.histories["sweep"].runs
    assert filed.error is None and [run.job_id for run in world.state.runs.values()] == ["report"]
    with pytest.raises(events.ConflictError, match="has succeeded"):
        world.send(events.RetryArray(SWEEP, {}, array.id))


def test_a_stopped_array_starts_no_more_and_can_be_taken_up_again(world):
    array = start(world, "0-5", most=2)
    world.tell(running(world)[0], TaskState.FINISHED)
    assert sorted(running(world)) == [1, 2]
    with pytest.raises(events.ConflictError, match="still active"):
        world.send(events.RetryArray(SWEEP, {}, array.id))
    world.send(events.StopWork(array.key, "It was stopped"))
    assert not running(world)
    progress = world.state.array_progress[array.key]
    assert (progress.successes, progress.failed, progress.cancelled) == (1, {1, 2}, 3)
    world.send(events.RetryArray(SWEEP, {}, array.id))
    assert to_its_end(world) == [[1, 2, 3, 4, 5]]


def test_only_some_runs_wait_in_the_queue_and_that_does_not_cap_those_that_run(world, monkeypatch):
    monkeypatch.setattr(arrays, "MOST_UNLAUNCHED", 3)
    start(world, "0-9")
    assert len(world.state.runs) == 3
    world.settle(rounds=12)
    assert len(running(world)) == 10


def test_an_array_of_gangs_gives_all_members_their_index(world):
    gang = Job("sweep", app("/sweep", cpus=0.1, labels={"GANG_SIZE": "2"}))
    start(world, "4,7", job=gang)
    world.settle()
    told = sorted((each.app.env["ARRAY_INDEX"], each.task.rank) for each in world.launched)
    assert told == [("4", 0), ("4", 1), ("7", 0), ("7", 1)]


def test_old_arrays_go_with_their_results_and_so_do_all_with_their_job(world, monkeypatch):
    monkeypatch.setattr(arrays, "ENDED_KEPT", 2)
    keys = []
    for _ in range(3):
        keys.append(start(world, "0").key)
        to_its_end(world)
    assert sorted(world.state.arrays) == sorted(keys[1:]) and len(world.state.array_results) == 2
    start(world, "0-5", most=2)
    assert running(world)
    world.send(events.RemoveJob("sweep", stop_runs=True), events.SetJob(SWEEP))
    assert not running(world)
    state = world.state
    assert not (state.arrays or state.array_results or state.runs or state.histories)


@given(st.sets(st.integers(0, 40), min_size=1))
def test_indexes_are_read_as_they_are_written(indexes):
    assert read_indexes(write_indexes(indexes)) == sorted(indexes)


def test_a_commands_job_goes_once_its_client_is_silent_even_after_a_restart(world):
    world.send(events.StartExec(Job("exec-1", app("/exec-1"))))
    world.settle()
    for _ in range(3):
        world.wait(execs.LIFETIME / 2)
        world.send(events.RenewExec("exec-1"))
    world.crash()
    world.connect()
    world.settle()
    assert world.tasks and not world.doomed
    world.wait(execs.LIFETIME)
    world.settle()
    state = world.state
    assert list(state.jobs) == ["sweep"]
    assert not (world.tasks or state.runs or state.releases or state.histories or state.work)
    with pytest.raises(events.NotFoundError):
        world.send(events.RenewExec("sweep"))


def test_after_a_restart_a_command_starts_only_once_its_client_is_heard_again(world):
    for id in ("exec-gone", "exec-followed"):
        world.send(events.StartExec(Job(id, app(f"/{id}"))))
    world.crash()
    world.connect()
    world.settle()
    assert not world.launched and "framework exec" in why(world, next(iter(world.state.runs)))
    world.send(events.RenewExec("exec-followed"))
    world.settle()
    world.wait(execs.LIFETIME)
    world.settle()
    assert [each.run.job_id for each in world.launched] == ["exec-followed"]


@pytest.mark.parametrize(("most", "waiting"), [(None, 298), (150, 148), (2, 0)])
def test_a_team_waits_for_the_gpus_of_every_index_that_could_run(world, most, waiting):
    world.add_node("gpu", gpus=4)
    job = Job("vision.sweep", app("/vision.sweep", gpus=1, labels={"GANG_SIZE": "2"}))
    world.send(events.SetJob(job))
    start(world, "0-299", most, job)
    world.settle(rounds=2)
    standing = standings(world.state)["vision"]
    assert (standing.held, standing.waiting, standing.waiting_tasks) == (4, *[2 * waiting] * 2)
