"""Video work, of an app or of a job's run: workers that lease units of it from the scheduler."""

from attrs import evolve, frozen

from executor.protocol.messages import Answer, FromWorker, LeaseRequest, Marker, Report
from executor.protocol.video_work import Outcome, Progress
from framework.model.task import Task, TaskState
from framework.model.work import Work
from framework.scheduling.actions import Tell, WorkerWarned
from framework.scheduling.events import Status, WorkerDue
from framework.scheduling.state import State
from framework.scheduling.state.leases import WorkerLeases, combined
from framework.scheduling.tasks import lifecycle
from framework.scheduling.workloads import work
from framework.scheduling.workloads.batch import BatchWorkload

RETRIES_PER_WORKER = 2
WARNINGS_KEPT = 20
# A worker reports every 8 s. Checks are counted, so that a jump of the clock is worth only one.
CHECK_EVERY, SILENT_CHECKS = 10.0, 4


@frozen
class VideoWork(BatchWorkload):
    @property
    def is_finite(self) -> bool:
        video = self.release.app.video
        return self.run is not None or not (video and video.watch)

    def must_leave(self, task: Task) -> bool:
        """A worker loses nothing by moving."""
        return task.moving is not None

    def fills_a_place(self, task: Task) -> bool:
        return task.counts

    def on_update(self, state: State, task: Task) -> None:
        if task.state is TaskState.RUNNING and WorkerDue(task.id) not in state.timers:
            state.timers.set(WorkerDue(task.id), state.now + CHECK_EVERY)
        super().on_update(state, task)

    def on_end(self, state: State, task: Task, status: Status) -> None:
        state.timers.cancel(WorkerDue(task.id))
        if leases := state.leases.get(task.owner):
            leases.leave(task.id)
        super().on_end(state, task, status)

    def take_result(self, state: State, record: Work, task: Task, status: Status) -> None:
        outcome = status.ending and status.ending.outcome
        if outcome:
            record = state.work[task.owner] = _with_outcome(record, outcome)
        if record.summary:
            failed, of = record.summary.failed, record.summary.recordings
            work.end(state, record, f"{failed} of {of} recordings failed" if failed else None)
        elif task.state is TaskState.FINISHED and outcome:
            state.work[task.owner] = evolve(record, drained=True)
        else:
            self.count_failure(state, record, task, status)

    def is_a_failure(self, task: Task) -> bool:
        """Losing a worker costs nothing."""
        return task.state in (TaskState.FAILED, TaskState.ERROR, TaskState.FINISHED)

    def retries(self) -> int:
        return RETRIES_PER_WORKER * self.release.app.instances


def _with_outcome(record: Work, outcome: Outcome) -> Work:
    return evolve(
        record,
        progress=combined([record.progress or Progress(), outcome.progress]),
        warnings=tuple(dict.fromkeys(record.warnings + outcome.warnings))[:WARNINGS_KEPT],
        summary=outcome.summary,
    )


def on_due(state: State, task_id: str) -> None:
    """A silent worker's leases lapse. It is replaced too, as it may hold the only GPU."""
    task = state.tasks[task_id]
    leases = state.leases.setdefault(task.owner, WorkerLeases())
    is_in_sight = state.connection is not None and task.state is TaskState.RUNNING
    leases.silences[task.id] = leases.silences.get(task.id, 0) + 1 if is_in_sight else 0
    if leases.silences[task.id] <= SILENT_CHECKS:
        return state.timers.set(WorkerDue(task.id), state.now + CHECK_EVERY)
    leases.leave(task.id)
    if task.killed_at is None:
        silence = f"it has been silent for {SILENT_CHECKS * CHECK_EVERY:g} s, and is replaced"
        state.notices.append(WorkerWarned(task, silence))
    return lifecycle.kill(state, task, "It has stopped reporting")


def on_message(state: State, message: FromWorker) -> None:
    task = state.tasks.get(message.task_id)
    if task is None:
        return
    leases = state.leases.setdefault(task.owner, WorkerLeases())
    leases.silences.pop(task.id, None)
    if isinstance(message, Marker):
        first = leases.first_marker(task.id, message.marker)
        state.actions.append(Tell(task, Answer(message.number, first)))
    elif isinstance(message, LeaseRequest):
        unit = leases.lease(task.id, message.units)
        state.actions.append(Tell(task, Answer(message.number, unit)))
    elif isinstance(message, Report):
        leases.report(task.id, message.progress, message.latest_units)
        state.metrics.note_progress(task, message.progress, state.now)
        leases.failure_lines[task.id] = message.failure_lines
        for text in leases.new_warnings(task.id, message.latest_warnings, message.warned):
            state.notices.append(WorkerWarned(task, text))
