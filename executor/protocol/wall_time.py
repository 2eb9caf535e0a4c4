"""From the time on a wall clock to a moment, which is counted in microseconds since 1970."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

MICROSECONDS = 10**6  # in a second
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def moment_of(time: datetime, timezone: str | None) -> int:
    """A naive `time` is read in the zone. Raises ValueError where that gives none, or two."""
    if time.tzinfo is None:
        zone = ZoneInfo(timezone) if timezone else UTC
        first, second = (time.replace(tzinfo=zone, fold=fold) - _EPOCH for fold in (0, 1))
        if first != second:
            fate = "comes twice" if first < second else "does not exist"
            raise ValueError(f"{time} {fate} in {timezone}, as the clocks change")
        time = time.replace(tzinfo=zone)
    return (time - _EPOCH) // timedelta(microseconds=1)
