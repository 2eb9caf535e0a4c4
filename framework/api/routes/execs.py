"""Single commands, as `framework exec` runs them."""

import secrets

from framework import definitions
from framework.api.call import Call
from framework.api.replies import HttpError, Json
from framework.api.routing import Routes, Who
from framework.api.views.jobs import run_json
from framework.definitions import runs
from framework.scheduling.events import RenewExec, StartExec

route = Routes()


@route("POST", "/v2/exec", status=201, body="exec", reply="run", who=Who.TEAMS)
async def start_exec(call: Call) -> Json:
    """Run one command, as the only run of a new job.

    The job is removed, and the command killed, a minute after it was last renewed.
    """
    options = call.accept(runs.read_options(runs.EXEC, call.document()))
    team = options.get("team") or _own_team(call)
    id = ".".join(filter(None, [team, f"exec-{secrets.token_hex(6)}"]))
    job = call.accept(definitions.read_job(runs.job_for_exec(id, options), call.context))
    call.change(StartExec(job))
    return run_json(call.state, call.state.runs.of(id)[0])


def _own_team(call: Call) -> str | None:
    if len(teams := sorted(call.user.teams)) > 1:
        raise HttpError(400, f"Name its team, as with --team: {' or '.join(teams)}")
    return next(iter(teams), None)


@route("POST", "/v2/exec/{job_id}/renew", status=204, only_reads=True, who=Who.TEAMS)
async def renew_exec(call: Call, job_id: str) -> None:
    """Keep a command's job for another minute."""
    call.change(RenewExec(job_id))
