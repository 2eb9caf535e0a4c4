"""Serving until a signal comes, alone or as one of several instances."""

import asyncio
import gc
import logging
import ssl
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from pathlib import Path

from attrs import define

from framework.api.server import LeaderSwitch
from framework.api.standby import Standby
from framework.daemon.hosting import (
    catch_signals,
    check_role,
    failure,
    listen,
    race,
    watched,
)
from framework.daemon.options import RunOptions
from framework.definitions import Definition
from framework.service import leadership, submission
from framework.service.journal import Journal
from framework.service.service import Service, UnavailableError
from framework.store.election import Election
from framework.store.rows import Store
from framework.store.zookeeper import ZooKeeperStore

log = logging.getLogger("framework")


async def serve(options: RunOptions, loaded: Sequence[Definition]) -> int:
    backend, signalled = options.backend, catch_signals()
    switch = LeaderSwitch(Standby(_trust(backend.ca_bundle)))
    async with AsyncExitStack() as stack:
        store = None if backend.shared else stack.enter_context(backend.opened_store())
        url = await listen(stack, switch, options)
        log.info("serving on %s, with the state in %s", url, backend.where)
        instance = _Instance(options, switch, options.url_for_others(url), loaded)
        await race(instance.lead(store) if store else instance.lead_or_stand_by(), signalled.wait())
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
    options: RunOptions
    switch: LeaderSwitch
    url: str
    loaded: Sequence[Definition]  # until they have been submitted

    async def lead_or_stand_by(self) -> None:
        await leadership.lead_or_stand_by(
            self.options.backend.session, self.url, self._follow, self._lead_a_term
        )

    async def _follow(self, leader: str) -> None:
        if self.loaded and leader not in ("", self.url):
            # At a takeover, they would undo whatever had been changed in the meantime.
            log.warning("the FILEs are not applied, as another instance leads: use its API")
            self.loaded = ()
        await self.switch.standby.follow(leader)

    async def _lead_a_term(self, election: Election) -> None:
        await self.lead(await asyncio.to_thread(ZooKeeperStore, election), election)

    async def lead(self, store: Store, election: Election | None = None) -> None:
        options, fence = self.options, election.confirm if election else None
        cluster = options.backend.cluster(options.backend.state_path(), self.url, fence)
        with _out_of_the_collectors_sight():
            service = watched(Service(store, cluster, options.settings))
        check_role(service.state)
        journal = Journal(service.state)
        service.start()
        try:
            with (
                service.watching(journal),
                self.switch.leading_to(service, options.context, election),
            ):
                with suppress(UnavailableError):  # `failure` has the cause
                    submission.submit(service, self.loaded, again=False)
                    self.loaded = ()
                duties = [leadership.keep_confirming(election)] if election else []
                await race(failure(service), journal.explain_waiting(), *duties)
        finally:
            await service.stop()
