"""Accepting connections, and bounding how many there are and how long they may sit idle."""

import asyncio
import errno
import logging
import os
import resource
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import NoReturn

from framework.api.access.local_users import uid_at_other_end
from framework.api.replies import HttpError

log = logging.getLogger("framework.api")

MOST_CONNECTIONS = 2000
SPARE = 8  # of them serve no request, so that a newcomer can always be pinged or refused
REQUEST_PATIENCE = 60  # seconds for the head of a connection's first or next request
REPLY_PATIENCE = 600  # seconds for a client to take the reply before that
PAUSE_WITHOUT_FILES = 0.1


def bind(host: str, port: int) -> list[socket.socket]:
    """At each address of `host` that this machine has. Raises OSError."""
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    listeners = []
    with ExitStack() as undo:
        for family, _, _, _, address in dict.fromkeys(found):
            try:
                listener = socket.create_server(address, family=family, backlog=socket.SOMAXCONN)
            except OSError as error:
                if error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                    raise
            else:
                listener.setblocking(False)
                listeners.append(undo.enter_context(listener))
        undo.pop_all()
    if not listeners:
        raise OSError(errno.EADDRNOTAVAIL, os.strerror(errno.EADDRNOTAVAIL))
    return listeners


class Connection(socket.socket):
    """It tells when asyncio closes it, at whatever stage: a TLS handshake has no protocol yet."""

    on_close: Callable[["Connection"], None]

    @cached_property
    def uid(self) -> int | None:
        return uid_at_other_end(self)

    def end(self, how: int = socket.SHUT_RDWR) -> None:
        """Its transport then reads the end of the stream, and closes it."""
        with suppress(OSError):
            self.shutdown(how)

    def close(self) -> None:
        self.on_close(self)
        super().close()


class Connections:
    def __init__(self) -> None:
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._most = min(MOST_CONNECTIONS, files // 2)  # probes, tasks and the state need the rest
        self._open: dict[int, Connection] = {}  # by file descriptor
        self._idle: dict[Connection, list[asyncio.TimerHandle]] = {}  # the longest idle first
        self._busy = 0
        self._starting: set[asyncio.Task[None]] = set()

    def __getitem__(self, descriptor: int) -> Connection:
        return self._open[descriptor]

    async def accept(
        self,
        listener: socket.socket,
        protocol: Callable[[], asyncio.Protocol],
        tls: ssl.SSLContext | None,
    ) -> NoReturn:
        """asyncio's own server has no limit, and logs a traceback for each file that it lacks."""
        loop, last_error = asyncio.get_running_loop(), None

        async def start(connection: Connection) -> None:
            with suppress(OSError):  # a failed handshake
                await loop.connect_accepted_socket(protocol, connection, ssl=tls)

        while True:
            try:
                accepted, _ = await loop.sock_accept(listener)
            except OSError as error:
                if error.errno != last_error:
                    log.warning("cannot accept a connection: %s", error.strerror)
                last_error = error.errno
                self._drop_the_longest_idle()
                await asyncio.sleep(PAUSE_WITHOUT_FILES)
                continue
            if len(self._idle) + self._busy >= self._most:
                self._drop_the_longest_idle()
            connection = Connection(fileno=accepted.detach())
            connection.on_close = self._forget
            self._open[connection.fileno()] = connection
            self._begin_idling(connection)
            task = asyncio.create_task(start(connection))
            self._starting.add(task)
            task.add_done_callback(self._starting.discard)
            await asyncio.sleep(0)  # what was dropped closes, and requests are served

    @contextmanager
    def busy(self, connection: Connection) -> Iterator[None]:
        """While it serves a request, it is never dropped. Raises an HttpError."""
        if self._busy >= self._most - SPARE:
            raise HttpError(503, f"All {self._most:,} connections are in use: try again")
        self._stop_idling(connection)
        self._busy += 1
        try:
            yield
        finally:
            self._busy -= 1
            if connection.fileno() in self._open:
                self._begin_idling(connection)

    def _begin_idling(self, connection: Connection) -> None:
        later = asyncio.get_running_loop().call_later
        self._idle[connection] = [
            later(REQUEST_PATIENCE, connection.end, socket.SHUT_RD),
            later(REPLY_PATIENCE, connection.end),
        ]

    def _stop_idling(self, connection: Connection) -> None:
        for timer in self._idle.pop(connection, ()):
            timer.cancel()

    def _drop_the_longest_idle(self) -> None:
        if connection := next(iter(self._idle), None):
            self._stop_idling(connection)
            connection.end()

    def _forget(self, connection: Connection) -> None:
        self._stop_idling(connection)
        self._open.pop(connection.fileno(), None)
