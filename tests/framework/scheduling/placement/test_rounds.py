"""Which task goes where, and what is recorded of the offers that are refused."""

import pytest

from framework.clusters.allocator import Allocator
from framework.model.app_parts.constraint import Constraint, Operator
from framework.model.app_parts.network import Port
from framework.model.node import Capacity, Node
from framework.model.offer import ResourceSlice
from framework.model.resources import Resources
from framework.model.task import TaskState
from framework.scheduling import events
from framework.scheduling.placement import rounds
from framework.scheduling.refusals import Reason
from tests.support.world import World, app, refusals, run, why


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


def test_refusals_are_recorded_up_to_a_limit_that_owners_share_in_turn():
    world = World(refusals_per_round=3)
    for name in "abc":
        world.add_node(name)
    world.deliver()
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


@pytest.mark.parametrize(
    ("labels", "host"),
    [
        ({"GPU_MODEL": "a10"}, "a10"),
        ({"GPU_MODEL": "T4 | A100"}, "a100"),
        ({"GPU_MEMORY_MIB": "24577"}, "a100"),
        ({"POOL": "serving"}, "a10"),
        ({"POOL": "none"}, "the pool none has no nodes: set the label POOL to one of serving"),
        ({"POOL": "serving", "GPU_MODEL": "A100"}, "no node has its kind of GPU. On a10, it needs"),
    ],
)
def test_labels_choose_the_pool_and_the_kind_of_gpu(world, labels, host):
    world.add_node("a10", gpus=1, pool="serving", gpu_model="NVIDIA_A10", gpu_memory_mib="24576")
    world.add_node("a100", gpus=1, gpu_model="NVIDIA_A100-SXM4-80GB", gpu_memory_mib="81920")
    run(world, app(gpus=1, instances=2, labels=labels))
    assert world.hosts() == [host] if host in world.nodes else why(world, "/a").startswith(host)


def test_an_exclusive_cluster_is_counted_right_when_a_gpu_is_reused_before_the_end_is_heard():
    world = World(connect=False, exclusive=True)
    node, whole, allocator = Node("n", "n"), Resources(4, 1024, 0, 1), Allocator("*")
    world.send(events.NodesListed((Capacity(node, whole),)), events.Connected("framework"))
    world.deploy(app("/first", gpus=1), app("/second", gpus=1))
    world.send(events.Offered((allocator.offer(node, ResourceSlice(whole)),)))
    (first,) = world.state.tasks.values()
    world.send(events.Offered((allocator.freed(first),)))
    world.send(events.Status(first.id, TaskState.FAILED))
    assert world.state.nodes.capacities["n"].used == Resources(1, 128, 0, 1)

    world.crash()
    (second,) = world.state.tasks.values()
    world.send(events.NodesListed((Capacity(node, whole),)), events.Connected("framework"))
    world.send(events.Offered((allocator.offer(node, ResourceSlice(whole)),)))
    world.send(events.Status(second.id, TaskState.UNKNOWN))
    assert world.state.nodes.capacities["n"].used == Resources(1, 128, 0, 1)


def test_the_refusals_of_a_node_that_has_gone_are_forgotten(world):
    world.add_node("stays")
    world.add_node("goes")
    world.deploy(app(cpus=1000))
    world.settle()
    assert set(world.state.queue["/a"].latest) == {"stays", "goes"}
    world.send(events.NodesListed((world.state.nodes.capacities["stays"],)))
    assert set(world.state.queue["/a"].latest) == {"stays"}


NEVER = [
    {"cpus": 99},
    {"constraints": (Constraint("rack", Operator.IS, "r2"),)},
    {"ports": (Port(31050),), "require_ports": True},
    {"labels": {"POOL": "other"}},
]


def test_apps_that_can_never_start_take_no_turn_until_the_nodes_change(world, monkeypatch):
    world.add_node("small")
    run(world, app(), *(app(f"/never-{n}", **fields) for n, fields in enumerate(NEVER)))
    turns, take_turn = [], rounds.Turn
    monkeypatch.setattr(rounds, "Turn", lambda *a: turns.append(a[1].owner) or take_turn(*a))
    world.tell(world.alive()[0].id, TaskState.KILLED)
    world.settle()
    assert set(turns) == {"/a"}
    world.add_node("large", cpus=200, ports=60, rack="r2", pool="other")
    world.settle()
    assert not world.state.queue
