"""The units that a worker has yet to claim, and which of them suit each of its processes. No I/O.

Nothing seeks, so a process that takes a piece must first read through those before it. Each
therefore keeps to a recording of its own, until there are too few to go round.
"""

from collections import OrderedDict, deque
from collections.abc import Collection, Iterable, Iterator

from executor.protocol.locations import is_url
from executor.video.output.units import Unit


class Backlog:
    def __init__(self, units: Iterable[Unit] = ()) -> None:
        self._summing_up: deque[Unit] = deque()
        self._pieces: OrderedDict[str, deque[Unit]] = OrderedDict()  # by recording
        self._count = 0
        for unit in units:
            self.add(unit)

    def __len__(self) -> int:
        return self._count

    def add(self, unit: Unit) -> None:
        self._count += 1
        if unit.piece is None:
            self._summing_up.append(unit)
        else:
            self._pieces.setdefault(unit.input.stem, deque()).append(unit)

    def remove(self, unit: Unit) -> None:
        self._count -= 1
        if unit.piece is None:
            self._summing_up.remove(unit)
            return
        self._pieces[unit.input.stem].remove(unit)
        if not self._pieces[unit.input.stem]:
            del self._pieces[unit.input.stem]

    def candidates(self, own: str = "", others: Collection[str] = ()) -> Iterator[Unit]:
        """The best first, for a process that reads the recording `own` while others read theirs."""
        yield from self._summing_up
        yield from self._pieces.get(own, ())
        for stem, pieces in self._pieces.items():
            if stem != own and stem not in others:
                yield from pieces
        for stem in sorted({*others} - {own}):
            shared = self._pieces.get(stem)
            if shared and not is_url(shared[0].input.entry.location):  # or it is downloaded again
                yield from shared
