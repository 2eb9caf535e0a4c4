"""Video work: its workers and their leases."""

import pytest

from executor.protocol.messages import Ending, LeaseRequest, Marker, Report
from executor.protocol.video_spec import VideoSpec
from executor.protocol.video_work import Outcome, Progress, Summary
from framework.model.app_parts.constraint import Constraint, Operator
from framework.model.task import TaskState
from framework.scheduling import actions, events
from tests.support.world import app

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
    assert ask(world, LeaseRequest(first, 0, ("x", "y"))) == "x"
    assert ask(world, LeaseRequest(first, 0, ("x", "y"))) == "x"
    assert ask(world, LeaseRequest(second, 0, ("x", "y"))) == "y"
    assert ask(world, LeaseRequest(second, 1, ("x",))) is None
    world.tell(first, TaskState.FAILED)
    assert ask(world, LeaseRequest(second, 2, ("x",))) == "x"


def test_a_silent_worker_loses_its_leases_and_its_place_and_one_that_reports_neither(world):
    silent, other = workers(world, instances=2)
    assert ask(world, LeaseRequest(silent, 0, ("x",))) == "x"
    for units in [None] * 4 + ["x"] * 2:
        world.wait(8 if units is None else 20)
        assert ask(world, LeaseRequest(other, 0, ("x",))) == units
    assert world.doomed == {silent}
    world.settle()
    assert len(world.alive()) == 2 and not world.state.work["/a"].failures


def test_neither_an_outage_nor_a_jump_of_the_clock_is_a_workers_silence(world):
    workers(world)
    world.hang_up()
    world.send(events.Disconnected("cut"))
    world.wait(600)
    world.connect()
    world.now += 86400
    world.settle()
    assert not world.doomed and len(world.launched) == 1


def test_a_restarted_scheduler_learns_the_leases_from_reports(world):
    first, second = workers(world, instances=2)
    world.crash()
    world.connect()
    world.send(events.WorkerSaid(Report(first, Progress(), ("x",))))
    assert ask(world, LeaseRequest(second, 0, ("x", "y"))) == "y"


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


@pytest.mark.parametrize(("home", "gpus"), [("near", 0), ("far", 1)])
def test_the_cpu_fallback_counts_only_gpus_in_the_masters_region(world, home, gpus):
    world.add_node("gpu", gpus=1, region="far")
    world.deliver()
    world.send(events.Disconnected("it has moved"))
    world.deploy(video(gpus=1, cpu_fallback=True))
    world.send(events.Connected("framework", region=home))
    world.settle()
    assert [task.resources.gpus for task in world.alive()] == [gpus]


def test_a_gpu_node_that_has_its_one_worker_is_no_reason_to_fall_back(world):
    world.add_node("gpu", gpus=2)
    unique = (Constraint("hostname", Operator.UNIQUE),)
    workers(world, gpus=1, cpu_fallback=True, instances=2, constraints=unique)
    assert world.hosts() == ["gpu"]
