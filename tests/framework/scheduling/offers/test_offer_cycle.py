"""When offers are asked for, held and handed back."""

from framework.model.node import Capacity
from framework.model.resources import Resources
from framework.model.task import TaskState
from framework.scheduling import actions, events
from tests.support.world import app


def test_offers_are_asked_for_again_when_another_framework_takes_the_last_gpu(world):
    world.add_node("gpu", gpus=1)
    world.deploy(app())
    world.settle()
    world.log.clear()
    taken = Capacity(world.nodes["gpu"], Resources(8, 8192, 0, 1), Resources(gpus=1))
    world.send(events.NodesListed((taken,)))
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


def test_offers_are_held_for_a_second_at_most_and_not_at_all_when_nothing_waits(world):
    world.add_node("here")
    world.add_node("with-another-framework")
    world.deliver()
    world.deploy(app())
    world.allocate(order=lambda _: ["here"])
    world.deliver()
    assert world.offers and not world.tasks
    world.wait(1)
    assert world.hosts() == ["here"]
    world.suppressed = False
    world.allocate(order=lambda _: ["here"])
    world.deliver()
    assert not world.offers


def test_offers_are_asked_for_again_when_a_task_of_another_role_takes_a_gpu(world):
    world.add_node("gpu", gpus=1)
    world.deploy(app("/web", role="shop"), app("/train", gpus=1))
    world.settle()
    assert world.done(actions.Revive)[-1] == actions.Revive(frozenset({"shop"}))


def test_a_node_that_did_not_answer_is_not_waited_for_again(world):
    for name in ("answers", "silent"):
        world.add_node(name)
    world.deliver()
    world.inactive.add("silent")  # as when its offers go to another framework: the list is old
    for id, is_at_once in (("/first", False), ("/second", True)):
        world.wait(1)
        world.deploy(app(id))
        world.allocate()
        world.deliver()
        assert bool(world.alive(id)) == is_at_once
        world.wait(1)
