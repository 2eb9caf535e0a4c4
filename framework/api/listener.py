"""The socket: TLS, admission, and what holds for every request and reply, whoever answers it."""

import asyncio
import logging
import socket
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from framework.api import replies, threads
from framework.api.access import audit_log
from framework.api.access.admission import READING, Access
from framework.api.access.credentials import Role, User
from framework.api.access.failed_logins import FailedLogins
from framework.api.connections import Connections, bind
from framework.api.replies import HttpError, Reply, pong
from framework.definitions.limits import LARGEST_FILE
from framework.service import heartbeat

log = logging.getLogger("framework.api")

Handler = Callable[[web.Request, User], Coroutine[Any, Any, web.StreamResponse]]

OPEN_PATH = "/ping"  # for health checks and load balancers
# A browser sends credentials that are nobody's here, which take the place of those that it keeps.
SIGN_OUT_PATH = "/ui/sign-out"
STRANGER = User(None, Role.READER)
BODY_PATIENCE = 60  # seconds
TOO_LARGE = f"The body is over {LARGEST_FILE >> 20} MiB"
CHALLENGE = {"WWW-Authenticate": 'Basic realm="framework"'}
QUIET_CHALLENGE = {"WWW-Authenticate": 'Bearer realm="framework"'}
# It has no style of its own, since the dashboard's files need credentials too.
SIGN_IN_PAGE = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Sign in</title>
<h1>Sign in</h1>
<p>{}.</p>
<p>Reload this page. Give your name, with its secret as the password.</p>
"""
POLICY = (
    "default-src 'self'; img-src 'self' data: blob:; media-src blob:; object-src 'none'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@asynccontextmanager
async def serving(handler: Handler, host: str, port: int, access: Access) -> AsyncIterator[str]:
    """Yields the base URL. Raises OSError if it cannot bind.

    `handler` runs on the caller's loop, and may raise an HttpError.
    """
    log.addFilter(_is_not_about_bad_http)
    async with AsyncExitStack() as stack:
        sockets = [stack.enter_context(each) for each in bind(host, port)]
        listener = _Listener(handler, access)
        stack.enter_context(heartbeat.watching_the_loop(listener.note_hang))
        loop = await stack.enter_async_context(threads.loop_in_a_thread("listener"))
        await threads.on(loop, listener.start(sockets))
        stack.push_async_callback(lambda: threads.on(loop, listener.stop()))
        scheme = "https" if access.tls else "http"
        yield f"{scheme}://{f'[{host}]' if ':' in host else host}:{sockets[0].getsockname()[1]}"


class _Listener:
    """Made on the scheduler's loop. Its coroutines run on the sockets' own."""

    def __init__(self, handler: Handler, access: Access) -> None:
        self._handler, self._access = handler, access
        self._schedulers_loop = asyncio.get_running_loop()
        self._connections = Connections()
        self._failed_logins = FailedLogins()
        self._is_hung = False

    def note_hang(self, is_hung: bool) -> None:
        self._is_hung = is_hung

    async def start(self, sockets: list[socket.socket]) -> None:
        application = web.Application(client_max_size=LARGEST_FILE)
        application.router.add_route("*", r"/{path:[\s\S]*}", self._answer)
        application.on_response_prepare.append(_add_headers)
        self._runner = web.AppRunner(
            application, access_log=None, logger=log, handler_cancellation=True, shutdown_timeout=1
        )
        await self._runner.setup()
        protocol, tls = self._runner.server, self._access.tls
        assert protocol
        self._accepting = [
            asyncio.create_task(self._connections.accept(each, protocol, tls)) for each in sockets
        ]

    async def stop(self) -> None:
        for each in self._accepting:
            each.cancel()
        await self._runner.cleanup()

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        user = STRANGER
        try:
            if self._is_hung:
                raise HttpError(503, f"The scheduler has hung for over {heartbeat.HUNG_AFTER} s")
            if request.path == OPEN_PATH and request.method in READING:
                return pong(request)
            if request.path == SIGN_OUT_PATH and "Authorization" in request.headers:
                return web.Response(status=204)
            if (own := request.get_extra_info("socket")) is None or own.fileno() < 0:
                raise HttpError(400, "The connection is closed")
            connection = self._connections[own.fileno()]
            user = self._access.admit(request.method, request.headers, lambda: connection.uid)
            with self._connections.busy(connection):
                return await threads.on(self._schedulers_loop, self._handler(request, user))
        except HttpError as refusal:
            body, status = refusal.reply.body, refusal.reply.status
            has_failed_login = status == 401 and "Authorization" in request.headers
            if request.method not in READING or has_failed_login:
                audit_log.record(request, user, status)
            if has_failed_login:
                address = request.remote or ""
                await asyncio.sleep(self._failed_logins.pause_after(address, time.monotonic()))
            if status == 401:
                return await _challenge(request, body)
            return await replies.response(Reply(body, status))


async def _challenge(request: web.Request, body: replies.Json) -> web.Response:
    """At a Basic one, a browser would hold the dashboard's own requests up with a prompt."""
    accepted = request.headers.get("Accept", "")
    if "text/html" in accepted:
        page = SIGN_IN_PAGE.format(body["message"])
        return web.Response(status=401, text=page, content_type="text/html", headers=CHALLENGE)
    is_stale_stream = accepted == "text/event-stream" and "Authorization" in request.headers
    is_quiet = is_stale_stream or request.headers.get("X-Requested-With") == "dashboard"
    return await replies.response(Reply(body, 401, QUIET_CHALLENGE if is_quiet else CHALLENGE))


def _is_not_about_bad_http(record: logging.LogRecord) -> bool:
    """The client gets a 400 that says what was wrong. aiohttp would log its headers too."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)


async def body_of(request: web.Request) -> bytes:
    """Decompressed. Raises an HttpError."""
    if (request.content_length or 0) > LARGEST_FILE:
        raise HttpError(413, TOO_LARGE)
    if request.method in READING or not request.body_exists:
        return b""
    try:
        async with asyncio.timeout(BODY_PATIENCE):
            return await threads.on_socket(request, request.read())
    except TimeoutError:
        raise HttpError(408, f"The body did not arrive within {BODY_PATIENCE} s") from None
    except web.HTTPRequestEntityTooLarge:
        raise HttpError(413, TOO_LARGE) from None
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise HttpError(400, "The body cannot be read as its headers describe it") from None
