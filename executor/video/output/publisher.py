"""Moves the recordings that have been decoded from the pieces into the tables."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

from executor.protocol.output_layout import PIECES, TENSORS
from executor.protocol.video_work import WorkError
from executor.video.output.catalog import Catalog
from executor.video.output.dataset import DataSet
from executor.video.output.model import edits
from executor.video.output.model.edits import Edit
from executor.video.output.model.records import Record
from executor.video.output.model.settings import Settings, stale_parts
from executor.video.output.model.units import Input, Receipt, Unit
from executor.video.output.shard_writer import BrokenFileError
from executor.video.sources.storage import Entry

AT_ONCE = 2000


def not_replaced(entry: Entry, cause: str | None) -> WorkError:
    return WorkError(
        f"nothing was replaced, as {entry.public} failed: {cause}."
        " Mend that, or leave it out of the inputs, and run again"
    )


class Publisher:
    """For the recordings of one survey. Any thread may call it."""

    def __init__(self, data: DataSet, settings: Settings, todo: Iterable[Input]) -> None:
        self._data, self._output, self._settings = data, data.output, settings
        self._todo = {each.name: each for each in todo}

    def publish(self) -> None:
        """Those that are finished, unless they have to wait for `replace`."""
        while finished := self._finished(f"{PIECES}/{n}" for n in self._output.names(PIECES)):
            with suppress(BrokenFileError), self._data.locked() as access:
                if stale_parts(self._settings, access.catalog.settings):
                    return
                staged = self._output.sizes(PIECES)
                finished = dict(list(self._finished(staged).items())[:AT_ONCE])
                made = self._edits(self._receipts(finished, staged, access.catalog), ())
                access.revise(made, removed=self._files_of(finished.values(), staged))
            for each in finished.values():
                del self._todo[each.name]
            if len(finished) < AT_ONCE:
                return

    def replace(self) -> int:
        """Swap all that has other settings, at once, if every recording has been redone.

        Returns how many recordings could not be, as they are not among the inputs.
        """
        with suppress(BrokenFileError), self._data.locked() as access:
            catalog, staged = access.catalog, self._output.sizes(PIECES)
            finished = self._finished(staged)
            stale = stale_parts(self._settings, catalog.settings)
            if not stale or len(finished) < len(self._todo):
                return 0
            receipts = self._receipts(finished, staged, catalog)
            if len(receipts) < len(finished):
                return 0
            for each, receipt in receipts:
                if each.base and each.base.rows and edits.is_no_result(receipt):
                    raise not_replaced(each.entry, receipt.cause)
            redone = {each.entry.public for each, _ in receipts}
            rest = [each for each in catalog.by_location.values() if each.recording not in redone]
            made = [*self._edits(receipts, stale), *(edits.outdated(each, stale) for each in rest)]
            access.revise(made, stale=stale, removed=self._files_of(finished.values(), staged))
            return sum(1 for each in rest if self._is_short(each, stale))
        return 0

    def _is_short(self, record: Record, stale: Collection[str]) -> bool:
        return bool(record.rows) and any(part in self._settings for part in record.held & {*stale})

    def _finished(self, paths: Iterable[str]) -> dict[str, Input]:
        """By their receipts."""
        finished: dict[str, tuple[str, Input]] = {}
        for path in sorted(paths):
            name, is_whole, _ = path.removeprefix(f"{PIECES}/").partition(".all.")
            each = self._todo.get(name) if is_whole and path.endswith(".json") else None
            if each and path in Unit(each, None).receipts(self._output.run_id):
                finished.setdefault(name, (path, each))
        return dict(finished.values())

    def _receipts(
        self, finished: Mapping[str, Input], staged: Mapping[str, int], catalog: Catalog
    ) -> list[tuple[Input, Receipt]]:
        """Without those that another worker has published, and those that have lost a file."""
        sizes, found = {**catalog.sizes, **staged}, []
        receipts = self._output.receipts(list(finished))
        for each, receipt in zip(finished.values(), receipts, strict=True):
            checked = (
                [m for m in receipt.files if m.path.startswith((PIECES, TENSORS))]
                if receipt
                else []
            )
            if receipt is None or any(sizes.get(made.path) != made.size for made in checked):
                self._output.remove(self._files_of([each], staged))
            elif catalog.by_location.get(each.entry.public) == each.base:
                found.append((each, receipt))
        return found

    def _edits(
        self, receipts: Sequence[tuple[Input, Receipt]], stale: Collection[str]
    ) -> list[Edit]:
        run, now = self._output.run_id, time.time()
        return [edits.decoded(each, receipt, run, now, stale) for each, receipt in receipts]

    @staticmethod
    def _files_of(inputs: Iterable[Input], staged: Iterable[str]) -> list[str]:
        """Receipts first, so that none outlives what it vouches for."""
        names = {f"{PIECES}/{each.name}" for each in inputs}
        own = (path for path in staged if ".".join(path.split(".")[:2]) in names)
        return sorted(own, key=lambda path: not path.endswith(".json"))
