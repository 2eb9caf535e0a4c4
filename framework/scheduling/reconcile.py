"""Comparing one owner's tasks with what it should have. This is the only place that does."""

from collections.abc import Hashable

from framework.model.deployment import Release
from framework.scheduling.events import WorkloadDue
from framework.scheduling.offers import reservations
from framework.scheduling.placement import scarcity
from framework.scheduling.state import State
from framework.scheduling.state.queue import PendingTasks
from framework.scheduling.tasks import lifecycle
from framework.scheduling.workloads import deployments, jobs, releases, services, work
from framework.scheduling.workloads.services import Plan


def review(state: State, owner: str) -> None:
    if run := state.runs.get(owner):
        jobs.review(state, run)
    release = in_force(state, owner)
    plan = _plan(state, owner, release)
    for task in plan.kill:
        lifecycle.kill(state, task)
    enqueue(state, owner, release, plan.launch)
    deployments.note_review(state, owner, settled=plan.settled)
    if release is None and plan.settled and owner not in state.apps:
        _forget(state, owner)
    releases.prune(state, owner)


def in_force(state: State, owner: str) -> Release | None:
    run = state.runs.get(owner)
    return state.release(owner, run.version) if run else deployments.in_force(state, owner)


def _plan(state: State, owner: str, release: Release | None) -> Plan:
    tasks = state.tasks.of(owner)
    if release is None:
        return Plan(kill=tuple(tasks), settled=not tasks)
    if not work.is_finite(state, owner, release.app):
        state.work.pop(owner, None)
    if release.app.video or owner in state.runs:
        return work.plan(state, release, tasks)
    return services.plan(release, tasks)


def enqueue(state: State, owner: str, release: Release | None, count: int) -> None:
    delay = state.delays.get(owner)
    if delay and (release is None or delay.configured != release.configured):
        del state.delays[owner]
    if release and release.app.persistent_volumes:
        count = min(count, reservations.launchable(state, release))
    if release is None or not count:
        state.queue.remove(owner)
        return
    pending, requirements = state.queue.get(owner), scarcity.requirements_of(state, release)
    if (
        pending is None
        or pending.release.configured != release.configured
        or pending.requirements != requirements
    ):
        pending = PendingTasks(release, requirements, 0, since=state.now)
    state.gpu_demand.note(requirements.resources, count - pending.count)
    pending.release, pending.count = release, count
    if until := state.delayed_until(owner):
        state.timers.set(WorkloadDue(owner), until)
        state.queue.put(pending, None)
    elif not pending.asking:
        state.queue.put(pending, _line_for(state, pending))
        state.market.look_again = True


def _line_for(state: State, pending: PendingTasks) -> Hashable:
    """The same for owners whose tasks the same nodes would take."""
    requirements = pending.requirements
    must_bind = (
        requirements.resources.gpus and state.settings.require_binding
    )  # an image may not be able to
    return (
        pending.owner
        if requirements.app.constraints or requirements.app.volumes or must_bind
        else requirements
    )


def _forget(state: State, owner: str) -> None:
    for table in (state.work, state.failures, state.leases):
        table.pop(owner, None)
    reservations.release_all(state, owner)
