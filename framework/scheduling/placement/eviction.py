"""Taking back what preemptible tasks have borrowed, when a GPU task finds no room.

A node is cleared by a whole plan: the task is sure to start there, and its victims go all or none.

There can be no loop: only GPU tasks evict, a preemptible one evicts only those below it, the node
is held until the GPU task is on it, the evicted stay away for longer each time, and room is not
made again if the cluster did not offer it, or if the tasks that got it keep failing.
"""

import math
from collections.abc import Collection, Iterable, Iterator

from attrs import evolve, frozen

from framework.model.app_parts.constraint import Operator
from framework.model.node import Capacity
from framework.model.task import Move, Task
from framework.model.teams import team_of
from framework.scheduling.events import HoldDue, OffersDue
from framework.scheduling.placement import (
    backfill,
    idle,
    node_holds,
    reclaim,
    room,
    shares,
    victims,
)
from framework.scheduling.placement.chain import Chain
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.filters import chain_for, has_lost_right_to_evict
from framework.scheduling.placement.plan import commit
from framework.scheduling.state import State
from framework.scheduling.state.node_holds import TIME_TO_MOVE, NodeHold
from framework.scheduling.state.offer_book import FreeResources
from framework.scheduling.state.queue import PendingTasks
from framework.scheduling.tasks import kills, lifecycle
from framework.scheduling.workloads.kinds import in_force

SPREADING = (Operator.UNIQUE, Operator.MAX_PER, Operator.GROUP_BY, Operator.CLUSTER)
TIME_TO_LOOK = 2.0  # seconds; half of it for a team with a guarantee
TIME_TO_LAND = 10.0  # from the last victim's end, for its resources to be offered


@frozen(order=True)
class Option:
    """Lower is better."""

    tried: int
    waits_for_replacements: bool
    cost: victims.Cost
    node_id: str


def make_room(draft: Draft, pending: PendingTasks, chain: Chain) -> None:
    for node_id in draft.held_for(pending):
        if _awaits_only_an_offer(draft, node_id):
            draft.hasten(HoldDue(node_id), draft.now + TIME_TO_LAND)
    # Where one task lands decides where the next may, so such apps clear one node at a time.
    spreads = any(each.operator in SPREADING for each in pending.release.app.constraints)
    claims = (hold for _, hold in draft.clearing(pending.requirements.team))
    missing = (1 if spreads else pending.count) - sum(e.pending_id == pending.id for e in claims)
    if not draft.has_preemptible() or missing <= 0 or chain.evicts_in_vain():
        return
    if node_holds.is_withheld(draft, pending):
        draft.hasten(OffersDue("evict"), draft.state.holds.withheld[pending.requirements].until)
        return
    if until := paused_until(draft, pending):
        draft.hasten(OffersDue("evict"), until)
        return
    if is_still_looking(draft, pending):
        draft.hasten(OffersDue("evict"), looks_until(draft, pending))
        return
    if not (missing := missing - reclaim.take_back(draft, pending, chain, missing)):
        return
    options = dict(_options(draft, pending, chain))
    for option in sorted(options)[:missing]:
        capacity, chosen = draft.capacity(option.node_id), options[option]
        if not (capacity and victims.would_start(draft, pending, chain, capacity, chosen)):
            continue  # the nodes before it have used up a quota, or what a team had borrowed
        node_holds.end_those_not_cleared(draft, pending)
        hold = node_holds.hold_for(pending, tuple(task.id for task in chosen))
        draft.evict(option.node_id, hold, TIME_TO_MOVE)


def _awaits_only_an_offer(draft: Draft, node_id: str) -> bool:
    hold, capacity = draft.hold_on(node_id), draft.capacity(node_id)
    if hold is None or draft.victims_on(node_id):
        return False
    if hold.is_for_a_gang:
        return room.fits_gang(draft, hold.requirements, draft.state.holds.held_for(hold.pending_id))
    return hold.evicts or bool(capacity and room.fits(draft, hold.requirements, capacity))


def proceed(state: State) -> None:
    """Kill the victims on each node where all of them can go. Elsewhere, have them replaced."""
    for node_id, hold in [each for each in state.holds.by_node.items() if each[1].evicts]:
        draft = Draft(state)
        staying = [task for task in draft.victims_on(node_id) if task.killed_at is None]
        if not staying:
            continue
        pending, capacity = state.queue[hold.owner], draft.capacity(node_id)
        chain = chain_for(draft, pending)
        helps = capacity and victims.would_start(draft, pending, chain, capacity, staying)
        if not helps or any(_is_back_at_work(draft, hold, pending, task) for task in staying):
            draft.end_hold(node_id)
            commit(state, draft.plan())
            continue
        waiting = [] if hold.reclaims else victims.awaiting_replacement(draft, staying)
        for task in waiting or staying:
            lifecycle.move(state, task, Move.EVICTED)
        for each in (
            () if waiting else filter(None, (state.queue.get(c.owner) for c in hold.claims))
        ):
            state.holds.evictors.note_eviction(each.release, node_id)
        for owner, own in () if waiting else victims.by_owner(staying).items():
            leaving = [state.tasks[task.id] for task in own]
            idled = [task for task in leaving if idle.is_reclaimable(state, task)]
            release = in_force(state, owner)
            if idled and release:
                state.holds.note_idler(owner, release.configured)
            kills.retire(state, idled, release, f"Its GPUs have idled. {_cause(hold)}")
            kills.retire(state, [t for t in leaving if t not in idled], release, _cause(hold))


def _is_back_at_work(draft: Draft, hold: NodeHold, pending: PendingTasks, task: Task) -> bool:
    app = draft.release_of(task).app
    if app.idle_reclaim is None or (hold.reclaims and app.may_borrow):
        return False
    return not victims.may_evict(draft, pending, task)


def _cause(hold: NodeHold) -> str:
    owners = ", ".join(dict.fromkeys(each.owner for each in hold.claims))
    return f"It is evicted for {owners}" + ", whose team is below its guarantee" * hold.reclaims


def paused_until(draft: Draft, pending: PendingTasks) -> float | None:
    """Its tasks have failed in the room that was made for them."""
    until = draft.state.holds.evictors.paused_until(pending.release)
    return until if draft.now < until else None


def is_still_looking(draft: Draft, pending: PendingTasks) -> bool:
    """The master's list may be old, so offers get the time to show that there is room elsewhere."""
    return not draft.settings.exclusive and draft.now < looks_until(draft, pending)


def looks_until(draft: Draft, pending: PendingTasks) -> float:
    has_guarantee = shares.quota_of(draft, pending.requirements.team).guarantee
    return pending.since + TIME_TO_LOOK / (2 if has_guarantee else 1)


def by_right_to_evict(
    draft: Draft, members: Collection[PendingTasks]
) -> Iterator[Iterable[PendingTasks]]:
    """An equivalence class, split into those that may evict already and those that must wait."""
    if draft.settings.exclusive or not next(iter(members)).requirements.resources.gpus:
        yield members
    else:
        yield (each for each in members if not is_still_looking(draft, each))
        yield (each for each in members if is_still_looking(draft, each))


def spares_its_own(draft: Draft, pending: PendingTasks) -> bool:
    """Whether it spares tasks that others of its equivalence class may evict."""
    if not pending.requirements.resources.gpus:
        return False
    if has_lost_right_to_evict(draft, pending):
        return True
    own = draft.tasks_of(pending.owner) if draft.has_preemptible() else ()
    return any(victims.may_evict(draft, pending, task) for task in own)


def on_hold_due(state: State, node_id: str) -> None:
    """A blocked eviction with nowhere better to go stays, or its victims would come and go."""
    draft, hold = Draft(state), state.holds.by_node[node_id]
    pending, capacity = state.queue.get(hold.owner), draft.capacity(node_id)
    if pending and draft.eviction_is_blocked(node_id) and _has_no_better_option(draft, pending):
        draft.hold(node_id, evolve(hold, overdue=True), TIME_TO_MOVE)
    elif backfill.is_due_soon(draft, hold, node_id):
        draft.hold(node_id, hold, node_holds.LEAST_PATIENCE)
    elif not draft.vacated.isdisjoint(state.holds.held_for(hold.pending_id)):
        draft.hold(node_id, hold, TIME_TO_LAND)  # Mesos has had no time to offer that room
    else:
        if pending and capacity and state.connection and _was_withheld(draft, pending, capacity):
            state.holds.note_withheld(hold.requirements, capacity.node.hostname, state.now)
        draft.end_hold(node_id)
    commit(state, draft.plan())


def _was_withheld(draft: Draft, pending: PendingTasks, capacity: Capacity) -> bool:
    """The room was there, the task wanted it, and none of ours that outranks it has taken it."""
    node, chain = capacity.node, chain_for(draft, pending)
    recent = (t for t in draft.tasks_on(node.id) if t.staged_at > draft.now - 2 * TIME_TO_LAND)
    was_taken = any(
        draft.state.priority_of(draft.release_of(task)) > pending.requirements.priority
        or shares.quota_of(draft, team_of(task.owner)).guarantee
        for task in recent
    )
    is_wanted = chain.could_use(capacity) and not chain.refusal(node, FreeResources.on(capacity))
    return is_wanted and not was_taken and _awaits_only_an_offer(draft, node.id)


def _has_no_better_option(draft: Draft, pending: PendingTasks) -> bool:
    options = _options(draft, pending, chain_for(draft, pending))
    return all(option.tried and option.waits_for_replacements for option, _ in options)


def _outranks_any(draft: Draft, pending: PendingTasks) -> bool:
    """It spares a cluster full of equals a search of every node, for each class in each round."""
    wanted = pending.requirements
    above = wanted.priority if wanted.preemptible else math.inf
    has_idlers = bool(draft.state.task_notes.idle_until)
    return has_idlers or draft.lowest_preemptible_priority() < above


def _options(
    draft: Draft, pending: PendingTasks, chain: Chain
) -> Iterator[tuple[Option, list[Task]]]:
    for node_id in draft.nodes_with_preemptible() if _outranks_any(draft, pending) else ():
        capacity = draft.capacity(node_id)
        is_taken = not node_holds.is_open(draft, pending, node_id)
        may_take_over = draft.gives_way(node_id) and node_id not in draft.held_for(pending)
        if not capacity or (is_taken and not may_take_over):
            continue
        if chosen := victims.choose(draft, pending, chain, capacity):
            cost = victims.cost(draft, chosen)
            waits = bool(victims.awaiting_replacement(draft, chosen))
            if not (is_taken and waits):
                yield Option(pending.evictions.get(node_id, 0), waits, cost, node_id), chosen
