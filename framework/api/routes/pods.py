"""Pods, which are not supported. Marathon's clients ask for them all the same."""

from framework.api.call import Call
from framework.api.replies import HttpError, Json
from framework.api.routing import Routes

route = Routes()

NO_PODS = "Pods are not supported: define each container as an app"


@route("GET", "/v2/pods")
@route("GET", "/v2/pods/::status")
async def list_pods(call: Call) -> list[Json]:
    """Always empty: pods are not supported."""
    return []


@route("POST", "/v2/pods", status=422)
@route("PUT", "/v2/pods/{id}", status=422)
async def refuse_pod(call: Call, id: str = "") -> None:
    """Refused: pods are not supported."""
    raise HttpError(422, NO_PODS, details=[{"path": "/", "errors": [NO_PODS]}])


@route("GET", "/v2/pods/{id}", status=404)
@route("DELETE", "/v2/pods/{id}", status=404)
async def find_no_pod(call: Call, id: str) -> None:
    """Never found: pods are not supported."""
    raise HttpError(404, NO_PODS)
