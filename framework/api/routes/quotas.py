"""/v2/quotas"""

from framework.api.call import Call
from framework.api.replies import Json
from framework.api.routing import Routes
from framework.api.views.quotas import quota_json
from framework.definitions import Fault
from framework.definitions.quotas import read_quota
from framework.model.teams import NO_QUOTA
from framework.scheduling.events import NotFoundError, SetQuota
from framework.scheduling.reports.teams import shortfalls, standings

route = Routes()


@route("GET", "/v2/quotas", reply="quotas")
async def list_quotas(call: Call) -> Json:
    """List the teams that have a quota, hold GPUs or wait for some."""
    return {"quotas": [quota_json(each) for each in standings(call.state).values()]}


@route("GET", "/v2/quotas/{team}", reply="quota")
async def get_quota(call: Call, team: str) -> Json:
    """Show a team's quota, with the GPUs that it holds and waits for."""
    if (standing := standings(call.state).get(team)) is None:
        raise NotFoundError(f"Team '{team}' has no quota, and neither holds nor waits for GPUs")
    return quota_json(standing)


@route("PUT", "/v2/quotas/{team}", body="quotaUpdate", reply="quota")
async def set_quota(call: Call, team: str) -> Json:
    """Set a team's guarantee, limit, weight or highest priority.

    A key that is left out stays as it is, and null clears it. No task is ended to meet a limit.
    """
    before = call.state.quotas.get(team, NO_QUOTA)
    call.change(SetQuota(team, call.accept(read_quota(team, call.document(), before))))
    call.warnings += (Fault((), each) for each in shortfalls(call.state, team))
    return quota_json(standings(call.state)[team])


@route("DELETE", "/v2/quotas/{team}", reply="quota")
async def remove_quota(call: Call, team: str) -> Json:
    """Remove a team's quota. Its tasks go on."""
    call.change(SetQuota(team, None))
    return quota_json(standings(call.state, team)[team])
