"""The live count of stranded GPUs and that of a replay are one measure."""

import statistics
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from framework.model.behavior import Behavior
from framework.model.node import Capacity
from framework.model.resources import Resources
from framework.scheduling.nodes.stranding import typical_per_gpu
from framework.scheduling.reports import gpu_status
from framework.simulation.metrics import ReplayMetrics
from framework.simulation.trace import Arrival
from tests.support.world import World, app, run

SIZES = st.builds(Resources, st.integers(2, 6), st.integers(64, 70), gpus=st.integers(1, 2))


@given(st.lists(SIZES, min_size=1))
def test_the_typical_task_has_the_medians_of_those_with_the_fewest_gpus(tasks):
    fewest = min(each.gpus for each in tasks)
    small = [each for each in tasks if each.gpus == fewest]
    cpus, mem = statistics.median(e.cpus for e in small), statistics.median(e.mem for e in small)
    assert typical_per_gpu(Counter(tasks)) == Resources(cpus / fewest, mem / fewest)


def test_one_tiny_task_hides_no_stranded_gpu_from_the_dashboard_or_from_a_replay():
    world = World(app_behavior=Behavior.UNRESTRICTED)
    world.add_node("gpu", cpus=14, gpus=8)
    run(world, app("/usual", cpus=4, gpus=1, instances=2), app("/tiny", cpus=0.1, gpus=1))
    (node,) = gpu_status.take(world.state)
    tasks = list(world.state.tasks.values())
    replay = ReplayMetrics(
        [Capacity(node.capacity.node, node.capacity.total)],
        [Arrival(task.id, task.resources) for task in tasks],
    )
    for row, task in enumerate(tasks):
        replay.start(row, task.node, 0)
    replay.sample(len(tasks))
    assert [gpu.state for gpu in node.gpus].count("stranded") == 4
    assert replay.figures().gpus_stranded == 4
