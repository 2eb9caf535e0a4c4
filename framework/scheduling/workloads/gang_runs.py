"""One run of a gang. Its members are launched together, and once one is lost the rest are killed.

The first member to be lost decides what becomes of the run, as a run's only task would. The ends
of the others follow from that, and say nothing more.
"""

from collections.abc import Sequence

from attrs import evolve, frozen

from framework.model.task import Task, TaskState
from framework.model.work import Work
from framework.scheduling.events import Status
from framework.scheduling.state import State
from framework.scheduling.tasks import lifecycle
from framework.scheduling.workloads import work
from framework.scheduling.workloads.job_runs import JobRun
from framework.scheduling.workloads.workload import Changes


@frozen
class GangRun(JobRun):
    def changes(self, state: State, tasks: Sequence[Task]) -> Changes:
        record = state.work[self.release.owner]
        if record.ended_at is not None:
            return Changes(kill=tuple(tasks), settled=not tasks)
        if not tasks:
            state.work[record.owner] = evolve(record, members_finished=0, is_broken=False)
            return Changes(launch=self.release.app.instances)
        moved = next((task for task in tasks if task.moving and not task.counts), None)
        if moved and not record.is_broken:
            self._break(state, moved, moved.kill_cause)
        return Changes()

    def take_result(self, state: State, record: Work, task: Task, status: Status) -> None:
        if task.state is TaskState.FINISHED:
            record = evolve(record, members_finished=record.members_finished + 1)
            state.work[record.owner] = record
            if record.members_finished == self.release.app.instances:
                work.end(state, record, None)
        elif not record.is_broken:
            cause = status.message or task.state.value
            named = evolve(status, message=f"Rank {task.rank}: {cause}")
            super().take_result(state, record, task, named)
            self._break(state, task, cause)

    def _break(self, state: State, lost: Task, cause: str) -> None:
        state.work[lost.owner] = evolve(state.work[lost.owner], is_broken=True)
        for member in state.tasks.of(lost.owner):
            lifecycle.kill(state, member, f"Its gang lost rank {lost.rank}: {cause}")
