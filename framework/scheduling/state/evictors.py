"""The apps and jobs that have had tasks evicted, and whether their own tasks then lived.

A job's runs share one record, or each run of a schedule or an array would evict afresh.
"""

from attrs import evolve, frozen

from framework.model.deployment import Release
from framework.model.task import Task
from framework.model.work import is_run
from framework.scheduling.state.streaks import QUIET

FIRST_PAUSE = 900.0  # seconds; it doubles each time
LONGEST_PAUSE = 86400.0


@frozen
class Evictor:
    configured: int  # an app's new configuration starts with a clean record
    cleared: frozenset[str] = frozenset()  # node ids, since its last failure on one
    next_pause: float = 0.0  # one failure may be bad luck
    until: float = 0.0  # it evicts nobody before then


class Evictors:
    def __init__(self) -> None:
        self._by_id: dict[str, Evictor] = {}

    def _find(self, of: Release | Task) -> tuple[str, Evictor]:
        """The id of its app or job, and the record, which may be a new one."""
        is_of_a_job = is_run(of.owner)
        id, configured = (of.owner.split("/")[0], 0) if is_of_a_job else (of.owner, of.configured)
        known = self._by_id.get(id)
        return id, known if known and known.configured == configured else Evictor(configured)

    def paused_until(self, release: Release) -> float:
        return self._find(release)[1].until

    def note_eviction(self, release: Release, node_id: str) -> None:
        id, known = self._find(release)
        self._by_id[id] = evolve(known, cleared=known.cleared | {node_id})

    def note_failure(self, task: Task, now: float) -> None:
        id, known = self._find(task)
        if known is not self._by_id.get(id):
            return
        if now >= (task.started_at or now) + QUIET:
            self.forget(id)
        elif task.node.id in known.cleared:
            longer = min(2 * known.next_pause, LONGEST_PAUSE) or FIRST_PAUSE
            self._by_id[id] = Evictor(known.configured, frozenset(), longer, now + known.next_pause)

    def forget(self, id: str) -> None:
        """An app or a job."""
        self._by_id.pop(id, None)

    def shift(self, seconds: float) -> None:
        for id, each in self._by_id.items():
            self._by_id[id] = evolve(each, until=each.until + seconds)
