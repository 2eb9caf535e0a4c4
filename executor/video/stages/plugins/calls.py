"""Decoder threads queue batches here and go on decoding, while one thread calls the plugins."""

from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, NoReturn


class CallQueue:
    """Unlike a pool of threads, it makes the calls in the thread that loaded the plugins.

    What they set up there, such as PyTorch's grad mode or current stream, holds for that one alone.
    """

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()

    def submit(self, call: Callable[[], Any], future: Future[Any]) -> None:
        self._calls.put((call, future))

    def serve(self) -> NoReturn:
        while True:
            _make(*self._calls.get())


def _make(call: Callable[[], Any], future: Future[Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
