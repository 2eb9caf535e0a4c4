"""The cluster's nodes and pools, which Marathon has no routes for."""

import time

from framework.api.call import Call
from framework.api.replies import HttpError, Json
from framework.api.routing import Routes
from framework.api.views.nodes import drain_json, nodes_json, pools_json
from framework.model import durations
from framework.scheduling.events import DrainNode, NotFoundError, UndrainNode
from framework.scheduling.placement.maintenance import name_of

LONGEST_DRAIN = 366 * durations.UNITS["d"]

route = Routes()


@route("GET", "/v2/nodes", reply="nodes")
async def list_nodes(call: Call) -> Json:
    """List the nodes: their state, pool, resources and tasks, and what each GPU is doing."""
    return {"nodes": nodes_json(call.state, with_departed=True)}


@route("GET", "/v2/nodes/{host}/drain", reply="drain")
async def show_drain(call: Call, host: str) -> Json:
    """Show whether a host is drained, and why each task that is left there has not gone."""
    return drain_json(call.state, name_of(call.state, host), time.time())


@route("PUT", "/v2/nodes/{host}/drain", reply="drain")
async def drain(call: Call, host: str, *, deadline: str = "") -> Json:
    """Empty a host, or one node by its id, and keep new tasks off it.

    Services move within their minimum health. Runs may finish until the deadline, such as 2h from
    now, and then start again elsewhere. With none, an earlier one stands.
    """
    within = durations.seconds(deadline)
    if deadline and (within is None or within > LONGEST_DRAIN):
        raise HttpError(400, "The deadline must be a length of time such as 2h, and at most 366d")
    call.change(DrainNode(host, within))
    return await show_drain(call, host)


@route("DELETE", "/v2/nodes/{host}/drain", reply="drain")
async def undrain(call: Call, host: str) -> Json:
    """Let a host take tasks again. Those that were to move, and have not been killed, stay."""
    name = name_of(call.state, host)
    call.change(UndrainNode(name))
    return drain_json(call.state, name, time.time())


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
