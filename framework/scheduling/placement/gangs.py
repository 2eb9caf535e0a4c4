"""Holding and clearing nodes for a gang that finds no room.

A gang holds enough nodes for all of its members, or none. So it only ever waits for running tasks
to end, and never for what another gang holds. `Draft.end_hold` lets go of them together.
"""

from collections.abc import Iterable, Sequence

from attrs import evolve

from framework.model.node import Capacity
from framework.model.task import Task
from framework.scheduling.events import HoldDue, OffersDue
from framework.scheduling.placement import (
    backfill,
    eviction,
    node_holds,
    reclaim,
    room,
    shares,
    victims,
)
from framework.scheduling.placement.chain import Chain
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.filters import chain_for
from framework.scheduling.state.node_holds import TIME_TO_MOVE
from framework.scheduling.state.offer_book import FreeResources
from framework.scheduling.state.queue import PendingTasks

GIVES_WAY_FOR = 3600.0  # seconds, to teams with smaller shares

Victims = dict[str, Sequence[Task]]  # by node id, with none where there is room already


def as_one_task(pending: PendingTasks, members: int | None = None) -> PendingTasks:
    """All members or so many, for what is asked of one task, such as whether a quota allows it."""
    return evolve(pending, requirements=room.times(pending.requirements, members or pending.count))


def make_room(draft: Draft, pending: PendingTasks, chain: Chain) -> None:
    for node_id in draft.held_for(pending):
        if not ((capacity := draft.capacity(node_id)) and chain.could_use(capacity)):
            draft.end_hold(node_id)
    held = draft.held_for(pending)
    if any(draft.victims_on(node_id) for node_id in held):
        return
    were_cleared = any(node_holds.is_being_cleared(draft, node_id) for node_id in held)
    if were_cleared or room.fits_gang(draft, pending.requirements, held):
        draft.hasten(HoldDue(held[0]), draft.now + eviction.TIME_TO_LAND)
    elif node_holds.is_withheld(draft, pending):
        draft.hasten(OffersDue("evict"), draft.state.holds.withheld[pending.requirements].until)
    elif chain_for(draft, as_one_task(pending)).owner_refusal():
        for node_id in held:
            draft.end_hold(node_id)
    elif not _clear_nodes(draft, pending, chain):
        _hold_nodes(draft, pending, chain)


def _clear_nodes(draft: Draft, pending: PendingTasks, chain: Chain) -> bool:
    if not (pending.requirements.resources.gpus and draft.has_preemptible()):
        return False
    if until := eviction.paused_until(draft, pending):
        draft.hasten(OffersDue("evict"), until)
        return False
    if eviction.is_still_looking(draft, pending):
        draft.hasten(OffersDue("evict"), eviction.looks_until(draft, pending))
        return False
    for reclaims in (True, False) if reclaim.is_owed(draft, pending) else (False,):
        chosen = _victims(draft, pending, chain, reclaims=reclaims)
        if any(chosen.values()):
            _take(draft, pending, chosen, TIME_TO_MOVE, guaranteed=reclaims)
            return True
    return False


def _victims(draft: Draft, pending: PendingTasks, chain: Chain, *, reclaims: bool) -> Victims:
    """What is free comes first, and then the cheapest eviction for one more member at a time.

    Empty unless all members would start. Only victims that can go at once will do, or one node
    would be cleared while another cannot be.
    """
    nodes = {each.node.id: each for each in _usable(draft, pending, chain, draft.capacities())}
    members = {id: _members_on(draft, pending, chain, each, ()) for id, each in nodes.items()}
    chosen: Victims = {}

    def one_more(node_id: str) -> Sequence[Task]:
        together = as_one_task(pending, members[node_id] + 1)
        if reclaims:
            return victims.choose_borrowers(draft, together, chain, nodes[node_id], ()) or ()
        return victims.choose(draft, together, chain, nodes[node_id])

    def can_go(trial: Victims) -> bool:
        team, everyone = pending.requirements.team, [t for each in trial.values() for t in each]
        spares = (shares.spares_guarantees(draft, team, each, everyone) for each in trial.values())
        return all(spares) and (reclaims or not victims.awaiting_replacement(draft, everyone))

    def cost(node_id: str) -> tuple[object, ...]:
        before = draft.with_their_gangs([t for each in chosen.values() for t in each])
        more = [t for t in draft.with_their_gangs(options[node_id]) if t not in before]
        return pending.evictions.get(node_id, 0), room.total_of(more).gpus, len(more), node_id

    lending = (id for id in draft.nodes_with_preemptible() if id in nodes)
    options = {id: tasks for id in lending if (tasks := one_more(id))}
    while options and sum(members.values()) < pending.count:
        best = min(options, key=cost)
        trial = chosen | {best: options.pop(best)}
        if can_go(trial):
            chosen = trial
            members[best] = max(
                members[best] + 1, _members_on(draft, pending, chain, nodes[best], chosen[best])
            )
            if tasks := one_more(best):
                options[best] = tasks
    cleared_first = sorted(members, key=lambda id: (id not in chosen, -members[id], id))
    enough = _enough(pending, ((id, members[id]) for id in cleared_first))
    return {id: chosen.get(id, ()) for id in enough}


def _hold_nodes(draft: Draft, pending: PendingTasks, chain: Chain) -> None:
    """As for one task, only when something has just ended on one of the nodes."""
    wanted, held = pending.requirements, draft.held_for(pending)
    vacated = draft.vacated if wanted.resources.gpus else draft.state.holds.left_by_any
    if not vacated:
        return
    known = filter(None, map(draft.capacity, {*held, *vacated})) if held else draft.capacities()

    def nearness(each: Capacity) -> tuple[object, ...]:
        leaving = backfill.fillers(draft, pending, id := each.node.id)
        free = each.free.gpus + room.total_of(leaving).gpus
        return room.count(draft, wanted, each, leaving), free, id in held, id in vacated, id

    nodes = sorted(_usable(draft, pending, chain, known), key=nearness, reverse=True)
    counts = ((each.node.id, members_in_time(draft, pending, chain, each)) for each in nodes)
    enough = _enough(pending, counts)
    if not vacated.isdisjoint(enough):
        patience = max(draft.now - pending.since, node_holds.LEAST_PATIENCE)
        guaranteed = shares.fits_guarantee(draft, wanted)
        _take(draft, pending, dict.fromkeys(enough, ()), patience, guaranteed=guaranteed)


def members_in_time(draft: Draft, pending: PendingTasks, chain: Chain, capacity: Capacity) -> int:
    """How many the node could take, once all but the services that stay have gone."""

    def stays(task: Task) -> bool:
        is_lent = task in draft.preemptible_on(capacity.node.id) and task.counts
        if is_lent and pending.requirements.resources.gpus:
            can_go = not victims.awaiting_replacement(draft, [task])
            if can_go and victims.may_evict(draft, pending, task):
                return False
        return task.counts and not task.moving and task.owner not in draft.state.work

    leaving = [task for task in draft.tasks_on(capacity.node.id) if not stays(task)]
    return _members_on(draft, pending, chain, capacity, leaving)


def _members_on(
    draft: Draft, pending: PendingTasks, chain: Chain, capacity: Capacity, gone: Sequence[Task]
) -> int:
    count = room.count(draft, pending.requirements, capacity, gone)
    if not count:
        return 0
    free = FreeResources.on(capacity.using(capacity.used - room.total_of(gone)))
    return 0 if chain.would_refuse(capacity.node, free) else count


def _usable(
    draft: Draft, pending: PendingTasks, chain: Chain, nodes: Iterable[Capacity]
) -> list[Capacity]:
    return [e for e in nodes if _may_hold(draft, pending, e.node.id) and chain.could_use(e)]


def _may_hold(draft: Draft, pending: PendingTasks, node_id: str) -> bool:
    """Also a node that is held for a later arrival. Those could take turns to starve a gang."""
    hold = draft.hold_on(node_id)
    if hold is None or hold.pending_id == pending.id or node_holds.is_open(draft, pending, node_id):
        return True
    holder = draft.waiting(hold.owner)
    is_equal = hold.requirements.priority == pending.requirements.priority
    return bool(holder and is_equal and not hold.evicts and pending.ticket < holder.ticket)


def _enough(pending: PendingTasks, counts: Iterable[tuple[str, int]]) -> list[str]:
    """The first nodes that have room for all members between them. Empty if they have not."""
    node_ids, missing = [], pending.count
    for node_id, count in counts:
        node_ids += [node_id] if count else []
        if (missing := missing - count) <= 0:
            return node_ids
    return []


def _take(
    draft: Draft, pending: PendingTasks, chosen: Victims, seconds: float, *, guaranteed: bool
) -> None:
    firm_at = _firm_at(draft, pending)
    if set(draft.held_for(pending)) - set(chosen):
        draft.end_hold(draft.held_for(pending)[0])
    evicts = any(chosen.values())
    for node_id, tasks in chosen.items():
        hold = node_holds.hold_for(pending, tuple(task.id for task in tasks))
        hold = evolve(hold, evicts_elsewhere=evicts, guaranteed=guaranteed, firm_at=firm_at)
        (draft.evict if tasks else draft.hold)(node_id, hold, seconds)


def _firm_at(draft: Draft, pending: PendingTasks) -> float | None:
    """A team's services may keep its share above another's for ever.

    The time counts only while it runs no gang, so that a queue of gangs leaves others their turn.
    """
    state = draft.state
    own = state.team_gpus.task_ids.get(pending.requirements.team, ())
    if any(state.tasks[id].rank is not None for id in own):
        return None
    holds = filter(None, map(draft.hold_on, draft.held_for(pending)))
    return next((each.firm_at for each in holds), None) or draft.now + GIVES_WAY_FOR
