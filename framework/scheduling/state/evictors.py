"""The owners that have had tasks evicted, and whether their own tasks then lived."""

from collections.abc import Iterator, Mapping

from attrs import evolve, frozen

from framework.model.deployment import Release
from framework.model.task import Task
from framework.scheduling.state.streaks import QUIET

FIRST_PAUSE = 900.0  # seconds; it doubles each time
LONGEST_PAUSE = 86400.0


@frozen
class Evictor:
    configured: int  # a new configuration starts with a clean record
    cleared: frozenset[str] = frozenset()  # node ids, since its last failure on one
    next_pause: float = 0.0  # one failure may be bad luck
    until: float = 0.0  # it evicts nobody before then


class Evictors(Mapping[str, Evictor]):
    """By owner."""

    def __init__(self) -> None:
        self._by_owner: dict[str, Evictor] = {}

    def __getitem__(self, owner: str) -> Evictor:
        return self._by_owner[owner]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_owner)

    def __len__(self) -> int:
        return len(self._by_owner)

    def note_eviction(self, release: Release, node_id: str) -> None:
        known = self.get(release.owner)
        if known is None or known.configured != release.configured:
            known = Evictor(release.configured)
        self._by_owner[release.owner] = evolve(known, cleared=known.cleared | {node_id})

    def note_failure(self, task: Task, now: float) -> None:
        known = self.get(task.owner)
        if known is None or known.configured != task.configured:
            return
        if now >= (task.started_at or now) + QUIET:
            self.forget(task.owner)
        elif task.node.id in known.cleared:
            longer = min(2 * known.next_pause, LONGEST_PAUSE) or FIRST_PAUSE
            until = now + known.next_pause
            self._by_owner[task.owner] = Evictor(known.configured, frozenset(), longer, until)

    def forget(self, owner: str) -> None:
        self._by_owner.pop(owner, None)

    def shift(self, seconds: float) -> None:
        for owner, each in self._by_owner.items():
            self._by_owner[owner] = evolve(each, until=each.until + seconds)
