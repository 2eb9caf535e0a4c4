"""The sockets have a thread and a loop of their own, so no step of the scheduler holds them up.

Handlers run on the scheduler's loop. What reads or writes a request's socket goes through here.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from aiohttp import web

T = TypeVar("T")


@asynccontextmanager
async def loop_in_a_thread(name: str) -> AsyncIterator[asyncio.AbstractEventLoop]:
    started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()

    async def wait_for_the_end() -> None:
        ending = asyncio.Event()
        started.set_result((asyncio.get_running_loop(), ending))
        await ending.wait()

    thread = threading.Thread(target=asyncio.run, args=[wait_for_the_end()], name=name, daemon=True)
    thread.start()
    loop, ending = started.result()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(ending.set)
        await asyncio.to_thread(thread.join)


async def on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """Cancelling this cancels the work."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))


async def on_socket(request: web.Request, work: Coroutine[Any, Any, T]) -> T:
    """Raises ConnectionError if the client has left, or the listener has stopped."""
    if request.transport is None:
        work.close()
        raise ConnectionResetError
    return await on(request.task.get_loop(), work)


def abort(request: web.Request) -> None:
    if transport := request.transport:
        with suppress(RuntimeError):  # the loop has closed
            request.task.get_loop().call_soon_threadsafe(transport.abort)
