"""An output as a whole: looking at it and changing it, one worker at a time."""

import secrets
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from attrs import frozen

from executor.protocol import output_layout as layout
from executor.protocol.video_work import WorkError
from executor.video.output.catalog import Catalog, Pages, inspect
from executor.video.output.model.edits import Edit
from executor.video.output.model.settings import Settings, digest
from executor.video.output.revision import Revision
from executor.video.output.shard_writer import BrokenFileError
from executor.video.output.storage import journal
from executor.video.output.storage.folder import Output
from executor.video.output.storage.journal import Transaction
from executor.video.output.storage.locks import locks_for

_WORKER = "worker-"


class DataSet:
    """`known` are the settings that it may have if it is of format 1, by their digests."""

    def __init__(
        self, output: Output, stop: threading.Event, known: Mapping[str, Settings] = {}
    ) -> None:
        self.output, self.pages = output, Pages(output)
        self._locks, self._known = locks_for(output, stop), known

    @classmethod
    def existing(cls, location: str) -> "DataSet":
        output = Output(location)
        if output.format() is None and not output.names(layout.FRAMES):
            raise WorkError(f"there is no video output in {output.location}")
        return cls(output, threading.Event())

    def glance(self) -> Catalog:
        """With no lock, so it may be wrong while a worker changes the tables."""
        return inspect(self.output, self.pages, self._known)

    @contextmanager
    def locked(self) -> Iterator["Locked"]:
        with self._locks.exclusive() as check_lock:
            journal.recover(self.output, check_lock)
            yield Locked(self, self.glance(), check_lock)

    def workers(self) -> int:
        """How many are at work on it. Ask under the lock."""
        return len(self._locks.held(_WORKER))

    @contextmanager
    def joined(self, settings: Settings) -> Iterator[None]:
        """Be one of its workers, unless any of them has other settings."""
        alike = f"{_WORKER}{digest(settings, 12)}-"
        with ExitStack() as stack:
            with self._locks.exclusive():
                if not all(name.startswith(alike) for name in self._locks.held(_WORKER)):
                    raise WorkError(
                        f"another run, with other settings, is at work on the output"
                        f" {self.output.location}: wait for it, or use another output"
                    )
                stack.enter_context(self._locks.holding(alike + secrets.token_hex(8)))
            yield


@frozen
class Locked:
    """Under the lock. It is spent by one `revise`."""

    _data: DataSet
    catalog: Catalog
    _check_lock: Callable[[], None]

    def revise(
        self,
        edits: Iterable[Edit] = (),
        *,
        stale: Collection[str] = (),
        first_schema: Any = None,
        compacted: Collection[str] = (),
        removed: Iterable[str] = (),
    ) -> None:
        """If it meets a broken file, it sets that aside and raises, with nothing else changed."""
        transaction = Transaction(self._data.output)
        revision = Revision(transaction, self.catalog, stale)
        try:
            pages = revision.stage(edits, first_schema, compacted)
        except BrokenFileError as error:
            self._data.output.move(error.path, f"{revision.aside}/{error.path}")
            raise
        transaction.remove(removed)
        transaction.commit(self._check_lock)
        for path, page in pages.items():
            self._data.pages.remember(path, page)
