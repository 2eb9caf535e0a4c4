"""Taking back what preemptible tasks have borrowed, when a GPU task finds no room.

There can be no loop: only GPU tasks evict, a preemptible one evicts only those below it, the node
is held until the GPU task is on it, and the evicted stay away for longer each time.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from attrs import evolve, frozen

from framework.model.resources import NOTHING, Resources
from framework.model.task import Task
from framework.scheduling.events import HoldDue, OffersDue
from framework.scheduling.offers import matching
from framework.scheduling.placement import node_holds
from framework.scheduling.placement.chain import Chain
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.filters import chain_for
from framework.scheduling.placement.plan import commit
from framework.scheduling.state import State
from framework.scheduling.state.queue import PendingTasks
from framework.scheduling.workloads.kinds import workload_of

TIME_TO_LOOK = 2.0  # seconds
TIME_TO_MOVE = 600.0  # after it, another node is preferred, and failing one the hold gives way
TIME_TO_LAND = 10.0  # from the last victim's end, for its resources to be offered


@frozen(order=True)
class Option:
    """Lower is better."""

    tried: int
    waits_for_replacements: bool
    cost: tuple[int, int, float, float]  # GPUs, tasks, cpus, memory
    node_id: str


def make_room(draft: Draft, pending: PendingTasks, chain: Chain) -> None:
    evicting = [id for id in draft.held_for(pending) if node_holds.is_being_cleared(draft, id)]
    for node_id in evicting:
        if not any(task.moving for task in draft.preemptible_on(node_id)):
            draft.hasten(HoldDue(node_id), draft.now + TIME_TO_LAND)
    if not draft.has_preemptible() or len(evicting) >= pending.count:
        return
    if _is_still_looking(draft, pending):
        draft.hasten(OffersDue("evict"), pending.since + TIME_TO_LOOK)
        return
    options = dict(_options(draft, pending, chain))
    for option in sorted(options)[: pending.count - len(evicting)]:
        for node_id in draft.held_for(pending):
            if not node_holds.is_being_cleared(draft, node_id):
                draft.end_hold(node_id)
        draft.hold(option.node_id, node_holds.hold_for(pending, evicts=True), TIME_TO_MOVE)
        draft.evict(pending, option.node_id, options[option])


def _is_still_looking(draft: Draft, pending: PendingTasks) -> bool:
    """The master's list may be old, so offers get the time to show that there is room elsewhere."""
    return not draft.settings.exclusive and draft.now < pending.since + TIME_TO_LOOK


def by_right_to_evict(
    draft: Draft, members: Collection[PendingTasks]
) -> Iterator[Iterable[PendingTasks]]:
    """An equivalence class, split into those that may evict already and those that must wait."""
    if draft.settings.exclusive or not next(iter(members)).requirements.resources.gpus:
        yield members
    else:
        yield (each for each in members if not _is_still_looking(draft, each))
        yield (each for each in members if _is_still_looking(draft, each))


def spares_its_own(draft: Draft, pending: PendingTasks) -> bool:
    """Whether it has tasks that others of its equivalence class may evict."""
    if not (pending.requirements.resources.gpus and draft.has_preemptible()):
        return False
    own = draft.tasks_of(pending.owner)
    return any(draft.release_of(t).app.preemptible and _may_evict(draft, pending, t) for t in own)


def _may_evict(draft: Draft, pending: PendingTasks, task: Task) -> bool:
    priority = draft.release_of(task).app.priority
    return task.counts and pending.requirements.may_evict(task.resources, priority)


def on_hold_due(state: State, node_id: str) -> None:
    """A blocked eviction with nowhere better to go stays, or its victims would come and go."""
    draft, hold = Draft(state), state.holds.by_node[node_id]
    pending = state.queue.get(hold.owner)
    is_blocked = hold.evicts and draft.eviction_is_blocked(node_id)
    if pending and is_blocked and _has_no_better_option(draft, pending):
        draft.hold(node_id, evolve(hold, overdue=True), TIME_TO_MOVE)
    else:
        draft.end_hold(node_id)
    commit(state, draft.plan())


def _has_no_better_option(draft: Draft, pending: PendingTasks) -> bool:
    options = _options(draft, pending, chain_for(draft, pending))
    return all(option.tried and option.waits_for_replacements for option, _ in options)


def _options(
    draft: Draft, pending: PendingTasks, chain: Chain
) -> Iterator[tuple[Option, list[Task]]]:
    for node_id in draft.nodes_with_preemptible():
        capacity, tasks = draft.capacity(node_id), draft.preemptible_on(node_id)
        is_taken = not node_holds.is_open(draft, pending, node_id)
        may_take_over = draft.gives_way(node_id) and node_id not in draft.held_for(pending)
        if not capacity or (is_taken and not may_take_over):
            continue
        leaving = sum((task.resources for task in tasks if not task.counts), NOTHING)
        evictable = [t for t in tasks if t.owner != pending.owner and _may_evict(draft, pending, t)]
        victims = fewest(pending.requirements.resources, capacity.free + leaving, evictable)
        if victims and chain.could_use(capacity):
            freed = sum((task.resources for task in victims), NOTHING)
            cost = (freed.gpus, len(victims), freed.cpus, freed.mem)
            waits = any(_needs_replacement(draft, task) for task in victims)
            if not (is_taken and waits):
                yield Option(pending.evictions.get(node_id, 0), waits, cost, node_id), victims


def fewest(wanted: Resources, free: Resources, tasks: Sequence[Task]) -> list[Task]:
    """Tasks whose going makes room, none of which could stay. Empty if none must, or none help."""

    def lack(freed: Resources) -> float:
        short = matching.shortages(wanted, free + freed)
        return sum(1 - (each.offered or 0) / (each.wanted or 1) for each in short)

    if lack(sum((task.resources for task in tasks), NOTHING)):
        return []
    # The smallest and youngest lose the least, and settle ties.
    left = sorted(tasks, key=lambda t: (t.resources.gpus, t.resources.cpus, -t.staged_at, t.id))
    chosen: list[Task] = []
    freed = NOTHING
    while lack(freed):
        chosen.append(min(left, key=lambda task: lack(freed + task.resources)))
        left.remove(chosen[-1])
        freed += chosen[-1].resources
    for task in chosen.copy():
        if not lack(freed - task.resources):
            chosen.remove(task)
            freed -= task.resources
    return chosen


def _needs_replacement(draft: Draft, task: Task) -> bool:
    workload = workload_of(draft.state, draft.release_of(task))
    return workload.needs_replacement(task, draft.tasks_of(task.owner))
