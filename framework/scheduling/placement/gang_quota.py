"""Keeping part of a team's quota for its waiting gang.

Holding nodes is not enough: under a limit, the team's small runs could take each GPU of the quota
as it comes free.
"""

from collections.abc import Iterator

from framework.model.task import Task
from framework.scheduling.placement import room, shares
from framework.scheduling.placement.chain import Chain
from framework.scheduling.placement.draft import Draft
from framework.scheduling.state.queue import PendingTasks, Requirements


def left_short(draft: Draft, wanted: Requirements, owner: str) -> Iterator[PendingTasks]:
    """The gangs ahead of this run that would lack part of the quota if it started."""
    gangs = draft.state.waiting_gangs(wanted.team) if draft.state.quotas else ()
    if not gangs or any(hold.owner == owner for _, hold in draft.clearing(wanted.team)):
        return  # it is too late for that once others are leaving for it, perhaps that very gang
    ahead = {each.requirements: each for each in gangs if _is_behind(draft, wanted, owner, each)}
    for gang in ahead.values():
        needed = gang.requirements.gpus_at_once + wanted.gpus_at_once
        bounds = shares.bounds(draft, gang.requirements, gang.owner)
        shared = (e for e in bounds if isinstance(e, shares.Limit) or not wanted.may_borrow)
        if any(each.left < needed for each in shared):
            yield gang


def _is_behind(draft: Draft, wanted: Requirements, owner: str, gang: PendingTasks) -> bool:
    if draft.tasks_of(gang.owner):  # it has started in this round
        return False
    if wanted.priority != gang.requirements.priority:
        return wanted.priority < gang.requirements.priority
    own = draft.waiting(owner)
    return own is None or own.ticket > gang.ticket


def starts_in_time(draft: Draft, wanted: Requirements, chain: Chain) -> bool:
    """Whether the end of other runs is all that a gang needs."""
    state = draft.state

    def ends(task: Task) -> bool:
        return task.owner in state.work or not task.counts

    def can_go(task: Task) -> bool:
        return ends(task) or (state.app_of(task).may_borrow and not wanted.may_borrow)

    own = [state.tasks[id] for id in state.team_gpus.task_ids.get(wanted.team, ())]
    for bound in shares.bounds(draft, wanted):
        leaves = ends if isinstance(bound, shares.Limit) else can_go
        if bound.most - sum(t.resources.gpus for t in own if not leaves(t)) < wanted.gpus_at_once:
            return False
    members = 0
    for capacity in filter(chain.could_use, state.nodes.capacities.values()):
        leaving = list(filter(can_go, state.tasks.on(capacity.node.id)))
        if (members := members + room.count(draft, wanted, capacity, leaving)) >= wanted.gang_size:
            return True
    return False
