"""Preemptible tasks give way to GPU tasks, and none is evicted in vain."""

import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

from framework.model.app import Upgrade
from framework.model.app_parts.constraint import Constraint, Operator
from framework.model.app_parts.network import Port
from framework.model.job import Job, Schedule
from framework.model.node import Capacity, Node, Reserved
from framework.model.resources import NOTHING, Resources
from framework.model.task import Task, TaskState
from framework.scheduling import actions, events
from framework.scheduling.placement.victims import fewest
from framework.scheduling.reports.dry_run import preview
from tests.support.world import AT_ONCE, PREEMPTIBLE, WITH_DATA, app, reserve, run, why

AMOUNTS = st.builds(Resources, st.integers(0, 8), st.integers(0, 8), st.just(0), st.integers(0, 2))


@pytest.fixture
def borrowed(world):
    """A GPU node, filled by four tasks that borrow it."""

    def fill(**fields):
        world.add_node("gpu", cpus=8, gpus=2)
        run(world, app("/borrower", cpus=2, instances=4, labels=PREEMPTIBLE, **fields))
        assert world.hosts("/borrower") == ["gpu"] * 4

    return fill


def test_a_gpu_task_evicts_no_more_than_it_needs_with_the_grace_period(world, borrowed):
    borrowed(upgrade=AT_ONCE, kill_grace=42)
    run(world, app("/train", cpus=3, gpus=1))
    world.settle(rounds=100)
    assert world.hosts("/train") == ["gpu"] and len(world.alive("/borrower")) == 2
    assert [kill.grace for kill in world.done(actions.Kill)] == [42, 42]
    run(world, remove=["/train"])
    assert len(world.alive("/borrower")) == 4


def test_an_eviction_waits_for_the_replacement_that_minimum_health_asks_for(world, borrowed):
    borrowed()
    run(world, app("/train", cpus=2, gpus=1))
    assert not world.doomed and "/borrower needs a healthy replacement" in why(world, "/train")
    world.add_node("cpu")
    world.settle(start=False)
    assert not world.doomed
    world.settle()
    assert world.hosts("/borrower") == ["cpu", "gpu", "gpu", "gpu"] and world.alive("/train")


@pytest.mark.parametrize("how", ["removed", "placed elsewhere"])
def test_a_borrower_stays_if_the_room_is_no_longer_needed(world, borrowed, how):
    borrowed()
    run(world, app("/train", cpus=2, gpus=1, mem=1))
    if how == "removed":
        run(world, remove=["/train"])
    else:
        world.add_node("other", cpus=2, mem=64, gpus=1)
        world.settle()
    assert not world.doomed and not world.state.queue and not world.state.holds.by_node


def test_nobody_is_evicted_while_another_node_has_room_or_for_a_cpu_task(world, borrowed):
    borrowed(upgrade=AT_ONCE)
    world.add_node("other", gpus=1)
    run(world, app("/train", gpus=1), app("/cpu", cpus=8, labels={"PRIORITY": "9"}))
    assert world.hosts("/train") == ["other"] and not world.doomed


def crash(world, seconds):
    for _ in range(seconds):
        world.settle(rounds=1)
        for task in world.alive("/train"):
            world.tell(task.id, TaskState.FAILED, message="exit 1")


@pytest.fixture
def lent(world):
    """Three nodes, whose GPUs a borrower takes again as soon as it may."""
    for name in "abc":
        world.add_node(name, gpus=1)
    run(world, app("/borrower", gpus=1, instances=3, upgrade=AT_ONCE, labels=PREEMPTIBLE))


def test_a_gpu_task_that_keeps_crashing_stops_evicting(world, lent):
    world.deploy(app("/train", gpus=1))
    crash(world, 200)
    assert len(world.doomed) == 2 and len(world.alive("/borrower")) == 3
    assert "evicts nobody for" in why(world, "/train") and "exit 1" in why(world, "/train")
    world.wait(800)
    crash(world, 100)
    world.wait(1500)
    crash(world, 5)
    assert len(world.doomed) == 3


@pytest.mark.parametrize(("ending", "evictions"), [(TaskState.FAILED, 2), (TaskState.FINISHED, 4)])
def test_so_does_a_schedule_whose_runs_keep_crashing(world, lent, ending, evictions):
    schedule = Schedule("s", "*/3 * * * *", starting_deadline=60)
    world.send(events.SetJob(Job("j", app("/j", gpus=1), schedules=(schedule,))))
    for _ in range(4):
        world.wait(world.state.next_runs["j"] - world.now)
        world.settle()
        for task in [task for key in world.state.runs for task in world.alive(key)]:
            world.tell(task.id, ending)
        world.wait(100)
        world.settle(rounds=3)
    assert len(world.doomed) == evictions
    world.send(events.StartRun("j"))
    world.settle()
    assert len(world.doomed) == evictions + 1


def test_others_of_its_class_still_evict_and_so_does_its_next_version(world, lent):
    world.deploy(app("/train", gpus=1))
    crash(world, 100)
    run(world, app("/alike", gpus=1))
    assert world.alive("/alike") and not world.alive("/train")
    run(world, restart=frozenset({"/train"}))
    assert world.alive("/train")


def test_a_gpu_task_that_fails_after_long_work_evicts_again(world, lent):
    run(world, app("/train", gpus=1))
    for _ in range(4):
        world.wait(700)
        crash(world, 1)
        world.settle()
        assert world.alive("/train")


@pytest.mark.parametrize(("priority", "winner"), [("0", "/first"), ("1", "/second")])
def test_a_preemptible_gpu_task_evicts_only_those_below_it(world, priority, winner):
    world.add_node("gpu", gpus=1)
    run(world, app("/first", gpus=1, upgrade=AT_ONCE, labels=PREEMPTIBLE))
    run(
        world, app("/second", gpus=1, upgrade=AT_ONCE, labels={**PREEMPTIBLE, "PRIORITY": priority})
    )
    world.settle(rounds=60)
    assert [task.owner for task in world.state.tasks.values()] == [winner]
    assert len(world.doomed) == int(priority)


def test_an_evicted_run_starts_again_and_has_not_failed(world):
    world.add_node("gpu", cpus=4, gpus=1)
    world.send(events.SetJob(Job("j", app("/j", cpus=4, labels=PREEMPTIBLE))), events.StartRun("j"))
    world.settle()
    run(world, app("/train", gpus=1))
    run(world, remove=["/train"])
    assert [each.app.id for each in world.launched] == ["/j", "/train", "/j"]
    assert world.state.histories["j"].failures == 0


@given(AMOUNTS, AMOUNTS, st.lists(AMOUNTS, max_size=6))
def test_the_victims_make_room_and_none_of_them_could_stay(wanted, free, amounts):
    def room(tasks):
        have = sum((task.resources for task in tasks), free)
        return all(getattr(have, name) >= getattr(wanted, name) for name in ("cpus", "mem", "gpus"))

    tasks = [Task(str(i), "/a", 0, 0, Node("n", "n"), "*", r, 0) for i, r in enumerate(amounts)]
    victims = fewest(wanted, free + NOTHING, tasks)
    assert room(victims) == room(tasks) and (room(tasks) or not victims)
    assert not any(room([each for each in victims if each is not one]) for one in victims)
    if any(room([task]) for task in tasks):
        assert len(victims) <= 1


def test_an_eviction_that_cannot_go_ahead_does_not_close_the_node_for_ever(world):
    world.add_node("gpu", cpus=8, gpus=2)
    run(world, app("/borrower", cpus=6, labels=PREEMPTIBLE))
    run(world, app("/train", cpus=4, gpus=1))
    run(world, app("/small", cpus=1, gpus=1))
    world.wait(580)
    world.settle(rounds=15)
    assert world.alive("/small") and not world.doomed
    assert "needs a healthy replacement" in why(world, "/train")


def test_victims_go_all_or_none(world):
    world.add_node("gpu", cpus=4, gpus=2)
    eager = {**PREEMPTIBLE, "PRIORITY": "1"}
    run(world, app("/stays", cpus=2, labels=PREEMPTIBLE))
    run(world, app("/goes", cpus=2, upgrade=AT_ONCE, labels=eager))
    run(world, app("/train", cpus=4, gpus=1))
    for _ in range(20):
        world.wait(100)
        world.settle(rounds=2)
    assert not world.doomed and len(world.launched) == 2
    world.add_node("cpu", cpus=2)
    world.settle(rounds=20)
    assert len(world.doomed) == 2 and world.alive("/train")


def test_victims_that_may_each_go_alone_wait_if_together_they_may_not(world, borrowed):
    borrowed(upgrade=Upgrade(0.75, 0))
    run(world, app("/train", cpus=4, gpus=1))
    assert not world.doomed
    world.add_node("cpu", cpus=2)
    world.settle(rounds=20)
    assert world.hosts("/borrower") == ["cpu", "gpu", "gpu"] and world.alive("/train")


def on_port(id, port=31001, **fields):
    return app(id, ports=(Port(port),), require_ports=True, **fields)


def test_nobody_is_evicted_for_a_task_whose_port_stays_taken(world):
    world.add_node("gpu", gpus=2)
    run(world, on_port("/model", gpus=1))
    run(world, app("/borrower", gpus=1, upgrade=AT_ONCE, labels=PREEMPTIBLE))
    run(world, on_port("/model", gpus=1, cmd="new"), on_port("/outside", 80, gpus=1))
    world.settle(rounds=80)
    assert not world.doomed and not world.state.holds.by_node
    assert "needs port 31001. The old version holds" in why(world, "/model")


@pytest.mark.parametrize("port", [31000, 0])
def test_the_borrower_that_has_the_port_is_the_one_that_goes(world, port):
    world.add_node("gpu", gpus=2, ports=1)
    lent = {"upgrade": AT_ONCE, "labels": PREEMPTIBLE}
    run(world, on_port("/with", 31000, **lent), app("/without", **lent))
    run(world, on_port("/model", port, gpus=1))
    assert world.alive("/model") and world.alive("/without") and len(world.doomed) == 1


def test_what_is_reserved_for_others_is_no_room(world):
    world.add_node("gpu", cpus=8, gpus=1)
    run(world, app("/borrower", cpus=2, upgrade=AT_ONCE, labels=PREEMPTIBLE))
    (listed,) = world.state.nodes.capacities.values()
    world.deploy(app("/train", cpus=7, gpus=1))
    world.send(events.NodesListed((evolve(listed, reserved=(Reserved(None, Resources(2)),)),)))
    world.wait(30)
    assert not world.doomed


def test_only_one_node_of_a_rack_is_cleared_for_tasks_that_must_differ_in_rack(world):
    for name in "ab":
        world.add_node(name, gpus=1, rack="r")
    run(world, app("/borrower", gpus=1, instances=2, upgrade=AT_ONCE, labels=PREEMPTIBLE))
    apart = (Constraint("rack", Operator.UNIQUE),)
    run(world, app("/train", gpus=1, instances=2, constraints=apart))
    assert len(world.doomed) == len(world.alive("/train")) == 1


def test_a_quota_that_the_victims_are_outside_of_stops_an_eviction(world):
    world.add_node("gpu", cpus=4, gpus=2)
    run(world, app("/borrower", cpus=3, upgrade=AT_ONCE, labels=PREEMPTIBLE))
    world.gpu_limit = 1
    run(world, app("/train", gpus=1, instances=2))
    world.settle(rounds=30)
    assert not world.doomed and not world.state.holds.by_node
    assert "quota limits the role * to 1, with 1 in use" in why(world, "/train")
    (foreseen,) = preview(world.state, [app("/more", cpus=0, gpus=1)])
    assert not foreseen.nodes and "quota" in foreseen.explanation.reason


def test_a_borrower_gives_up_its_part_of_the_quota(world):
    world.gpu_limit = 1
    world.add_node("gpu", gpus=2)
    run(world, app("/borrower", gpus=1, upgrade=AT_ONCE, labels=PREEMPTIBLE))
    run(world, app("/train", gpus=1))
    assert world.alive("/train") and len(world.doomed) == 1


def test_room_that_mesos_does_not_offer_is_let_go_and_not_made_again(world, borrowed):
    borrowed(upgrade=AT_ONCE)
    world.gpu_limit, world.shows_quota = 0, False
    run(world, app("/train", cpus=2, gpus=1))
    world.settle(rounds=20)
    run(world, app("/alike", cpus=2, gpus=1))
    world.settle(rounds=200)
    assert len(world.doomed) == 1 and len(world.alive("/borrower")) == 4
    assert not world.state.holds.by_node and "Mesos did not offer" in why(world, "/train")
    world.gpu_limit = None
    world.wait(700)
    world.settle()
    assert world.alive("/train") and world.alive("/alike")


def test_a_task_that_cannot_fit_does_not_take_the_node_that_another_has_cleared(world):
    world.add_node("gpu", gpus=2)
    run(world, app("/service", gpus=1))
    run(world, app("/borrower", gpus=1, upgrade=AT_ONCE, labels=PREEMPTIBLE))
    run(world, app("/large", gpus=2, labels={"PRIORITY": "1"}), app("/small", gpus=1))
    assert world.alive("/small")


def test_a_list_of_nodes_that_shows_an_eviction_to_be_enough_starts_it(world):
    world.add_node("gpu", cpus=4, gpus=1)
    run(world, app("/borrower", cpus=2, upgrade=AT_ONCE, labels=PREEMPTIBLE))
    world.deploy(app("/train", cpus=4, gpus=1))
    shared = Capacity(world.nodes["gpu"], Resources(4, 8192, 1024, 1), Resources(4, 256))
    world.send(events.NodesListed((shared,)))
    world.allocate()
    world.wait(5)
    assert not world.doomed
    world.settle()
    assert world.alive("/train")


@pytest.mark.parametrize("obstacle", ["roles", "volumes", "agent"])
def test_nobody_is_evicted_for_a_task_that_could_not_use_the_room(world, obstacle):
    world.add_node("gpu", cpus=4, gpus=1)
    run(world, app("/borrower", cpus=4, upgrade=AT_ONCE, labels=PREEMPTIBLE))
    if obstacle == "roles":
        world.deploy(app("/train", gpus=1, accepted_roles=("slave_public",)))
    elif obstacle == "volumes":
        reserve(world, "/train", Node("gone", "gone"))
        world.deploy(app("/train", gpus=1, container=WITH_DATA))
        assert why(world, "/train").startswith("waits for its volumes on gone: bring that node")
    else:
        world.inactive.add("gpu")
        world.deploy(app("/train", gpus=1))
    world.settle()
    assert not world.doomed and not world.state.holds.by_node
