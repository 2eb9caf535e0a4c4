"""Taking in the cluster's list of its nodes."""

from collections.abc import Mapping

from framework.model.node import Capacity
from framework.scheduling.events import NodesListed
from framework.scheduling.nodes import gpu_binding
from framework.scheduling.state import State


def record(state: State, listed: NodesListed) -> None:
    """The list may predate our latest launches. If it errs, it is towards more free GPUs."""
    nodes = state.nodes
    is_first, before, quotas = not nodes.is_listed, nodes.capacities, nodes.quotas
    nodes.replace(listed.capacities, state.now)
    nodes.limit(listed.quotas, state.tasks.by_role)
    state.queue.forget_nodes(before.keys() - nodes.capacities.keys())
    if state.settings.exclusive:  # no later list will put these books right
        for task in state.tasks.values():
            nodes.allocate(task.node.id, task.resources, exclusive=True)
    if state.task_notes.preemptible and state.queue and before != nodes.capacities:
        state.offers.call_round()  # an eviction may be enough now
    has_new_limits = [(q.role, q.limits) for q in quotas] != [
        (q.role, q.limits) for q in nodes.quotas
    ]
    if has_new_limits:
        state.holds.forget_withheld()
    if is_first or has_new_limits or _shape(before) != _shape(nodes.capacities):
        gpu_binding.look_again(state)
    elif quotas != nodes.quotas or _gpu_picture(before) != _gpu_picture(nodes.capacities):
        state.offers.look_again()


def _shape(capacities: Mapping[str, Capacity]) -> dict[str, object]:
    """All that decides whether a node could ever take a task."""
    return {id: (c.node, c.total, c.ports, c.isolated) for id, c in capacities.items()}


def _gpu_picture(capacities: Mapping[str, Capacity]) -> dict[str, int]:
    return {id: c.free.gpus for id, c in capacities.items() if c.total.gpus}
