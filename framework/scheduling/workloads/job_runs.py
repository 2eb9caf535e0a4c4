"""One run of a job's command."""

from attrs import frozen

from framework.model.task import Move, Task, TaskState
from framework.model.work import UNKNOWN_END, Work
from framework.scheduling.events import Status
from framework.scheduling.state import State
from framework.scheduling.workloads import work
from framework.scheduling.workloads.batch import BatchWorkload


@frozen
class JobRun(BatchWorkload):
    @property
    def is_finite(self) -> bool:
        return True

    def must_leave(self, task: Task) -> bool:
        """A command may yet finish before its node goes down."""
        return task.moving is Move.EVICTED

    def fills_a_place(self, task: Task) -> bool:
        """A command that is being killed may yet finish, or end its run: it must not run twice."""
        return True

    def take_result(self, state: State, record: Work, task: Task, status: Status) -> None:
        if task.state is TaskState.FINISHED:
            work.end(state, record, None)
        elif status.is_end_unknown:
            work.end(state, record, UNKNOWN_END)
        else:
            self.count_failure(state, record, task, status)

    def is_a_failure(self, task: Task) -> bool:
        vanished = task.state is TaskState.UNKNOWN and task.unreachable_since is None
        return not (vanished and task.started_at is None)

    def retries(self) -> int:
        return 0
