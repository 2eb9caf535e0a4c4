"""How long an owner waits before its next launch, and stays off a node that evicted it."""

from collections.abc import Mapping

from attrs import evolve, frozen

from framework.model.app import Backoff
from framework.model.task import Task, TaskState

LEAST_AFTER_ERROR = 60.0
LEAST_BETWEEN_LAUNCHES = 1.0  # of a task that fails and of its replacement, whatever the backoff
AFTER_EVICTION = Backoff(seconds=10, factor=2, max_seconds=3600)


@frozen
class Delay:
    configured: int  # a new configuration starts with a clean record
    seconds: float
    until: float


@frozen
class StandIn:
    """The version that served, while a new one is on trial."""

    version: int
    since: float | None = None  # when its first turn in the queue begins, if it lacks tasks


def _after_failure(previous: Delay | None, backoff: Backoff, configured: int, now: float) -> Delay:
    seconds: float = backoff.seconds
    if previous and now < previous.until + backoff.max_seconds:
        seconds = previous.seconds * backoff.factor
    seconds = min(seconds, backoff.max_seconds)
    return Delay(configured, seconds, now + seconds)


def _after_error(backoff: Backoff, configured: int, now: float) -> Delay:
    """Mesos found the task invalid, and will say the same again: even a zero backoff must wait."""
    seconds = max(backoff.max_seconds, LEAST_AFTER_ERROR)
    return Delay(configured, seconds, now + seconds)


class Backoffs:
    """All by owner."""

    def __init__(self) -> None:
        self._delays: dict[str, Delay] = {}
        self._pauses: dict[str, dict[str, Delay]] = {}
        self._stand_ins: dict[str, StandIn] = {}
        self.stand_ins: Mapping[str, StandIn] = self._stand_ins
        self.delays: Mapping[str, Delay] = self._delays
        self.pauses: Mapping[str, Mapping[str, Delay]] = self._pauses  # then by node id

    def note_failure(self, task: Task, backoff: Backoff, now: float) -> None:
        previous = self._delays.get(task.owner)
        if previous and previous.configured != task.configured:
            return  # the task of an outgoing version must not hold back its successors
        if task.state is TaskState.ERROR:
            self._delays[task.owner] = _after_error(backoff, task.configured, now)
        else:
            delay = _after_failure(previous, backoff, task.configured, now)
            earliest = min(task.staged_at, now) + LEAST_BETWEEN_LAUNCHES
            self._delays[task.owner] = evolve(delay, until=max(delay.until, earliest))

    def shift(self, seconds: float) -> None:
        for delays in (self._delays, *self._pauses.values()):
            delays.update({key: evolve(d, until=d.until + seconds) for key, d in delays.items()})
        for owner, each in self._stand_ins.items():
            self._stand_ins[owner] = evolve(each, since=each.since and each.since + seconds)

    def set_stand_in(self, owner: str, stand_in: StandIn | None) -> None:
        self._stand_ins.pop(owner, None)
        if stand_in:
            self._stand_ins[owner] = stand_in

    def delay(self, owner: str, configured: int, until: float) -> None:
        """With no failure."""
        self._delays[owner] = Delay(configured, 0, until)

    def reset(self, owner: str) -> None:
        self._delays.pop(owner, None)

    def note_eviction(self, task: Task, now: float) -> Delay | None:
        """The pause that begins. None if one is under way."""
        pauses = self._pauses.setdefault(task.owner, {})
        last = pauses.get(task.node.id)
        if last and now < last.until:
            return None
        pauses[task.node.id] = _after_failure(last, AFTER_EVICTION, task.configured, now)
        return pauses[task.node.id]

    def remembered_until(self, owner: str, node_id: str) -> float:
        """A pause is remembered for a while after its end, so that the next can be longer."""
        return self._pauses[owner][node_id].until + AFTER_EVICTION.max_seconds

    def forget_pause(self, owner: str, node_id: str) -> None:
        del self._pauses[owner][node_id]
        if not self._pauses[owner]:
            del self._pauses[owner]
