"""A wall clock that jumps. Schedules follow it, and every wait keeps its length."""

from attrs import evolve

from framework.model.task import Task
from framework.scheduling import accounts
from framework.scheduling.state import State
from framework.scheduling.tasks import time_limits
from framework.scheduling.workloads import jobs, trial

LEAST_JUMP = 1.0  # seconds


def advance(state: State, now: float) -> None:
    """A step back shows by itself. One forward looks like time passing, and must be reported."""
    if now < state.now - LEAST_JUMP:
        jump(state, now - state.now, now)
    state.now = now


def jump(state: State, seconds: float, now: float) -> None:
    state.now = now - seconds
    accounts.follow_clock(state, seconds)
    waiting = [task for task in state.tasks.values() if not _is_steady(state, task)]
    state.now = now
    for part in (state.timers, state.backoffs, state.task_notes, state.offers, state.queue):
        part.shift(seconds)
    state.holds.shift(seconds)
    state.waiting_since.update({id: at + seconds for id, at in state.waiting_since.items()})
    state.streaks.clear()
    for task in waiting:
        state.tasks[task.id] = _shifted(task, seconds)
        state.reconcile_soon(task.owner)
    for run in list(state.runs.values()):
        if run.start_by is not None:
            state.runs[run.key] = evolve(run, start_by=run.start_by + seconds)
    for name, drain in list(state.drains.items()):
        state.drains[name] = evolve(drain, deadline=drain.deadline and drain.deadline + seconds)
    disown_the_future(state)


def disown_the_future(state: State) -> None:
    """What is on record as having happened later than now happened while the clock was ahead."""
    for task in list(state.tasks.values()):
        latest = max(task.staged_at, task.serving_since, task.killed_at or 0)
        if (ahead := max(latest, task.unreachable_since or 0) - state.now) > LEAST_JUMP:
            state.tasks[task.id] = _shifted(task, -ahead)
    jobs.follow_clock(state)


def _is_steady(state: State, task: Task) -> bool:
    is_timed = task.unreachable_since is not None or time_limits.deadline(state, task)
    return trial.has_lasted(state, task) and not is_timed


def _shifted(task: Task, seconds: float) -> Task:
    def moved(at: float | None) -> float | None:
        return at and at + seconds

    return evolve(
        task,
        staged_at=task.staged_at + seconds,
        started_at=moved(task.started_at),
        killed_at=moved(task.killed_at),
        delisted_until=moved(task.delisted_until),
        unreachable_since=moved(task.unreachable_since),
        health=tuple(evolve(each, first_success=moved(each.first_success)) for each in task.health),
    )
