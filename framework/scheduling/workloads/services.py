"""An app whose tasks run until they are replaced, within its upgrade strategy."""

import math
from collections.abc import Sequence

from attrs import frozen

from framework.model.app import App, Behavior, KillSelection
from framework.model.deployment import Release
from framework.model.task import Task, TaskState
from framework.scheduling.events import Status
from framework.scheduling.nodes import constraints
from framework.scheduling.settings import Settings
from framework.scheduling.state import State
from framework.scheduling.workloads.workload import Changes, Workload

FIRST_TO_GO = (TaskState.UNREACHABLE, TaskState.KILLING, TaskState.STAGING, TaskState.STARTING)
SICK_AFTER = 3  # failed health checks in a row


@frozen
class Service(Workload):
    @property
    def is_finite(self) -> bool:
        return False

    def default_behavior(self, settings: Settings) -> Behavior:
        return settings.app_behavior

    def changes(self, state: State, tasks: Sequence[Task]) -> Changes:
        state.work.pop(self.release.owner, None)  # it may have been video work
        return _changes(self.release, tasks)

    def needs_replacement(self, task: Task, tasks: Sequence[Task]) -> bool:
        serving = sum(each.serving and not each.moving for each in tasks)
        return serving - task.serving < upgrade_limits(self.release.app)[0]

    def on_update(self, state: State, task: Task) -> None:
        """The task's own row is all that there is to keep."""

    def on_end(self, state: State, task: Task, status: Status) -> None:
        """However it ended, it is replaced."""


def upgrade_limits(app: App) -> tuple[int, int]:
    """The fewest serving tasks, and the most tasks in all, while old ones are replaced."""
    # Rounded first, because 10 x 0.7 is a hair over 7 in floating point.
    fewest = math.ceil(round(app.instances * app.upgrade.minimum_health, 6))
    most = math.floor(round(app.instances * (1 + app.upgrade.maximum_over), 6))
    if fewest < most or not app.instances:
        return fewest, most
    return (fewest - 1, most) if app.persistent_volumes else (fewest, most + 1)


def _changes(release: Release, tasks: Sequence[Task]) -> Changes:
    app = release.app
    present = [task for task in tasks if not task.written_off]
    new = [task for task in present if task.counts and task.is_of(release)]
    old = [task for task in present if task.counts and not task.is_of(release)]
    surplus = victims(app, new, len(new) - app.instances)
    missing = max(app.instances - len(new), 0)
    serving = min(sum(task.serving for task in new), app.instances)
    if all(task.is_of(release) for task in present):
        return Changes(missing, surplus, settled=serving == len(present) == app.instances)

    fewest, most = upgrade_limits(app)
    needed = max(fewest - serving, 0)
    # An old task that is not serving yet is kept while it may be needed: it may be all there is.
    hopeful = [task for task in old if not _is_sick(task)]
    spare = victims(app, hopeful, len(hopeful) - needed)
    sick = tuple(filter(_is_sick, old))
    room = max(most - len(present), 0)
    return Changes(min(missing, room), (*surplus, *spare, *sick))


def _is_sick(task: Task) -> bool:
    """One bad answer is not enough: if the new version is broken, nothing could replace it."""
    return any(
        health.alive is False and (health.first_success is None or health.failures >= SICK_AFTER)
        for health in task.health
    )


def victims(app: App, tasks: Sequence[Task], count: int) -> tuple[Task, ...]:
    """The `count` tasks that are missed least."""
    if count <= 0:
        return ()
    newest_first = -1 if app.kill_selection is KillSelection.YOUNGEST_FIRST else 1

    def expendability(task: Task) -> tuple[int, bool, float]:
        stage = FIRST_TO_GO.index(task.state) if task.state in FIRST_TO_GO else len(FIRST_TO_GO)
        return stage, task.serving, newest_first * (task.started_at or task.staged_at)

    ranked = sorted(tasks, key=expendability)
    idle = [task for task in ranked if not task.serving][:count]
    serving = [(task, task.node) for task in ranked if task.serving]
    return (*idle, *constraints.surplus(app.constraints, serving, count - len(idle)))
