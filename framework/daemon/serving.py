"""Serving until a signal comes, alone or in turns with other instances."""

import asyncio
import gc
import logging
import ssl
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from pathlib import Path

from attrs import define

from framework.api.server import Door
from framework.api.standby import Standby
from framework.daemon.hosting import (
    catch_signals,
    failure,
    listen,
    race,
    watched,
)
from framework.daemon.options import Plan
from framework.definitions import Definition
from framework.service import leadership, submission
from framework.service.journal import Journal
from framework.service.service import Service, UnavailableError
from framework.store.election import Election
from framework.store.rows import Store
from framework.store.zookeeper import ZooKeeperStore

log = logging.getLogger("framework")


async def serve(plan: Plan, loaded: Sequence[Definition]) -> int:
    backend, signalled = plan.backend, catch_signals()
    door = Door(Standby(_trust(backend.ca_bundle)))
    async with AsyncExitStack() as stack:
        store = None if backend.shared else stack.enter_context(backend.opened_store())
        url = await listen(stack, door, plan)
        log.info("serving on %s, with the state in %s", url, backend.where)
        instance = _Instance(plan, door, plan.url_for_others(url), loaded)
        await race(instance.lead(store) if store else instance.take_turns(), signalled.wait())
        log.info("stopped; tasks %s", "go on running" if backend.master else "are ended")
    return 0


@contextmanager
def _out_of_the_collectors_sight() -> Iterator[None]:
    """A large state has no cycles, yet each search of it would stop everything for 0.1 s."""
    gc.unfreeze()  # what the last term left may be garbage by now
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _trust(bundle: Path | None) -> ssl.SSLContext | None:
    try:
        return ssl.create_default_context(cafile=bundle) if bundle else None
    except ssl.SSLError:
        raise OSError(f"--ca-bundle {bundle} holds no certificate in PEM") from None


@define
class _Instance:
    plan: Plan
    door: Door
    url: str
    loaded: Sequence[Definition]  # until they have been submitted

    async def take_turns(self) -> None:
        await leadership.take_turns(
            self.plan.backend.session, self.url, self._follow, self._lead_a_term
        )

    async def _follow(self, leader: str) -> None:
        if self.loaded and leader not in ("", self.url):
            # At a takeover, they would undo whatever had been changed in the meantime.
            log.warning("the FILEs are not applied, as another instance leads: use its API")
            self.loaded = ()
        await self.door.standby.follow(leader)

    async def _lead_a_term(self, election: Election) -> None:
        await self.lead(await asyncio.to_thread(ZooKeeperStore, election), election)

    async def lead(self, store: Store, election: Election | None = None) -> None:
        plan, fence = self.plan, election.confirm if election else None
        cluster = plan.backend.cluster(plan.backend.state_path(), self.url, fence)
        with _out_of_the_collectors_sight():
            service = watched(Service(store, cluster, plan.settings))
        journal = Journal(service.state)
        service.start()
        try:
            with service.watching(journal), self.door.leading_to(service, plan.context, election):
                with suppress(UnavailableError):  # `failure` has the cause
                    submission.submit(service, self.loaded, again=False)
                    self.loaded = ()
                duties = [leadership.keep_confirming(election)] if election else []
                await race(failure(service), journal.explain_waiting(), *duties)
        finally:
            await service.stop()
