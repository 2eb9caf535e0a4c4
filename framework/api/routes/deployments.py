"""Deployments, and the queue of what waits for offers."""

from collections.abc import Sequence

from framework.api.call import Call
from framework.api.replies import Json, Reply
from framework.api.routing import Routes, Who
from framework.api.views.apps import embeds
from framework.api.views.deployments import deployment_json, progress_json
from framework.api.views.queue import queue_item
from framework.scheduling.events import CancelDeployment, NotFoundError, ResetDelay
from framework.service.submission import new_deployment_id

route = Routes()


@route("GET", "/v2/deployments", reply="deployments")
async def list_deployments(call: Call) -> list[Json]:
    """List the deployments that are under way."""
    return [deployment_json(call.state, each) for each in call.state.deployments.values()]


@route("GET", "/v2/deployments/{deployment_id}", reply="deployment")
async def get_deployment(call: Call, deployment_id: str) -> Json:
    """Show a current or recent deployment, with its `status` and each app's `progress`."""
    state, deployment = call.state, call.api.deployment(deployment_id)
    return deployment_json(state, deployment) | progress_json(state, deployment)


@route("DELETE", "/v2/deployments/{deployment_id}", reply="deployed", who=Who.TEAMS)
async def cancel_deployment(call: Call, deployment_id: str, *, force: bool = False) -> Reply:
    """Cancel a deployment and roll it back. With `force` (202), nothing is rolled back."""
    rollback_id = None if force else new_deployment_id()
    call.change(CancelDeployment(deployment_id, rollback_id))
    return call.deployed(rollback_id) if rollback_id else Reply(None, 202)


@route("GET", "/v2/queue", reply="queue")
async def list_queue(call: Call, *, embed: Sequence[str] = ()) -> Json:
    """List the apps that wait for offers. Embeds: `lastUnusedOffers`, `explanation`, `refusals`."""
    state, wanted = call.state, embeds(embed)
    waiting = sorted(id for id in state.queue if id not in state.runs)
    return {
        "queue": (queue_item(state, state.queue[id], wanted) for id in waiting if id in state.queue)
    }


@route("DELETE", "/v2/queue/{app_id}/delay", status=204, who=Who.TEAMS)
async def reset_delay(call: Call, app_id: str) -> None:
    """End an app's backoff, so that it is launched at once."""
    if app_id not in call.state.queue:
        raise NotFoundError(f"Application {app_id} not found in tasks queue.")
    call.change(ResetDelay(app_id))
