"""When a job that depends on others may start: after the runs of all of them in one round.

Two runs are of one round if they come from the same run of each job that both descend from.
"""

from collections.abc import Mapping

from framework.model.job import Job
from framework.model.work import History, Run
from framework.scheduling.state.view import View

RUNS_KEPT = 10  # of each kind, in a job's history


def parent_runs(state: View, job: Job, succeeded: Run) -> list[Run] | None:
    """The run of each parent that the job would follow, if `succeeded` was the last one missing."""
    found, lineage = [succeeded], dict(succeeded.lineage)
    for parent in (id for id in job.dependencies if id != succeeded.job_id):
        run = _of_the_round(state, parent, lineage)
        if run is None or _was_followed(state, job, run) or _is_stale(state, run, succeeded):
            return None
        found.append(run)
        lineage = {**run.lineage, **lineage}
    return found


def _of_the_round(state: View, job_id: str, lineage: Mapping[str, int]) -> Run | None:
    runs = state.histories.get(job_id, History()).succeeded
    for run in runs:
        if all(lineage.get(id, version) == version for id, version in run.lineage.items()):
            return run
    if len(runs) == RUNS_KEPT and any(v > lineage.get(id, v) for id, v in runs[-1].lineage.items()):
        return runs[0]  # so many rounds have overtaken this one that its own run is forgotten
    return None


def _was_followed(state: View, job: Job, run: Run) -> bool:
    past = state.histories.get(job.id, History())
    if run.job_id in past.followed:
        return run.version <= past.followed[run.job_id]
    return (run.ended_at or 0) <= (past.last_started_at or 0)


def _is_stale(state: View, run: Run, other: Run) -> bool:
    """With no common ancestor, time tells: it ended before the other began, and was run again."""
    if run.lineage.keys() & other.lineage.keys() or (run.ended_at or 0) > other.created_at:
        return False
    past = state.histories[run.job_id]
    again = (*state.runs.of(run.job_id), *past.failed, *past.unknown)
    return any(each.version > run.version for each in again)


def latest_successes(state: View, job: Job) -> list[Run]:
    pasts = (state.histories.get(id, History()) for id in job.dependencies)
    return [run for past in pasts for run in past.succeeded[:1]]


def latest_origins(state: View, job: Job) -> Mapping[str, int]:
    """A run on request repeats the job's last round, so that it can make good a failure."""
    past = state.histories.get(job.id, History())
    runs = (*state.runs.of(job.id), *past.runs)
    return max(runs, key=lambda run: run.version).origins if runs and job.dependencies else {}
