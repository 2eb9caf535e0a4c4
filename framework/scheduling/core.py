"""The scheduler. Give it events with `handle`, then collect what follows with `conclude`.

The caller stores a step's changes before it carries out the step's actions. So nothing is
launched, killed or acknowledged that a restarted scheduler would not know of.
"""

from typing import Any, assert_never

from attrs import evolve, frozen

from executor.protocol.messages import Usage
from framework.model.findings import Findings
from framework.model.task import TaskState
from framework.model.teams import team_of
from framework.scheduling import accounts, clock, status_updates
from framework.scheduling import events as on
from framework.scheduling.actions import Action, Notice, Probe
from framework.scheduling.nodes import gpu_binding, node_capacity
from framework.scheduling.offers import offer_cycle, reservations
from framework.scheduling.placement import eviction, idle, maintenance, node_holds, rounds
from framework.scheduling.reconcile import reconcile
from framework.scheduling.state import State
from framework.scheduling.state.offer_book import OfferBook
from framework.scheduling.state.view import FRAMEWORK_ID
from framework.scheduling.tasks import health, lifecycle, reconciliation
from framework.scheduling.workloads import arrays, deployments, execs, jobs, video, work


@frozen
class Step:
    changes: dict[str, dict[str, Any]]  # table: key: the new row, or None
    actions: list[Action | Probe]
    notices: list[Notice]


def resume(state: State, now: float) -> None:
    """Rebuild what is not stored, for a state that has just been loaded or made."""
    state.now = now
    state.version = max((each.version for each in state.known_deployments()), default=0)
    for app_id, version in state.apps.items():
        state.directory.add(state.release(app_id, version).app)
    clock.disown_the_future(state)
    accounts.lose_sight(state)
    for task in list(state.tasks.values()):
        state.timers.set(on.TaskDue(task.id), now)
        state.gpu_demand.note(task.resources)
        lifecycle.enrol(state, task, may_borrow=state.app_of(task).may_borrow)
        if task.moving and task.killed_at is None:  # decided again, if there is still a reason
            state.tasks[task.id] = evolve(task, moving=None)
    if state.drains:
        maintenance.follow(state)
    waits = state.waiting_since  # which keeps the order of the queue
    for release in sorted(
        state.releases.values(), key=lambda r: (waits.get(r.owner, now), r.version)
    ):
        state.version = max(state.version, release.version)
        state.reconcile_soon(release.owner)
    arrays.resume(state)
    execs.resume(state)


def handle(state: State, event: on.Event, now: float) -> None:
    """Raises `RejectedError`, having changed nothing, for a request that cannot be met."""
    if isinstance(event, on.ClockJumped):
        clock.jump(state, event.seconds, now)
        return
    clock.advance(state, now)
    match event:
        case on.Connected():
            _connect(state, event)
        case on.Disconnected():
            state.connection, state.offers = None, OfferBook()
            accounts.lose_sight(state)
            state.notices.append(event)
        case on.Removed():
            _start_over(state)
        case on.NodesListed():
            node_capacity.record(state, event)
            maintenance.follow_downtimes(state)
            state.offers.reindex(state.nodes.capacities)
        case on.Inspected():
            gpu_binding.learn(state, event.node_id, Findings(event.inventory))
        case on.Offered():
            offer_cycle.take_in(state, event.offers)
        case on.Rescinded():
            state.offers.rescind(event.offer_id, state.nodes.capacities)
        case on.Status():
            status_updates.on_status(state, event)
        case on.WorkerSaid(Usage() as usage):
            gpu_binding.on_usage(state, usage)
            idle.on_usage(state, usage)
            accounts.on_usage(state, usage)
        case on.WorkerSaid():
            video.on_message(state, event.message)
        case on.ExecutorSaid():
            state.notices.append(event)
        case on.Probed():
            health.on_probed(state, event)
        case on.Deploy():
            deployments.deploy(state, event)
        case on.CancelDeployment():
            deployments.cancel(state, event)
        case on.KillTasks():
            _kill(state, event)
        case on.ResetDelay():
            state.backoffs.reset(event.owner)
            state.reconcile_soon(event.owner)
        case on.SetJob():
            jobs.put(state, event.job, event.user)
        case on.RemoveJob():
            jobs.remove(state, event)
            arrays.forget_all(state, event.job_id)
        case on.StartRun():
            jobs.start_on_request(state, event)
        case on.StartArray():
            arrays.start(state, event)
        case on.RetryArray():
            arrays.retry(state, event)
        case on.StartExec():
            execs.start(state, event)
        case on.RenewExec():
            execs.renew(state, event.job_id)
        case on.StopWork() if event.owner in state.arrays:
            arrays.stop(state, event.owner, event.cause)
        case on.StopWork():
            work.stop(state, event.owner, event.cause)
        case on.SetQuota():
            _set_quota(state, event)
        case on.DrainNode():
            maintenance.drain(state, event)
        case on.UndrainNode():
            maintenance.undrain(state, event)
        case on.DrainDue():
            maintenance.follow(state)
        case on.WorkloadDue():
            state.reconcile_soon(event.owner)
        case on.TaskDue():
            status_updates.on_deadline(state, event.task_id)
        case on.WorkerDue():
            video.on_due(state, event.task_id)
        case on.ProbeDue():
            health.on_due(state, event)
        case on.ScheduleDue():
            jobs.on_due(state, event.job_id)
        case on.ExecDue():
            execs.on_due(state, event.job_id)
        case on.ReconcileDue():
            reconciliation.on_due(state)
        case on.CountDue():
            accounts.count(state)
        case on.HoldDue():
            eviction.on_hold_due(state, event.node_id)
        case on.FindingsDue():
            gpu_binding.on_due(state, event.node_id)
        case on.PauseDue():
            lifecycle.end_pause(state, event)
        case on.OffersDue():
            state.offers.call_round()
        case _:
            assert_never(event)


def conclude(state: State, now: float) -> Step:
    """Act on the events since the last step, and on the timers that are due."""
    clock.advance(state, now)
    _catch_up(state)
    node_holds.end_unneeded(state)
    offer_cycle.solicit(state)
    rounds.run_if_due(state)
    node_holds.end_unneeded(state)
    eviction.proceed(state)
    _catch_up(state)
    offer_cycle.solicit(state)
    if state.offers.round_is_due:
        state.timers.set(on.OffersDue("decide"), state.offers.decide_by or now)
    _record_waits(state)
    step = Step(_take_changes(state), state.actions, state.notices)
    state.actions, state.notices = [], []
    return step


def wind_up(state: State, now: float) -> dict[str, dict[str, Any]]:
    """The last changes of a scheduler whose tasks end with it. Nothing is decided."""
    clock.advance(state, now)
    accounts.count(state)
    return _take_changes(state)


def _record_waits(state: State) -> None:
    for owner in state.queue.take_come_or_gone():
        if pending := state.queue.get(owner):
            state.waiting_since.setdefault(owner, pending.since)
        else:
            state.waiting_since.pop(owner, None)


def _take_changes(state: State) -> dict[str, dict[str, Any]]:
    changes = {name: table.take_changes() for name, table in state.tables().items()}
    return {name: rows for name, rows in changes.items() if rows}


def _catch_up(state: State) -> None:
    while True:
        if timer := state.timers.pop_due(state.now):
            handle(state, timer, state.now)
        elif state.to_reconcile:
            reconcile(state, state.to_reconcile.popitem(last=False)[0])
        else:
            return


def _connect(state: State, event: on.Connected) -> None:
    state.facts[FRAMEWORK_ID] = event.framework_id
    state.connection, state.offers = event, OfferBook(frozenset({state.settings.role}))
    state.task_notes.stop_clocks()
    gpu_binding.look_again(state)  # the master's region decides which nodes will do
    state.notices.append(event)
    reconciliation.begin(state)


def _start_over(state: State) -> None:
    """The definitions stay, and the next start registers as a new framework."""
    state.facts.pop(FRAMEWORK_ID, None)
    state.connection, state.offers = None, OfferBook()
    for task_id in list(state.tasks):
        gone = on.Status(task_id, TaskState.GONE_BY_OPERATOR, message="The framework was removed")
        status_updates.on_status(state, gone)


def _set_quota(state: State, request: on.SetQuota) -> None:
    """It ends no task. What waits is judged again, and may have another priority now."""
    if request.quota is None and request.team not in state.quotas:
        raise on.NotFoundError(f"Team '{request.team}' has no quota")
    state.quotas.set(request.team, request.quota)
    gpu_binding.look_again(state)
    for owner in state.queue:
        if team_of(owner) == request.team:
            state.reconcile_soon(owner)


def _kill(state: State, request: on.KillTasks) -> None:
    if unknown := [id for id in request.task_ids if id not in state.tasks]:
        raise on.NotFoundError(f"Task '{unknown[0]}' does not exist")
    for task in [state.tasks[id] for id in request.task_ids]:
        lifecycle.kill_now(state, task, lifecycle.BY_A_USER)
        if request.wipe and task.reservation and task.reservation in state.reservations:
            reservations.release(state, task.reservation)
