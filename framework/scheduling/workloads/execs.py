"""The job of one `framework exec`. It lasts only as long as its client keeps renewing it."""

from attrs import evolve

from framework.scheduling.events import ExecDue, NotFoundError, RemoveJob, StartExec, StartRun
from framework.scheduling.state import State
from framework.scheduling.workloads import arrays, jobs

LIFETIME = 60.0  # seconds, from the last renewal


def start(state: State, request: StartExec) -> None:
    jobs.put(state, evolve(request.job, is_exec=True), request.user)
    jobs.start_on_request(state, StartRun(request.job.id, request.user, is_followed=True))
    renew(state, request.job.id)


def renew(state: State, job_id: str) -> None:
    if not _exists(state, job_id):
        raise NotFoundError(f"No command is being run as '{job_id}'")
    state.timers.set(ExecDue(job_id), state.now + LIFETIME)
    for run in (each for each in state.runs.of(job_id) if state.delayed_until(each.key)):
        state.backoffs.reset(run.key)
        state.reconcile_soon(run.key)


def resume(state: State) -> None:
    """A client may have gone long ago, so no command starts before its job is renewed."""
    for job in (each for each in state.jobs.values() if each.is_exec):
        renew(state, job.id)
        for run in state.runs.of(job.id):
            state.backoffs.delay(run.key, run.version, until=state.now + 2 * LIFETIME)


def on_due(state: State, job_id: str) -> None:
    if _exists(state, job_id):
        jobs.remove(state, RemoveJob(job_id, stop_runs=True))
        arrays.forget_all(state, job_id)


def _exists(state: State, job_id: str) -> bool:
    return job_id in state.jobs and state.jobs[job_id].is_exec
