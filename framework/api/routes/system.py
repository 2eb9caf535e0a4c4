"""Who the framework is, who leads, and who is asking."""

from functools import cache
from importlib.metadata import version

from aiohttp import web

from framework.api.call import Call
from framework.api.openapi import document
from framework.api.replies import HttpError, Json, pong
from framework.api.routing import Routes, Who
from framework.scheduling.workloads.releases import KEPT, SERVICE_PORTS
from framework.store.election import DeposedError

route = Routes()

PACKAGE = "mesos-gpu-framework"
MARATHON_VERSION = "1.10.0"  # clients choose their features by this
METRONOME_VERSION = "0.6.0"


@cache
def _own_version() -> str:
    return version(PACKAGE)


def _address(call: Call) -> tuple[str, int]:
    host, port, *_ = call.request.get_extra_info("sockname", ("", 0))
    return f"[{host}]" if ":" in host else host, port


def _leader(call: Call) -> str:
    """As the other instances know it, if there are any."""
    if election := call.api.election:
        return election.leader.partition("://")[2]
    return "{}:{}".format(*_address(call))


@route("GET", "/ping", media_type="text/plain", who=Who.READERS)
async def ping(call: Call) -> web.Response:
    """Answer `pong`, as a JSON string if JSON is asked for. 503 if the scheduler has hung."""
    return pong(call.request)


@route("GET", "/openapi.json")
async def describe(call: Call) -> Json:
    """Describe this API."""
    return document.description(call.api.routes, _own_version())


@route("GET", "/v2/whoami", reply="user")
async def get_user(call: Call) -> Json:
    """Show whose credentials these are, and their role. Without any, `name` is null.

    The admin of some teams has a role such as `admin:/vision`, and their names in `teams`.
    """
    teams = {"teams": sorted(call.user.teams)} if call.user.teams else {}
    return {"name": call.user.name, "role": call.user.full_role, **teams}


@route("GET", "/v2/info")
async def get_info(call: Call) -> Json:
    """Show who the framework is. `version` is the Marathon release whose API it serves."""
    state, (host, port) = call.state, _address(call)
    return {
        "name": PACKAGE,
        "version": MARATHON_VERSION,
        "buildref": _own_version(),
        "elected": True,
        "leader": _leader(call),
        "frameworkId": state.framework_id,
        "marathon_config": {
            "master": state.connection.master if state.connection else None,
            "mesos_role": state.settings.role,
            "hostname": host,
            "default_network_name": call.api.context.default_network,
            "features": ["gpu_resources", "secrets", "external_volumes"],
            "local_port_min": SERVICE_PORTS[0],
            "local_port_max": SERVICE_PORTS[-1],
        },
        "zookeeper_config": {"zk_max_versions": KEPT},
        "http_config": {"http_port": port, "https_port": None},
    }


@route("GET", "/info")
async def get_metronome_info(call: Call) -> Json:
    """Show the releases of Metronome and Marathon whose APIs are served."""
    return {"version": METRONOME_VERSION, "libVersion": MARATHON_VERSION}


@route("GET", "/leader")
@route("GET", "/v2/leader")
async def get_leader(call: Call) -> Json:
    """Show the address of the instance that schedules."""
    return {"leader": _leader(call)}


@route("DELETE", "/v2/leader")
async def abdicate(call: Call) -> Json:
    """Have the leader stand by, so that the next instance takes over. 409 with no election."""
    if call.api.election is None:
        raise HttpError(409, "This is the only instance, so it cannot abdicate")
    call.api.service.post(DeposedError("this instance was asked to give up the lead"))
    return {"message": "Leadership abdicated"}
