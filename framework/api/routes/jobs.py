"""Metronome's routes."""

from collections.abc import Iterator, Sequence
from typing import Any

from attrs import evolve

from framework import definitions
from framework.api.call import Call
from framework.api.replies import HttpError, Json
from framework.api.routing import Routes, Who
from framework.api.views.apps import embeds
from framework.api.views.jobs import job_json, run_json, schedule_json
from framework.definitions import Fault, runs
from framework.model.error_codes import ErrorCode
from framework.model.job import Job, Schedule
from framework.model.work import Run, run_key
from framework.scheduling.actions import RunStarted, WorkEnded
from framework.scheduling.events import ConflictError, RemoveJob, StartRun, StopWork
from framework.scheduling.state.view import View
from framework.service.submission import setting_of

route = Routes()


def _job(state: View, job_id: str) -> Job:
    if job_id not in state.jobs:
        raise HttpError(404, "Job not found", id=job_id)
    return state.jobs[job_id]


def _schedule(job: Job, schedule_id: str) -> Schedule:
    for schedule in job.schedules:
        if schedule.id == schedule_id:
            return schedule
    raise HttpError(404, "Schedule not found", id=schedule_id)


def _run(state: View, job_id: str, run_id: str) -> Run:
    _job(state, job_id)
    if run := state.runs.get(run_key(job_id, run_id)):
        return run
    raise HttpError(404, "Job Run not found", id=run_id, jobSpec=job_id)


def _body(call: Call, id: str) -> Any:
    """The path's id wins."""
    document = call.document()
    return document | {"id": id} if isinstance(document, dict) else document


def _store(call: Call, job: Job) -> Job:
    call.change(setting_of(call.state, job))
    return call.state.jobs[job.id]


@route("GET", "/v1/jobs", reply="jobs")
async def list_jobs(call: Call, *, embed: Sequence[str] = ()) -> Iterator[Json]:
    """List jobs. Embeds: `activeRuns`, `arrays`, `schedules`, `history`, `historySummary`."""
    jobs = sorted(call.state.jobs.values(), key=lambda job: job.id)
    wanted = embeds(embed)
    return (job_json(call.state, job, wanted) for job in jobs)


@route("POST", "/v0/scheduled-jobs", status=201, body="job", reply="job", who=Who.TEAMS)
@route("POST", "/v1/jobs", status=201, body="job", reply="job", who=Who.TEAMS)
async def create_job(call: Call) -> Json:
    """Create a job, with its schedule if it has one."""
    job = call.accept(definitions.read_job(call.document(), call.context))
    call.require(job.id)
    if job.id in call.state.jobs:
        raise ConflictError("Job with this id already exists", code=ErrorCode.JOB_EXISTS)
    return job_json(call.state, _store(call, job), {"schedules"} if job.schedules else set())


@route("GET", "/v1/jobs/{job_id}", reply="job")
async def get_job(call: Call, job_id: str, *, embed: Sequence[str] = ()) -> Json:
    """Show a job. The embeds are those of the list."""
    return job_json(call.state, _job(call.state, job_id), embeds(embed))


@route("PUT", "/v1/jobs/{job_id}", body="job", who=Who.TEAMS)
async def update_job(call: Call, job_id: str) -> Json:
    """Replace a job, but for its schedule. Active runs go on as they began."""
    old = _job(call.state, job_id)
    job = call.accept(definitions.read_job(_body(call, job_id), call.context))
    if job.schedules not in ((), old.schedules):
        advice = f"are ignored here: PUT to /v0/scheduled-jobs/{job_id} changes them too"
        call.warnings.append(Fault(("schedules",), advice))
    return job_json(call.state, _store(call, evolve(job, schedules=old.schedules)))


@route("PUT", "/v0/scheduled-jobs/{job_id}", body="job", who=Who.TEAMS)
async def update_scheduled_job(call: Call, job_id: str) -> Json:
    """Replace a job and its schedule."""
    _job(call.state, job_id)
    job = call.accept(definitions.read_job(_body(call, job_id), call.context))
    return job_json(call.state, _store(call, job), {"schedules"})


@route("DELETE", "/v1/jobs/{job_id}", who=Who.TEAMS)
async def delete_job(call: Call, job_id: str, *, stop_current_job_runs: bool = False) -> Json:
    """Remove a job, with its schedule and its history."""
    job = _job(call.state, job_id)
    call.change(RemoveJob(job_id, stop_current_job_runs))
    return job_json(call.state, job)


@route("GET", "/v1/jobs/{job_id}/schedules")
async def list_schedules(call: Call, job_id: str) -> list[Json]:
    """List a job's schedules, of which there is at most one."""
    job = _job(call.state, job_id)
    return [schedule_json(call.state, job, each) for each in job.schedules]


@route("POST", "/v1/jobs/{job_id}/schedules", status=201, body="schedule", who=Who.TEAMS)
async def create_schedule(call: Call, job_id: str) -> Json:
    """Give a job its schedule."""
    job = _job(call.state, job_id)
    schedule = call.accept(definitions.read_schedule(call.document()))
    if job.schedules:
        raise ConflictError(
            f"Only one schedule is supported, and this job has '{job.schedules[0].id}'"
        )
    return schedule_json(call.state, _store(call, evolve(job, schedules=(schedule,))), schedule)


@route("GET", "/v1/jobs/{job_id}/schedules/{schedule_id}")
async def get_schedule(call: Call, job_id: str, schedule_id: str) -> Json:
    """Show a schedule."""
    job = _job(call.state, job_id)
    return schedule_json(call.state, job, _schedule(job, schedule_id))


@route("PUT", "/v1/jobs/{job_id}/schedules/{schedule_id}", body="schedule", who=Who.TEAMS)
async def update_schedule(call: Call, job_id: str, schedule_id: str) -> Json:
    """Replace a schedule."""
    job = _job(call.state, job_id)
    _schedule(job, schedule_id)
    schedule = call.accept(definitions.read_schedule(_body(call, schedule_id)))
    return schedule_json(call.state, _store(call, evolve(job, schedules=(schedule,))), schedule)


@route("DELETE", "/v1/jobs/{job_id}/schedules/{schedule_id}", who=Who.TEAMS)
async def delete_schedule(call: Call, job_id: str, schedule_id: str) -> None:
    """Remove a schedule."""
    job = _job(call.state, job_id)
    _schedule(job, schedule_id)
    _store(call, evolve(job, schedules=()))


@route("GET", "/v1/jobs/{job_id}/runs", reply="runs")
async def list_runs(call: Call, job_id: str) -> list[Json]:
    """List a job's active runs. The others are in its `history`."""
    _job(call.state, job_id)
    return [run_json(call.state, run) for run in call.state.runs.of(job_id)]


@route(
    "POST",
    "/v1/jobs/{job_id}/runs",
    status=201,
    body="runOptions",
    optional=True,
    reply="run",
    who=Who.TEAMS,
)
async def start_run(call: Call, job_id: str, *, followed: bool = False) -> Json:
    """Run a job now, whatever its schedule and concurrency policy.

    `followed` says that the caller will read the run's logs with `keep`, and wants all of them.
    """
    job = _job(call.state, job_id)
    env = call.accept(runs.read_options(runs.RUN, call.options())).get("env", {})
    notices = call.change(StartRun(job_id, changed=job.with_env(env), is_followed=followed))
    return run_json(call.state, next(each.run for each in notices if isinstance(each, RunStarted)))


@route("GET", "/v1/jobs/{job_id}/runs/{run_id}", reply="run")
async def get_run(call: Call, job_id: str, run_id: str) -> Json:
    """Show an active run."""
    return run_json(call.state, _run(call.state, job_id, run_id))


@route("POST", "/v1/jobs/{job_id}/runs/{run_id}/actions/stop", who=Who.TEAMS)
async def stop_run(call: Call, job_id: str, run_id: str) -> Json:
    """Kill a run's tasks. It counts as failed."""
    run = _run(call.state, job_id, run_id)
    for notice in call.change(StopWork(run.key, "It was stopped")):
        if isinstance(notice, WorkEnded) and notice.work.owner == run.key:
            run = evolve(run, ended_at=notice.work.ended_at, error=notice.work.error)
    return run_json(call.state, run)


@route("GET", "/v1/queue")
async def list_queued_runs(call: Call) -> list[Json]:
    """List the runs that wait for offers."""
    waiting: dict[str, list[Json]] = {}
    for run in filter(None, map(call.state.runs.get, call.state.queue)):
        waiting.setdefault(run.job_id, []).append({"runId": run.id})
    return [{"jobId": job_id, "runs": own} for job_id, own in sorted(waiting.items())]
