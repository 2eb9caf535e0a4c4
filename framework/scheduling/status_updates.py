"""What follows from a task's status: for the task, its health, its owner's delay and its work."""

from attrs import evolve

from framework.model.task import Failure, Task, TaskState
from framework.scheduling.actions import Acknowledge, Kill
from framework.scheduling.events import Status
from framework.scheduling.nodes import gpu_binding
from framework.scheduling.state import State
from framework.scheduling.tasks import health, lifecycle, reconciliation
from framework.scheduling.workloads.kinds import workload_of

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
        workload_of(state, state.release(task.owner, task.version)).on_update(state, task)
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
    workload = workload_of(state, state.release(task.owner, task.version))
    task = lifecycle.forget(state, task, status.state, status.message)
    outcome = status.ending.outcome if status.ending else None
    state.metrics.note_end(task, outcome.progress if outcome else None, state.now)
    unhealthy = status.healthy is False or task.healthy is False
    has_finished = workload.is_finite and task.state is TaskState.FINISHED
    expected = task.killed_at is not None or has_finished or status.is_second_try_due
    if too_slow := lifecycle.was_too_slow(task):
        status = evolve(status, message=f"It did not start within {lifecycle.LAUNCH_TIMEOUT:g} s")
    if unhealthy or too_slow or not (expected or task.state is TaskState.KILLED):
        message = status.message or task.state.value
        state.failures[task.owner] = Failure(task, message, state.now)
    if not expected and task.state not in BLAMELESS:
        state.backoffs.note_failure(task, workload.release.app.backoff, state.now)
    workload.on_end(state, task, status)
