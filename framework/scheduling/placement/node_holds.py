"""Keeping a node for one waiting GPU task, so that a stream of small tasks cannot starve it.

A hold begins only when a GPU comes free, so a cluster where nothing ends wastes none. It lapses
if the node's other tasks stay, and lasts longer the longer the task has waited.
"""

from attrs import evolve

from framework.model.node import Capacity
from framework.scheduling.placement import backfill, room, shares
from framework.scheduling.placement.chain import Chain
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.plan import commit
from framework.scheduling.state import State
from framework.scheduling.state.node_holds import NodeHold
from framework.scheduling.state.queue import PendingTasks

LEAST_PATIENCE = 60.0  # seconds


def hold_a_vacated_node(draft: Draft, pending: PendingTasks, chain: Chain) -> None:
    """The best of the nodes where a GPU task has just ended. It may be the one already held."""
    held = draft.held_for(pending)
    if not draft.vacated or any(is_being_cleared(draft, node_id) for node_id in held):
        return
    if chain.owner_refusal() or is_withheld(draft, pending):
        return
    if not held and _its_team_holds_one(draft, pending, chain):
        return
    known = filter(None, map(draft.capacity, sorted({*held, *draft.vacated})))
    usable = (e for e in known if is_open(draft, pending, e.node.id) and chain.could_use(e))
    free = {each.node.id: _free_gpus(draft, pending, each) for each in usable}
    best = max(free, key=lambda id: (free[id], id in held), default="")
    if best in draft.vacated and free[best] > 0:
        for node_id in held:
            if node_id != best:
                draft.end_hold(node_id)
        waited = draft.now - (pending.last_used_at or pending.since)
        hold = evolve(
            hold_for(pending), guaranteed=shares.fits_guarantee(draft, pending.requirements)
        )
        draft.hold(best, hold, max(waited, LEAST_PATIENCE))


def _its_team_holds_one(draft: Draft, pending: PendingTasks, chain: Chain) -> bool:
    """A held node's free GPUs idle, and count for no team. So a team gets one node for each size.

    Otherwise a queue of one team's large tasks would have every node held, at the cost of all.
    """
    wanted, state = pending.requirements, draft.state
    teams = (team for each in (state.team_gpus.held, state.waiting_gpus) for team in each)
    if all(team == wanted.team for team in teams):
        return False
    for node_id, hold in draft.holds().items():
        other, capacity = hold.requirements, draft.capacity(node_id)
        is_alike = (other.team, other.gpus_at_once) == (wanted.team, wanted.gpus_at_once)
        is_ahead = is_alike and not hold.evicts and other.priority >= wanted.priority
        if is_ahead and capacity and chain.could_use(capacity):
            return True
    return False


def _free_gpus(draft: Draft, pending: PendingTasks, capacity: Capacity) -> int:
    """Of the task's kind."""
    leaving = backfill.fillers(draft, pending, capacity.node.id)
    left = room.gpus_left(draft, pending.requirements.gpu_profile, capacity.node, leaving)
    return min(capacity.free.gpus + room.total_of(leaving).gpus, left)


def hold_for(pending: PendingTasks, victims: tuple[str, ...] = ()) -> NodeHold:
    return NodeHold(pending.owner, pending.id, pending.requirements, victims)


def is_withheld(draft: Draft, pending: PendingTasks) -> bool:
    withheld = draft.state.holds.withheld.get(pending.requirements)
    return withheld is not None and draft.now < withheld.until


def is_being_cleared(draft: Draft, node_id: str) -> bool:
    hold = draft.hold_on(node_id)
    return hold is not None and hold.evicts


def is_open(draft: Draft, pending: PendingTasks, node_id: str) -> bool:
    """Whether it may hold the node. Not one being cleared, or that eviction would be in vain."""
    hold = draft.hold_on(node_id)
    if hold is None:
        return True
    outranks = shares.goes_before(draft, pending.requirements, hold)
    return not hold.evicts and (hold.pending_id == pending.id or outranks)


def end_those_not_cleared(draft: Draft, pending: PendingTasks) -> None:
    for node_id in draft.held_for(pending):
        if not is_being_cleared(draft, node_id):
            draft.end_hold(node_id)


def end_unneeded(state: State) -> None:
    if not state.holds.by_node:
        return
    draft = Draft(state)
    for node_id, hold in state.holds.by_node.items():
        pending = state.queue.get(hold.owner)
        is_wanted = pending and pending.takes_turns and pending.id == hold.pending_id
        is_wanted = pending and is_wanted and len(draft.held_for(pending)) <= pending.count
        wanted = hold.requirements
        is_over = room.over_quota(draft, wanted) or shares.in_the_way(draft, wanted, hold.owner)
        is_barred = is_over and not draft.victims_on(node_id)
        if is_barred or not is_wanted:
            draft.end_hold(node_id)
    commit(state, draft.plan())
