"""Keeps a server that does not answer from holding up a worker that was told to stop."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_POLL_SECONDS = 0.05
_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


class StoppedError(Exception):
    """The worker was told to stop while it waited."""


@contextmanager
def heeding(stop: threading.Event) -> Iterator[None]:
    """In this thread."""
    token = _stop.set(stop)
    try:
        yield
    finally:
        _stop.reset(token)


def unless_stopped(call: Callable[[], T]) -> T:
    """A call that is given up goes on in a thread of its own, so it must change nothing."""
    if (stop := _stop.get()) is None:
        return call()
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(call())
        except BaseException as error:
            result.set_exception(error)

    if not stop.is_set():
        threading.Thread(target=run, daemon=True).start()
    while not stop.is_set():
        if wait([result], _POLL_SECONDS).done:
            return result.result()
    raise StoppedError
