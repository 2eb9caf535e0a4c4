"""The time at which a recording starts by its container's own account, where that is credible."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from fractions import Fraction

DHAV = "dhav"  # its times are those of the recorder's wall clock, as if that showed UTC
_FIRST_YEAR = 2002  # a clock that was never set starts at 1904, 1970, 2000 or 2001
# In the tags of files whose `creation_time` is something else. Android's is when the recording
# ended. GoPro's is local time, and the same for each chapter. The rest give the time of export.
_MISLEADING = ("com.android.", "videohandle\n", "gopro", "handbrake", "libebml", "mainconcept")
_HOUR = 3600


def clock_of(format_name: str, start: Fraction | None, tags: Mapping[str, str]) -> str:
    """In ISO 8601, with no zone if it is local time. Empty if it has none."""
    with suppress(ValueError, OverflowError):
        if format_name == DHAV:
            time = datetime(1970, 1, 1) + timedelta(seconds=float(start or 0))
        else:
            described = "".join(f"{key}={value}\n" for key, value in tags.items()).lower()
            if any(sign in described for sign in _MISLEADING):
                return ""
            time = datetime.fromisoformat(tags.get("creation_time", ""))
            if time.tzinfo is not None:
                time = time.astimezone(UTC)
        return time.isoformat() if time.year >= _FIRST_YEAR else ""
    return ""


def is_put_forward(expected: Fraction, found: Fraction) -> bool:
    """Whether a wall clock has gone into summer time: by an hour, on the hour, in the night."""
    hour, seconds = divmod(found % (24 * _HOUR), _HOUR)
    return abs(found - expected - _HOUR) < 2 and seconds < 2 and 1 <= hour <= 4
