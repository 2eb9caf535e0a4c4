"""Where an app's tasks would go."""

from executor.protocol.gpus import Card, Inventory
from framework.scheduling import events
from framework.scheduling.reports.dry_run import preview
from tests.support.world import MIXED_NODES, World, app, run, why


def test_a_preview_says_what_then_happens_and_changes_nothing(world):
    for name, cpus, gpus in MIXED_NODES:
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
    assert why(world, "/cpu") == f"{cpu.explanation} (a change to the app needs --force)"


def test_a_preview_knows_of_unwell_cards(world):
    world.add_node("gpu", gpus=1)
    world.deliver()
    world.send(events.Inspected("gpu", Inventory((Card("GPU-1", "T4", 1),), {"GPU-1": "is lost"})))
    (foreseen,) = preview(world.state, [app(gpus=1)])
    assert not foreseen.nodes and "GPU-1 is lost" in foreseen.explanation.reason


def test_with_no_list_of_nodes_a_preview_does_not_say_never():
    world = World(connect=False)
    world.send(events.Connected("framework"))
    (foreseen,) = preview(world.state, [app()])
    assert not foreseen.explanation.never and "no list of its nodes" in foreseen.explanation.reason
