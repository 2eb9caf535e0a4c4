"""What follows from a task's status: for the task, its health, its owner's delay and its work."""

from attrs import evolve

from framework.model.task import Failure, Task, TaskState
from framework.scheduling.actions import Acknowledge, Kill
from framework.scheduling.events import Status
from framework.scheduling.nodes import gpu_binding
from framework.scheduling.state import State, backoffs
from framework.scheduling.tasks import health, lifecycle, reconciliation
from framework.scheduling.workloads import jobs, work

NEVER_ARRIVED = "Task is unknown to the agent"  # only the message tells this kind of TASK_GONE
BLAMELESS = (TaskState.KILLED, TaskState.UNKNOWN, TaskState.UNREACHABLE, TaskState.GONE_BY_OPERATOR)


def on_status(state: State, status: Status) -> None:
    reconciliation.confirm(state, status.task_id)
    if status.task_id in state.tasks:
        status = gpu_binding.on_status(state, state.tasks[status.task_id], status)
    task = state.tasks.get(status.task_id)
    if task and status.state.ended:
        _end(state, task, _as_meant(task, status))
    elif task:
        task = lifecycle.advance(state, task, status)
        health.on_status(state, task, status)
        work.note_start(state, task)
        jobs.note_task(state, task)
    elif not status.state.ended and status.state is not TaskState.UNREACHABLE:
        state.actions.append(Kill(status.task_id, status.node_id))  # given up, and back again
    if status.receipt and status.node_id:
        state.actions.append(Acknowledge(status.task_id, status.node_id, status.receipt))


def _as_meant(task: Task, status: Status) -> Status:
    """The master also calls a task gone whose launch never reached it, and which so never ran."""
    never_arrived = task.state is TaskState.STAGING and NEVER_ARRIVED in status.message
    is_dropped = never_arrived and status.state is TaskState.GONE
    return evolve(status, state=TaskState.DROPPED) if is_dropped else status


def on_deadline(state: State, task_id: str) -> None:
    if task_id in state.tasks and lifecycle.is_lost(state, task_id):
        given_up = Status(task_id, TaskState.UNKNOWN, message="Its node cannot be reached")
        _end(state, state.tasks[task_id], given_up)


def _end(state: State, task: Task, status: Status) -> None:
    app = state.app_of(task)
    is_finite = work.is_finite(state, task.owner, app)
    task = lifecycle.forget(state, task, status.state, status.message)
    jobs.note_task(state, task, ended=True)
    outcome = status.ending.outcome if status.ending else None
    state.metrics.note_end(task, outcome.progress if outcome else None, state.now)
    unhealthy = status.healthy is False or task.healthy is False
    expected = task.killed_at is not None or (is_finite and task.state is TaskState.FINISHED)
    expected = expected or status.is_second_try_due
    if too_slow := lifecycle.was_too_slow(task):
        status = evolve(status, message=f"It did not start within {lifecycle.LAUNCH_TIMEOUT:g} s")
    if unhealthy or too_slow or not (expected or task.state is TaskState.KILLED):
        message = status.message or task.state.value
        state.failures[task.owner] = Failure(task, message, state.now)
    if not expected and task.state not in BLAMELESS:
        _delay(state, task)
    if is_finite:
        work.on_end(state, task, status)


def _delay(state: State, task: Task) -> None:
    rule, previous = state.app_of(task).backoff, state.delays.get(task.owner)
    if previous and previous.configured != task.configured:
        return  # the task of an outgoing version must not hold back its successors
    if task.state is TaskState.ERROR:
        delay = backoffs.after_error(rule, task.configured, state.now)
    else:
        delay = backoffs.after_failure(previous, rule, task.configured, state.now)
    state.delays[task.owner] = delay
