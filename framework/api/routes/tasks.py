"""Listing and killing tasks, and reading what they print."""

import asyncio
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from aiohttp import web
from attrs import evolve

from framework.api.call import Call
from framework.api.replies import HttpError, Json, Reply
from framework.api.routes.apps import stored
from framework.api.routing import Routes, Who
from framework.api.views.apps import embeds
from framework.api.views.tasks import belongs_to_app, details, instance_id, listed, task_json
from framework.clusters.cluster import ClusterError
from framework.definitions import Fault, Invalid
from framework.model import ids
from framework.model.array import result_key
from framework.model.node import Node
from framework.model.task import Task, TaskState
from framework.model.work import Run
from framework.scheduling.events import Deploy, KillTasks, NotFoundError
from framework.scheduling.state.view import View
from framework.service.service import Service
from framework.service.submission import new_deployment_id

route = Routes()

STATES = {"running": {TaskState.RUNNING}, "staging": {TaskState.STAGING, TaskState.STARTING}}
TASK_ID = re.compile(r".+\.(instance-|marathon-)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(\..+)?")
LONGEST_EXCERPT = 2**20


def _ended(service: Service, name: str) -> dict[str, Task]:
    """The service remembers those since its start. Failures and runs are stored.

    Arrays keep too many to list, so there is only the one that `name` names: its id, or its run's.
    """
    state, key = service.state, name.partition(".instance-")[0].replace("_", "/")
    named = [result.run] if (result := state.array_results.get(result_key(key))) else []
    failed = (failure.task for failure in state.failures.values())
    return {task.id: task for task in (*_of_runs(state, named), *failed)} | service.ended_tasks


def _of_runs(state: View, more: Sequence[Run]) -> Iterator[Task]:
    past = (run for each in state.histories.values() for run in each.runs)
    for run in (*past, *state.runs.values(), *more):
        if job := state.jobs.get(run.job_id):
            role, version = job.run.role or state.settings.role, run.version
            for each in (each for each in run.tasks if each.state.ended):
                node, began = each.node or Node("", ""), each.started_at or run.created_at
                task = Task(
                    each.id, run.key, version, version, node, role, job.run.resources, began
                )
                yield evolve(task, state=each.state, started_at=each.started_at, rank=each.rank)


@route("GET", "/v2/tasks", reply="tasks")
async def list_tasks(
    call: Call, *, status: Sequence[str] = (), of: str = "", embed: Sequence[str] = ()
) -> Json:
    """List the tasks of apps. `status` is `running` or `staging`.

    `of` keeps those of one app, job or run (JOB/RUN) or, failing that, those whose id starts so.
    Embeds: `runs` adds the tasks of jobs, `ended` adds tasks that ended lately, and `details`
    adds `resources`, `healthy`, `devices`, `jobId` and `runId`, and the tasks that have left the
    listings and are about to be killed.
    """
    wanted = embeds(embed)
    tasks = list(call.state.tasks.values())
    if "details" not in wanted:
        tasks = listed(tasks)
    if "ended" in wanted:
        tasks += _ended(call.api.service, of).values()
    if "runs" not in wanted:
        tasks = list(filter(belongs_to_app, tasks))
    if of:
        tasks = _named(call, tasks, of)
    if states := {state for name in status for state in STATES.get(name.lower(), ())}:
        tasks = [task for task in tasks if task.state in states]
    return {"tasks": _listed(call, tasks, with_details="details" in wanted)}


def _named(call: Call, tasks: Sequence[Task], name: str) -> list[Task]:
    app_id = ids.resolve(name)
    owned = [t for t in tasks if t.owner in (app_id, name) or t.owner.startswith(f"{name}/")]
    if name in call.state.arrays:
        owned = [task for task in tasks if task.owner.startswith(f"{name}-")]
    if owned or app_id in call.state.apps or name in call.state.jobs:
        return owned
    return [task for task in tasks if task.id.startswith(name)]


def _listed(call: Call, tasks: Sequence[Task], *, with_details: bool = False) -> Iterator[Json]:
    for task in tasks:
        written = task_json(call.state, task)
        yield written | details(call.state, task) if with_details else written


@route("POST", "/v2/tasks/delete", body="taskIds", reply="tasksOrDeployed", who=Who.TEAMS)
async def kill_tasks(
    call: Call, *, scale: bool = False, wipe: bool = False, force: bool = False
) -> Reply:
    """Kill tasks by id. Those that have already ended are passed over."""
    match call.document():
        case {"ids": list(names)} if all(isinstance(name, str) for name in names):
            pass
        case _:
            raise Invalid([Fault(("ids",), "must be a list of task ids", None, True)])
    for name in names:
        if len(name) > 1000 or not TASK_ID.fullmatch(name):
            raise HttpError(400, f"Invalid task id '{name[:1000]}'.")
    found = (call.state.tasks.get(name) for name in dict.fromkeys(names))
    return _kill(call, list(filter(None, found)), scale=scale, wipe=wipe, force=force)


@route("GET", "/v2/tasks/{task_id}/logs/{stream}", media_type="text/plain", who=Who.TEAMS)
async def read_log(
    call: Call,
    task_id: str,
    stream: str,
    *,
    offset: int = 0,
    length: int = LONGEST_EXCERPT,
    keep: bool = False,
) -> web.Response:
    """Read up to 1 MiB of a task's `stdout` or `stderr`. A negative offset counts from the end.

    The headers Framework-Offset and Framework-Size say where the excerpt starts and how long the
    file is. Framework-Task-State is the task's state just before it was read.

    `keep` is for the client that started a run with `followed`. For the next minute the embedded
    back end makes the task wait, rather than rotate away anything from `offset` on. The header
    Framework-Incomplete then says if some output could not be written, as on a full disk.
    """
    service = call.api.service
    task = call.state.tasks.get(task_id) or _ended(service, task_id).get(task_id)
    if task is None:
        raise NotFoundError(f"Task '{task_id}' does not exist")
    call.require(task.owner)
    if stream not in ("stdout", "stderr"):
        raise NotFoundError(f"A task has the logs stdout and stderr, not '{stream}'")
    if length < 0:
        raise HttpError(400, "?length= must not be negative")
    headers = {"Framework-Task-State": task.state.value}
    try:
        if keep and not await asyncio.to_thread(service.cluster.keep, task, stream, offset):
            headers["Framework-Incomplete"] = "true"
        excerpt = await asyncio.to_thread(
            service.cluster.read, task, stream, offset, min(length, LONGEST_EXCERPT)
        )
    except FileNotFoundError:
        cause = "it never started, or its sandbox is gone" if task.state.ended else "it is starting"
        message = f"Task '{task_id}' has no {stream}: {cause}"
        raise HttpError(404, message, state=task.state) from None
    except (ClusterError, OSError) as error:
        raise HttpError(502, str(error), state=task.state) from error
    headers |= {"Framework-Offset": str(excerpt.offset), "Framework-Size": str(excerpt.size)}
    return web.Response(
        body=excerpt.data, headers=headers, content_type="text/plain", charset="utf-8"
    )


@route("GET", "/v2/apps/{app_id}/tasks", reply="tasks")
async def list_app_tasks(call: Call, app_id: str) -> Json:
    """List an app's tasks."""
    stored(call.state, app_id)
    return {"tasks": _listed(call, listed(call.state.tasks.of(app_id)))}


@route("DELETE", "/v2/apps/{app_id}/tasks", reply="tasksOrDeployed", who=Who.TEAMS)
async def kill_app_tasks(
    call: Call,
    app_id: str,
    *,
    host: str = "*",
    scale: bool = False,
    wipe: bool = False,
    force: bool = False,
) -> Reply:
    """Kill an app's tasks, on one host or on all."""
    stored(call.state, app_id)
    tasks = [task for task in call.state.tasks.of(app_id) if host in ("*", task.node.hostname)]
    return _kill(call, tasks, scale=scale, wipe=wipe, force=force)


@route("DELETE", "/v2/apps/{app_id}/tasks/{task_id}", who=Who.TEAMS)
async def kill_app_task(
    call: Call,
    app_id: str,
    task_id: str,
    *,
    scale: bool = False,
    wipe: bool = False,
    force: bool = False,
) -> Reply:
    """Kill one task. It is replaced, unless `scale` lowers `instances` too."""
    stored(call.state, app_id)
    tasks = [
        task for task in call.state.tasks.of(app_id) if task_id in (task.id, instance_id(task))
    ]
    if not tasks:
        raise NotFoundError(f"Task '{task_id}' does not exist")
    reply = _kill(call, tasks, scale=scale, wipe=wipe, force=force)
    return reply if scale else Reply({"task": task_json(call.state, tasks[0])})


def _kill(call: Call, tasks: Sequence[Task], *, scale: bool, wipe: bool, force: bool) -> Reply:
    victims = tuple(task.id for task in tasks)
    if scale and wipe:
        raise HttpError(400, "You cannot use scale and wipe at the same time.")
    if not scale:
        call.change(KillTasks(victims, wipe))
        return Reply({"tasks": _listed(call, tasks)})
    if of_jobs := [task.id for task in tasks if not belongs_to_app(task)]:
        raise HttpError(400, f"Task '{of_jobs[0]}' belongs to a job, which cannot be scaled")
    # A task that is already being killed is no longer one of the instances.
    losses = Counter(task.owner for task in tasks if task.counts and task.owner in call.state.apps)
    apps = {
        app.id: evolve(app, instances=max(app.instances - losses[app.id], 0))
        for app in (stored(call.state, id).app for id in losses)
    }
    return call.deploy(Deploy(new_deployment_id(), apps, force=force, victims=victims))
