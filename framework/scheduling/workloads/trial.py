"""A new version is judged by whether its tasks live. The verdict is kept, for rollbacks."""

from collections.abc import Sequence

from attrs import evolve

from framework.model.deployment import Release
from framework.model.task import Task
from framework.scheduling.events import WorkloadDue
from framework.scheduling.state import State
from framework.scheduling.state.streaks import QUIET, Streak
from framework.scheduling.state.view import View, release_key

YOUNG_FOR = 600.0  # seconds; a version that fails this soon may not have served after all


def has_lasted(state: View, task: Task) -> bool:
    return task.serving and state.now >= task.serving_since + state.app_of(task).min_healthy


def has_passed(state: View, task: Task) -> bool:
    """It has lasted, and would have been heard of if it had ended."""
    is_in_sight = state.connection is not None and task.id not in state.task_notes.unconfirmed
    return is_in_sight and has_lasted(state, task)


def has_served(state: View, release: Release) -> bool:
    """With any number of instances."""
    if release.served:
        return True
    versions = state.releases.of(release.owner)
    return any(each.served and each.configured == release.configured for each in versions)


def is_on_trial(state: View, release: Release) -> bool:
    """Whether its tasks count only once they have lasted. An app's first version replaces none."""
    if has_served(state, release):
        return False
    return any(each.configured != release.configured for each in state.versions_of(release.owner))


def failing(state: View, release: Release, tasks: Sequence[Task]) -> Streak | None:
    """Its failures, until a task that was launched after the last of them has lasted."""
    streak = state.streak_of(release)
    if streak is None:
        return None
    lasting = [task for task in tasks if task.is_of(release) and has_lasted(state, task)]
    is_whole = len(lasting) >= release.app.instances
    has_recovered = is_whole or any(task.staged_at >= streak.last.at for task in lasting)
    return None if has_recovered else streak


def follow(state: State, release: Release, new: Sequence[Task]) -> None:
    """Record that it has served, or set a timer for when there may be news."""
    serving = [task for task in new if task.serving]
    if serving and not release.steady:
        steady_at = min(task.serving_since for task in serving) + YOUNG_FOR
        if state.now < steady_at:
            state.timers.hasten(WorkloadDue(release.owner), steady_at)
        elif any(has_passed(state, task) for task in serving):
            _record_steadiness(state, release, steady=True)
    if release.served or not release.app.instances:
        return
    ripe_at = [task.serving_since + release.app.min_healthy for task in serving]
    news_at = [at for at in ripe_at if at > state.now]
    if forgiven_at := _forgiven_at(state, release):
        news_at.append(forgiven_at)
    if has_served(state, release):
        passed = len(serving)
    else:
        passed = sum(has_passed(state, task) for task in serving)
    if passed >= release.app.instances and not forgiven_at:
        _record(state, release, served=True)
    elif news_at:
        state.timers.hasten(WorkloadDue(release.owner), min(news_at))


def _forgiven_at(state: View, release: Release) -> float | None:
    """After a loop of failures, one task that lasts proves nothing. A restart forgets streaks."""
    failure, streak = state.failures.get(release.owner), state.streak_of(release)
    if failure is None or failure.task.configured != release.configured:
        return None
    has_looped = release.served is False or (streak and streak.is_a_loop)
    return failure.at + QUIET if has_looped and state.now < failure.at + QUIET else None


def note_failure(state: State, release: Release) -> None:
    streak = state.streak_of(release)
    if streak and streak.is_a_loop and state.now < release.configured / 1000 + YOUNG_FOR:
        for each in state.releases.of(release.owner):
            if each.configured == release.configured:
                _record(state, each, served=False)


def note_crash(state: State, task: Task) -> None:
    """Of any version, as one that crashes late may have been replaced by then."""
    release = state.release(task.owner, task.version)
    if release.steady is None and not release.app.video:
        lasted = task.has_passed_checks and state.now - (task.started_at or state.now) >= YOUNG_FOR
        _record_steadiness(state, release, steady=lasted)


def _record_steadiness(state: State, release: Release, *, steady: bool) -> None:
    """With any number of instances."""
    versions = state.releases.of(release.owner) if release.owner in state.apps else []
    alike = [each for each in versions if each.configured == release.configured]
    steady = steady or any(each.steady for each in alike)
    for each in alike:
        state.releases[release_key(each.owner, each.version)] = evolve(each, steady=steady)
    state.reconcile_soon(release.owner)


def give_up(state: State, release: Release) -> None:
    """Its deployment was cancelled or overridden."""
    if release.served is None:
        _record(state, release, served=False)


def _record(state: State, release: Release, *, served: bool) -> None:
    if release.served is not served and release.owner in state.apps:
        key = release_key(release.owner, release.version)
        state.releases[key] = evolve(state.releases[key], served=served)
        state.reconcile_soon(release.owner)
