"""Kills that the scheduler decides on: why, and with how much notice to load balancers."""

from collections.abc import Sequence

from framework.model.deployment import Release
from framework.model.labels import USUAL_SHUTDOWN_DELAY
from framework.model.task import Move, Task
from framework.scheduling.state import State
from framework.scheduling.tasks import health, lifecycle


def retire(state: State, leaving: Sequence[Task], release: Release | None, cause: str = "") -> None:
    """These tasks of one owner, which should be running `release`."""
    leaving = [task for task in leaving if task.killed_at is None]
    if not leaving:
        return
    serving = sum(task.serving for task in state.tasks.of(leaving[0].owner))
    has_successor = serving > sum(task.serving for task in leaving)
    for task in leaving:
        delay = _delay(state, task, release, has_successor=has_successor)
        lifecycle.kill(state, task, cause or _cause(state, task, release), delay)


def _delay(state: State, task: Task, release: Release | None, *, has_successor: bool) -> float:
    """Unasked, only where there are requests to lose, and another task to take them."""
    own = state.app_of(task)
    if not task.serving or own.video or task.owner in state.runs:
        return 0.0
    for app in (release.app, own) if release else (own,):
        if app.shutdown_delay is not None:
            return app.shutdown_delay
    return USUAL_SHUTDOWN_DELAY if own.ports and has_successor else 0.0


def _cause(state: State, task: Task, release: Release | None) -> str:
    work = state.work.get(task.owner)
    if release is None:
        return "Its app was removed"
    if work and work.configured == task.configured and work.ended_at is not None:
        return work.error or "Its work is done"
    if unhealthy := health.verdict(state, task):
        return unhealthy
    if task.configured != release.configured:
        return "Another version replaces it"
    if task.moving is Move.DRAINED:
        return f"Its node {state.nodes.called(task.node)} is being drained"
    return "Its app has more tasks than it wants"
