"""Jobs: their schedules, their runs and their history."""

import string
from collections.abc import Sequence
from datetime import UTC, datetime

from attrs import evolve

from executor.protocol.task_logs import HAS_READER
from framework.model import cron, gang
from framework.model.app import App
from framework.model.deployment import Release
from framework.model.error_codes import ErrorCode
from framework.model.job import Concurrency, Job, Schedule
from framework.model.task import Task, TaskState
from framework.model.work import UNKNOWN_END, History, Run, RunTask, Work
from framework.scheduling.actions import JobChanged, RunStarted
from framework.scheduling.events import (
    ConflictError,
    NotFoundError,
    RemoveJob,
    ScheduleDue,
    StartRun,
    WorkloadDue,
)
from framework.scheduling.state import State
from framework.scheduling.state.view import View, release_key
from framework.scheduling.workloads import job_rounds, work
from framework.scheduling.workloads.job_rounds import RUNS_KEPT

SMALL_CORRECTION = 120.0  # seconds by which the clock may go back with no time firing twice
TASKS_KEPT = 100  # of a run that is retried again and again


def get(state: View, job_id: str) -> Job:
    if job_id not in state.jobs:
        raise NotFoundError("Job not found")
    return state.jobs[job_id]


def put(state: State, job: Job, user: str | None) -> None:
    before = state.jobs.get(job.id)
    state.jobs[job.id] = job
    state.submitters.set(job.id, user)
    state.holds.evictors.forget(job.id)
    state.notices.append(JobChanged(job.id, is_new=before is None))
    if before is None or before.schedules != job.schedules:
        _plan_next_run(state, job, after=state.now)


def remove(state: State, request: RemoveJob) -> None:
    job = get(state, request.job_id)
    if children := [each.id for each in state.jobs.values() if job.id in each.dependencies]:
        raise ConflictError(f"There are jobs that depend on this one: {', '.join(children)}")
    active = [run for run in state.runs.of(job.id) if state.work[run.key].ended_at is None]
    if active and not request.stop_runs:
        raise ConflictError(
            "There are active job runs. Override with stopCurrentJobRuns=true",
            code=ErrorCode.ACTIVE_RUNS,
        )
    for run in active:
        work.stop(state, run.key, "The job was removed")
    for table in (state.jobs, state.next_runs, state.histories, state.submitters):
        table.pop(job.id, None)
    state.holds.evictors.forget(job.id)
    state.notices.append(JobChanged(job.id))


def _next_time(schedule: Schedule, after: float) -> float | None:
    at = cron.next_fire(schedule.cron, schedule.timezone, datetime.fromtimestamp(after, UTC))
    return at.timestamp() if at else None


def _plan_next_run(state: State, job: Job, after: float) -> None:
    times = (_next_time(s, after) for s in job.schedules if s.enabled)
    at = min((time for time in times if time is not None), default=None)
    state.next_runs.set(job.id, at)
    if at is not None:
        state.timers.set(ScheduleDue(job.id), at)


def follow_clock(state: State) -> None:
    """Set each schedule's timer, and plan again what was planned while the clock was ahead."""
    for job in (each for each in state.jobs.values() if each.schedules):
        planned = state.next_runs.get(job.id)
        times = (_next_time(s, state.now + SMALL_CORRECTION) for s in job.schedules if s.enabled)
        if any(at and (planned is None or at < planned) for at in times):
            _plan_next_run(state, job, after=state.now)
            state.notices.append(JobChanged(job.id))
        elif planned is not None:
            state.timers.set(ScheduleDue(job.id), planned)


def on_due(state: State, job_id: str) -> None:
    """After an outage one run makes up for all that were missed, if it is not too late for it."""
    if state.next_runs.get(job_id, state.now + 1) > state.now:
        return
    job = state.jobs[job_id]
    schedule = next(each for each in job.schedules if each.enabled)
    due: float | None = state.next_runs[job_id]
    too_early = state.now - schedule.starting_deadline
    if due is not None and due < too_early:
        due = _next_time(schedule, too_early)
    forbidden = schedule.concurrency is Concurrency.FORBID and state.runs.of(job_id)
    if due is not None and due <= state.now and not forbidden:
        start(state, job_id, start_by=state.now + schedule.starting_deadline)
    _plan_next_run(state, job, after=state.now)
    state.notices.append(JobChanged(job_id))


def start(
    state: State,
    job_id: str,
    start_by: float | None = None,
    parents: Sequence[Run] = (),
    user: str | None = None,
    changed: Job | None = None,
) -> None:
    job = get(state, job_id)
    run = evolve(open_run(state, job, parents), start_by=start_by)
    if not (start_by or parents):  # somebody has asked for it, and may have mended the cause
        state.holds.evictors.forget(job_id)
    begin(state, run, (changed or job).run, user)


def start_on_request(state: State, request: StartRun) -> None:
    job = request.changed or get(state, request.job_id)
    job = job.with_env({HAS_READER: "1"}) if request.is_followed else job
    start(state, request.job_id, user=request.user, changed=job)


def open_run(state: State, job: Job, parents: Sequence[Run] = ()) -> Run:
    """A new run's id and its place in the job's rounds."""
    inherited = {id: at for parent in reversed(parents) for id, at in parent.lineage.items()}
    origins = inherited or job_rounds.latest_origins(state, job)
    stamp = datetime.fromtimestamp(state.now, UTC).strftime("%Y%m%d%H%M%S")
    suffix = "".join(state.random.choices(string.ascii_letters + string.digits, k=5))
    history = state.histories.get(job.id, History())
    followed = {
        parent.job_id: max(parent.version, history.followed.get(parent.job_id, 0))
        for parent in parents or job_rounds.latest_successes(state, job)
    }
    state.histories[job.id] = evolve(history, last_started_at=state.now, followed=followed)
    return Run(stamp + suffix, job.id, state.new_version(), state.now, job.restart, origins=origins)


def begin(state: State, run: Run, app: App, user: str | None) -> None:
    version, user = run.version, user or state.submitters.get(run.job_id)
    state.runs[run.key] = run
    state.work[run.key] = Work(run.key, version)
    release = Release(run.key, gang.as_launched(app), version, version, submitter=user)
    state.releases[release_key(run.key, version)] = release
    state.notices.append(RunStarted(run))
    state.reconcile_soon(run.key)


def note_task(state: State, task: Task, *, ended: bool = False) -> None:
    if run := state.runs.get(task.owner):
        node = evolve(task.node, attributes={})
        ended_at = state.now if ended else None
        noted = RunTask(task.id, task.state, task.started_at, ended_at, node, task.rank)
        others = [each for each in run.tasks if each.id != task.id]
        kept = max(TASKS_KEPT, state.app_of(task).instances)
        state.runs[run.key] = evolve(run, tasks=(*others, noted)[-kept:])


def end_if_over(state: State, run: Run) -> Run:
    """Fail a run that has not started in time, and file one whose last task has ended.

    Returns the run, with its end if it is over.
    """
    tasks = state.tasks.of(run.key)
    has_launched = tasks or any(each.state is not TaskState.DROPPED for each in run.tasks)
    if run.start_by is not None and not has_launched:
        if state.now >= run.start_by:
            work.stop(state, run.key, "It could not start within its startingDeadlineSeconds")
        else:
            state.timers.hasten(WorkloadDue(run.key), run.start_by)
    result = state.work[run.key]
    if result.ended_at is not None and not tasks:
        del state.runs[run.key]
        run = evolve(run, ended_at=result.ended_at, error=result.error, exit_code=result.exit_code)
        if run.error is None:
            state.holds.evictors.forget(run.job_id)
        if run.job_id in state.jobs and run.array_id is None:
            file(state, run)
    return run


def file(state: State, run: Run) -> None:
    past = state.histories.get(run.job_id, History())
    # An array that was retried is listed once.
    past = evolve(past, failed=tuple(each for each in past.failed if each.id != run.id))
    if run.error == UNKNOWN_END:
        state.histories[run.job_id] = evolve(past, unknown=(run, *past.unknown)[:RUNS_KEPT])
        return
    if run.error is not None:
        failed = (run, *past.failed)[:RUNS_KEPT]
        state.histories[run.job_id] = evolve(past, failures=past.failures + 1, failed=failed)
        return
    succeeded = (run, *past.succeeded)[:RUNS_KEPT]
    state.histories[run.job_id] = evolve(past, successes=past.successes + 1, succeeded=succeeded)
    for job in state.jobs.values():
        if run.job_id in job.dependencies and (parents := job_rounds.parent_runs(state, job, run)):
            start(state, job.id, parents=parents)
