"""No task waits while there is room for it, none evicts in vain, and `why` tells the truth."""

import math

import pytest

from executor.protocol.gpus import Card, Inventory
from framework.clusters.allocator import Allocator
from framework.model.app import BEHAVIOR_LABEL
from framework.model.app_parts.constraint import Constraint, Operator
from framework.model.app_parts.container import Container, PersistentVolume
from framework.model.node import Capacity, Node
from framework.model.offer import Lot, Offer
from framework.model.resources import Resources
from framework.model.task import Reservation, TaskState
from framework.scheduling import actions, events
from framework.scheduling.reports.dry_run import preview
from framework.scheduling.reports.explain import explain
from tests.support.world import AT_ONCE, PREEMPTIBLE, World, app, run, why

WITH_DATA = Container(volumes=(PersistentVolume("data", 10),))
DRAINING = ((0, math.inf),)


def reserve(world, owner, node):
    world.state.reservations["r"] = Reservation("r", owner, node, "*")
    return world.state.reservations["r"]


def test_a_task_gets_the_node_kept_for_it_although_another_of_its_class_stands_before_it(world):
    for name in "ab":
        world.add_node(name, gpus=2)
        run(world, app(f"/{name}1", gpus=1))
        run(world, app(f"/{name}2", gpus=1))
    run(world, app("/first", gpus=2), app("/second", gpus=2))
    run(world, remove=["/a1"])
    world.wait(30)
    run(world, remove=["/b1"])
    world.wait(20)
    assert [hold.owner for hold in world.state.holds.by_node.values()] == ["/second"]
    run(world, remove=["/b2"])
    assert world.hosts("/second") == ["b"]


def test_an_eviction_that_cannot_go_ahead_does_not_close_the_node_for_ever(world):
    world.add_node("gpu", cpus=8, gpus=2)
    run(world, app("/borrower", cpus=6, labels=PREEMPTIBLE))
    run(world, app("/train", cpus=4, gpus=1))
    run(world, app("/small", cpus=1, gpus=1))
    world.wait(580)
    world.settle(rounds=15)
    assert world.alive("/small") and not world.doomed
    assert "needs a healthy replacement" in why(world, "/train")


def test_a_blocked_eviction_does_not_let_borrowers_in_only_to_evict_them_again(world):
    world.add_node("gpu", cpus=4, gpus=2)
    eager = {**PREEMPTIBLE, "PRIORITY": "1"}
    run(world, app("/stays", cpus=2, labels=PREEMPTIBLE))
    run(world, app("/goes", cpus=2, upgrade=AT_ONCE, labels=eager))
    run(world, app("/train", cpus=4, gpus=1))
    for _ in range(20):
        world.wait(100)
        world.settle(rounds=2)
    assert len(world.doomed) == 1 and not world.alive("/goes")


def test_a_task_that_cannot_fit_does_not_take_the_node_that_another_has_cleared(world):
    world.add_node("gpu", gpus=2)
    run(world, app("/service", gpus=1))
    run(world, app("/borrower", gpus=1, upgrade=AT_ONCE, labels=PREEMPTIBLE))
    run(world, app("/large", gpus=2, labels={"PRIORITY": "1"}), app("/small", gpus=1))
    assert world.alive("/small")


def test_a_survey_that_shows_an_eviction_to_be_enough_starts_it(world):
    world.add_node("gpu", cpus=4, gpus=1)
    run(world, app("/borrower", cpus=2, upgrade=AT_ONCE, labels=PREEMPTIBLE))
    world.deploy(app("/train", cpus=4, gpus=1))
    shared = Capacity(world.nodes["gpu"], Resources(4, 8192, 1024, 1), Resources(4, 256))
    world.send(events.Surveyed((shared,)))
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


def test_offers_are_asked_for_again_when_a_task_of_another_role_takes_a_gpu(world):
    world.add_node("gpu", gpus=1)
    world.deploy(app("/web", role="shop"), app("/train", gpus=1))
    world.settle()
    assert world.done(actions.Revive)[-1] == actions.Revive(frozenset({"shop"}))


def test_a_borrower_that_was_to_be_evicted_still_leaves_a_node_that_closes(world):
    world.add_node("gpu", cpus=4, gpus=1)
    run(world, app("/borrower", cpus=4, labels=PREEMPTIBLE))
    run(world, app("/train", gpus=1))
    world.downtimes["gpu"] = DRAINING
    world.settle()
    run(world, remove=["/train"])
    world.add_node("cpu")
    world.settle()
    assert world.hosts("/borrower") == ["cpu"]


def test_not_even_its_own_volumes_bring_a_task_to_a_node_that_closes(world):
    world.downtimes["a"] = DRAINING
    world.add_node("a")
    kept = reserve(world, "/a", world.nodes["a"])
    world.deploy(app(container=WITH_DATA))
    world.deliver()
    world.connected = False  # the model of Mesos knows no reservations
    lots = (
        Lot(Resources(1, 128), reservation=kept.id),
        Lot(Resources(disk=10), reservation=kept.id, volume="data"),
    )
    offer = Offer("o", world.nodes["a"], lots, "*")
    world.wait(1)
    world.send(events.Offered((offer,)))
    world.wait(2)
    assert not world.state.tasks and "maintenance" in why(world, "/a")


def test_why_does_not_advise_a_wipe_while_the_node_with_the_volumes_is_there(world):
    world.add_node("a")
    reserve(world, "/a", world.nodes["a"])
    run(world, app(container=WITH_DATA))
    assert why(world, "/a") == "waits for its volumes on a: it starts when they are offered"


def test_an_exclusive_cluster_is_counted_right_when_a_gpu_is_reused_before_the_end_is_heard():
    world = World(connect=False, exclusive=True)
    node, whole, allocator = Node("n", "n"), Resources(4, 1024, 0, 1), Allocator("*")
    world.send(events.Surveyed((Capacity(node, whole),)), events.Connected("framework"))
    world.deploy(app("/first", gpus=1), app("/second", gpus=1))
    world.send(events.Offered((allocator.offer(node, Lot(whole)),)))
    (first,) = world.state.tasks.values()
    world.send(events.Offered((allocator.freed(first),)))
    world.send(events.Status(first.id, TaskState.FAILED))
    assert world.state.nodes.capacities["n"].used == Resources(1, 128, 0, 1)

    world.crash()
    (second,) = world.state.tasks.values()
    world.send(events.Surveyed((Capacity(node, whole),)), events.Connected("framework"))
    world.send(events.Offered((allocator.offer(node, Lot(whole)),)))
    world.send(events.Status(second.id, TaskState.UNKNOWN))
    assert world.state.nodes.capacities["n"].used == Resources(1, 128, 0, 1)


def test_why_names_an_agent_that_makes_no_offers(world):
    world.inactive.add("a")
    world.add_node("a")
    run(world, app())
    assert why(world, "/a") == "1 node fits, but the node is disconnected or deactivated"


def test_more_instances_than_a_constraint_allows_mean_never(world):
    world.add_node("large", gpus=1)
    world.add_node("small")
    run(world, app(gpus=1, instances=2, constraints=(Constraint("hostname", Operator.UNIQUE),)))
    assert explain(world.state, "/a").never and "large already has 1 instance" in why(world, "/a")


def test_nodes_that_are_all_in_another_region_mean_never(world):
    world.add_node("far", region="east")
    run(world, app())
    assert explain(world.state, "/a").never and "@region" in why(world, "/a")


@pytest.mark.parametrize(
    ("labels", "cure"),
    [
        ({}, "use --gpu-scheduling-behavior headroom"),
        ({BEHAVIOR_LABEL: "restricted"}, f"use the label {BEHAVIOR_LABEL}=headroom"),
    ],
)
def test_headroom_is_the_cure_only_where_it_would_help(world, labels, cure):
    world.add_node("gpu", gpus=2)
    run(world, app(labels=labels))
    assert cure not in why(world, "/a") and "headroom would not spare" in why(world, "/a")
    run(world, app("/train", gpus=1))
    assert cure in why(world, "/a")


def test_a_preview_knows_of_unwell_cards(world):
    world.add_node("gpu", gpus=1)
    world.deliver()
    world.send(events.Inspected("gpu", Inventory((Card("GPU-1", "T4", 1),), {"GPU-1": "is lost"})))
    (foreseen,) = preview(world.state, [app(gpus=1)])
    assert not foreseen.nodes and "GPU-1 is lost" in foreseen.explanation.reason


def test_with_no_survey_a_preview_does_not_say_never():
    world = World(connect=False)
    world.send(events.Connected("framework"))
    (foreseen,) = preview(world.state, [app()])
    assert not foreseen.explanation.never and "no list of its nodes" in foreseen.explanation.reason


def test_the_refusals_of_a_node_that_has_gone_are_forgotten(world):
    world.add_node("stays")
    world.add_node("goes")
    world.deploy(app(cpus=1000))
    world.settle()
    assert set(world.state.queue["/a"].latest) == {"stays", "goes"}
    world.send(events.Surveyed((world.state.nodes.capacities["stays"],)))
    assert set(world.state.queue["/a"].latest) == {"stays"}
