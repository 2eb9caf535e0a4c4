"""The failures of an owner's tasks that have come close together."""

from attrs import frozen

from framework.model.task import Failure, TaskState

QUIET = 600.0  # seconds without a failure, after which a streak is over
ROUNDS_OF_A_LOOP = 3
FAILURES_KEPT = 5


@frozen
class Streak:
    latest: tuple[Failure, ...]  # newest first, and all of one configuration
    count: int
    rounds: int  # tasks that fail together are one round, and their replacements the next
    round_began: float

    @property
    def last(self) -> Failure:
        return self.latest[0]

    @property
    def ends_at(self) -> float:
        return self.last.at + QUIET

    @property
    def is_a_loop(self) -> bool:
        """Mesos would say the same again of a task that it finds invalid."""
        return self.rounds >= ROUNDS_OF_A_LOOP or self.last.task.state is TaskState.ERROR


def extended(streak: Streak | None, failure: Failure) -> Streak:
    task = failure.task
    if not streak or streak.last.task.configured != task.configured or failure.at > streak.ends_at:
        return Streak((failure,), 1, 1, failure.at)
    latest = (failure, *streak.latest)[:FAILURES_KEPT]
    if task.staged_at < streak.round_began:
        return Streak(latest, streak.count + 1, streak.rounds, streak.round_began)
    return Streak(latest, streak.count + 1, streak.rounds + 1, failure.at)
