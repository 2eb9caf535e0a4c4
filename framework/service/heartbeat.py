"""Telling, from another thread, that the scheduler's loop has stopped turning."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

BEAT = 0.5
HUNG_AFTER = 30  # seconds; the largest state loads, and the largest change is made, in far less


@contextmanager
def watching_the_loop(on_change: Callable[[bool], None]) -> Iterator[None]:
    """A thread calls `on_change(True)` when the running loop hangs, and `(False)` if it resumes."""
    loop, ended, answered = asyncio.get_running_loop(), threading.Event(), threading.Event()

    def watch() -> None:
        while not ended.wait(BEAT):
            answered.clear()
            loop.call_soon_threadsafe(answered.set)
            # Counted in beats, so that a pause of the whole process is no hang.
            if not any(is_answered() for _ in range(round(HUNG_AFTER / BEAT))):
                on_change(True)
                while not is_answered():
                    pass
                on_change(False)

    def is_answered() -> bool:
        return ended.is_set() or answered.wait(BEAT)

    thread = threading.Thread(target=watch, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        answered.set()
        thread.join()
