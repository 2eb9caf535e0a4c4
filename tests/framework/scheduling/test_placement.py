"""Which task goes where, and what is recorded of the offers that are refused."""

from random import Random

import pytest

from framework.model.app import BEHAVIOR_LABEL, Behavior
from framework.model.app_parts.constraint import Constraint, Operator
from framework.model.app_parts.network import Port
from framework.model.node import Capacity, Node
from framework.model.offer import Lot, Offer
from framework.model.resources import Ports, Resources
from framework.model.task import TaskState
from framework.scheduling import actions, events
from framework.scheduling.offers import matching
from framework.scheduling.refusals import Reason
from framework.scheduling.reports.explain import explain
from framework.scheduling.state.queue import Requirements
from tests.support.world import World, app


def refusals(world, node, owner="/a"):
    latest = world.state.queue[owner].latest[node]
    return [(each.reason, each.wanted, each.offered) for each in latest.refusals]


@pytest.mark.parametrize(
    ("behavior", "label", "hosts"),
    [
        ("restricted", None, []),
        ("unrestricted", None, ["gpu"]),
        ("restricted", "unrestricted", ["gpu"]),
        ("unrestricted", "restricted", []),
    ],
)
def test_a_cpu_task_and_a_node_with_a_free_gpu(behavior, label, hosts):
    world = World(app_behavior=Behavior(behavior))
    world.add_node("gpu", gpus=2)
    world.deploy(app(labels={BEHAVIOR_LABEL: label} if label else {}))
    world.settle()
    assert world.hosts() == hosts
    if not hosts:
        assert refusals(world, "gpu") == [(Reason.SCARCE, 0, 2)]
        assert "1 node fits, but is kept for GPU work" in str(explain(world.state, "/a"))


def test_a_node_whose_gpus_are_all_busy_takes_cpu_tasks(world):
    world.add_node("gpu", gpus=2)
    world.deploy(app("/a"))
    world.settle()
    world.deploy(app("/train", gpus=1, instances=2))
    world.settle()
    assert world.hosts("/a") == ["gpu"]


def test_an_offer_without_the_nodes_free_gpu_does_not_fool_the_rule(world):
    world.add_node("gpu", gpus=1)
    world.deploy(app())
    world.allocate(only=("cpus", "mem"))
    world.deliver()
    world.wait(2)
    assert refusals(world, "gpu") == [(Reason.SCARCE, 0, 1)]


def test_offers_are_asked_for_again_when_another_framework_takes_the_last_gpu(world):
    world.add_node("gpu", gpus=1)
    world.deploy(app())
    world.settle()
    world.log.clear()
    taken = Capacity(world.nodes["gpu"], Resources(8, 8192, 0, 1), Resources(gpus=1))
    world.send(events.Surveyed((taken,)))
    assert world.log == [actions.Revive(frozenset("*"))]


def test_offers_of_one_node_are_merged(world):
    world.add_node("gpu", gpus=1)
    world.deliver()
    world.deploy(app(gpus=1))
    world.allocate(only=("cpus", "mem"))
    world.allocate()
    world.send(*world.in_flight)
    (accept,) = world.done(actions.Accept)
    assert len(accept.offer_ids) == 2 and world.hosts() == ["gpu"]


@pytest.mark.parametrize("order", [sorted, lambda names: sorted(names, reverse=True)])
def test_cpu_nodes_come_first_and_gpus_are_packed_in_any_order_of_offers(order):
    world = World(app_behavior=Behavior.UNRESTRICTED)
    for name, gpus in (("a-eight", 8), ("b-cpu", 0), ("c-two", 2)):
        world.add_node(name, gpus=gpus)
    world.deploy(app("/cpu", instances=3), app("/gpu", gpus=1, instances=2))
    world.allocate(order=order)
    world.deliver()
    world.wait(1)
    assert world.hosts("/cpu") == ["b-cpu"] * 3
    assert world.hosts("/gpu") == ["c-two"] * 2


def test_every_shortage_is_recorded_with_its_amounts(world):
    world.add_node("small", cpus=1, mem=100)
    world.deploy(app(cpus=1.5, mem=256, disk=2000, gpus=4))
    world.settle()
    assert refusals(world, "small") == [
        (Reason.CPUS, 1.5, 1),
        (Reason.MEM, 256, 100),
        (Reason.DISK, 2000, 1024),
        (Reason.GPUS, 4, 0),
    ]
    assert world.state.queue["/a"].refused == {Reason.CPUS: 1}


def test_tenths_of_a_cpu_fill_a_node_exactly(world):
    world.add_node("n", cpus=3)
    world.deploy(app(cpus=0.1, mem=1, instances=31))
    world.settle()
    assert len(world.alive()) == 30


def test_a_required_port_is_given_once_on_each_node(world):
    world.add_node("n")
    world.deploy(app(ports=(Port(31005), Port()), require_ports=True, instances=2))
    world.settle()
    (task,) = world.alive()
    assert task.ports[0] == 31005 and task.ports[1] in {*range(31000, 31010)} - {31005}
    assert refusals(world, "n") == [(Reason.PORTS, 1, 0)]


@pytest.mark.parametrize(
    ("accepted", "taken"),
    [
        ({"web", "*"}, [("web", 1), ("*", 0.5)]),
        ({"*"}, [("*", 1.5)]),
        ({"web"}, Reason.CPUS),
        (set(), Reason.ROLE),
    ],
)
def test_reserved_resources_are_used_first_and_only_if_accepted(accepted, taken):
    lots = (Lot(Resources(cpus=2), Ports()), Lot(Resources(cpus=1), role="web"))
    requirements = Requirements(Resources(cpus=1.5), "web", frozenset(accepted))
    fit = matching.fit(requirements, Offer("o", Node("n", "n"), lots, "web"), Random(0))
    if isinstance(taken, Reason):
        assert fit[0].reason is taken
    else:
        assert [(lot.role, lot.resources.cpus) for lot in fit.taken] == taken


def test_an_app_that_accepts_only_foreign_roles_waits_and_says_so(world):
    world.add_node("n")
    world.deploy(app(accepted_roles=("slave_public",)))
    world.settle()
    why = explain(world.state, "/a")
    assert why.never and "slave_public" in why.reason and not world.tasks


def test_group_by_spreads_over_racks(world):
    for name, rack in (("a1", "a"), ("a2", "a"), ("b1", "b")):
        world.add_node(name, rack=rack)
    world.deploy(app(instances=6, constraints=(Constraint("rack", Operator.GROUP_BY, "2"),)))
    world.settle()
    assert sorted(host[0] for host in world.hosts()) == list("aaabbb")


def test_a_remote_region_takes_only_apps_that_name_one(world):
    world.add_node("far", region="east")
    world.deploy(app("/a"), app("/b", constraints=(Constraint("@region", Operator.IS, "east"),)))
    world.settle()
    assert (world.hosts("/a"), world.hosts("/b")) == ([], ["far"])


def test_offers_are_suppressed_while_nothing_waits_or_only_a_backoff_does(world):
    world.add_node("n")
    assert world.suppressed
    world.deploy(app())
    assert not world.suppressed
    world.settle()
    assert world.suppressed
    world.tell(world.alive()[0].id, TaskState.FAILED)
    assert world.suppressed
    world.wait(1)
    assert not world.suppressed


def test_an_apps_own_role_is_added_to_the_frameworks(world):
    world.deploy(app("/shop/web", role="shop"))
    world.wait(1)
    assert world.done(actions.HoldRoles) == [actions.HoldRoles(frozenset({"*", "shop"}))]
    assert world.done(actions.Revive) == [actions.Revive(frozenset({"shop"}))]


def test_not_now_is_told_from_never(world):
    world.add_node("gpu-7", gpus=4)
    world.deploy(app("/holder", gpus=2))
    world.settle()
    world.deploy(app("/later", gpus=4), app("/never", gpus=8))
    world.settle()
    later, never = explain(world.state, "/later"), explain(world.state, "/never")
    assert (later.reason, later.never) == (
        "needs 4 GPUs on one node; the most free is 2, on gpu-7",
        False,
    )
    assert (never.reason, never.never) == (
        "needs 8 GPUs on one node; the most that any has is 4, on gpu-7",
        True,
    )
