"""Who has used how many GPU-seconds."""

from collections import defaultdict
from itertools import chain

from attrs import define, frozen

from framework.model.usage import Period, Use
from framework.scheduling import accounts
from framework.scheduling.state.view import View

GROUPINGS = ("team", "app", "user")


@frozen
class Key:
    name: str | None
    period: Period | None = None
    start: int = 0


@define
class Sum:
    held: float = 0.0
    idle: float = 0.0
    unmeasured: float = 0.0

    def add(self, part: "Use | Sum") -> None:
        self.held += part.held
        self.idle += part.idle
        self.unmeasured += part.unmeasured


@frozen
class Report:
    since: float | None  # the start of its first period, if it has any
    sums: dict[Key, Sum]


def report(
    state: View, now: float, by: str, since: float, step: Period | None, team: str | None
) -> Report:
    """A period counts whole if any of it lies after `since`. None is split to suit `step`."""
    periods: defaultdict[tuple[Period, int], defaultdict[str | None, Sum]]
    periods = defaultdict(lambda: defaultdict(Sum))
    for use in chain(state.usage.values(), accounts.not_yet_charged(state, now)):
        if use.period and team in (None, use.account.team):
            periods[use.period, use.start][getattr(use.account, by)].add(use)
    chosen = [(period, start) for period, start in periods if period.end(start) > since]
    sums: defaultdict[Key, Sum] = defaultdict(Sum)
    for period, start in chosen:
        longer = step and max(period, step, key=list(Period).index)
        for name, part in periods[period, start].items():
            sums[Key(name, longer, longer.start(start) if longer else 0)].add(part)
    return Report(min((start for _, start in chosen), default=None), dict(sums))
