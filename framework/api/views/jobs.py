"""Jobs, schedules and runs, as Metronome writes them."""

from collections.abc import Iterable, Sequence, Set

from framework import definitions
from framework.api.replies import Json
from framework.api.views.arrays import arrays_json
from framework.api.views.common import metronome_time
from framework.model import gang
from framework.model.job import Job, Schedule
from framework.model.work import History, Run, RunTask
from framework.scheduling.state.view import View


def job_json(state: View, job: Job, embed: Set[str] = frozenset()) -> Json:
    reply = definitions.write_job(job)
    past = state.histories.get(job.id, History())
    # The DC/OS command line calls a job running if it has this key at all.
    if "activeRuns" in embed and (runs := state.runs.of(job.id)):
        reply["activeRuns"] = [run_json(state, run) for run in runs]
    if "arrays" in embed:
        reply["arrays"] = arrays_json(state, job.id)
    if "schedules" in embed:
        reply["schedules"] = [schedule_json(state, job, each) for each in job.schedules]
    if "historySummary" in embed:
        reply["historySummary"] = history_summary(past)
    if "history" in embed:
        reply["history"] = history_summary(past) | {
            "successfulFinishedRuns": _finished(past.succeeded),
            "failedFinishedRuns": _finished(past.failed),
            **({"unknownFinishedRuns": _finished(past.unknown)} if past.unknown else {}),
        }
    return reply


def schedule_json(state: View, job: Job, schedule: Schedule) -> Json:
    return definitions.write_schedule(schedule) | {
        "nextRunAt": metronome_time(state.next_runs.get(job.id))
    }


def run_json(state: View, run: Run) -> Json:
    """Of a run that is active, or as it was filed."""
    result = state.work.get(run.key, run)
    tasks = {task.id: task for task in run.tasks}
    for each in state.tasks.of(run.key):
        tasks[each.id] = RunTask(each.id, each.state, each.started_at, None, each.node, each.rank)
    app = state.release(run.key, run.version).app if run.key in state.runs else None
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
        "createdAt": metronome_time(run.created_at),
        "completedAt": metronome_time(result.ended_at),
        "tasks": [
            {
                "id": task.id,
                "startedAt": metronome_time(task.started_at),
                "completedAt": metronome_time(task.ended_at),
                "status": task.state,
            }
            for task in tasks.values()
        ],
        **({"array": {"id": run.array_id, "index": run.index}} if run.array_id else {}),
        **_gang(tasks.values(), app.instances if app and gang.is_gang(app) else 0),
    }


def _gang(tasks: Iterable[RunTask], size: int = 0) -> Json:
    """The last task of each rank. Nothing for a run that is no gang's."""
    by_rank = {task.rank: task for task in tasks if task.rank is not None}
    members = [
        {"rank": rank, "taskId": t.id, "host": t.node and t.node.hostname, "status": t.state}
        for rank, t in sorted(by_rank.items())
    ]
    return {"gang": {"size": size or len(members), "members": members}} if size or members else {}


def history_summary(past: History) -> Json:
    return {
        "successCount": past.successes,
        "failureCount": past.failures,
        "lastSuccessAt": metronome_time(past.succeeded[0].ended_at) if past.succeeded else None,
        "lastFailureAt": metronome_time(past.failed[0].ended_at) if past.failed else None,
    }


def _exit(code: int | None) -> Json:
    if code is None:
        return {}
    return {"exitStatus": code} if code >= 0 else {"signal": -code}


def _finished(runs: Sequence[Run]) -> list[Json]:
    return [
        {
            "id": run.id,
            "createdAt": metronome_time(run.created_at),
            "finishedAt": metronome_time(run.ended_at),
            "tasks": [task.id for task in run.tasks],
            **({} if run.error is None else {"error": run.error}),
            **_exit(run.exit_code),
            **_gang(run.tasks),
        }
        for run in runs
    ]
