"""How long an owner waits before its next launch."""

from attrs import frozen

from framework.model.app import Backoff

LEAST_AFTER_ERROR = 60.0
AFTER_EVICTION = Backoff(seconds=10, factor=2, max_seconds=3600)


@frozen
class Delay:
    configured: int  # a new configuration starts with a clean record
    seconds: float
    until: float


def after_failure(previous: Delay | None, backoff: Backoff, configured: int, now: float) -> Delay:
    seconds: float = backoff.seconds
    if previous and now < previous.until + backoff.max_seconds:
        seconds = previous.seconds * backoff.factor
    seconds = min(seconds, backoff.max_seconds)
    return Delay(configured, seconds, now + seconds)


def after_error(backoff: Backoff, configured: int, now: float) -> Delay:
    """Mesos found the task invalid, and will say the same again: even a zero backoff must wait."""
    seconds = max(backoff.max_seconds, LEAST_AFTER_ERROR)
    return Delay(configured, seconds, now + seconds)
