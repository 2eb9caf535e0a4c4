"""Keeping part of a team's quota for its waiting gang.

Holding nodes is not enough: under a limit, the team's small runs could take each GPU of the quota
as it comes free.
"""

from typing import Self

from attrs import field, frozen

from framework.model.deployment import Release
from framework.model.task import Task
from framework.model.teams import team_of
from framework.model.work import is_run
from framework.scheduling.placement import room, shares
from framework.scheduling.placement.chain import OwnerFilter
from framework.scheduling.placement.draft import Draft
from framework.scheduling.refusals import Reason, Refusal
from framework.scheduling.state.queue import PendingTasks, Requirements


@frozen
class BehindGang(OwnerFilter):
    """A run leaves room in its team's quota for a gang that is ahead of it. A service need not."""

    requirements: Requirements
    owner: str = field(eq=False)  # if one is refused, so are those behind it in its class

    may_ease = True
    cure = "it starts after that gang"

    @classmethod
    def of(cls, release: Release, requirements: Requirements) -> Self | None:
        is_bound = requirements.team and is_run(release.owner)
        return cls(requirements, release.owner) if is_bound else None

    def refusal(self, draft: Draft) -> Refusal | None:
        wanted = self.requirements
        gangs = draft.state.waiting_gangs(wanted.team) if draft.state.quotas else ()
        ahead = {each.requirements: each for each in gangs if self._is_behind(draft, each)}
        for gang in ahead.values():
            size = gang.requirements.gpus_at_once
            for bound in shares.bounds(draft, gang.requirements, gang.owner):
                is_taken_from = isinstance(bound, shares.Limit) or not wanted.may_borrow
                is_short = is_taken_from and bound.left - wanted.gpus_at_once < size
                if is_short and _starts_in_time(draft, gang.requirements):
                    message = f"{size} GPUs of {wanted.team}'s quota are kept for {gang.owner}"
                    return Refusal(Reason.ROLE, message)
        return None

    def _is_behind(self, draft: Draft, gang: PendingTasks) -> bool:
        own, priority = draft.waiting(self.owner), self.requirements.priority
        if draft.tasks_of(gang.owner):  # it has started in this round
            return False
        if priority != gang.requirements.priority:
            return priority < gang.requirements.priority
        return own is None or own.ticket > gang.ticket


def _starts_in_time(draft: Draft, wanted: Requirements) -> bool:
    """Whether the end of other runs is all that it needs."""
    state = draft.state

    def ends(task: Task) -> bool:
        return task.owner in state.work or not task.counts

    def can_go(task: Task) -> bool:
        return ends(task) or (state.app_of(task).may_borrow and not wanted.may_borrow)

    own = [t for t in state.tasks.values() if t.resources.gpus and team_of(t.owner) == wanted.team]
    for bound in shares.bounds(draft, wanted):
        leaves = ends if isinstance(bound, shares.Limit) else can_go
        if bound.most - sum(t.resources.gpus for t in own if not leaves(t)) < wanted.gpus_at_once:
            return False
    members = 0
    for node_id, capacity in state.nodes.capacities.items():
        leaving = list(filter(can_go, state.tasks.on(node_id)))
        if (members := members + room.count(draft, wanted, capacity, leaving)) >= wanted.gang_size:
            return True
    return False
