"""A standby's answers: it passes each request to the leader, and the leader's reply back."""

import ssl
from collections.abc import Mapping
from contextlib import suppress

import aiohttp
from aiohttp import web
from yarl import URL

from framework.api import threads
from framework.api.access.credentials import Role, User
from framework.api.listener import body_of
from framework.api.replies import HttpError

PASSED_ON = "Framework-Standby"  # a request is passed on once, so that it cannot go in circles
CONNECTING = aiohttp.ClientTimeout(sock_connect=3)  # an event stream has no end
OF_ONE_HOP = frozenset(
    {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"}
)
OF_THE_RAW_BODY = frozenset({"content-length", "content-encoding"})  # it has been unpacked here
FORWARDED_HOST = "X-Forwarded-Host"
OF_THE_NAME = frozenset({"host", FORWARDED_HOST.lower()})  # the leader need not answer to ours


class Standby:
    def __init__(self, trust: ssl.SSLContext | None = None) -> None:
        """`trust` vouches for an https leader, in place of the system's authorities."""
        self._trust = trust
        self._leader = ""
        self._session: aiohttp.ClientSession | None = None
        self._relaying: set[aiohttp.ClientResponse] = set()

    async def follow(self, leader: str) -> None:
        """Requests that still wait for another leader, which may be paused, are given up."""
        if leader == self._leader:
            return
        session, self._session = self._session, self._new_session() if leader else None
        self._leader = leader
        for reply in self._relaying:  # closing the session would leave their readers waiting
            reply.close()
        if session:
            await session.close()

    def _new_session(self) -> aiohttp.ClientSession:
        # On a connection that it reuses, aiohttp may send a PUT or a DELETE twice.
        connector = aiohttp.TCPConnector(ssl=self._trust or True, force_close=True, limit=0)
        return aiohttp.ClientSession(
            connector=connector,
            timeout=CONNECTING,
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )

    async def answer(self, request: web.Request, user: User) -> web.StreamResponse:
        body = await body_of(request)
        leader, session = self._leader, self._session
        if session is None or PASSED_ON in request.headers:
            raise HttpError(503, "No instance leads at the moment: try again")
        names = [value for name, value in request.headers.items() if name.lower() in OF_THE_NAME]
        headers = _without(request.headers, OF_ONE_HOP | OF_THE_RAW_BODY | OF_THE_NAME)
        headers += [(FORWARDED_HOST, ",".join(names))]
        headers += [(PASSED_ON, "true")]
        if not (user.is_local and user.role is Role.ADMIN):
            # Without credentials, this is what keeps the leader from taking it for our own.
            headers += [("X-Forwarded-For", request.remote or "")]
        try:
            url = URL(leader + request.rel_url.raw_path_qs, encoded=True)
            reply = await session.request(
                request.method, url, headers=headers, data=body or None, allow_redirects=False
            )
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            cause = str(error) or type(error).__name__
            raise HttpError(503, f"The leader at {leader} did not answer: {cause}") from None
        self._relaying.add(reply)
        try:
            async with reply:
                return await _relay(reply, request)
        finally:
            self._relaying.discard(reply)


async def _relay(reply: aiohttp.ClientResponse, request: web.Request) -> web.StreamResponse:
    response = web.StreamResponse(status=reply.status, headers=_without(reply.headers, OF_ONE_HOP))
    with suppress(aiohttp.ClientError, ConnectionError):
        await threads.on_socket(request, response.prepare(request))
        async for data in reply.content.iter_any():
            await threads.on_socket(request, response.write(data))
        return response
    threads.abort(request)  # a reply that was cut short must not look whole
    return response


def _without(headers: Mapping[str, str], names: frozenset[str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in names]
