"""The cluster's nodes and pools, which Marathon has no routes for."""

from framework.api.call import Call
from framework.api.replies import Json
from framework.api.routing import Routes
from framework.api.views.nodes import nodes_json, pools_json
from framework.scheduling.events import NotFoundError

route = Routes()


@route("GET", "/v2/nodes")
async def list_nodes(call: Call) -> Json:
    """List the nodes: their state, pool, resources and tasks, and what each GPU is doing."""
    return {"nodes": nodes_json(call.state, with_departed=True)}


@route("GET", "/v2/pools")
async def list_pools(call: Call) -> Json:
    """List the pools: their nodes and GPUs, and their running and waiting tasks."""
    return {"pools": pools_json(call.state)}


@route("GET", "/v2/pools/{id}")
async def show_pool(call: Call, id: str) -> Json:
    """Show one pool, with its nodes."""
    pool = next((each for each in pools_json(call.state) if each["name"] == id), None)
    if pool is None:
        raise NotFoundError(f"Pool '{id}' does not exist")
    return {"pool": pool, "nodes": [each for each in nodes_json(call.state) if each["pool"] == id]}
