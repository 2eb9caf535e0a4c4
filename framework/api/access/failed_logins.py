"""How long the answer to wrong credentials is held back. Right ones never wait."""

from collections import OrderedDict

FREE_FAILURES = 10
PAUSE = 1.0  # seconds that each failure adds
LONGEST_PAUSE = 10.0
FORGOTTEN_AFTER = 60.0  # seconds with no failure
MOST_ADDRESSES = 10_000


class FailedLogins:
    def __init__(self) -> None:
        self._failures: OrderedDict[str, tuple[int, float]] = OrderedDict()

    def pause_after(self, address: str, now: float) -> float:
        """Note a failure. One address's answers go out in turn, also if it asks in parallel."""
        count, answered_at = self._failures.pop(address, (0, now))
        count = 1 if now > answered_at + FORGOTTEN_AFTER else count + 1
        pause = max(answered_at - now, 0) + PAUSE if count > FREE_FAILURES else 0
        pause = min(pause, LONGEST_PAUSE)
        self._failures[address] = count, now + pause
        if len(self._failures) > MOST_ADDRESSES:
            self._failures.popitem(last=False)
        return pause
