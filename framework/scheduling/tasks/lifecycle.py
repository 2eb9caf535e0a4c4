"""A task from its launch to its end: updates, kills and deadlines."""

import math

from attrs import evolve

from framework.model.task import PROGRESSION, Move, Task, TaskState
from framework.scheduling import accounts
from framework.scheduling.actions import Kill, KillDecided, TaskChanged
from framework.scheduling.events import PauseDue, Status, TaskDue
from framework.scheduling.offers import reservations
from framework.scheduling.state import State
from framework.scheduling.tasks import time_limits

LAUNCH_TIMEOUT = 600.0  # seconds to reach RUNNING; a CUDA image takes minutes to pull
KILL_AGAIN_AFTER = 30.0
LOOK_AGAIN_AFTER = 2.0  # at a task that is past its time limit, and out of sight
BY_A_USER = "A user killed it"
TOO_SLOW = f"It did not start within {LAUNCH_TIMEOUT:g} s"


def stage(state: State, task: Task, *, may_borrow: bool) -> None:
    state.tasks[task.id] = task
    state.nodes.allocate(task.node.id, task.resources, exclusive=state.settings.exclusive)
    enrol(state, task, may_borrow=may_borrow)
    limit = time_limits.deadline(state, task) or math.inf
    state.timers.set(TaskDue(task.id), min(_start_by(state, task), limit))
    state.notices.append(TaskChanged(task))


def enrol(state: State, task: Task, *, may_borrow: bool) -> None:
    """Enter a new or newly loaded task in the indexes that depend on its definition."""
    state.team_gpus.add(task, may_borrow=may_borrow)
    if task.resources.gpus:
        accounts.keep_counting(state)
    if may_borrow or (task.resources.gpus and state.app_of(task).idle_reclaim):
        state.task_notes.note_preemptible(task)


def _start_by(state: State, task: Task) -> float:
    return state.task_notes.start_clock(task.id, state.now + LAUNCH_TIMEOUT)


def advance(state: State, task: Task, status: Status) -> Task:
    """Apply an update that does not end the task. Updates may come late, or twice."""
    before, details = task, (status.addresses or task.addresses, status.check or task.check)
    if status.state is task.state and details == (task.addresses, task.check):
        return task  # as reconciliation says of nearly all
    if status.state is TaskState.UNREACHABLE:
        since = state.now if task.unreachable_since is None else task.unreachable_since
        task = evolve(task, state=status.state, unreachable_since=since)
    elif task.state is TaskState.UNREACHABLE:
        task = evolve(task, state=status.state, unreachable_since=None, written_off=False)
    else:
        task = evolve(task, state=max(task.state, status.state, key=PROGRESSION.index))
    if task.state is TaskState.RUNNING and task.started_at is None:
        task = evolve(task, started_at=state.now)
    task = evolve(task, addresses=details[0], check=details[1])
    state.tasks[task.id] = task
    if task.state is not before.state:
        if task.state is not TaskState.STARTING:
            state.task_notes.stop_clock(task.id)
        reservations.follow(state, task)
        state.notices.append(TaskChanged(task, status.message))
        state.timers.set(TaskDue(task.id), state.now)
        state.reconcile_soon(task.owner)
    return task


def forget(state: State, task: Task, last_state: TaskState, message: str) -> Task:
    """Returns the task as it ended."""
    state.team_gpus.remove(state.tasks.pop(task.id))
    state.timers.cancel(TaskDue(task.id))
    state.task_notes.forget(task)
    state.nodes.free(task.node.id, task.resources)
    state.holds.note_vacated(task.node.id, of_gpus=task.resources.gpus > 0)
    if task.moving is Move.EVICTED and (pause := state.backoffs.note_eviction(task, state.now)):
        state.timers.set(PauseDue(task.owner, task.node.id), pause.until)
    task = evolve(task, state=last_state)
    reservations.follow(state, task)
    state.notices.append(TaskChanged(task, message))
    state.offers.look_again()  # a node that a constraint ruled out may do now
    state.reconcile_soon(task.owner)
    return task


def end_pause(state: State, due: PauseDue) -> None:
    forget_at = state.backoffs.remembered_until(due.owner, due.node_id)
    if state.now < forget_at:
        state.timers.set(due, forget_at)
        state.offers.look_again()
    else:
        state.backoffs.forget_pause(due.owner, due.node_id)


def move(state: State, task: Task, why: Move) -> None:
    """Have it replaced and ended, in the order that its app's minimum health asks for."""
    if task.moving is None:
        state.tasks[task.id] = evolve(task, moving=why)
        state.reconcile_soon(task.owner)


def stay(state: State, task: Task) -> None:
    """It need not move after all."""
    state.tasks[task.id] = evolve(task, moving=None)
    state.reconcile_soon(task.owner)


def kill(state: State, task: Task, cause: str, delay: float = 0.0) -> None:
    """With a delay, the task leaves the listings now, and is killed that much later."""
    if task.killed_at is not None:
        return
    task = evolve(task, killed_at=state.now, kill_cause=cause)
    state.team_gpus.note_kill(task)
    state.notices.append(KillDecided(task.id, cause))
    if delay:
        task = evolve(task, state=TaskState.KILLING, delisted_until=state.now + delay)
        state.notices.append(TaskChanged(task, cause))
    state.tasks[task.id] = task
    state.timers.set(TaskDue(task.id), state.now)
    state.reconcile_soon(task.owner)


def kill_now(state: State, task: Task, cause: str) -> None:
    """Even if it is waiting out a delay."""
    kill(state, task, cause)
    if state.now < (task.delisted_until or 0):
        state.tasks[task.id] = evolve(task, delisted_until=state.now)
        state.timers.set(TaskDue(task.id), state.now)


def is_lost(state: State, task_id: str) -> bool:
    """Act on the task's deadlines, and set its timer for the next. True: it must be given up."""
    task = state.tasks[task_id]
    app = state.app_of(task)
    timer = TaskDue(task_id)
    if task.delisted_until is not None and state.now < task.delisted_until:
        state.timers.set(timer, task.delisted_until)
        return False
    if task.killed_at is not None:
        state.actions.append(Kill(task.id, task.node.id, app.kill_grace))
        state.timers.set(timer, state.now + KILL_AGAIN_AFTER + (app.kill_grace or 0))
        # Nobody can confirm the end of an unreachable task. If it comes back, it is killed then.
        return task.unreachable_since is not None
    if task.unreachable_since is not None:
        if app.unreachable is None:
            return False
        inactive_at = task.unreachable_since + app.unreachable.inactive_after
        expunge_at = task.unreachable_since + app.unreachable.expunge_after
        if state.now >= inactive_at:
            state.tasks[task_id] = evolve(task, written_off=True)
            state.offers.look_again()
            state.reconcile_soon(task.owner)
        state.timers.set(timer, expunge_at if state.now >= inactive_at else inactive_at)
        return state.now >= expunge_at
    if task.started_at is None:
        # Only time in sight counts. Out of it, the task may have been running all along, and the
        # first word of it afterwards is still its oldest update that was never acknowledged.
        if state.connection is None or task_id in state.task_notes.unconfirmed:
            state.timers.set(timer, state.now + KILL_AGAIN_AFTER)
        elif state.now < (at := _start_by(state, task)):
            state.timers.set(timer, at)
        else:
            kill(state, task, TOO_SLOW)
    _keep_time_limit(state, state.tasks[task_id])
    return False


def _keep_time_limit(state: State, task: Task) -> None:
    """One that is out of sight may have ended in time, and in another way."""
    if (limit := time_limits.deadline(state, task)) is None:
        return
    if state.now < limit:
        state.timers.hasten(TaskDue(task.id), limit)
    elif state.connection is None or task.id in state.task_notes.unconfirmed:
        state.timers.hasten(TaskDue(task.id), state.now + LOOK_AGAIN_AFTER)
    else:
        kill(state, task, time_limits.cause(state.app_of(task)))
