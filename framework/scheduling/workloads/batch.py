"""What a job's run and video work share: tasks that get through some work, and are retried."""

from abc import abstractmethod
from collections.abc import Sequence

from attrs import evolve, frozen

from framework.model.behavior import Behavior
from framework.model.job import RestartPolicy
from framework.model.task import Task, TaskState
from framework.model.work import Run, Work, is_run
from framework.scheduling.events import Status
from framework.scheduling.settings import Settings
from framework.scheduling.state import State
from framework.scheduling.tasks import time_limits
from framework.scheduling.workloads import jobs, services, work
from framework.scheduling.workloads.workload import Changes, Workload


@frozen
class BatchWorkload(Workload):
    run: Run | None  # None if the owner is an app, and in a dry run

    @abstractmethod
    def must_leave(self, task: Task) -> bool: ...

    @abstractmethod
    def fills_a_place(self, task: Task) -> bool:
        """Whether it is too early to launch another in its stead."""

    @abstractmethod
    def take_result(self, state: State, record: Work, task: Task, status: Status) -> None:
        """Of a task of work that is not over yet. If it is no result, call `count_failure`."""

    @abstractmethod
    def is_a_failure(self, task: Task) -> bool:
        """Of a task that was launched, was not moved, and has ended with no result."""

    @abstractmethod
    def retries(self) -> int:
        """How many failures it survives, unless a job's restart policy says more."""

    def default_behavior(self, settings: Settings) -> Behavior:
        return settings.job_behavior if is_run(self.release.owner) else settings.app_behavior

    def needs_replacement(self, leaving: Sequence[Task], tasks: Sequence[Task]) -> bool:
        return False

    def changes(self, state: State, tasks: Sequence[Task]) -> Changes:
        """`instances` is the most tasks: one can do everything."""
        release, app, record = self.release, self.release.app, self._record(state)
        if record and record.ended_at is not None:
            return Changes(kill=tuple(tasks), settled=not tasks)
        present = [task for task in tasks if not task.written_off]
        if old := tuple(task for task in present if task.configured != release.configured):
            return Changes(kill=old)  # first, since two settings must not write to one output
        if leaving := tuple(filter(self.must_leave, present)):
            return Changes(kill=leaving)
        active = [task for task in present if task.counts]
        is_drained = record and record.drained
        wanted = min(app.instances, max(len(active), 1)) if is_drained else app.instances
        return Changes(
            launch=max(wanted - sum(map(self.fills_a_place, present)), 0),
            kill=services.victims(app, active, len(active) - wanted),
            settled=any(task.serving for task in active) if wanted else not present,
        )

    def on_update(self, state: State, task: Task) -> None:
        record = self._open_record(state)
        if record and record.began_at is None:
            state.work[task.owner] = evolve(record, began_at=task.started_at)
        jobs.note_task(state, task)

    def on_end(self, state: State, task: Task, status: Status) -> None:
        jobs.note_task(state, task, ended=True)
        if record := self._open_record(state):
            self.take_result(state, record, task, status)

    def count_failure(self, state: State, record: Work, task: Task, status: Status) -> None:
        """A move is none, and nor is a launch that never took place."""
        if time_limits.was_ended(task):  # another try would take as long
            work.end(state, evolve(record, failures=record.failures + 1), task.kill_cause)
            return
        if task.moving and task.state is not TaskState.FAILED:
            return
        # The agent refuses a launch, as for a user whom it does not know, with a dead executor.
        is_dropped = task.state is TaskState.DROPPED
        if not (status.executor_died if is_dropped else self.is_a_failure(task)):
            return
        record = state.work[task.owner] = evolve(record, failures=record.failures + 1)
        hopeless = task.state is TaskState.ERROR or (status.ending and status.ending.hopeless)
        if hopeless or not self._may_retry(record, state.now):
            record = evolve(record, exit_code=status.exit_code)
            work.end(state, record, status.message or task.state.value)

    def _may_retry(self, record: Work, now: float) -> bool:
        run = self.run
        if run and run.restart.policy is RestartPolicy.ON_FAILURE:
            return run.restart.deadline is None or now < run.created_at + run.restart.deadline
        return record.failures <= self.retries()

    def _record(self, state: State) -> Work | None:
        """A new configuration is new work. Work that never ends has no record."""
        owner, configured = self.release.owner, self.release.configured
        if not self.is_finite:
            state.work.pop(owner, None)
        elif owner not in state.work or state.work[owner].configured != configured:
            state.work[owner] = Work(owner, configured)
        return state.work.get(owner)

    def _open_record(self, state: State) -> Work | None:
        record = state.work.get(self.release.owner)
        is_its_own = record and record.configured == self.release.configured
        return record if record and is_its_own and record.ended_at is None else None
