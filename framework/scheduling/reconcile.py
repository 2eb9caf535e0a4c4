"""Comparing one owner's tasks with what it should have. This is the only place that does."""

from collections.abc import Hashable

from framework.model.deployment import Release
from framework.scheduling.events import ReviewDue
from framework.scheduling.offers import reservations
from framework.scheduling.placement import scarcity
from framework.scheduling.state import State
from framework.scheduling.state.queue import Demand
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
    demand, ask = state.queue.get(owner), scarcity.ask_of(state, release)
    if demand is None or demand.release.configured != release.configured or demand.ask != ask:
        demand = Demand(release, ask, 0, since=state.now)
    state.appetite.note(ask.resources, count - demand.count)
    demand.release, demand.count = release, count
    if until := state.delayed_until(owner):
        state.timers.set(ReviewDue(owner), until)
        state.queue.put(demand, None)
    elif not demand.asking:
        state.queue.put(demand, _line_for(state, demand))
        state.market.look_again = True


def _line_for(state: State, demand: Demand) -> Hashable:
    """The same for owners whose tasks the same nodes would take."""
    ask = demand.ask
    must_bind = ask.resources.gpus and state.settings.require_binding  # an image may not be able to
    return demand.owner if ask.app.constraints or ask.app.volumes or must_bind else ask


def _forget(state: State, owner: str) -> None:
    for table in (state.work, state.failures, state.crews):
        table.pop(owner, None)
    reservations.release_all(state, owner)
