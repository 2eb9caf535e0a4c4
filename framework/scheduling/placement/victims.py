"""Whom a GPU task would have to evict from a node, so that it is sure to start there."""

from collections.abc import Sequence

from framework.model.node import Capacity, Quota
from framework.model.resources import NOTHING, Resources
from framework.model.task import Task
from framework.scheduling.offers import matching
from framework.scheduling.placement import room
from framework.scheduling.placement.chain import Chain
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.filters import NotHeld
from framework.scheduling.state.offer_book import FreeResources
from framework.scheduling.state.queue import PendingTasks
from framework.scheduling.workloads.kinds import in_force, workload_of


def may_evict(draft: Draft, pending: PendingTasks, task: Task) -> bool:
    priority = draft.release_of(task).app.priority
    return task.counts and pending.requirements.may_evict(task.resources, priority)


def choose(draft: Draft, pending: PendingTasks, chain: Chain, capacity: Capacity) -> list[Task]:
    """Empty if nobody must go, or if it would not help."""
    wanted, tasks = pending.requirements, draft.preemptible_on(capacity.node.id)
    tasks = tuple(task for task in tasks if room.would_inherit(wanted, capacity, task))
    others = [t for t in tasks if t.owner != pending.owner and may_evict(draft, pending, t)]
    leaving = [task for task in tasks if not task.counts]
    chosen = [task for task in others if room.exact_ports(wanted).intersection(task.ports)]

    def rest() -> list[Task]:
        return [task for task in others if task not in chosen]

    for quota in room.quotas_of(draft, wanted):
        left = _left_of(draft, quota, capacity, [*leaving, *chosen])
        chosen += fewest(wanted.resources, left, [t for t in rest() if quota.covers(t.role)])
    free = room.free_for(wanted, capacity) + room.total_of([*leaving, *chosen])
    chosen += fewest(room.size(wanted), free, rest())
    for task in (each for each in rest() if any(each.ports)):
        if not room.ports_lacking(draft, wanted, capacity, [*leaving, *chosen])[1]:
            break
        chosen.append(task)
    return chosen if chosen and would_start(draft, pending, chain, capacity, chosen) else []


def would_start(
    draft: Draft, pending: PendingTasks, chain: Chain, capacity: Capacity, victims: Sequence[Task]
) -> bool:
    """Whether the task passes every filter on the node, and fits, once the victims have gone."""
    wanted, node = pending.requirements, capacity.node
    ending = (task for task in draft.preemptible_on(node.id) if not task.counts)
    gone = [*victims, *(task for task in ending if task not in victims)]
    if not (room.fits(draft, wanted, capacity, gone) and chain.could_use(capacity)):
        return False
    quotas = (_left_of(draft, each, capacity, gone) for each in room.quotas_of(draft, wanted))
    free = FreeResources.on(capacity.using(capacity.used - room.total_of(gone)))
    filters = (each for each in chain.usage_filters if not isinstance(each, NotHeld))
    is_refused = any(each.refusal(draft, node, free) for each in filters)
    return not is_refused and all(matching.is_enough(left, wanted.resources) for left in quotas)


def _left_of(draft: Draft, quota: Quota, capacity: Capacity, gone: Sequence[Task]) -> Resources:
    """The tasks for which other nodes are being cleared will need their share."""
    clearing = (h for id, h in draft.holds().items() if h.evicts and id != capacity.node.id)
    promised = (h.requirements.resources for h in clearing if quota.covers(h.requirements.role))
    freed = room.total_of([task for task in gone if quota.covers(task.role)])
    return room.left_of(quota, sum(promised, draft.used_of(quota)) - freed)


def awaiting_replacement(draft: Draft, victims: Sequence[Task]) -> list[Task]:
    """Those whose apps would fall below their minimum health."""
    waiting = []
    for owner, own in by_owner(victims).items():
        release = in_force(draft.state, owner)
        workload = workload_of(draft.state, release) if release else None
        if workload and workload.needs_replacement(own, draft.tasks_of(owner)):
            waiting += own
    return waiting


def by_owner(tasks: Sequence[Task]) -> dict[str, list[Task]]:
    grouped: dict[str, list[Task]] = {}
    for task in tasks:
        grouped.setdefault(task.owner, []).append(task)
    return grouped


def fewest(wanted: Resources, free: Resources, tasks: Sequence[Task]) -> list[Task]:
    """Tasks whose going makes room, none of which could stay. Empty if none must, or none help."""

    def lack(freed: Resources) -> float:
        short = matching.shortages(wanted, free + freed)
        return sum(1 - (each.offered or 0) / (each.wanted or 1) for each in short)

    if lack(room.total_of(tasks)):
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
