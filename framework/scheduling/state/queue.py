"""The tasks that wait. Owners that ask for the same stand in one line, so that a round can pass
over all of them once the first has found no room."""

import itertools
from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterator, Mapping

from attrs import Factory, define

from framework.model.deployment import Release
from framework.scheduling.offers.matching import Ask
from framework.scheduling.refusals import Reason, RefusedOffer


@define
class Demand:
    """Tasks of one owner that wait for an offer, and what became of the offers so far."""

    release: Release
    ask: Ask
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


class Queue(Mapping[str, Demand]):
    """By owner."""

    def __init__(self) -> None:
        self.lines: dict[Hashable, OrderedDict[str, Demand]] = {}
        self._demands: dict[str, Demand] = {}
        self._tickets = itertools.count()

    def __getitem__(self, owner: str) -> Demand:
        return self._demands[owner]

    def __iter__(self) -> Iterator[str]:
        return iter(self._demands)

    def __len__(self) -> int:
        return len(self._demands)

    def put(self, demand: Demand, line: Hashable | None) -> None:
        """At the back of `line`, in place of what the owner had."""
        self.remove(demand.owner)
        self._demands[demand.owner] = demand
        demand.line, demand.ticket = line, next(self._tickets)
        if line is not None:
            self.lines.setdefault(line, OrderedDict())[demand.owner] = demand

    def remove(self, owner: str) -> None:
        demand = self._demands.pop(owner, None)
        if demand and demand.line is not None:
            del self.lines[demand.line][owner]
            if not self.lines[demand.line]:
                del self.lines[demand.line]

    def roles(self) -> set[str]:
        return {next(iter(line.values())).ask.role for line in self.lines.values()}
