"""Taking in the cluster's list of its nodes."""

from collections.abc import Mapping

from framework.model.node import Capacity
from framework.scheduling.state import State


def record(state: State, capacities: tuple[Capacity, ...]) -> None:
    """The list may predate our latest launches. If it errs, it is towards more free GPUs."""
    nodes = state.nodes
    is_first, before = not nodes.is_listed, nodes.capacities
    nodes.replace(capacities)
    state.queue.forget_nodes(before.keys() - nodes.capacities.keys())
    if state.settings.exclusive:  # no later list will put these books right
        for task in state.tasks.values():
            nodes.allocate(task.node.id, task.resources, exclusive=True)
    if state.task_notes.preemptible and state.queue and before != nodes.capacities:
        state.offers.call_round()  # an eviction may be enough now
    if is_first or _gpu_picture(before) != _gpu_picture(nodes.capacities):
        state.offers.look_again()
        for owner in state.queue:
            state.reconcile_soon(owner)  # it may fall back to the CPU now, or no longer


def _gpu_picture(capacities: Mapping[str, Capacity]) -> dict[str, tuple[int, bool]]:
    return {id: (c.free.gpus, c.isolated) for id, c in capacities.items() if c.total.gpus}
