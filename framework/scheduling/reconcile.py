"""Comparing one owner's tasks with what it should have. This is the only place that does."""

from framework.model.deployment import Release
from framework.scheduling.events import WorkloadDue
from framework.scheduling.offers import reservations
from framework.scheduling.placement.chain import equivalence_class
from framework.scheduling.placement.filters import filters_for
from framework.scheduling.placement.requirements import requirements_of
from framework.scheduling.state import State
from framework.scheduling.tasks import kills
from framework.scheduling.workloads import arrays, deployments, jobs, releases, work
from framework.scheduling.workloads.kinds import in_force, workload_of
from framework.scheduling.workloads.workload import Changes


def reconcile(state: State, owner: str) -> None:
    if run := state.runs.get(owner):
        arrays.note_run(state, jobs.end_if_over(state, run))
    release, tasks = in_force(state, owner), state.tasks.of(owner)
    if release:
        changes = workload_of(state, release).changes(state, tasks)
    else:
        changes = Changes(kill=tuple(tasks), settled=not tasks)
    kills.retire(state, changes.kill, release)
    _enqueue(state, owner, release, changes)
    deployments.note_progress(state, owner, settled=changes.settled)
    if release is None and changes.settled and owner not in state.apps:
        _forget(state, owner)
    releases.prune(state, owner)


def _enqueue(state: State, owner: str, release: Release | None, changes: Changes) -> None:
    delay, count = state.backoffs.delays.get(owner), changes.launch
    if delay and (release is None or delay.configured != release.configured):
        state.backoffs.reset(owner)
    if release and release.app.persistent_volumes:
        count = min(count, reservations.launchable(state, release))
    if release is None or not count:
        state.queue.remove(owner)
        return
    release = changes.stand_in or release
    requirements = requirements_of(state, release, state.role_of(release))
    known = state.queue.find(release, requirements)
    state.gpu_demand.note(requirements.resources, count - (known.count if known else 0))
    if until := state.delayed_until(owner):
        state.timers.hasten(WorkloadDue(owner), until)
    until = None if changes.stand_in else until  # the delay is the new version's
    its_class = (
        None if until else equivalence_class(requirements, filters_for(release, requirements))
    )
    state.queue.put(release, requirements, count, its_class, state.now)
    if not until and not (known and known.equivalence_class == its_class):
        state.offers.look_again()


def _forget(state: State, owner: str) -> None:
    work.forget(state, owner)
    state.failures.pop(owner, None)
    state.streaks.pop(owner, None)
    state.backoffs.set_stand_in(owner, None)
    state.holds.evictors.forget(owner)
    state.holds.note_idler(owner, None)
    reservations.release_all(state, owner)
