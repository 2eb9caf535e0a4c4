"""While a new version is on trial, the one that served makes up for the tasks that it loses.

An owner waits for one kind of task at a time, and either version may find no node. So while both
lack tasks they take turns in the queue. The new one has the first, unless it is known to fail.
"""

from collections.abc import Sequence

from attrs import evolve

from framework.model.deployment import Release
from framework.model.task import Task
from framework.scheduling.events import WorkloadDue
from framework.scheduling.state import State
from framework.scheduling.state.backoffs import StandIn
from framework.scheduling.state.view import View, release_key
from framework.scheduling.workloads import trial
from framework.scheduling.workloads.workload import Changes

TURN = 30.0  # seconds


def with_stand_ins(
    state: State, release: Release, changes: Changes, short: int, room: int
) -> Changes:
    """The app is `short` of its minimum health by so many tasks, and may have `room` more."""
    owner, tasks = release.owner, state.tasks.of(release.owner)
    served, known = _last_that_served(state, release, tasks), state.backoffs.stand_ins.get(owner)
    if served is None:
        state.backoffs.set_stand_in(owner, None)
        return changes
    staying = sum(task.counts and task.is_of(served) for task in tasks)
    short = min(short, served.app.instances - staying)
    if short <= 0:
        state.backoffs.set_stand_in(owner, StandIn(served.version))
        return changes
    since = known.since if known and known.since else state.now + _patience(state, release, tasks)
    state.backoffs.set_stand_in(owner, StandIn(served.version, since))
    turn = (state.now - since) // TURN
    state.timers.hasten(WorkloadDue(owner), max(since + (turn + 1) * TURN, state.now + 0.001))
    pending = state.queue.get(owner)
    if turn < 0 or not room:
        has_the_turn = False
    elif pending and state.holds.held_for(pending.id):  # an eviction must not be in vain
        has_the_turn = pending.release.configured == served.configured
    else:
        has_the_turn = turn % 2 == 0
    if has_the_turn or (turn >= 0 and room and (state.delayed_until(owner) or not changes.launch)):
        return evolve(changes, launch=min(short, room), stand_in=served)
    return changes


def _patience(state: View, release: Release, tasks: Sequence[Task]) -> float:
    """Old tasks that fail as well have no backoff but this."""
    failure = state.failures.get(release.owner)
    is_old = failure and failure.task.configured != release.configured
    has_old_failed_soon = failure and is_old and state.now < failure.task.staged_at + TURN
    return 0.0 if trial.failing(state, release, tasks) and not has_old_failed_soon else TURN


def _last_that_served(state: View, release: Release, tasks: Sequence[Task]) -> Release | None:
    """Of the versions that this one is replacing. None may get data that a later one has had."""
    owner, deployment = release.owner, state.deployment_of(release.owner)
    if release.app.persistent_volumes:
        return None
    lasting = {task.configured for task in tasks if trial.has_lasted(state, task)}
    versions = {task.version for task in tasks}
    if deployment:
        versions.add(deployment.apps_before[owner] or 0)
    if deployment and (known := state.backoffs.stand_ins.get(owner)):
        versions.add(known.version)
    found = filter(None, (state.releases.get(release_key(owner, each)) for each in versions))
    earlier = [e for e in found if e.configured != release.configured and not e.app.video]
    served = {each.version for each in earlier if trial.has_served(state, each)}
    fit = (e for e in earlier if not e.erased and (e.version in served or e.configured in lasting))
    best = max(fit, key=lambda each: (each.version in served, each.version), default=None)
    alike = (e for e in state.versions_of(owner) if best and e.configured == best.configured)
    return next(alike, None)  # as it was last scaled
