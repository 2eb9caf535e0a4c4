"""What a task takes of an offer."""

from random import Random

import pytest

from framework.model.app_parts.network import Port
from framework.model.node import Node
from framework.model.offer import Offer, ResourceSlice
from framework.model.resources import Ports, Resources
from framework.scheduling.offers import matching
from framework.scheduling.refusals import Reason
from framework.scheduling.reports.explain import explain
from framework.scheduling.state.queue import Requirements
from tests.support.world import app, refusals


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
    slices = (
        ResourceSlice(Resources(cpus=2), Ports()),
        ResourceSlice(Resources(cpus=1), role="web"),
    )
    requirements = Requirements(Resources(cpus=1.5), "web", frozenset(accepted))
    fit = matching.fit(requirements, Offer("o", Node("n", "n"), slices, "web"), Random(0))
    if isinstance(taken, Reason):
        assert fit[0].reason is taken
    else:
        assert [(part.role, part.resources.cpus) for part in fit.taken] == taken


def test_an_app_that_accepts_only_foreign_roles_waits_and_says_so(world):
    world.add_node("n")
    world.deploy(app(accepted_roles=("slave_public",)))
    world.settle()
    why = explain(world.state, "/a")
    assert why.never and "slave_public" in why.reason and not world.tasks
