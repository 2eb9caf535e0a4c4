"""What time limits and idle GPUs add to the reason why a task waits."""

import math

from attrs import evolve

from framework.model.labels import MAX_RUNTIME
from framework.model.work import is_run
from framework.scheduling.placement import backfill, idle, room
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.filters import NotHeld, chain_for
from framework.scheduling.reports.explanation import OR, Explanation, cures
from framework.scheduling.state.offer_book import FreeResources
from framework.scheduling.state.queue import PendingTasks
from framework.scheduling.tasks import time_limits

TIME_TO_ACT = 0.9  # of the window, which shrinks while the user reads


def besides(draft: Draft, pending: PendingTasks, found: Explanation) -> Explanation:
    if idle.was_reclaimed(draft.state, pending):
        who = "it" if pending.owner in draft.state.holds.idlers else "a run of its array"
        said = f"{who} was evicted as its GPUs had idled, so it evicts nobody while that task waits"
        return evolve(found, reason=f"{found.reason}; {said}")
    if seconds := _longest_filler(draft, pending):
        edit = f"use the label {MAX_RUNTIME}={seconds}"
        others = found.cure.split(OR) if found.cure else ()
        reason = f"{found.reason}; a run of up to {seconds} s would not delay that"
        return Explanation(reason, cures(draft, pending, [edit], *others))
    if note := _idle_holders(draft, pending):
        return evolve(found, reason=f"{found.reason}; {note}")
    return found


def _longest_filler(draft: Draft, pending: PendingTasks) -> int:
    """The time limit with which the run could start on a node that is held for another."""
    wanted, holds = pending.requirements, draft.holds()
    if not (holds and is_run(pending.owner)) or wanted.gang_size > 1:
        return 0
    chain, windows = chain_for(draft, pending), [0.0]
    if chain.owner_refusal() or not (not_held := chain.find(NotHeld)):
        return 0
    for each in filter(None, map(draft.capacity, holds)):
        node, free = each.node, FreeResources.on(each)
        is_usable = chain.could_use(each) and room.fits(draft, wanted, each)
        if is_usable and not chain.would_refuse(node, free) and not_held.refusal(draft, node, free):
            windows.append(backfill.window(draft, holds[node.id], node.id))
    spare = TIME_TO_ACT * max(windows) - time_limits.overhead(pending.release.app)
    return max(math.floor(spare), 0)


def _idle_holders(draft: Draft, pending: PendingTasks) -> str:
    state, wanted = draft.state, pending.requirements
    if not (wanted.resources.gpus and state.task_notes.preemptible) or draft.held_for(pending):
        return ""
    chain = chain_for(draft, pending)
    for node_id, task_ids in state.task_notes.preemptible.items():
        others = (state.tasks[id] for id in task_ids if state.tasks[id].owner != pending.owner)
        tasks = [task for task in others if state.app_of(task).idle_reclaim]
        node = draft.capacity(node_id)
        if not (tasks and node and chain.could_use(node)) or room.fits(draft, wanted, node):
            continue
        if room.fits(draft, wanted, node, tasks):
            seconds = state.app_of(tasks[0]).idle_reclaim
            return f"{tasks[0].owner} gives way once its GPUs have idled for {seconds:.10g} s"
    return ""
