"""Keeping a node for one waiting GPU task, so that a stream of small tasks cannot starve it.

A claim begins only when a GPU comes free, so a cluster where nothing ends wastes none. It lapses
if the node's other tasks stay, and lasts longer the longer the task has waited.
"""

from collections.abc import Hashable

from attrs import evolve

from framework.model.node import Capacity
from framework.model.task import Move
from framework.scheduling.events import ClaimDue
from framework.scheduling.offers import matching
from framework.scheduling.placement.filters import Rules
from framework.scheduling.state import Claim, State
from framework.scheduling.state.queue import Demand

LEAST_PATIENCE = 60.0  # seconds


def stake(state: State, demand: Demand) -> None:
    """Claim the best of the nodes where a GPU task has just ended, or renew the claim on it."""
    if not state.vacated or not state.capacities:
        return
    held = [state.claims[node_id] for node_id in demand.claimed]
    if any(claim.evicts for claim in held):
        return
    nodes = [
        capacity
        for id in sorted({*demand.claimed, *state.vacated})
        if (capacity := state.capacities.get(id)) and _could_serve(state, demand, capacity)
    ]
    rules = Rules(state, demand) if nodes else None
    nodes = [each for each in nodes if rules and rules.could_use(each)]
    best = max(
        nodes, key=lambda each: (each.free.gpus, each.node.id in demand.claimed), default=None
    )
    if best and best.node.id in state.vacated:
        for node_id in demand.claimed - {best.node.id}:
            drop(state, node_id)
        waited = state.now - (demand.last_used_at or demand.since)
        make(state, demand, best.node.id, max(waited, LEAST_PATIENCE))


def _could_serve(state: State, demand: Demand, capacity: Capacity) -> bool:
    claim = state.claims.get(capacity.node.id)
    return (
        is_open(state, demand, capacity.node.id)
        and not (claim and claim.evicts)  # or that eviction would have been in vain
        and capacity.free.gpus > 0
        and matching.is_enough(capacity.total, demand.ask.resources)
    )


def is_open(state: State, demand: Demand, node_id: str) -> bool:
    claim = state.claims.get(node_id)
    return claim is None or node_id in demand.claimed or demand.ask.priority > claim.ask.priority


def holders(state: State) -> dict[Hashable, list[Demand]]:
    """The demands that have a claim, by line and in its order."""
    lines: dict[Hashable, list[Demand]] = {}
    demands = map(state.queue.get, {claim.owner for claim in state.claims.values()})
    for demand in sorted(filter(None, demands), key=lambda each: each.ticket):
        lines.setdefault(demand.line, []).append(demand)
    return lines


def make(
    state: State, demand: Demand, node_id: str, seconds: float, *, evicts: bool = False
) -> None:
    if node_id in state.claims and node_id not in demand.claimed:
        drop(state, node_id)
    state.claims[node_id] = Claim(demand.owner, demand.ask, evicts)
    demand.claimed.add(node_id)
    state.timers.set(ClaimDue(node_id), state.now + seconds)


def drop(state: State, node_id: str) -> None:
    """Tasks that were to make room, and have not been killed yet, may stay after all."""
    claim = state.claims.pop(node_id)
    if demand := state.queue.get(claim.owner):
        demand.claimed.discard(node_id)
    state.timers.cancel(ClaimDue(node_id))
    state.market.look_again = True
    for task in map(state.tasks.__getitem__, state.lent.get(node_id, ())):
        if task.moving is Move.EVICTED and task.killed_at is None:
            state.tasks[task.id] = evolve(task, moving=None)
            state.review(task.owner)


def drop_unneeded(state: State) -> None:
    for node_id, claim in list(state.claims.items()):
        demand = state.queue.get(claim.owner)
        is_wanted = demand and demand.asking and node_id in demand.claimed
        if not (demand and is_wanted and len(demand.claimed) <= demand.count):
            drop(state, node_id)
