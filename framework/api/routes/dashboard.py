"""/v2/dashboard: data for the dashboard's own pages. Its shapes may change with them."""

import time
from collections.abc import Sequence

from framework.api.call import Call
from framework.api.replies import Json
from framework.api.routes.apps import stored
from framework.api.routes.system import get_user
from framework.api.routing import Routes
from framework.api.views import dashboard as views
from framework.api.views import progress
from framework.api.views.common import instant
from framework.api.views.nodes import drain_json, node_json
from framework.api.views.tasks import details, task_json
from framework.model.teams import team_of
from framework.scheduling.events import NotFoundError
from framework.scheduling.placement.maintenance import nodes_named
from framework.scheduling.reports import gpu_status
from framework.scheduling.workloads.kinds import in_force

route = Routes()

EXPLAINED_A_PAGE = 20  # each explanation looks at every node


@route("GET", "/v2/dashboard/status")
async def get_status(call: Call) -> Json:
    """For the dashboard: the connection, who is asking, and how many there are of each thing."""
    user = await get_user(call) | {
        "hasCredentials": bool(call.user.name) and not call.user.is_local
    }
    return views.status_json(call.state) | {"now": instant(time.time()), "user": user}


@route("GET", "/v2/dashboard/nodes")
async def list_node_summaries(call: Call, *, id: Sequence[str] = ()) -> Json:
    """For the dashboard: every node in short, or those with an `id`."""
    nodes = gpu_status.take(call.state, with_departed=True, only=id)
    return {"nodes": (views.node_summary(node) for node in nodes)}


@route("GET", "/v2/dashboard/nodes/{id}")
async def get_node(call: Call, id: str) -> Json:
    """For the dashboard: one node, with its tasks and its drain."""
    state = call.state
    for node in gpu_status.take(state, with_departed=True, only=[id]):
        return {
            "node": node_json(state, node),
            "tasks": [task_json(state, task) | details(state, task) for task in node.tasks],
            "drain": drain_json(state, id, time.time()),
            "drainedAs": state.nodes.drained_as(node.capacity.node),
            "sharesItsHost": len(nodes_named(state, node.capacity.node.hostname)) > 1,
        }
    raise NotFoundError(f"Node '{id}' does not exist")


@route("GET", "/v2/dashboard/apps")
async def list_app_summaries(call: Call, *, id: Sequence[str] = ()) -> Json:
    """For the dashboard: every app in short, or those with an `id`."""
    releases = map(call.state.current, sorted(id or call.state.apps))
    return {"apps": (views.app_summary(call.state, each) for each in releases if each)}


@route("GET", "/v2/dashboard/apps/{app_id}")
async def get_app_standing(call: Call, app_id: str) -> Json:
    """For the dashboard: how one app stands."""
    return views.standing_json(call.state, stored(call.state, app_id))


@route("GET", "/v2/dashboard/jobs")
async def list_job_summaries(call: Call, *, id: Sequence[str] = ()) -> Json:
    """For the dashboard: every job in short, or those with an `id`."""
    jobs = map(call.state.jobs.get, sorted(id or call.state.jobs))
    return {"jobs": (views.job_summary(call.state, each) for each in jobs if each)}


@route("GET", "/v2/dashboard/deployments")
async def list_deployment_standings(call: Call, *, page: int = 1) -> Json:
    """For the dashboard: a page of the deployments, oldest first, with what each waits for."""
    found = sorted(call.state.deployments.values(), key=lambda each: each.version)
    shown = views.one_page(found, page, EXPLAINED_A_PAGE)
    rows = (progress.deployment_standing(call.state, each) for each in shown)
    return {"total": len(found), "pageSize": EXPLAINED_A_PAGE, "deployments": rows}


@route("GET", "/v2/dashboard/deployments/{deployment_id}/rollback")
async def get_rollback(call: Call, deployment_id: str) -> Json:
    """For the dashboard: the version that each of a deployment's apps should go back to."""
    return {"apps": progress.rollback_json(call.state, call.api.deployment(deployment_id))}


@route("GET", "/v2/dashboard/waiting")
async def list_waiting(call: Call, *, text: str = "", team: str = "", page: int = 1) -> Json:
    """For the dashboard: a page of the apps, runs and arrays that wait, longest first."""
    state, words = call.state, text.lower().split()
    found = [
        owners
        for id, owners in progress.waiting_together(state).items()
        if all(word in id.lower() for word in words) and team in ("", team_of(id))
    ]
    shown = views.one_page(found, page, EXPLAINED_A_PAGE)
    rows = (progress.waiting_json(state, each) for each in shown if each[0] in state.queue)
    return {"total": len(found), "pageSize": EXPLAINED_A_PAGE, "waiting": rows}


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
