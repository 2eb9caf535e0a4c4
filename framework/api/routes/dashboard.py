"""/v2/dashboard: data for the dashboard's own pages. Its shapes may change with them."""

import time
from collections.abc import Sequence
from typing import Any

from framework import definitions
from framework.api.call import Call
from framework.api.replies import Json
from framework.api.routes.apps import stored
from framework.api.routing import Routes, Who
from framework.api.views import dashboard as views
from framework.api.views.common import instant
from framework.api.views.nodes import nodes_json
from framework.api.views.tasks import details, task_json
from framework.definitions import Fault, Invalid
from framework.scheduling.events import NotFoundError
from framework.scheduling.reports import gpu_status
from framework.scheduling.workloads.kinds import in_force

route = Routes()

WAITING_A_PAGE = 20  # each explanation looks at every node
MOST_FINDINGS = 100


@route("GET", "/v2/dashboard/status")
async def get_status(call: Call) -> Json:
    """For the dashboard: the connection, and how many there are of each thing."""
    return views.status_json(call.state) | {"now": instant(time.time())}


@route("GET", "/v2/dashboard/nodes")
async def list_node_summaries(call: Call) -> Json:
    """For the dashboard: every node, in short."""
    return {"nodes": (views.node_summary(node) for node in gpu_status.take(call.state))}


@route("GET", "/v2/dashboard/nodes/{id}")
async def get_node(call: Call, id: str) -> Json:
    """For the dashboard: one node, with its tasks."""
    state = call.state
    node = next((each for each in nodes_json(state) if each["id"] == id), None)
    if node is None:
        raise NotFoundError(f"Node '{id}' does not exist")
    tasks = [state.tasks[task_id] for task_id in node["tasks"]]
    return {"node": node, "tasks": [task_json(state, t) | details(state, t) for t in tasks]}


@route("GET", "/v2/dashboard/apps")
async def list_app_summaries(call: Call) -> Json:
    """For the dashboard: every app, in short."""
    releases = map(call.state.current, sorted(call.state.apps))
    return {"apps": (views.app_summary(call.state, each) for each in releases if each)}


@route("GET", "/v2/dashboard/apps/{app_id}")
async def get_app_standing(call: Call, app_id: str) -> Json:
    """For the dashboard: how one app stands."""
    return views.standing_json(call.state, stored(call.state, app_id))


@route("GET", "/v2/dashboard/waiting")
async def list_waiting(call: Call, *, text: str = "", page: int = 1) -> Json:
    """For the dashboard: a page of the apps and runs that wait, longest first."""
    queue = call.state.queue
    owners = [owner for owner in queue if text.lower() in owner.lower()]
    owners.sort(key=lambda owner: (queue[owner].since, owner))
    shown = views.one_page(owners, page, WAITING_A_PAGE)
    rows = (views.waiting_json(call.state, queue[owner]) for owner in shown if owner in queue)
    return {"total": len(owners), "pageSize": WAITING_A_PAGE, "waiting": rows}


@route("POST", "/v2/dashboard/check", body="app", only_reads=True, who=Who.TEAMS)
async def check_definition(call: Call, *, app: str = "") -> Json:
    """For the dashboard: the faults of a definition, or of a new one for `app`. Nothing changes."""
    call.is_checked = True  # without `app`, the reply tells only of what was sent
    try:
        if app:
            call.require(app)
            old = stored(call.state, app).app
            read: Any = definitions.update_app(old, call.document(), call.context, partial=False)
        else:
            read = definitions.read_definition(call.document(), call.context)
    except Invalid as refusal:
        return {"findings": _findings(refusal.faults, refusal.warnings)}
    kind = type(read.value).__name__.lower()
    return {"kind": kind, "id": read.value.id, "findings": _findings((), read.warnings)}


def _findings(faults: Sequence[Fault], warnings: Sequence[Fault]) -> list[Json]:
    return [
        {"level": level, "steps": each.steps, "path": each.path, "message": each.message}
        for level, found in (("error", faults), ("warning", warnings))
        for each in found[:MOST_FINDINGS]
    ]


@route("GET", "/v2/dashboard/work")
async def list_workers(call: Call, *, of: str = "") -> Json:
    """For the dashboard: video work with its workers: all, or that of one app or job."""
    state = call.state
    owners = [of, *(run.key for run in state.runs.of(of))] if of else [*state.apps, *state.runs]
    releases = (in_force(state, owner) for owner in sorted(owners))
    jobs = () if of else state.jobs.values()
    resting = [job for job in jobs if job.run.video and not state.runs.of(job.id)]
    return {
        "work": (views.workers_json(state, r, time.time()) for r in releases if r and r.app.video),
        "resting": [views.resting_json(state, job) for job in resting],
    }
