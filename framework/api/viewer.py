"""The dashboard's video pages for one output, with no scheduler behind them."""

import asyncio
import time
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial

from aiohttp import web
from attrs import frozen

from framework.api import outputs, replies, threads
from framework.api.access.admission import Access, authorize
from framework.api.access.credentials import Role, User
from framework.api.access.redaction import shown_to
from framework.api.listener import serving
from framework.api.output_files import UnreadableError
from framework.api.replies import HttpError, Json, Reply
from framework.api.routes import cameras, pages, recordings
from framework.api.routing import Routes, Who
from framework.api.server import refusal_for
from framework.api.views.common import instant

LOOK_EVERY = 2.0  # seconds, for changes in the output
CHANGED = b'event: dashboard_event\ndata: {"changed":{"work":null}}\n\n'

route = Routes()


@frozen
class ViewerCall:
    """An `OutputCall`. There is one output, whatever work a request names."""

    output: str
    request: web.Request
    user: User
    reads_any_url = True

    def output_of(self, id: str) -> str:
        return self.output

    def require(self, owner: str) -> None:
        """There are no teams here, so the route's own rule has settled it."""


@route("GET", "/", media_type="text/html", who=Who.READERS)
async def get_page(call: ViewerCall) -> web.Response:
    page = (pages.FOLDER / "index.html").read_text().replace("ui/main.js", "ui/viewer.js")
    return web.Response(text=page, content_type="text/html")


@route("GET", "/v2/dashboard/status")
async def get_status(call: ViewerCall) -> Json:
    return {"output": call.output, "now": instant(time.time()), "user": {"role": call.user.role}}


@route("GET", "/v2/events", media_type="text/event-stream", who=Who.READERS)
async def follow_output(call: ViewerCall) -> web.StreamResponse:
    request, seen = call.request, None
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    with suppress(ConnectionError):
        while True:
            before = seen
            with suppress(UnreadableError):
                seen = await asyncio.to_thread(outputs.versions, call.output)
            if not response.prepared:
                await threads.on_socket(request, response.prepare(request))
            elif seen != before:
                await threads.on_socket(request, response.write(CHANGED))
            await asyncio.sleep(LOOK_EVERY)
    return response


ROUTES = Routes([*route.table, *pages.route.table, *recordings.route.table, *cameras.route.table])


def opened(output: str, host: str, port: int, access: Access) -> AbstractAsyncContextManager[str]:
    """Yields the base URL. Raises OSError if it cannot bind."""
    return serving(partial(_serve, output), host, port, access)


async def _serve(output: str, request: web.Request, user: User) -> web.StreamResponse:
    if user.role is not Role.ADMIN:
        if user.is_local:  # who may have no right to read the output's files
            raise HttpError(403, "This output is shown only to the user who opened it, and to root")
        user = User(user.name, Role.READER)
    found = next(ROUTES.matching(request.path), None)
    if found is None or request.method not in ("GET", "HEAD"):
        raise HttpError(404, "This is `framework output view`, which only shows an output")
    matched, names = found
    authorize(user, matched)
    call = ViewerCall(output, request, user)
    try:
        answer = await matched.handler(call, **names, **matched.options(request))
    except Exception as error:
        refusal = refusal_for(request, error)
        return await replies.response(Reply(shown_to(user, refusal.body), refusal.status))
    if isinstance(answer, web.StreamResponse):
        return answer
    return await replies.response(Reply(shown_to(user, answer)))
