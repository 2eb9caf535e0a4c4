"""What is left on a drained node, and why."""

from attrs import frozen

from framework.model.task import Task
from framework.scheduling.reports.explain import explain
from framework.scheduling.reports.explanation import Explanation
from framework.scheduling.state.view import View


@frozen
class Left:
    task: Task
    why: Explanation
    is_stuck: bool = False  # no deadline moves it


def left(state: View, tasks: list[Task]) -> list[Left]:
    waiting = {owner: explain(state, owner) for owner in {task.owner for task in tasks}}
    return [_left(state, task, waiting[task.owner]) for task in tasks]


def _left(state: View, task: Task, waiting: Explanation | None) -> Left:
    if task.killed_at is not None:
        return Left(task, Explanation("it is stopping"))
    if task.owner in state.runs:
        return Left(task, Explanation("its run may finish first"))
    stop = f"scale {task.owner} to 0"
    if task.reservation:
        return Left(task, Explanation("its persistent volumes lie there", stop), is_stuck=True)
    if waiting and task.owner in state.queue:
        reason = f"its minimum health needs a replacement first, which waits ({waiting.reason})"
        return Left(task, Explanation(reason, f"make room on another node; or {stop}"), True)
    return Left(task, Explanation("its replacement must serve first"))
