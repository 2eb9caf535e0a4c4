"""The GPUs that each team's tasks hold."""

from collections import Counter
from collections.abc import Collection, Mapping

from framework.model.task import Task
from framework.model.teams import team_of


class TeamGpus:
    """All by team, and 0 for one that has none. A task counts until its end is known."""

    def __init__(self) -> None:
        self._held: Counter[str] = Counter()
        self._lasting: Counter[str] = Counter()
        self._ending: Counter[str] = Counter()
        self._may_borrow: set[str] = set()  # task ids
        self._task_ids: dict[str, dict[str, None]] = {}
        self.task_ids: Mapping[str, Collection[str]] = self._task_ids
        self.held: Mapping[str, int] = self._held
        self.lasting: Mapping[str, int] = self._lasting  # of tasks that may not borrow
        self.ending: Mapping[str, int] = self._ending  # of tasks that are being killed
        self.all_lasting = 0

    def add(self, task: Task, *, may_borrow: bool) -> None:
        if task.resources.gpus:
            if may_borrow:
                self._may_borrow.add(task.id)
            self._task_ids.setdefault(team_of(task.owner), {})[task.id] = None
            self._count(task, task.resources.gpus)

    def note_kill(self, task: Task) -> None:
        if task.resources.gpus:
            self._ending[team_of(task.owner)] += task.resources.gpus

    def remove(self, task: Task) -> None:
        if task.resources.gpus:
            del self._task_ids[team_of(task.owner)][task.id]
            self._count(task, -task.resources.gpus)
            self._may_borrow.discard(task.id)

    def _count(self, task: Task, gpus: int) -> None:
        team = team_of(task.owner)
        self._held[team] += gpus
        if task.id not in self._may_borrow:
            self._lasting[team] += gpus
            self.all_lasting += gpus
        if task.killed_at is not None:
            self._ending[team] += gpus
        if not self._held[team]:
            for counter in (self._held, self._lasting, self._ending):
                del counter[team]
            del self._task_ids[team]
