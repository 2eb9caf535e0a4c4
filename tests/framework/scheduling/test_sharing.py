"""Headroom, the choice among offers, priorities, node holds, evictions and maintenance."""

import math
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from framework.model.app import Behavior
from framework.model.app_parts.network import Port
from framework.model.job import Job
from framework.model.node import Node
from framework.model.resources import NOTHING, Resources
from framework.model.task import Task, TaskState
from framework.scheduling import actions, events
from framework.scheduling.placement.eviction import fewest
from framework.scheduling.reports.dry_run import preview
from framework.scheduling.reports.explain import explain
from tests.support.world import AT_ONCE, PREEMPTIBLE, World, app, run, why


def test_headroom_keeps_even_shares_until_it_has_seen_gpu_tasks_and_then_what_they_need():
    world = World(app_behavior=Behavior.HEADROOM)
    world.add_node("gpu", cpus=16, mem=65536, gpus=4)
    run(world, app("/cpu", instances=20))
    assert not world.tasks and "0 can be spared after 4 for each free GPU" in why(world, "/cpu")
    run(world, app("/gpu", cpus=2.5, gpus=1))
    assert len(world.alive("/cpu")) == 6
    run(world, app("/gpu", cpus=2.5, gpus=1, instances=4))
    assert len(world.alive("/gpu")) == 4


def test_headroom_learns_from_a_task_that_only_waits_and_after_a_restart_from_those_that_run():
    world = World(app_behavior=Behavior.HEADROOM)
    world.add_node("gpu", cpus=16, gpus=2)
    run(world, app("/waits", cpus=12, gpus=4), app("/cpu", cpus=1, instances=20))
    assert len(world.alive("/cpu")) == 10
    run(world, app("/runs", cpus=1, gpus=1), remove=["/waits", "/cpu"])
    world.crash()
    assert world.state.gpu_demand.reserve == Resources(1, 128)


def test_a_given_reserve_replaces_the_learned_one():
    world = World(app_behavior=Behavior.HEADROOM, reserve=Resources(cpus=1, mem=3000))
    world.add_node("gpu", cpus=16, mem=8000, gpus=2)
    run(world, app("/cpu", mem=1000, instances=9))
    assert len(world.tasks) == 2


def test_a_cpu_heavy_gpu_task_avoids_the_node_whose_other_gpu_it_would_strand(world):
    world.add_node("small", cpus=16, gpus=2)
    world.add_node("large", cpus=64, gpus=4)
    run(world, app("/usual", cpus=4, gpus=1, instances=9, labels={"POOL": "elsewhere"}))
    run(world, app("/heavy", cpus=15, gpus=1))
    assert world.hosts("/heavy") == ["large"]


def test_small_tasks_leave_a_whole_node_for_a_large_one(world):
    for name in "abc":
        world.add_node(name, gpus=4)
    for number in range(8):
        run(world, app(f"/small-{number}", gpus=1))
    run(world, app("/large", gpus=4))
    assert len(world.alive("/large")) == 1


NODES = [("a", 8, 0), ("b", 8, 0), ("c", 16, 2), ("d", 16, 2), ("e", 32, 8), ("f", 6, 1)]


def placements_when_offers_come_singly(order):
    world = World(app_behavior=Behavior.UNRESTRICTED)
    for name, cpus, gpus in NODES:
        world.add_node(name, cpus=cpus, gpus=gpus)
    world.deliver()
    world.deploy(app("/cpu", cpus=3, instances=7), app("/gpu", cpus=2, gpus=1, instances=4))
    for name in order:
        world.allocate(order=lambda _, name=name: [name])
        world.deliver()
        world.wait(0.1)
    return world.hosts("/cpu"), world.hosts("/gpu")


@settings(max_examples=30)
@given(st.permutations("abcdef"))
def test_the_order_of_offers_does_not_matter(order):
    cpu, gpu = placements_when_offers_come_singly(order)
    assert (cpu, gpu) == placements_when_offers_come_singly("abcdef")
    assert len(cpu) == 7 and Counter(cpu)["a"] == Counter(cpu)["b"] == 2 and "e" not in gpu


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


def test_a_node_without_the_port_is_passed_over_for_one_that_ranks_lower(world):
    for number in range(6):
        world.add_node(f"n{number}", cpus=2 + number, ports=9 if number == 5 else 2)
    run(world, app(ports=(Port(31008),), require_ports=True))
    assert world.hosts() == ["n5"]


def test_refusals_are_recorded_up_to_a_limit_that_owners_share_in_turn():
    world = World(refusals_per_round=3)
    for name in "abc":
        world.add_node(name)
    run(world, app("/x", cpus=50), app("/y", cpus=60))
    assert sorted(len(each.latest) for each in world.state.queue.values()) == [0, 3]
    world.wait(121)
    world.settle()
    assert [len(each.latest) for each in world.state.queue.values()] == [3, 3]


def test_a_higher_priority_goes_first_even_if_it_came_later(world):
    world.add_node("gpu", gpus=1)
    run(world, app("/holder", gpus=1))
    run(world, app("/low", gpus=1))
    run(world, app("/high", gpus=1, labels={"PRIORITY": "1"}))
    run(world, remove=["/holder"])
    assert [task.owner for task in world.state.tasks.values()] == ["/high"]


@pytest.mark.parametrize("seconds_between_ends", [1, 500])
def test_a_stream_of_small_tasks_does_not_starve_a_large_one(world, seconds_between_ends):
    world.add_node("gpu", gpus=4)
    world.send(events.SetJob(Job("small", app("/small", gpus=1))), *[events.StartRun("small")] * 4)
    world.settle()
    run(world, app("/large", gpus=4))
    for _ in range(8):
        if small := [id for id in world.tasks if id.startswith("small")]:
            world.tell(small[0], TaskState.FINISHED)
        world.send(events.StartRun("small"))
        world.wait(seconds_between_ends)
        world.settle()
    assert len(world.alive("/large")) == 1


def test_a_node_is_not_kept_for_long_if_its_other_tasks_stay(world):
    world.add_node("gpu", gpus=4)
    run(world, app("/service", gpus=2), app("/brief", gpus=1))
    run(world, app("/large", gpus=4))
    run(world, app("/early", gpus=1))
    assert world.alive("/early"), "nothing has ended, so nothing is kept"
    run(world, app("/late", gpus=1), remove=["/brief"])
    assert "kept for /large" in why(world, "/late") and "gpu is kept for it" in why(world, "/large")
    world.wait(60)
    world.settle()
    assert world.alive("/late")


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


def test_a_gpu_task_that_keeps_crashing_does_not_evict_in_a_loop(world, borrowed):
    borrowed(upgrade=AT_ONCE)
    world.deploy(app("/train", cpus=2, gpus=1))
    for _ in range(600):
        world.settle(rounds=1)
        for task in world.alive("/train"):
            world.tell(task.id, TaskState.FAILED)
    crashes = sum(each.task.owner == "/train" for each in world.launched)
    assert crashes > 20 and len(world.doomed) <= 7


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


AMOUNTS = st.builds(Resources, st.integers(0, 8), st.integers(0, 8), st.just(0), st.integers(0, 2))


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


def test_tasks_leave_a_node_five_minutes_before_its_downtime_and_none_arrives(world):
    world.add_node("a")
    run(world, app(instances=2))
    world.add_node("b", cpus=99)
    world.downtimes["a"] = ((world.now + 400, world.now + 1000),)
    world.settle(rounds=90)
    assert world.hosts() == ["a", "a"]
    world.settle(rounds=20, start=False)
    assert not world.doomed
    run(world, app("/new"))
    assert world.hosts() + world.hosts("/new") == ["b"] * 3
    world.wait(900)
    run(world, app("/after"))
    assert world.hosts("/after") == ["a"]


def test_why_names_maintenance(world):
    world.downtimes["a"] = ((0, math.inf),)
    world.add_node("a")
    run(world, app())
    assert why(world, "/a") == "1 node fits, but the node is about to go down for maintenance"


@pytest.mark.parametrize(
    ("labels", "host"),
    [
        ({"GPU_MODEL": "a10"}, "a10"),
        ({"GPU_MODEL": "T4 | A100"}, "a100"),
        ({"GPU_MEMORY_MIB": "24577"}, "a100"),
        ({"POOL": "serving"}, "a10"),
        ({"POOL": "none"}, "the pool none has no nodes: add a node to it, or name one of serving"),
        ({"POOL": "serving", "GPU_MODEL": "A100"}, "no node has its kind of GPU. On a10, it needs"),
    ],
)
def test_labels_choose_the_pool_and_the_kind_of_gpu(world, labels, host):
    world.add_node("a10", gpus=1, pool="serving", gpu_model="NVIDIA_A10", gpu_memory_mib="24576")
    world.add_node("a100", gpus=1, gpu_model="NVIDIA_A100-SXM4-80GB", gpu_memory_mib="81920")
    run(world, app(gpus=1, instances=2, labels=labels))
    assert world.hosts() == [host] if host in world.nodes else why(world, "/a").startswith(host)


def test_a_preview_says_what_then_happens_and_changes_nothing(world):
    for name, cpus, gpus in NODES:
        world.add_node(name, cpus=cpus, gpus=gpus)
    run(world, app("/old", cpus=2, gpus=1, instances=3))
    apps = [app("/cpu", cpus=5, instances=9), app("/gpu", cpus=3, gpus=2, instances=2)]
    before = (
        dict(world.stored),
        dict(world.state.nodes.capacities),
        world.state.gpu_demand.reserve,
    )
    cpu, gpu = preview(world.state, apps)
    world.send()
    assert (world.stored, world.state.nodes.capacities, world.state.gpu_demand.reserve) == before
    run(world, *apps)
    for foreseen in (cpu, gpu):
        assert sorted(node.hostname for node in foreseen.nodes) == world.hosts(foreseen.app_id)
    assert cpu.waiting == world.state.queue["/cpu"].count
    assert cpu.explanation == explain(world.state, "/cpu")
