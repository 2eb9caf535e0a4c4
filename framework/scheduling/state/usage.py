"""The tables of GPU use, whose size depends on time and on accounts, and never on tasks."""

from collections import defaultdict
from collections.abc import Iterator

from attrs import Factory, define, evolve

from framework.model.usage import DAY, Account, Period, Use
from framework.scheduling.state.tables import Table

HOURS_KEPT = 2 * DAY  # seconds, at least, until they are merged into days
DAYS_KEPT = 92 * DAY  # and those into months
MOST_ACCOUNTS = 500  # of one team in one period. The apps of further ones go under OTHER_APPS
OTHER_APPS = "(other)"


def _team_and_period(use: Use) -> str:
    return f"{use.period or 'all'} {use.start} {use.account.team}"


def _key(use: Use) -> str:
    return f"{_team_and_period(use)} {use.account.app} {use.account.user or ''}"


def period_of(at: float, now: float) -> Period:
    """How finely the use at this time is kept."""
    if at >= Period.DAY.start(now - HOURS_KEPT):
        return Period.HOUR
    return Period.DAY if at >= Period.MONTH.start(now - DAYS_KEPT) else Period.MONTH


def by_period(total: Use, since: float, until: float, now: float) -> Iterator[Use]:
    """The total, spread evenly over the time between."""
    at = since
    while at < until:
        period = period_of(at, now)
        start = period.start(at)
        end = min(period.end(start), until)
        share = (end - at) / (until - since)
        parts = (share * each for each in (total.held, total.idle, total.unmeasured))
        yield Use(total.account, period, start, *parts)
        at = end


class UseTable(Table[Use]):
    def __init__(self) -> None:
        super().__init__(Use, _team_and_period)

    def add(self, use: Use) -> None:
        if _key(use) not in self and len(self.of(_team_and_period(use))) >= MOST_ACCOUNTS:
            use = evolve(use, account=evolve(use.account, app=OTHER_APPS))
        key = _key(use)
        if known := self.get(key):
            use = evolve(
                use,
                held=known.held + use.held,
                idle=known.idle + use.idle,
                unmeasured=known.unmeasured + use.unmeasured,
            )
        self[key] = use

    def merge_old(self, now: float) -> None:
        lengths = list(Period)
        due = {at: period_of(at, now) for at in {use.start for use in self.values()}}
        old = [
            use for use in self.values() if use.period in lengths[: lengths.index(due[use.start])]
        ]
        sizes: defaultdict[Account, float] = defaultdict(float)
        for use in old:
            sizes[use.account] += use.held
            del self[_key(use)]
        for use in sorted(old, key=lambda use: -sizes[use.account]):  # the largest keep their names
            period = due[use.start]
            self.add(evolve(use, period=period, start=period.start(use.start)))


@define
class Metering:
    """What is not stored. All but `merged_on` is by task id."""

    # GPU-seconds that are not yet charged: the idle ones, and those in a gap between readings.
    idle: defaultdict[str, float] = Factory(lambda: defaultdict(float))
    missed: defaultdict[str, float] = Factory(lambda: defaultdict(float))
    read_at: dict[str, float] = Factory(dict)  # of its last readings
    back_in_sight: set[str] = Factory(set)  # at the last count
    merged_on: int | None = None  # a day
