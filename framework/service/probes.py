"""The health and readiness checks that the scheduler makes itself."""

import asyncio
import errno
import logging
import os
import socket
from collections.abc import Callable

import aiohttp
from yarl import URL

from framework.model.app_parts.checks import IpProtocol, Protocol
from framework.scheduling.actions import Probe
from framework.scheduling.events import Probed

log = logging.getLogger("framework")

LONGEST_BODY = 4096
MOST_AT_ONCE = 400  # each takes a file, and a process may commonly open 1,024
OUR_OWN_TROUBLES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


class Prober:
    """After a restart every task is due at once, so only so many probes run together."""

    def __init__(self, report: Callable[[Probed], None]) -> None:
        self._report = report
        self._slots = asyncio.Semaphore(MOST_AT_ONCE)
        self._begun: dict[tuple[str, int | None], asyncio.Task[None]] = {}

    def begin(self, target: Probe) -> None:
        key = target.task_id, target.check
        if key not in self._begun:
            self._begun[key] = asyncio.create_task(self._make(target))
            self._begun[key].add_done_callback(lambda _: self._begun.pop(key))

    def stop(self) -> None:
        for each in self._begun.values():
            each.cancel()

    async def _make(self, target: Probe) -> None:
        try:
            async with self._slots:
                self._report(await probe(target))
        except OSError as error:  # the scheduler asks again for a probe that got no answer
            log.warning("cannot probe %s: %s", target.task_id, os.strerror(error.errno or 0))


async def probe(target: Probe) -> Probed:
    """Raises OSError for a shortage on this machine, which says nothing of the task."""
    family = socket.AF_INET6 if target.ip_protocol is IpProtocol.V6 else socket.AF_INET
    try:
        async with asyncio.timeout(target.timeout):
            return await (_connect if target.protocol is Protocol.TCP else _get)(target, family)
    except TimeoutError:
        cause = f"no answer within {target.timeout:g} s"
    except (OSError, aiohttp.ClientError, ValueError) as error:
        number = getattr(error, "errno", None) or 0
        if number in OUR_OWN_TROUBLES:
            raise
        cause = os.strerror(number) if number > 1 else str(error) or type(error).__name__
    return Probed(target.task_id, target.check, error=f"{target.host}:{target.port}: {cause}")


async def _connect(target: Probe, family: socket.AddressFamily) -> Probed:
    _, writer = await asyncio.open_connection(target.host, target.port, family=family)
    writer.close()
    return Probed(target.task_id, target.check)


async def _get(target: Probe, family: socket.AddressFamily) -> Probed:
    origin = URL.build(scheme=target.protocol.lower(), host=target.host, port=target.port)
    url = f"{origin}/{target.path.removeprefix('/')}"
    connector = aiohttp.TCPConnector(family=family, ssl=False)  # no certificate names a task
    async with (
        aiohttp.ClientSession(connector=connector) as session,
        session.get(url, allow_redirects=False) as reply,
    ):
        body = (await reply.content.read(LONGEST_BODY)).decode(errors="replace")
        return Probed(target.task_id, target.check, reply.status, reply.content_type, body)
