"""GPU-seconds, and whom they are charged to. Times are Unix seconds, and periods are in UTC."""

import re
from datetime import UTC, datetime
from enum import StrEnum

from attrs import frozen

from framework.model import ids
from framework.model.teams import team_of

HOUR, DAY = 3600, 86400
_ONE_OFF = re.compile(r"(?:^|(?<=\.))exec-[0-9a-f]{8,}$")  # the job of a `framework exec`


class Period(StrEnum):
    """From the shortest to the longest."""

    HOUR = "hour"
    DAY = "day"
    MONTH = "month"

    def start(self, at: float) -> int:
        """Of the period that holds this time."""
        if self is Period.MONTH:
            day = datetime.fromtimestamp(at, UTC).day
            return Period.DAY.start(at) - (day - 1) * DAY
        length = HOUR if self is Period.HOUR else DAY
        return int(at // length) * length

    def end(self, start: int) -> int:
        return self.start(start + {Period.HOUR: HOUR, Period.DAY: DAY}.get(self, 31 * DAY))


@frozen
class Account:
    team: str
    app: str  # or a job
    user: str | None  # who submitted the work, if the API knew a name


def account_of(owner: str, user: str | None) -> Account:
    """A job's runs share one account, and so do a team's one-off jobs."""
    app = owner if owner.startswith(ids.ROOT) else _ONE_OFF.sub("exec", owner.partition("/")[0])
    return Account(team_of(owner), app, user)


@frozen
class Use:
    """An account's GPU-seconds in one period, or in all time."""

    account: Account
    period: Period | None = None
    start: int = 0
    held: float = 0.0
    idle: float = 0.0
    unmeasured: float = 0.0  # with no readings, so neither busy nor idle


@frozen
class Meter:
    """All that it takes to charge a task."""

    account: Account
    gpus: int
    since: float  # what came before has been charged
