"""Why a task waits for its team's limit or guarantee, and what would help."""

from collections import Counter
from collections.abc import Sequence

from attrs import evolve

from framework.model.labels import GANG_SIZE
from framework.model.node import Capacity
from framework.model.task import Task
from framework.model.teams import DEFAULT_TEAM
from framework.model.work import is_run
from framework.scheduling.placement import room, shares
from framework.scheduling.placement.chain import Chain
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.shares import Bound, Limit
from framework.scheduling.reports.explanation import (
    Explanation,
    as_preemptible,
    cures,
    is_exec,
    old_version_holds_it,
    stays,
)
from framework.scheduling.reports.impossible import MOST_NAMED, fewer_instances
from framework.scheduling.state.queue import PendingTasks, Requirements


def in_the_way(
    draft: Draft, pending: PendingTasks, chain: Chain, nodes: Sequence[Capacity]
) -> Explanation | None:
    wanted = pending.requirements
    if not (bounds := shares.in_the_way(draft, wanted, pending.owner)):
        return None
    bound = min(bounds, key=lambda each: (wanted.gpus_at_once <= each.most, each.left))
    reason, waiting = shares.describe(bound, wanted), _waiting_gpus(draft, pending)
    has_room = _has_room(draft, wanted, chain, nodes, waiting)
    more = _larger_quota(draft, wanted, waiting) + " and add nodes" * (not has_room)
    may_borrow = has_room and _could_borrow(draft, wanted, waiting)
    borrow = as_preemptible(pending) if may_borrow else []
    if wanted.gpus_at_once > bound.most:
        edits = [*_smaller(wanted, min(each.most for each in bounds)), *borrow]
        edits = [*_other_teams(draft, pending), *edits]
        return Explanation(reason, cures(draft, pending, edits, more), never=True)
    holders = _holders(draft, wanted, bound)
    ending = sum(task.resources.gpus for task in holders if not stays(draft, task))
    if wanted.gpus_at_once <= bound.left + ending:
        wait = f"it starts when other tasks of {wanted.team} end"
        return Explanation(reason, cures(draft, pending, borrow, wait, more))
    is_real = pending.id >= 0
    if is_real and any(t.owner == pending.owner and not t.is_of(pending.release) for t in holders):
        return old_version_holds_it(draft, pending, f"finds that {reason}", more)
    suspend = _suspend(pending, holders, waiting - bound.left, has_room=has_room)
    edits = [*fewer_instances(pending), *borrow]
    return Explanation(reason, cures(draft, pending, edits, *suspend, more))


def _other_teams(draft: Draft, pending: PendingTasks) -> list[str]:
    """For a command that names no team. An operator may run it as any."""
    wanted = pending.requirements
    if wanted.team != DEFAULT_TEAM or not is_exec(draft, pending):
        return []

    def allows_it(team: str) -> bool:
        bounds = shares.bounds(draft, evolve(wanted, team=team))
        return all(wanted.gpus_at_once <= each.most for each in bounds)

    guaranteed = sorted(team for team, quota in draft.state.quotas.items() if quota.guarantee)
    return [f"use --team {team}" for team in filter(allows_it, guaranteed)][:MOST_NAMED]


def _waiting_gpus(draft: Draft, pending: PendingTasks) -> int:
    """Of the whole team, since the others may have their turns first."""
    wanted = pending.requirements
    queued = draft.state.waiting_gpus[wanted.team]
    if pending.id >= 0:
        return queued
    return queued + wanted.resources.gpus * (pending.count - len(draft.tasks_of(pending.owner)))


def _has_room(
    draft: Draft, wanted: Requirements, chain: Chain, nodes: Sequence[Capacity], gpus: int
) -> bool:
    """Whether the quota alone is in the way."""
    for each in nodes:
        if each.free.gpus and room.fits(draft, wanted, each) and not chain.node_refusal(each.node):
            gpus -= each.free.gpus * each.offers
            if gpus <= 0:
                return True
    return not draft.state.nodes.is_listed


def _larger_quota(draft: Draft, wanted: Requirements, waiting: int) -> str:
    team, quota = wanted.team, shares.quota_of(draft, wanted.team)
    words = ["framework quota set", team]
    if any(waiting > e.left for e in shares.bounds(draft, wanted) if not isinstance(e, Limit)):
        words.append(f"--gpus {draft.lasting_gpus_of(team) + waiting}")
    if quota.limit is not None and quota.limit < draft.gpus_of(team) + waiting:
        words.append(f"--limit {draft.gpus_of(team) + waiting}")
    return f"run `{' '.join(words)}`"


def _could_borrow(draft: Draft, wanted: Requirements, waiting: int) -> bool:
    limits = (each for each in shares.bounds(draft, wanted) if isinstance(each, Limit))
    return all(waiting <= each.left for each in limits)


def _smaller(wanted: Requirements, most: int) -> list[str]:
    if wanted.gang_size > 1 and (size := most // wanted.resources.gpus):
        return [f"lower {GANG_SIZE} to {size}"]
    return ["ask for less"] if most >= wanted.gang_size else []


def _holders(draft: Draft, wanted: Requirements, bound: Bound) -> list[Task]:
    """The team's tasks that count against the bound."""
    state = draft.state
    tasks = (state.tasks[id] for id in state.team_gpus.task_ids.get(wanted.team, ()))
    return [t for t in tasks if isinstance(bound, Limit) or not state.app_of(t).may_borrow]


def _suspend(
    pending: PendingTasks, holders: Sequence[Task], lack: int, *, has_room: bool
) -> list[str]:
    """A few of the team's other apps, whose going would be enough."""
    held: Counter[str] = Counter()
    for task in holders:
        is_of_use = has_room or task.resources.gpus >= pending.requirements.resources.gpus
        if is_of_use and task.owner != pending.owner and not is_run(task.owner):
            held[task.owner] += task.resources.gpus
    apps = []
    for owner, gpus in held.most_common(MOST_NAMED):
        apps.append(owner)
        if (lack := lack - gpus) <= 0:
            return [f"scale {', '.join(apps)} to 0, as a service does not end"]
    return []
