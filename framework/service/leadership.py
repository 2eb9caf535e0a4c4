"""Of the instances that share a state in ZooKeeper, one leads, and the others stand by."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NoReturn

from framework.service import heartbeat
from framework.store import zookeeper
from framework.store.election import POLL, DeposedError, Election
from framework.store.session import Session, SilenceError

log = logging.getLogger("framework")

Follow = Callable[[str], Awaitable[None]]  # is told the leader's URL, or "" if none is known


async def lead_or_stand_by(
    connect: Callable[[], Session],
    url: str,
    follow: Follow,
    lead: Callable[[Election], Awaitable[None]],
) -> NoReturn:
    """Each term has a session of its own, so that nothing of one is valid in the next."""
    while True:
        election = Election(connect(), url)
        try:
            with heartbeat.watching_the_loop(partial(_withdraw_if_hung, election)):
                await _stand_by(election, follow)
                log.info("this instance leads")
                await lead(election)
        except (DeposedError, SilenceError) as error:
            log.warning("%s", error)
        finally:
            await follow("")
            await asyncio.to_thread(election.session.close)


def _withdraw_if_hung(election: Election, is_hung: bool) -> None:
    """kazoo's own thread would keep the session, and with it the lead, for ever."""
    if is_hung:
        election.session.close()
        log.error("the scheduler has hung for %g s, and leaves the election", heartbeat.HUNG_AFTER)


async def _stand_by(election: Election, follow: Follow) -> None:
    await asyncio.to_thread(zookeeper.read_head, election.session)  # never join a foreign election
    known = ""
    while not await asyncio.to_thread(election.poll):
        await follow(election.leader)
        if election.leader not in ("", known):
            known = election.leader
            log.info("standing by for the leader at %s", known)
        await asyncio.sleep(POLL)
    await follow("")


async def keep_confirming(election: Election) -> NoReturn:
    """Raises `DeposedError`, which a leader with nothing to write would never learn of."""
    while True:
        await asyncio.to_thread(election.confirm)
        await asyncio.sleep(election.lease / 2)
