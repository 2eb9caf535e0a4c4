"""Jobs, schedules and runs, as Metronome writes them."""

from collections.abc import Sequence, Set

from framework import definitions
from framework.api.replies import Json
from framework.api.views.common import instant
from framework.model.job import Job, Schedule
from framework.model.work import History, Run, RunTask
from framework.scheduling.state.view import View


def _time(seconds: float | None) -> str | None:
    """Metronome's clients fail on a Z."""
    text = instant(seconds)
    return text and text.replace("Z", "+0000")


def job_json(state: View, job: Job, embed: Set[str] = frozenset()) -> Json:
    reply = definitions.write_job(job)
    past = state.histories.get(job.id, History())
    # The DC/OS command line calls a job running if it has this key at all.
    if "activeRuns" in embed and (runs := state.runs.of(job.id)):
        reply["activeRuns"] = [run_json(state, run) for run in runs]
    if "schedules" in embed:
        reply["schedules"] = [schedule_json(state, job, each) for each in job.schedules]
    if "historySummary" in embed:
        reply["historySummary"] = _summary(past)
    if "history" in embed:
        reply["history"] = _summary(past) | {
            "successfulFinishedRuns": _finished(past.succeeded),
            "failedFinishedRuns": _finished(past.failed),
            **({"unknownFinishedRuns": _finished(past.unknown)} if past.unknown else {}),
        }
    return reply


def schedule_json(state: View, job: Job, schedule: Schedule) -> Json:
    return definitions.write_schedule(schedule) | {"nextRunAt": _time(state.next_runs.get(job.id))}


def run_json(state: View, run: Run) -> Json:
    """Of a run that is active, or as it was filed."""
    result = state.work.get(run.key, run)
    tasks = {task.id: task for task in run.tasks}
    tasks |= {t.id: RunTask(t.id, t.state, t.started_at) for t in state.tasks.of(run.key)}
    live = [task for task in tasks.values() if task.ended_at is None]
    if result.ended_at is not None:
        status = "SUCCESS" if result.error is None else "FAILED"
    elif any(task.started_at for task in live):
        status = "ACTIVE"
    else:
        status = "STARTING" if tasks else "INITIAL"
    return {
        "id": run.id,
        "jobId": run.job_id,
        "status": status,
        "createdAt": _time(run.created_at),
        "completedAt": _time(result.ended_at),
        "tasks": [
            {
                "id": task.id,
                "startedAt": _time(task.started_at),
                "completedAt": _time(task.ended_at),
                "status": task.state,
            }
            for task in tasks.values()
        ],
    }


def _summary(past: History) -> Json:
    return {
        "successCount": past.successes,
        "failureCount": past.failures,
        "lastSuccessAt": _time(past.succeeded[0].ended_at) if past.succeeded else None,
        "lastFailureAt": _time(past.failed[0].ended_at) if past.failed else None,
    }


def _finished(runs: Sequence[Run]) -> list[Json]:
    return [
        {
            "id": run.id,
            "createdAt": _time(run.created_at),
            "finishedAt": _time(run.ended_at),
            "tasks": [task.id for task in run.tasks],
            **({} if run.error is None else {"error": run.error}),
        }
        for run in runs
    ]
