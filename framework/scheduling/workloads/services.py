"""An app whose tasks run until they are replaced, within its upgrade strategy."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter

from attrs import frozen

from framework.model.app import App, KillSelection
from framework.model.behavior import Behavior
from framework.model.deployment import Release
from framework.model.task import Move, Task, TaskState
from framework.scheduling.events import Status
from framework.scheduling.nodes import constraints
from framework.scheduling.settings import Settings
from framework.scheduling.state import State
from framework.scheduling.state.view import View
from framework.scheduling.workloads import stand_ins, trial
from framework.scheduling.workloads.workload import Changes, Workload

FIRST_TO_GO = (TaskState.UNREACHABLE, TaskState.KILLING, TaskState.STAGING, TaskState.STARTING)
SICK_AFTER = 3  # failed health checks in a row


@frozen
class ServiceWorkload(Workload):
    @property
    def is_finite(self) -> bool:
        return False

    def default_behavior(self, settings: Settings) -> Behavior:
        return settings.app_behavior

    def changes(self, state: State, tasks: Sequence[Task]) -> Changes:
        state.work.pop(self.release.owner, None)  # it may have been video work
        trial.follow(state, self.release, [task for task in tasks if task.is_of(self.release)])
        return _changes(state, self.release, tasks)

    def needs_replacement(self, leaving: Sequence[Task], tasks: Sequence[Task]) -> bool:
        staying = sum(task.serving for task in tasks) - sum(task.serving for task in leaving)
        return staying < upgrade_limits(self.release.app)[0]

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


def _changes(state: State, release: Release, tasks: Sequence[Task]) -> Changes:
    app, on_trial = release.app, trial.is_on_trial(state, release)
    present = [task for task in tasks if not task.written_off]
    new = [task for task in present if task.counts and task.is_of(release)]
    old = [task for task in present if task.counts and not task.is_of(release)]
    surplus = victims(app, new, len(new) - app.instances)
    missing = max(app.instances - len(new), 0)
    passed = sum(trial.has_passed(state, task) if on_trial else task.serving for task in new)
    serving = min(passed, app.instances)
    fewest, most = upgrade_limits(app)
    needed = max(fewest - serving, 0)
    # An old task that is not serving yet is kept while it may be needed: it may be all there is.
    hopeful = [task for task in old if not _is_sick(task)]
    same = [task for task in hopeful if task.configured == release.configured]
    # These go with the other victims of their eviction, or not at all.
    evicted = {task.id for task in same if task.moving is Move.EVICTED} if app.instances else set()
    room = max(most - len(present) + len(evicted), 0)
    if all(task.is_of(release) for task in present):
        changes = Changes(missing, surplus, settled=serving == len(present) == app.instances)
    else:
        is_failing = on_trial and trial.failing(state, release, tasks)
        kept = _able_to_take_over(hopeful) if on_trial else hopeful
        may_go = [t for t in kept if t.id not in evicted and (t.moving or not is_failing)]
        spare = _least_proven(state, release, may_go, len(kept) - needed)
        changes = Changes(min(missing, room), (*surplus, *spare, *filter(_is_sick, old)))
    if not on_trial:
        state.backoffs.set_stand_in(release.owner, None)
        return changes
    short = needed - sum(task.moving is None for task in hopeful)
    return stand_ins.with_stand_ins(state, release, changes, short, room)


def _able_to_take_over(old: list[Task]) -> list[Task]:
    """A task that must move is not replaced yet by one that is still starting."""
    is_moving = any(task.moving for task in old)
    return [task for task in old if task.moving or task.serving] if is_moving else old


def _least_proven(
    state: View, release: Release, tasks: Sequence[Task], count: int
) -> tuple[Task, ...]:
    """Of old versions, one whose tasks fail goes first, even while they are up. Then what moves."""
    failure, has_lasted = state.failures.get(release.owner), partial(trial.has_lasted, state)
    failed = (task for task in tasks if failure and task.configured == failure.task.configured)
    chosen = victims(release.app, [task for task in failed if not has_lasted(task)], count)
    for among in ([task for task in tasks if task.moving], tasks):
        gone = {task.id for task in chosen}
        rest = [task for task in among if task.id not in gone]
        chosen += victims(release.app, rest, count - len(chosen), has_lasted)
    return chosen


def _is_sick(task: Task) -> bool:
    """One bad answer is not enough: if the new version is broken, nothing could replace it."""
    return any(
        health.alive is False and (health.first_success is None or health.failures >= SICK_AFTER)
        for health in task.health
    )


def victims(
    app: App,
    tasks: Sequence[Task],
    count: int,
    is_of_use: Callable[[Task], bool] = attrgetter("serving"),
) -> tuple[Task, ...]:
    """The `count` tasks that are missed least."""
    if count <= 0:
        return ()
    newest_first = -1 if app.kill_selection is KillSelection.YOUNGEST_FIRST else 1

    def expendability(task: Task) -> tuple[int, bool, float]:
        stage = FIRST_TO_GO.index(task.state) if task.state in FIRST_TO_GO else len(FIRST_TO_GO)
        return stage, task.serving, newest_first * (task.started_at or task.staged_at)

    ranked = sorted(tasks, key=expendability)
    idle = [task for task in ranked if not is_of_use(task)][:count]
    serving = [(task, task.node) for task in ranked if is_of_use(task)]
    return (*idle, *constraints.surplus(app.constraints, serving, count - len(idle)))
