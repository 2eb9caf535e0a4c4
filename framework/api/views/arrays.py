"""An array as one thing, and its runs."""

from collections.abc import Iterator

from framework.api.replies import Json
from framework.api.views.common import metronome_time
from framework.model.array import Array, read_indexes, write_indexes
from framework.model.work import Run
from framework.scheduling.state.view import View


def arrays_json(state: View, job_id: str) -> list[Json]:
    """The one that was started or retried last comes first."""
    arrays = sorted(state.arrays.of(job_id), key=lambda each: -each.version)
    return [array_json(state, each) for each in arrays]


def array_json(state: View, array: Array) -> Json:
    progress = state.array_progress[array.key]
    running = sum(bool(state.tasks.of(key)) for key in progress.active.values())
    outcome = "SUCCESS" if progress.successes == progress.size else "FAILED"
    return {
        "id": array.id,
        "jobId": array.job.id,
        "status": "ACTIVE" if array.ended_at is None else outcome,
        "indexes": array.indexes,
        "size": progress.size,
        "maxParallel": array.max_parallel,
        "env": dict(array.env),
        "createdAt": metronome_time(array.created_at),
        "completedAt": metronome_time(array.ended_at),
        "counts": {
            "waiting": len(progress.due) + len(progress.active) - running,
            "running": running,
            "succeeded": progress.successes,
            "failed": len(progress.failed),
            "cancelled": progress.cancelled,
        },
        "failedIndexes": write_indexes(progress.failed),
    }


def runs_json(state: View, array: Array) -> Iterator[Json]:
    """As they are now, however long the reply takes to write."""
    progress = state.array_progress[array.key]
    due, runs = set(progress.due), dict[int, tuple[str, Run | None]]()
    for each in state.array_results.of(array.key):
        runs[each.index] = "SUCCESS" if each.run.error is None else "FAILED", each.run
    for index, key in progress.active.items():
        runs[index] = "RUNNING" if state.tasks.of(key) else "WAITING", state.runs[key]
    runs |= dict.fromkeys(due, ("WAITING", None))
    indexes = read_indexes(array.indexes)
    return (_run_json(index, *runs.get(index, ("CANCELLED", None))) for index in indexes)


def _run_json(index: int, status: str, run: Run | None) -> Json:
    task = run.tasks[-1] if run and run.tasks else None
    placed = None if status == "WAITING" else task  # as after an eviction
    return {
        "index": index,
        "id": run and run.id,
        "status": status,
        "taskId": task and task.id,
        "host": placed and placed.node and placed.node.hostname,
        "startedAt": metronome_time(placed.started_at if placed else None),
        "completedAt": metronome_time(run.ended_at if run else None),
        "error": run and run.error,
    }
