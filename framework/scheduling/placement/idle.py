"""IDLE_RECLAIM_SECONDS: tasks that give up their GPUs once they have left them unused.

An owner that was evicted for that evicts nobody until it has its tasks again, or is changed.
Otherwise two idle tasks would take one GPU from each other for ever.
"""

from executor.protocol.messages import Usage
from framework.model.task import Task
from framework.scheduling.state import State
from framework.scheduling.state.queue import PendingTasks
from framework.scheduling.state.view import View

TRUSTED_FOR = 15.0  # seconds. Readings come every 5, and Mesos may drop the one that shows work


def on_usage(state: State, usage: Usage) -> None:
    task = state.tasks.get(usage.task_id)
    if task is None or (limit := state.app_of(task).idle_reclaim) is None:
        return
    idle = [each.idle_seconds for each in usage.readings if each.idle_seconds is not None]
    is_idle = len(idle) == task.resources.gpus and min(idle, default=0) >= limit
    if is_idle and not _has_idled(state, task):
        state.offers.call_round()
    state.task_notes.note_idle(task.id, state.now + TRUSTED_FOR if is_idle else None)


def is_reclaimable(state: View, task: Task) -> bool:
    """A member takes its gang along, so all of them must have idled."""
    if not _has_idled(state, task):
        return False
    return task.rank is None or all(_has_idled(state, t) for t in state.tasks.of(task.owner))


def _has_idled(state: View, task: Task) -> bool:
    return state.now < state.task_notes.idle_until.get(task.id, 0)


def was_reclaimed(state: View, pending: PendingTasks) -> bool:
    """Or another run of its array was. They would all be evicted, each for the next."""
    idlers = state.holds.idlers
    if idlers and (run := state.runs.get(pending.owner)) and run.array_id:
        return any(
            each in state.runs and state.runs[each].array_id == run.array_id for each in idlers
        )
    return idlers.get(pending.owner) == pending.release.configured
