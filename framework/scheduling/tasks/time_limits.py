"""MAX_RUNTIME_SECONDS: when a task of a job's run has had its time."""

import math

from framework.model.app import App
from framework.model.labels import MAX_RUNTIME
from framework.model.task import Task, TaskState
from framework.scheduling.state.view import View

# A slower start counts against the limit. Otherwise nobody could know by when a launch has ended.
TIME_TO_START = 5.0  # seconds
USUAL_GRACE = 3.0  # of Mesos's executor and of ours
TOO_LONG = f"It has run for its {MAX_RUNTIME}"


def deadline(state: View, task: Task) -> float | None:
    if task.owner not in state.runs or (limit := state.app_of(task).max_runtime) is None:
        return None
    return min(task.started_at or math.inf, task.staged_at + TIME_TO_START) + limit


def longest_stay(app: App) -> float | None:
    """Seconds from a launch until what it took is free again."""
    return app.max_runtime and app.max_runtime + overhead(app)


def overhead(app: App) -> float:
    return TIME_TO_START + (USUAL_GRACE if app.kill_grace is None else app.kill_grace)


def cause(app: App) -> str:
    return f"{TOO_LONG}, {app.max_runtime:.10g} s"


def was_ended(task: Task) -> bool:
    """Of one that has ended. A launch that never took place has used no time."""
    has_run = task.started_at is not None or task.state is TaskState.KILLED
    return has_run and task.kill_cause.startswith(TOO_LONG)
