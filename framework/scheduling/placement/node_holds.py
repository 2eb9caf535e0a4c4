"""Keeping a node for one waiting GPU task, so that a stream of small tasks cannot starve it.

A claim begins only when a GPU comes free, so a cluster where nothing ends wastes none. It lapses
if the node's other tasks stay, and lasts longer the longer the task has waited.
"""

from collections.abc import Hashable

from attrs import evolve

from framework.model.node import Capacity
from framework.model.task import Move
from framework.scheduling.events import HoldDue
from framework.scheduling.offers import matching
from framework.scheduling.placement.filters import Rules
from framework.scheduling.state import NodeHold, State
from framework.scheduling.state.queue import PendingTasks

LEAST_PATIENCE = 60.0  # seconds


def stake(state: State, pending: PendingTasks) -> None:
    """Claim the best of the nodes where a GPU task has just ended, or renew the claim on it."""
    if not state.vacated or not state.capacities:
        return
    held = [state.holds[node_id] for node_id in pending.claimed]
    if any(claim.evicts for claim in held):
        return
    nodes = [
        capacity
        for id in sorted({*pending.claimed, *state.vacated})
        if (capacity := state.capacities.get(id)) and _could_serve(state, pending, capacity)
    ]
    rules = Rules(state, pending) if nodes else None
    nodes = [each for each in nodes if rules and rules.could_use(each)]
    best = max(
        nodes, key=lambda each: (each.free.gpus, each.node.id in pending.claimed), default=None
    )
    if best and best.node.id in state.vacated:
        for node_id in pending.claimed - {best.node.id}:
            drop(state, node_id)
        waited = state.now - (pending.last_used_at or pending.since)
        make(state, pending, best.node.id, max(waited, LEAST_PATIENCE))


def _could_serve(state: State, pending: PendingTasks, capacity: Capacity) -> bool:
    claim = state.holds.get(capacity.node.id)
    return (
        is_open(state, pending, capacity.node.id)
        and not (claim and claim.evicts)  # or that eviction would have been in vain
        and capacity.free.gpus > 0
        and matching.is_enough(capacity.total, pending.requirements.resources)
    )


def is_open(state: State, pending: PendingTasks, node_id: str) -> bool:
    claim = state.holds.get(node_id)
    return (
        claim is None
        or node_id in pending.claimed
        or pending.requirements.priority > claim.requirements.priority
    )


def holders(state: State) -> dict[Hashable, list[PendingTasks]]:
    """The demands that have a claim, by line and in its order."""
    lines: dict[Hashable, list[PendingTasks]] = {}
    waiting = map(state.queue.get, {claim.owner for claim in state.holds.values()})
    for pending in sorted(filter(None, waiting), key=lambda each: each.ticket):
        lines.setdefault(pending.line, []).append(pending)
    return lines


def make(
    state: State, pending: PendingTasks, node_id: str, seconds: float, *, evicts: bool = False
) -> None:
    if node_id in state.holds and node_id not in pending.claimed:
        drop(state, node_id)
    state.holds[node_id] = NodeHold(pending.owner, pending.requirements, evicts)
    pending.claimed.add(node_id)
    state.timers.set(HoldDue(node_id), state.now + seconds)


def drop(state: State, node_id: str) -> None:
    """Tasks that were to make room, and have not been killed yet, may stay after all."""
    claim = state.holds.pop(node_id)
    if pending := state.queue.get(claim.owner):
        pending.claimed.discard(node_id)
    state.timers.cancel(HoldDue(node_id))
    state.market.look_again = True
    for task in map(state.tasks.__getitem__, state.lent.get(node_id, ())):
        if task.moving is Move.EVICTED and task.killed_at is None:
            state.tasks[task.id] = evolve(task, moving=None)
            state.reconcile_soon(task.owner)


def drop_unneeded(state: State) -> None:
    for node_id, claim in list(state.holds.items()):
        pending = state.queue.get(claim.owner)
        is_wanted = pending and pending.asking and node_id in pending.claimed
        if not (pending and is_wanted and len(pending.claimed) <= pending.count):
            drop(state, node_id)
