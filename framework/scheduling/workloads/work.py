"""Video work and runs of jobs: how many tasks they want, and when they are over."""

from collections.abc import Sequence
from itertools import chain

from attrs import evolve

from executor.protocol.messages import Answer, Claim, FromWorker, Marker, Report
from executor.protocol.video_work import Outcome, Progress
from framework.model.app import App
from framework.model.deployment import Release
from framework.model.job import RestartPolicy
from framework.model.task import Move, Task, TaskState
from framework.model.work import Work
from framework.scheduling.actions import Tell, WorkEnded, WorkerWarned
from framework.scheduling.events import NotFoundError, Status
from framework.scheduling.state import State, leases
from framework.scheduling.state.leases import WorkerLeases
from framework.scheduling.workloads import services
from framework.scheduling.workloads.services import Plan

RETRIES_PER_WORKER = 2
WARNINGS_KEPT = 20


def is_finite(state: State, owner: str, app: App) -> bool:
    return owner in state.runs or (app.video is not None and not app.video.watch)


def plan(state: State, release: Release, tasks: Sequence[Task]) -> Plan:
    """For video and for runs. `instances` is the most workers: one can do everything."""
    app, owner = release.app, release.owner
    work = _work_for(state, release) if is_finite(state, owner, app) else None
    if work and work.ended_at is not None:
        return Plan(kill=tuple(tasks), settled=not tasks)
    present = [task for task in tasks if not task.written_off]
    if old := tuple(task for task in present if task.configured != release.configured):
        return Plan(kill=old)  # first, since two settings must not write to one output
    # A command may yet finish before its node goes down. A worker loses nothing by moving.
    if moving := tuple(t for t in present if t.moving is Move.EVICTED or (t.moving and app.video)):
        return Plan(kill=moving)
    active = [task for task in present if task.counts]
    wanted = min(app.instances, max(len(active), 1)) if work and work.drained else app.instances
    return Plan(
        # A command that is being killed may yet finish, or end its run: it must not run twice.
        launch=max(wanted - len(active if app.video else present), 0),
        kill=services.victims(app, active, len(active) - wanted),
        settled=any(task.serving for task in active) if wanted else not present,
    )


def _work_for(state: State, release: Release) -> Work:
    work = state.work.get(release.owner)
    if work is None or work.configured != release.configured:
        work = state.work[release.owner] = Work(release.owner, release.configured)
    return work


def _open_work_of(state: State, task: Task) -> Work | None:
    work = state.work.get(task.owner)
    return work if work and work.configured == task.configured and work.ended_at is None else None


def note_start(state: State, task: Task) -> None:
    work = _open_work_of(state, task)
    if work and work.began_at is None:
        state.work[task.owner] = evolve(work, began_at=task.started_at)


def on_end(state: State, task: Task, status: Status) -> None:
    work = _open_work_of(state, task)
    if work is None:
        return
    outcome = status.ending and status.ending.outcome
    if outcome:
        work = _with_outcome(work, outcome)
        state.work[task.owner] = work
    is_video = state.app_of(task).video is not None
    if work.summary:
        failed, of = work.summary.failed, work.summary.recordings
        end(state, work, f"{failed} of {of} recordings failed" if failed else None)
    elif task.state is TaskState.FINISHED and not is_video:
        end(state, work, None)
    elif task.state is TaskState.FINISHED and outcome:
        state.work[task.owner] = evolve(work, drained=True)
    elif _is_a_failure(task, status, is_video):
        work = state.work[task.owner] = evolve(work, failures=work.failures + 1)
        hopeless = task.state is TaskState.ERROR or (status.ending and status.ending.hopeless)
        if hopeless or not _may_retry(state, work, state.app_of(task)):
            end(state, work, status.message or task.state.value)


def _with_outcome(work: Work, outcome: Outcome) -> Work:
    return evolve(
        work,
        progress=leases.combined([work.progress or Progress(), outcome.progress]),
        warnings=tuple(dict.fromkeys(work.warnings + outcome.warnings))[:WARNINGS_KEPT],
        summary=outcome.summary,
    )


def _is_a_failure(task: Task, status: Status, is_video: bool) -> bool:
    """Losing a video worker costs nothing, nor does a move or a launch that never took place."""
    if task.moving and task.state is not TaskState.FAILED:
        return False
    if task.state is TaskState.DROPPED:
        return status.executor_died  # the agent refused it, as for a user whom it does not know
    if is_video:
        return task.state in (TaskState.FAILED, TaskState.ERROR, TaskState.FINISHED)
    vanished = task.state is TaskState.UNKNOWN and task.unreachable_since is None
    return not (vanished and task.started_at is None)


def _may_retry(state: State, work: Work, app: App) -> bool:
    run = state.runs.get(work.owner)
    if run and run.restart.policy is RestartPolicy.ON_FAILURE:
        return run.restart.deadline is None or state.now < run.created_at + run.restart.deadline
    return app.video is not None and work.failures <= RETRIES_PER_WORKER * app.instances


def end(state: State, work: Work, error: str | None) -> None:
    work = evolve(work, progress=progress_of(state, work.owner), error=error, ended_at=state.now)
    state.work[work.owner] = work
    state.leases.pop(work.owner, None)
    state.notices.append(WorkEnded(work))
    state.reconcile_soon(work.owner)


def stop(state: State, owner: str, cause: str) -> None:
    if owner not in state.work:
        raise NotFoundError(f"No finite work belongs to '{owner}'")
    if state.work[owner].ended_at is None:
        end(state, state.work[owner], cause)


def progress_of(state: State, owner: str) -> Progress:
    work, crew = state.work.get(owner), state.leases.get(owner, WorkerLeases())
    ended = [work.progress] if work and work.progress else []
    if work and work.ended_at is not None:
        return leases.combined(ended)
    return leases.combined([*ended, *crew.progress.values()])


def warnings_of(state: State, owner: str) -> list[str]:
    work, crew = state.work.get(owner), state.leases.get(owner, WorkerLeases())
    return list(dict.fromkeys(chain(work.warnings if work else (), *crew.warnings.values())))


def on_message(state: State, message: FromWorker) -> None:
    task = state.tasks.get(message.task_id)
    if task is None:
        return
    crew = state.leases.setdefault(task.owner, WorkerLeases())
    if isinstance(message, Marker):
        first = crew.first_marker(task.id, message.marker)
        state.actions.append(Tell(task, Answer(message.number, first)))
    elif isinstance(message, Claim):
        state.actions.append(Tell(task, Answer(message.number, crew.claim(task.id, message.units))))
    elif isinstance(message, Report):
        crew.report(task.id, message.progress, message.latest_units)
        state.metrics.note_progress(task, message.progress, state.now)
        for text in crew.new_warnings(task.id, message.latest_warnings, message.warned):
            state.notices.append(WorkerWarned(task, text))
