"""Comparing notes with the cluster: first on the tasks that we know, then on all that it does."""

from framework.scheduling.actions import Reconcile
from framework.scheduling.events import ReconcileDue, TaskDue
from framework.scheduling.state import State

EVERY = 600.0  # seconds
ASK_AGAIN_AFTER = 15.0  # a new master says nothing of a task until its agent has registered


def begin(state: State) -> None:
    state.task_notes.doubt(state.tasks)
    for task in state.tasks.values():
        if task.killed_at is not None:  # the kill may have been lost with the connection
            state.timers.set(TaskDue(task.id), state.now)
    _ask(state)


def on_due(state: State) -> None:
    if state.connection is None:
        return
    if state.task_notes.unconfirmed:
        _ask(state)
    else:
        begin(state)


def _ask(state: State) -> None:
    if tasks := tuple(state.tasks[id] for id in sorted(state.task_notes.unconfirmed)):
        state.actions.append(Reconcile(tasks))
    state.actions.append(Reconcile())
    state.timers.set(ReconcileDue(), state.now + (ASK_AGAIN_AFTER if tasks else EVERY))


def confirm(state: State, task_id: str) -> None:
    """Once the last task has been heard of, the next round is a full interval away."""
    if task_id in state.task_notes.unconfirmed:
        state.task_notes.confirm(task_id)
        task = state.tasks[task_id]
        release = state.release(task.owner, task.version)
        if not (release.served and release.steady):
            state.reconcile_soon(task.owner)  # its trial waits for this
        if not state.task_notes.unconfirmed:
            state.timers.set(ReconcileDue(), state.now + EVERY)
