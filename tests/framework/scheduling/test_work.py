"""Video work and jobs: work that ends."""

import pytest

from executor.protocol.messages import Claim, Ending, Marker, Report
from executor.protocol.video_spec import VideoSpec
from executor.protocol.video_work import Outcome, Progress, Summary
from framework.model.app import Behavior
from framework.model.job import Concurrency, Job, Restart, RestartPolicy, Schedule
from framework.model.task import TaskState
from framework.scheduling import actions, events
from tests.support.world import START, World, app

DONE = Ending(Outcome(Progress(1, 10, 0, 10, 250), Summary(1, 250, ("cpu",))))
IDLE = Ending(Outcome(Progress(1, 10)))


@pytest.fixture(autouse=True)
def node(world):
    world.add_node("cpu")


def video(cpu_fallback=False, watch=False, output="/out", **fields):
    return app(video=VideoSpec(("/in",), output, cpu_fallback=cpu_fallback, watch=watch), **fields)


def workers(world, **fields):
    world.deploy(video(**fields))
    world.settle()
    return [task.id for task in world.alive()]


def ask(world, message):
    world.send(events.WorkerSaid(message))
    return world.done(actions.Tell)[-1].answer.value


def test_finished_work_is_not_launched_again(world):
    (worker,) = workers(world)
    world.tell(worker, TaskState.FINISHED, ending=DONE)
    world.crash()
    world.connect()
    world.deploy(video(instances=3))
    world.settle()
    assert len(world.launched) == 1 and world.state.work["/a"].succeeded


def test_a_unit_has_one_holder_until_that_worker_ends(world):
    first, second = workers(world, instances=2)
    assert ask(world, Claim(first, 0, ("x", "y"))) == "x"
    assert ask(world, Claim(first, 0, ("x", "y"))) == "x"
    assert ask(world, Claim(second, 0, ("x", "y"))) == "y"
    assert ask(world, Claim(second, 1, ("x",))) is None
    world.tell(first, TaskState.FAILED)
    assert ask(world, Claim(second, 2, ("x",))) == "x"


def test_a_restarted_scheduler_learns_the_leases_from_reports(world):
    first, second = workers(world, instances=2)
    world.crash()
    world.connect()
    world.send(events.WorkerSaid(Report(first, Progress(), ("x",))))
    assert ask(world, Claim(second, 0, ("x", "y"))) == "y"


def test_every_worker_is_told_the_first_marker(world):
    first, second = workers(world, instances=2)
    assert [ask(world, Marker(first, 0, "m1")), ask(world, Marker(second, 0, "m2"))] == ["m1"] * 2


def test_a_worker_with_nothing_to_do_is_replaced_only_if_the_last_one_dies(world):
    first, second = workers(world, instances=2)
    world.tell(first, TaskState.FINISHED, ending=IDLE)
    world.settle()
    assert len(world.launched) == 2
    world.tell(second, TaskState.GONE)
    world.settle()
    assert len(world.alive()) == 1


@pytest.mark.parametrize(("ending", "launches"), [(Ending(hopeless=True), 1), (Ending(), 3)])
def test_failing_workers_are_retried_a_bounded_number_of_times(world, ending, launches):
    workers(world)
    while alive := world.alive():
        world.tell(alive[0].id, TaskState.FAILED, message="the cause", ending=ending)
        world.settle()
    assert (len(world.launched), world.state.work["/a"].error) == (launches, "the cause")


def test_a_watcher_is_always_replaced(world):
    workers(world, watch=True)
    for _ in range(6):
        world.tell(world.alive()[0].id, TaskState.FAILED, ending=Ending(hopeless=True))
        world.settle()
    assert len(world.alive()) == 1


def test_old_workers_end_before_those_with_new_settings_start(world):
    (old,) = workers(world)
    world.deploy(video(output="/elsewhere"))
    world.wait(1)
    assert old in world.doomed and not world.state.queue


def test_the_cpu_fallback_is_for_clusters_with_no_gpu_and_not_for_busy_ones(world):
    workers(world, gpus=1, cpu_fallback=True)
    assert [task.resources.gpus for task in world.alive()] == [0]
    world.add_node("gpu", gpus=1)
    world.deploy(app("/holder", gpus=1), remove=["/a"])
    world.settle()
    assert workers(world, gpus=1, cpu_fallback=True) == []


def job(id="j", **fields):
    return events.SetJob(Job(id, app(f"/{id}"), **fields))


def end_runs(world, state):
    for id in list(world.tasks):
        world.tell(id, state)
    world.settle()


def counts(world, id="j"):
    history = world.state.histories[id]
    return history.successes, history.failures


@pytest.mark.parametrize(
    ("state", "result"),
    [(TaskState.FINISHED, (1, 0)), (TaskState.FAILED, (0, 1)), (TaskState.KILLED, (0, 1))],
)
def test_a_run_is_one_task_and_leaves_only_its_history(world, state, result):
    world.send(job(), events.StartRun("j"))
    world.settle()
    end_runs(world, state)
    assert counts(world) == result and len(world.launched) == 1
    assert {table for table, _ in world.stored} == {"facts", "jobs", "histories"}


def test_a_launch_that_was_dropped_does_not_fail_the_run(world):
    world.send(job(), events.StartRun("j"))
    world.settle(start=False)
    end_runs(world, TaskState.DROPPED)
    end_runs(world, TaskState.FINISHED)
    assert counts(world) == (1, 0)


def test_on_failure_retries_until_the_deadline(world):
    world.send(job(restart=Restart(RestartPolicy.ON_FAILURE, 20)), events.StartRun("j"))
    world.settle()
    for _ in range(5):
        end_runs(world, TaskState.FAILED)
    assert counts(world) == (0, 1) and len(world.launched) == 3


@pytest.mark.parametrize(("policy", "runs"), [(Concurrency.ALLOW, 3), (Concurrency.FORBID, 1)])
def test_concurrency(world, policy, runs):
    world.send(job(schedules=(Schedule("s", "* * * * *", concurrency=policy),)))
    world.wait(185)
    assert len(world.state.runs) == runs


@pytest.mark.parametrize(("minutes_away", "runs"), [(50, 0), (70, 1), (90, 0), (250, 1)])
def test_a_missed_schedule_is_made_up_once_and_only_within_its_deadline(world, minutes_away, runs):
    world.send(job(schedules=(Schedule("s", "0 * * * *", starting_deadline=900),)))
    world.now += minutes_away * 60
    for _ in range(2):
        world.crash()
        world.connect()
    assert len(world.state.runs) == runs
    assert world.state.next_runs["j"] == START + (minutes_away // 60 + 1) * 3600


def test_a_scheduled_run_that_finds_no_room_in_time_fails(world):
    world.send(job(schedules=(Schedule("s", "0 * * * *", starting_deadline=60),)))
    world.wait(3600 + 61)
    assert counts(world) == (0, 1)


def test_a_dropped_launch_does_not_lift_the_starting_deadline(world):
    world.send(job(schedules=(Schedule("s", "0 * * * *", starting_deadline=60),)))
    world.wait(3600)
    world.settle(start=False)
    (task_id,) = world.tasks
    world.tell(task_id, TaskState.DROPPED)
    world.wait(61)
    assert counts(world) == (0, 1)


def test_a_job_starts_when_all_that_it_depends_on_have_succeeded(world):
    world.send(job("a"), job("b"), job("c", dependencies=("a", "b")))
    for id, expected in (("a", 0), ("b", 1)):
        world.send(events.StartRun(id))
        world.settle()
        end_runs(world, TaskState.FINISHED)
        assert len(world.state.runs.of("c")) == expected


def test_removing_a_job_with_a_run_needs_a_word_and_then_kills_it(world):
    world.send(job(), events.StartRun("j"))
    world.settle()
    with pytest.raises(events.ConflictError):
        world.send(events.RemoveJob("j"))
    world.send(events.RemoveJob("j", stop_runs=True))
    world.settle()
    assert not world.tasks and {table for table, _ in world.stored} == {"facts"}


def test_jobs_have_a_behavior_of_their_own():
    world = World(job_behavior=Behavior.UNRESTRICTED)
    world.add_node("gpu", gpus=1)
    world.send(job(), events.StartRun("j"))
    world.deploy(app())
    world.settle()
    assert [placement.app.id for placement in world.launched] == ["/j"]
