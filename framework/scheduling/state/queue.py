"""The tasks that wait. Owners that ask for the same stand in one line, so that a round can pass
over all of them once the first has found no room."""

import itertools
from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterator, Mapping

from attrs import Factory, define

from framework.model.deployment import Release
from framework.scheduling.offers.matching import Requirements
from framework.scheduling.refusals import Reason, RefusedOffer


@define
class PendingTasks:
    """Tasks of one owner that wait for an offer, and what became of the offers so far."""

    release: Release
    requirements: Requirements
    count: int
    since: float
    line: Hashable | None = None  # None during a backoff
    ticket: int = 0  # the lower, the sooner its turn
    offers_seen: int = 0
    last_used_at: float | None = None
    last_refused_at: float | None = None
    refused: Counter[Reason] = Factory(Counter)  # offers, each under its first reason
    latest: dict[str, RefusedOffer] = Factory(dict)  # by node id
    claimed: set[str] = Factory(set)  # node ids
    evictions: Counter[str] = Factory(Counter)  # by node id

    @property
    def owner(self) -> str:
        return self.release.owner

    @property
    def asking(self) -> bool:
        return self.line is not None


class Queue(Mapping[str, PendingTasks]):
    """By owner."""

    def __init__(self) -> None:
        self.lines: dict[Hashable, OrderedDict[str, PendingTasks]] = {}
        self._demands: dict[str, PendingTasks] = {}
        self._tickets = itertools.count()

    def __getitem__(self, owner: str) -> PendingTasks:
        return self._demands[owner]

    def __iter__(self) -> Iterator[str]:
        return iter(self._demands)

    def __len__(self) -> int:
        return len(self._demands)

    def put(self, pending: PendingTasks, line: Hashable | None) -> None:
        """At the back of `line`, in place of what the owner had."""
        self.remove(pending.owner)
        self._demands[pending.owner] = pending
        pending.line, pending.ticket = line, next(self._tickets)
        if line is not None:
            self.lines.setdefault(line, OrderedDict())[pending.owner] = pending

    def remove(self, owner: str) -> None:
        pending = self._demands.pop(owner, None)
        if pending and pending.line is not None:
            del self.lines[pending.line][owner]
            if not self.lines[pending.line]:
                del self.lines[pending.line]

    def roles(self) -> set[str]:
        return {next(iter(line.values())).requirements.role for line in self.lines.values()}
