"""Giving the service a process: its port, its signals, and the errors that end it."""

import asyncio
import gc
import os
import resource
import signal
import sys
import threading
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from framework import definitions
from framework.api.server import LeaderSwitch, opened
from framework.clusters.cluster import ClusterError
from framework.daemon.backend import Backend
from framework.daemon.options import RunOptions
from framework.model.offer import UNRESERVED
from framework.scheduling.events import RejectedError
from framework.scheduling.settings import Settings
from framework.scheduling.state.view import View
from framework.service.service import Service, UnavailableError
from framework.store.rows import StoreError
from framework.store.zookeeper import ZooKeeperStore

PATIENCE = 5.0  # seconds for a master to answer, or for a node that is large enough to join it
FILES_WANTED = 8192  # for connections, probes and embedded tasks
THREAD_TURN = 0.001  # seconds; in a long step, the listener waits so long after each system call
YOUNG_OBJECTS = 20_000  # between collections, each of which stops every thread
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
EXPECTED = (ClusterError, StoreError, RejectedError, UnavailableError, definitions.Invalid, OSError)


@asynccontextmanager
async def open_service(backend: Backend, settings: Settings, path: Path) -> AsyncIterator[Service]:
    """For a command that ends, and so never stands by."""
    with backend.opened_store(path) as store:
        fence = store.election.confirm if isinstance(store, ZooKeeperStore) else None
        yield watched(Service(store, backend.cluster(path, fence=fence), settings))


def check_role(state: View) -> None:
    """The apps were accepted under the --role of the time. Mesos reserves nothing for "*"."""
    for id, version in () if state.settings.exclusive else state.apps.items():
        release = state.release(id, version)
        if release.app.persistent_volumes and state.role_of(release) == UNRESERVED:
            raise ClusterError(
                f"{id} has persistent volumes: give the --role that it was added or imported with"
            )


def watched(service: Service) -> Service:
    """A thread that dies of a fault ends the service, which would otherwise go on without it."""
    threading.excepthook = lambda died: service.post(
        died.exc_value if isinstance(died.exc_value, Exception) else RuntimeError(died.thread)
    )
    return service


def _tune_the_process() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(FILES_WANTED, hard)), hard))
    sys.setswitchinterval(THREAD_TURN)
    gc.set_threshold(YOUNG_OBJECTS)


async def listen(stack: AsyncExitStack, switch: LeaderSwitch, options: RunOptions) -> str:
    at = options.address
    _tune_the_process()
    try:
        return await stack.enter_async_context(opened(switch, *at, options.access))
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise OSError(f"cannot listen on {at[0]}:{at[1]}: {cause}. Choose with --listen") from error


def catch_signals() -> asyncio.Event:
    signalled = asyncio.Event()
    for number in STOP_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN or number != signal.SIGHUP:  # nohup
            asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    return signalled


async def failure(service: Service) -> None:
    raise await asyncio.shield(service.failure)


async def race(*runners: Coroutine[Any, Any, Any]) -> None:
    """Until one of them ends. The others are cancelled and awaited, and the first error raised."""
    tasks = list(map(asyncio.ensure_future, runners))
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
