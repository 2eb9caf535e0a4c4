"""What is known of live tasks and is not stored. A task's end removes all of it."""

from collections.abc import Iterable, Mapping, Set

from executor.protocol.gpus import Reading
from framework.model.task import Task
from framework.scheduling.events import Probed


class TaskNotes:
    """All by task id, but for `preemptible`."""

    def __init__(self) -> None:
        self._preemptible: dict[str, dict[str, None]] = {}
        self._unconfirmed: set[str] = set()
        self._start_by: dict[str, float] = {}
        self._readiness: dict[str, Probed] = {}
        self._usage: dict[str, Mapping[str, Reading]] = {}
        self._idle_until: dict[str, float] = {}
        self.idle_until: Mapping[str, float] = self._idle_until  # past its IDLE_RECLAIM_SECONDS
        # Task ids, by node id: all that can be evicted, now or once they have idled.
        self.preemptible: Mapping[str, Iterable[str]] = self._preemptible
        self.unconfirmed: Set[str] = self._unconfirmed  # not heard of since reconciliation began
        self.start_by: Mapping[str, float] = self._start_by  # of those in sight and not yet running
        self.readiness: Mapping[str, Probed] = self._readiness  # the last reply, until it is ready
        self.usage: Mapping[str, Mapping[str, Reading]] = self._usage  # then by card

    def note_preemptible(self, task: Task) -> None:
        if not task.reservation:  # evicting it would free nothing
            self._preemptible.setdefault(task.node.id, {})[task.id] = None

    def is_preemptible(self, task: Task) -> bool:
        return task.id in self._preemptible.get(task.node.id, ())

    def doubt(self, task_ids: Iterable[str]) -> None:
        self._unconfirmed.update(task_ids)

    def confirm(self, task_id: str) -> None:
        self._unconfirmed.discard(task_id)

    def start_clock(self, task_id: str, start_by: float) -> float:
        """Returns the deadline, which is the earlier one if the clock was running."""
        return self._start_by.setdefault(task_id, start_by)

    def stop_clock(self, task_id: str) -> None:
        self._start_by.pop(task_id, None)

    def stop_clocks(self) -> None:
        self._start_by.clear()

    def shift(self, seconds: float) -> None:
        for times in (self._start_by, self._idle_until):
            for task_id in times:
                times[task_id] += seconds

    def note_idle(self, task_id: str, until: float | None) -> None:
        if until is None:
            self._idle_until.pop(task_id, None)
        else:
            self._idle_until[task_id] = until

    def note_unready(self, probed: Probed) -> None:
        self._readiness[probed.task_id] = probed

    def note_ready(self, task_id: str) -> None:
        self._readiness.pop(task_id, None)

    def note_usage(self, task_id: str, readings: Iterable[Reading]) -> None:
        self._usage[task_id] = {reading.uuid: reading for reading in readings}

    def forget(self, task: Task) -> None:
        self._unconfirmed.discard(task.id)
        for notes in (self._start_by, self._readiness, self._usage, self._idle_until):
            notes.pop(task.id, None)
        if self.is_preemptible(task):
            del self._preemptible[task.node.id][task.id]
            if not self._preemptible[task.node.id]:
                del self._preemptible[task.node.id]
