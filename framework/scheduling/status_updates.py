"""What follows from a task's status: for the task, its health, its owner's delay and its work."""

from attrs import evolve

from framework.model.task import Failure, Move, Task, TaskState
from framework.scheduling import accounts
from framework.scheduling.actions import Acknowledge, Kill, KillDecided
from framework.scheduling.events import Status
from framework.scheduling.nodes import gpu_binding
from framework.scheduling.state import State
from framework.scheduling.state.backoffs import LEAST_BETWEEN_LAUNCHES
from framework.scheduling.state.streaks import extended
from framework.scheduling.state.view import RESTORED_TASKS
from framework.scheduling.tasks import health, lifecycle, reconciliation
from framework.scheduling.workloads import trial
from framework.scheduling.workloads.kinds import in_force, workload_of

NOT_ON_ITS_AGENT = "Task is unknown to the agent"  # only the message tells this kind of TASK_GONE
BLAMELESS = (TaskState.KILLED, TaskState.UNKNOWN, TaskState.UNREACHABLE, TaskState.GONE_BY_OPERATOR)
STRAY = "It is not in the state: it was given up, or launched after the backup that was restored"


def on_status(state: State, status: Status) -> None:
    reconciliation.confirm(state, status.task_id)
    if status.task_id in state.tasks:
        status = gpu_binding.on_status(state, state.tasks[status.task_id], status)
    task = state.tasks.get(status.task_id)
    if task and status.state.ended:
        _end(state, task, _as_meant(state, task, status))
    elif task:
        task = lifecycle.advance(state, task, status)
        health.on_status(state, task, status)
        workload_of(state, state.release(task.owner, task.version)).on_update(state, task)
    elif not status.state.ended and status.state is not TaskState.UNREACHABLE:
        state.actions.append(Kill(status.task_id, status.node_id))
        if status.state is not TaskState.KILLING:
            state.notices.append(KillDecided(status.task_id, STRAY))
    else:
        accounts.on_late_end(state, status)
    if status.receipt and status.node_id:
        state.actions.append(Acknowledge(status.task_id, status.node_id, status.receipt))


def _as_meant(state: State, task: Task, status: Status) -> Status:
    """The master says the same of a launch that never arrived and of an end that it has forgotten.

    It forgets only what was acknowledged, so only an older copy of the state can have missed that.
    """
    is_off_its_agent = status.state is TaskState.GONE and NOT_ON_ITS_AGENT in status.message
    if not (is_off_its_agent or status.state is TaskState.UNKNOWN):
        return status
    is_restored = task.id in state.facts.get(RESTORED_TASKS, "")
    if is_restored or (is_off_its_agent and task.started_at and not task.unreachable_since):
        return evolve(status, is_end_unknown=True)
    never_arrived = is_off_its_agent and task.state is TaskState.STAGING
    return evolve(status, state=TaskState.DROPPED) if never_arrived else status


def on_deadline(state: State, task_id: str) -> None:
    if task_id in state.tasks and lifecycle.is_lost(state, task_id):
        given_up = Status(task_id, TaskState.UNKNOWN, message="Its node cannot be reached")
        _end(state, state.tasks[task_id], given_up)


def _end(state: State, task: Task, status: Status) -> None:
    workload = workload_of(state, state.release(task.owner, task.version))
    accounts.on_end(state, task, status)
    unhealthy = status.healthy is False or task.healthy is False
    too_slow = task.kill_cause == lifecycle.TOO_SLOW
    if status.drained and task.killed_at is None:
        cause = f"Its node {state.nodes.called(task.node)} was drained"
        task = evolve(task, moving=Move.DRAINED, killed_at=state.now, kill_cause=cause)
    if status.state is TaskState.KILLED or too_slow:  # the cluster tells only of the signal
        why = task.kill_cause or health.verdict(state, task)
        status = evolve(status, message=why or status.message)
    task = lifecycle.forget(state, task, status.state, status.message)
    outcome = status.ending.outcome if status.ending else None
    state.metrics.note_end(task, outcome.progress if outcome else None, state.now)
    has_finished = workload.is_finite and task.state is TaskState.FINISHED
    expected = task.killed_at is not None or has_finished or status.is_second_try_due
    failure = Failure(task, status.message or task.state.value, state.now)
    if unhealthy or too_slow or not (expected or task.state is TaskState.KILLED):
        state.failures[task.owner] = failure
    is_to_blame = not expected and task.state not in BLAMELESS
    if is_to_blame or (unhealthy and state.now < task.staged_at + LEAST_BETWEEN_LAUNCHES):
        state.backoffs.note_failure(task, workload.release.app.backoff, state.now)
    is_mishap = task.state in (TaskState.DROPPED, TaskState.GONE) and not status.executor_died
    if unhealthy or too_slow or (is_to_blame and not is_mishap):
        _extend_streak(state, failure)
        state.holds.evictors.note_failure(task, state.now)
    workload.on_end(state, task, status)


def _extend_streak(state: State, failure: Failure) -> None:
    owner = failure.task.owner
    trial.note_crash(state, failure.task)
    if (release := in_force(state, owner)) and release.configured == failure.task.configured:
        state.streaks[owner] = extended(state.streaks.get(owner), failure)
        trial.note_failure(state, release)
