"""Apps, with what may be embedded in them."""

import statistics
import time
import weakref
from collections.abc import Iterable, Sequence, Set

from framework import definitions
from framework.api.replies import Json
from framework.api.views.common import present
from framework.api.views.tasks import failure_json, listed, once_ready, task_json
from framework.model.deployment import Release, timestamp
from framework.model.task import Task, TaskState
from framework.scheduling.state.view import View

ALWAYS = frozenset({"counts", "deployments"})

# By identity: a release never changes, and writing it is most of the cost of a listing.
_written: dict[int, Json] = {}


def embeds(asked: Iterable[str]) -> frozenset[str]:
    """Without their prefixes (`app.`, `apps.`, `group.apps.`), and with those that they imply."""
    names = {name.rpartition(".")[2] for each in asked for name in each.split(",")}
    if "failures" in names:
        names |= {"lastTaskFailure", "tasks"}
    return frozenset(names | {"deployments"} if "tasks" in names else names)


def definition_json(state: View, release: Release, *, video: bool = False) -> Json:
    """A fresh dict, though what it holds is shared."""
    if id(release) not in _written:
        version = timestamp(release.version)
        info = {"lastScalingAt": version, "lastConfigChangeAt": timestamp(release.configured)}
        written = definitions.write_app(release.app, video=True)
        _written[id(release)] = written | {"version": version, "versionInfo": info}
        weakref.finalize(release, _written.pop, id(release))
    reply = _written[id(release)] | {"role": state.role_of(release)}
    if not video:
        reply.pop("video", None)
    return reply


def app_json(state: View, release: Release, embed: Set[str]) -> Json:
    id = release.owner
    reply = definition_json(state, release, video="video" in embed)
    tasks = state.tasks.of(id)
    if "counts" in embed:
        reply |= {f"tasks{name.title()}": count for name, count in counts(tasks).items()}
    if "deployments" in embed:
        reply["deployments"] = [{"id": state.locks[id]}] if id in state.locks else []
    if "readiness" in embed:
        reply["readinessCheckResults"] = readiness(state, id)
    if "tasks" in embed:
        written = once_ready if "readiness" in embed else task_json
        reply["tasks"] = [written(state, task) for task in listed(tasks)]
    if "lastTaskFailure" in embed and id in state.failures:
        reply["lastTaskFailure"] = failure_json(state.failures[id])
    if "taskStats" in embed:
        reply["taskStats"] = _task_stats(release, tasks)
    return reply


def counts(tasks: Sequence[Task]) -> dict[str, int]:
    running = [task.healthy for task in tasks if task.state is TaskState.RUNNING]
    return {
        "staged": sum(task.state in (TaskState.STAGING, TaskState.STARTING) for task in tasks),
        "running": len(running),
        "healthy": running.count(True),
        "unhealthy": running.count(False),
    }


def readiness(state: View, app_id: str) -> list[Json]:
    """The last answer of each task that is not ready yet."""
    results = []
    for task in state.tasks.of(app_id) if state.task_notes.readiness else ():
        if probed := state.task_notes.readiness.get(task.id):
            check = state.app_of(task).readiness_checks[0]
            last = {
                "status": probed.status,
                "contentType": probed.content_type,
                "body": probed.body,
            }
            is_kept = check.preserve_last_response and probed.status is not None
            result = {"name": check.name, "taskId": task.id, "ready": False}
            results.append(present(result | {"lastResponse": last if is_kept else None}))
    return results


def _task_stats(release: Release, tasks: Sequence[Task]) -> Json:
    kinds = {
        "startedAfterLastScaling": [t for t in tasks if t.staged_at * 1000 >= release.version - 1],
        "withLatestConfig": [task for task in tasks if task.configured == release.configured],
        "withOutdatedConfig": [task for task in tasks if task.configured != release.configured],
        "totalSummary": tasks,
    }
    return {kind: {"stats": _stats(some)} for kind, some in kinds.items() if some}


def _stats(tasks: Sequence[Task]) -> Json:
    now = time.time()
    ages = [now - task.started_at for task in tasks if task.started_at]
    if not ages:
        return {"counts": counts(tasks)}
    life = {"averageSeconds": statistics.fmean(ages), "medianSeconds": statistics.median(ages)}
    return {"counts": counts(tasks), "lifeTime": life}
