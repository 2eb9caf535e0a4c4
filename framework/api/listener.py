"""The socket: TLS, admission, and what holds for every request and reply, whoever answers it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web
from aiohttp.http import HttpProcessingError

from framework.api import replies
from framework.api.access import audit_log
from framework.api.access.admission import READING, Access
from framework.api.access.credentials import Role, User
from framework.api.replies import HttpError, Reply
from framework.definitions.limits import LARGEST_FILE

log = logging.getLogger("framework.api")

Handler = Callable[[web.Request, User], Awaitable[web.StreamResponse]]

OPEN_PATH = "/ping"  # for health checks and load balancers
STRANGER = User(None, Role.READER)
BODY_PATIENCE = 60  # seconds
CHALLENGE = {"WWW-Authenticate": 'Basic realm="framework"'}
POLICY = (
    "default-src 'self'; img-src 'self' data: blob:; object-src 'none'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'"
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
    """Yields the base URL. Raises OSError if it cannot bind. `handler` may raise an HttpError."""
    application = web.Application(client_max_size=LARGEST_FILE)
    application.router.add_route("*", r"/{path:[\s\S]*}", partial(_admit, handler, access))
    application.on_response_prepare.append(_add_headers)
    runner = web.AppRunner(
        application, access_log=None, logger=log, handler_cancellation=True, shutdown_timeout=1
    )
    log.addFilter(_is_not_about_bad_http)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, ssl_context=access.tls).start()
        scheme = "https" if access.tls else "http"
        yield f"{scheme}://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def _is_not_about_bad_http(record: logging.LogRecord) -> bool:
    """The client gets a 400 that says what was wrong. aiohttp would log its headers too."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)


async def _admit(handler: Handler, access: Access, request: web.Request) -> web.StreamResponse:
    user = STRANGER
    try:
        if request.path != OPEN_PATH or request.method not in READING:
            user = access.admit(request.method, request.headers)
        return await handler(request, user)
    except HttpError as refusal:
        body, status = refusal.reply.body, refusal.reply.status
        if request.method not in READING or (status == 401 and "Authorization" in request.headers):
            audit_log.record(request, user, status)
        return await replies.response(Reply(body, status, CHALLENGE if status == 401 else {}))


async def body_of(request: web.Request) -> bytes:
    """Decompressed. Raises an HttpError."""
    too_large = HttpError(413, f"The body is over {LARGEST_FILE >> 20} MiB")
    if (request.content_length or 0) > LARGEST_FILE:
        raise too_large
    if request.method in READING:  # so that a stranger's /ping can take no memory
        return b""
    try:
        async with asyncio.timeout(BODY_PATIENCE):
            return await request.read()
    except TimeoutError:
        raise HttpError(408, f"The body did not arrive within {BODY_PATIENCE} s") from None
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise HttpError(400, "The body cannot be read as its headers describe it") from None
