"""Finding each request's handler, and turning what goes wrong into replies."""

import logging
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from functools import partial

from aiohttp import web
from attrs import Factory, define, evolve

from executor.protocol.text import printable
from framework.api import replies
from framework.api.access import audit_log, team_admins
from framework.api.access.admission import Access, authorize
from framework.api.access.credentials import User
from framework.api.access.redaction import shown_to, without_secrets
from framework.api.bus import Bus
from framework.api.call import ApiContext, Call
from framework.api.listener import body_of, serving
from framework.api.replies import HttpError, Reply
from framework.api.routes import ROUTES
from framework.api.routing import Route, Who
from framework.api.standby import Standby
from framework.definitions import (
    Context,
    Fault,
    Invalid,
    NotJson,
    VersionWithChanges,
    marathon_reply,
    metronome_reply,
)
from framework.model.error_codes import ERROR_HEADER, ErrorCode
from framework.scheduling.events import ConflictError, NotFoundError, RejectedError
from framework.service.service import Service, UnavailableError
from framework.store.election import Election
from framework.store.rows import StoreError

log = logging.getLogger("framework.api")

WARNINGS_HEADER = "Framework-Warnings"
CONNECTED_HEADER = "Framework-Connected"
MOST_WARNINGS = 10  # with LONGEST_WARNING, few enough for a proxy's header buffer
LONGEST_WARNING = 300


@define
class LeaderSwitch:
    """What is behind the port: this instance's service while it leads, or else the standby."""

    standby: Standby = Factory(Standby)
    api: ApiContext | None = None

    @contextmanager
    def leading_to(
        self, service: Service, context: Context, election: Election | None = None
    ) -> Iterator[None]:
        self.api = api = ApiContext(service, context, ROUTES, Bus(service.state), election)
        try:
            with service.watching(api.note):
                yield
        finally:
            self.api = None
            api.bus.close()


def opened(
    switch: LeaderSwitch, host: str, port: int, access: Access
) -> AbstractAsyncContextManager[str]:
    """Yields the base URL. Raises OSError if it cannot bind."""
    return serving(partial(_serve, switch), host, port, access)


async def _serve(switch: LeaderSwitch, request: web.Request, user: User) -> web.StreamResponse:
    if switch.api is None:
        # The leader checks the role, and keeps the audit.
        return await switch.standby.answer(request, user)
    call, route, status = Call(switch.api, request, user), None, None
    try:
        route, names = _route(call)
        response = await _answer(call, route, names)
        status = response.status
    except Exception as error:
        call.warnings += error.warnings if isinstance(error, Invalid) else ()
        refusal = refusal_for(request, error)
        status = refusal.status
        response = await replies.response(evolve(refusal, body=without_secrets(refusal.body)))
        if code := _code(error):
            response.headers[ERROR_HEADER] = code
    finally:  # also if the client has left, and this is cancelled
        if status == 403 or (route and route.changes):
            audit_log.record(request, user, status, call.changes)
    if call.state.connection is None and not response.prepared:
        response.headers[CONNECTED_HEADER] = "false"
    if call.warnings:
        _warn(request, call.warnings, response)
    return response


async def _answer(call: Call, route: Route, names: dict[str, str]) -> web.StreamResponse:
    authorize(call.user, route)
    if route.who is Who.TEAMS:
        call.require_path(names)
    options = route.options(call.request)
    call.data = await body_of(call.request)
    if route.body:
        await call.parse()
    elif route.changes and route.method != "DELETE":  # whose body HTTP gives no meaning
        call.refuse_a_body()
    if route.changes:
        await call.api.registration()
    async with call.api.changing if route.changes else nullcontext():
        await call.api.vouch()
        answer = await route.handler(call, **names, **options)
    if route.who is Who.TEAMS and call.user.teams and not call.is_checked:
        raise team_admins.refusal(call.user, "this route does not say whose work it shows")
    if isinstance(answer, web.StreamResponse):
        return answer
    reply = answer if isinstance(answer, Reply) else Reply(answer)
    reply = evolve(reply, body=shown_to(call.user, reply.body))
    return await replies.response(reply, route.status)


def _route(call: Call) -> tuple[Route, dict[str, str]]:
    path, method = call.request.path, call.request.method
    known = list(call.api.routes.matching(path))
    if not known:
        raise HttpError(404, f"There is no route {path}: /openapi.json lists them")
    fitting = [each for each in known if each[0].method == method.replace("HEAD", "GET")]
    if not fitting:
        raise web.HTTPMethodNotAllowed(method, {route.method for route, _ in known})
    # /a/tasks/b may be a task of the app /a, or an app of its own. Both apps cannot exist.
    return next((each for each in fitting if each[1].get("app_id") in call.state.apps), fitting[0])


def refusal_for(request: web.Request, error: Exception) -> Reply:
    message = {"message": str(error)}
    match error:
        case HttpError():
            return error.reply
        case Invalid():
            for_jobs = request.path.lstrip("/").startswith(("v0/", "v1/"))
            body = metronome_reply(error) if for_jobs else marathon_reply(error)
            return Reply(body, 400 if isinstance(error, NotJson) else 422)
        case NotFoundError():
            return Reply(message, 404)
        case ConflictError(deployments=()):
            return Reply(message, 409)
        case ConflictError():
            return Reply({**message, "deployments": [{"id": id} for id in error.deployments]}, 409)
        case RejectedError():
            details = [{"path": "/", "errors": [str(error)]}]
            return Reply({"message": f"Object is not valid: {error}", "details": details}, 422)
        case UnavailableError() | StoreError():
            return Reply(message, 503)
        case web.HTTPMethodNotAllowed():
            allowed = error.headers["Allow"]
            return Reply({"message": f"This route takes only {allowed}"}, 405, {"Allow": allowed})
    log.error("%s failed", _described(request), exc_info=error)
    return Reply({"message": "The framework has a bug: its log has the details"}, 500)


def _code(error: Exception) -> ErrorCode | None:
    if isinstance(error, VersionWithChanges):
        return ErrorCode.VERSION_WITH_CHANGES
    return error.code if isinstance(error, ConflictError) else None


def _described(request: web.Request) -> str:
    return printable(f"{request.method} {request.path}")


def _warn(request: web.Request, warnings: list[Fault], response: web.StreamResponse) -> None:
    """In a header, since Marathon's clients reject keys that they don't know."""
    lines = [str(warning) for warning in warnings[:MOST_WARNINGS]]
    if more := len(warnings) - len(lines):
        lines.append(f"and {more} more: `framework validate` lists them all")
    for line in lines:
        log.warning("%s: %s", _described(request), line)
    response.headers[WARNINGS_HEADER] = replies.encode([line[:LONGEST_WARNING] for line in lines])
