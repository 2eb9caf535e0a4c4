"""The units that a worker has yet to lease, and which of them suit each of its processes. No I/O.

A process that takes a piece must first walk through those before it. Each therefore keeps to a
recording of its own, until there are too few to go round.

A remote recording of several pieces has a lease of its own. Other workers set it aside, and return
to it last, if it is one that they can share without downloading much of it twice.
"""

from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterable, Iterator

from executor.protocol.locations import is_url
from executor.video.output.model.settings import digest
from executor.video.output.model.units import Unit


class Backlog:
    def __init__(self, units: Iterable[Unit] = ()) -> None:
        self._summing_up: deque[Unit] = deque()
        self._pieces: OrderedDict[str, deque[Unit]] = OrderedDict()  # by recording
        self._aside: list[deque[Unit]] = []
        self._admitted: set[str] = set()  # remote recordings that are ours, or can be shared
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

    def lease_for(self, unit: Unit) -> str:
        """What must be leased next, to get this unit."""
        recording = unit.input
        is_guarded = not unit.is_whole and is_url(recording.entry.location)
        if is_guarded and recording.stem not in self._admitted:
            return digest([recording.name, "download"], 16)
        return unit.id

    def admit(self, unit: Unit) -> None:
        self._admitted.add(unit.input.stem)

    def set_aside(self, unit: Unit) -> None:
        """With the rest of its recording."""
        self._aside.append(self._pieces.pop(unit.input.stem))

    def reconsider(self, can_be_shared: Callable[[Unit], bool]) -> bool:
        """Take back or drop the recording that was set aside last. Says if there was one."""
        if not self._aside:
            return False
        pieces = self._aside.pop()
        if can_be_shared(pieces[0]):
            self._pieces[pieces[0].input.stem] = pieces
            self.admit(pieces[0])
        else:
            self._count -= len(pieces)
        return True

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
