"""Jobs, their schedules and their runs."""

import pytest

from framework.model.behavior import Behavior
from framework.model.job import Concurrency, Job, Restart, RestartPolicy, Schedule
from framework.model.task import TaskState
from framework.scheduling import actions, events
from tests.support.world import START, World, app


@pytest.fixture(autouse=True)
def node(world):
    world.add_node("cpu")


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


def test_a_run_on_an_agent_that_is_drained_starts_again(world):
    world.send(job(), events.StartRun("j"))
    world.settle()
    world.tell(*world.tasks, TaskState.KILLED, drained=True)
    assert world.done(actions.TaskChanged)[-1].message == "Its node cpu was drained"
    world.settle()
    end_runs(world, TaskState.FINISHED)
    assert counts(world) == (1, 0)


@pytest.fixture
def diamond(world):
    """Ends the oldest run of each job named, and returns how often `publish` has begun."""
    world.send(job("prep"), job("publish", dependencies=("slow", "fast")))
    world.send(job("slow", dependencies=("prep",)), job("fast", dependencies=("prep",)))

    def end(*ids, state=TaskState.FINISHED):
        for id in ids:
            if not world.state.runs.of(id):
                world.send(events.StartRun(id))
            world.settle(rounds=2)
            world.tell(world.alive(world.state.runs.of(id)[0].key)[0].id, state)
        return sum(each.run.job_id == "publish" for each in world.done(actions.RunStarted))

    return end


def test_a_job_follows_both_parents_of_the_same_round(world, diamond):
    diamond("prep")
    diamond("fast", state=TaskState.FAILED)
    assert diamond("slow") == 0
    for done in range(3):
        assert diamond("prep", "fast") == done
        world.crash()
        world.connect()
        assert diamond("slow") == done + 1


def test_rounds_that_overlap_are_each_followed_once(diamond):
    assert diamond("prep", "fast", "prep", "fast", "prep") == 0
    assert [diamond(id) for id in ("slow", "slow", "slow", "fast")] == [1, 2, 2, 3]


def test_a_run_on_request_makes_good_its_round_and_no_later_one(diamond):
    diamond("prep", "slow")
    diamond("fast", state=TaskState.FAILED)
    assert [diamond("fast"), diamond("slow"), diamond("prep", "fast")] == [1, 1, 1]


def test_an_old_success_of_an_unrelated_parent_does_not_stand_in_for_its_run(world):
    world.send(job("a"), job("b"), job("c", dependencies=("a", "b")), events.StartRun("a"))
    world.settle()
    end_runs(world, TaskState.FINISHED)
    world.send(events.StartRun("a"), events.StartRun("b"))
    world.settle()
    for id, expected in (("b", 0), ("a", 1)):
        world.tell(world.alive(world.state.runs.of(id)[0].key)[0].id, TaskState.FINISHED)
        assert len(world.state.runs.of("c")) == expected
