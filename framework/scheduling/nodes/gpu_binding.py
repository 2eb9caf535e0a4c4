"""How each GPU task is bound to cards, and the nodes whose cards it must not be sent to.

Mesos tells only how many GPUs an agent counts. Whether cards are behind them, whether those are
well, and whether our executor is there to lock them, is learned from launches.
"""

from attrs import evolve, frozen

from executor.protocol.gpus import NOT_BOUND, Binding, Devices, GpuRequest
from executor.protocol.messages import Usage
from framework.model.app import App
from framework.model.app_parts.network import NetworkMode
from framework.model.findings import FailedStart, Findings
from framework.model.task import Task, TaskState
from framework.scheduling.events import FindingsDue, Status
from framework.scheduling.nodes import slices
from framework.scheduling.refusals import Reason, Refusal
from framework.scheduling.state import State
from framework.scheduling.state.view import View

LOOK_AGAIN_AFTER = 300.0  # seconds for which bad findings keep tasks away
IDLE_AFTER = 300.0  # seconds with no work on a card that a task holds


@frozen
class GpuNeed:
    """All of a task that decides whether a node's cards will do for it."""

    count: int
    unbindable: str  # why our executor could not give it cards on any node
    is_video: bool
    is_slice: bool  # which is of no use unless it is bound

    @classmethod
    def of(cls, app: App, count: int) -> "GpuNeed":
        only = "only Mesos's gpu/nvidia isolator can give cards to"
        if app.container and app.container.image:
            cause = f"{only} an image"
        else:
            cause = f"{only} a custom executor" if app.has_custom_executor else ""
        return cls(count, cause, app.video is not None, bool(app.gpu_profile))


def _must_bind(state: View, task: Task) -> bool:
    return state.settings.require_binding or bool(task.gpu_profile)


def _fresh(state: View, node_id: str) -> Findings | None:
    findings = state.nodes.findings.get(node_id)
    return None if findings is None or findings.stale else findings


def settled(state: View, app: App, node_id: str) -> Devices | None:
    """A GPU task's devices, if they are known before launch. Else our executor locks some."""
    if (capacity := state.nodes.capacities.get(node_id)) and capacity.isolated:
        return Devices(Binding.ISOLATED)
    need, findings = GpuNeed.of(app, app.resources.gpus), _fresh(state, node_id)
    cause = _why_unbound(need, findings) or _failed_start(state, app, node_id)
    return Devices(Binding.GENERIC, cause=cause) if cause else None


def _why_unbound(need: GpuNeed, findings: Findings | None) -> str:
    return need.unbindable or (findings.cause if findings and not need.is_video else "")


def _own_settings(app: App) -> object | None:
    """What of an app can keep an executor from starting on a node where it starts for others."""
    is_plain = not (app.user or app.fetch or app.container) and app.network_mode is NetworkMode.HOST
    return None if is_plain else (app.user, app.fetch, app.container, app.networks)


def _failed_start(state: View, app: App, node_id: str) -> str:
    if app.video or app.gpu_profile:  # they cannot do without it
        return ""
    recent = (each for each in state.nodes.failed_starts if state.now < each.until)
    here = (each for each in recent if each.node_id == node_id)
    return next((each.cause for each in here if each.settings == _own_settings(app)), "")


def request(state: View, task: Task) -> GpuRequest | None:
    if not (count := task.resources.gpus):
        return None
    capacity = state.nodes.capacities.get(task.node.id)
    counted = capacity.total.gpus if capacity else count
    return GpuRequest(count, counted, task.devices, _must_bind(state, task), task.gpu_profile)


def refusal(state: View, need: GpuNeed, node_id: str, gpus: int) -> Refusal | None:
    """Why the task could not have its cards out of so many of the node's GPUs."""
    must_bind = state.settings.require_binding or need.is_slice
    if not (state.nodes.findings or must_bind):
        return None
    spare = max(gpus - need.count, 0)
    cause = _fault(state, node_id, spare)
    if not cause and must_bind:
        generic = _why_generic(state, need, node_id, spare)
        cause = generic and f"would be {NOT_BOUND} ({generic})"
    return Refusal(Reason.GPUS, cause) if cause else None


def _fault(state: View, node_id: str, spare: int) -> str:
    capacity, findings = state.nodes.capacities.get(node_id), _fresh(state, node_id)
    if not (capacity and findings and findings.inventory and findings.inventory.unwell):
        return ""
    faults = "; ".join(findings.inventory.faults)
    if capacity.isolated:  # Mesos chooses the card, and may well choose that one
        return f"could be given an unwell card: {faults}"
    is_short = findings.withheld(capacity.total.gpus) > spare
    return f"needs a card that is well: {faults}" if is_short else ""


def _why_generic(state: View, need: GpuNeed, node_id: str, spare: int) -> str:
    capacity, findings = state.nodes.capacities.get(node_id), _fresh(state, node_id)
    if capacity and capacity.isolated:
        return "the gpu/nvidia isolator knows no MIG slices" if need.is_slice else ""
    if cause := _why_unbound(need, findings):
        return cause
    if capacity is None or findings is None or need.is_slice:
        return ""
    counted = capacity.total.gpus
    is_short = findings.withheld(counted) + findings.generic(counted) > spare
    return findings.why_generic(counted) if is_short else ""


def learn(state: State, node_id: str, findings: Findings) -> None:
    if state.nodes.findings.get(node_id) != findings:
        look_again(state)
    state.nodes.learn(node_id, findings)
    capacity, inventory = state.nodes.capacities.get(node_id), findings.inventory
    is_short = capacity and findings.generic(capacity.total.gpus)
    is_odd = is_short or (capacity and inventory and slices.contradicts(inventory, capacity))
    if inventory is None or inventory.unwell or is_odd:
        state.timers.set(FindingsDue(node_id), state.now + LOOK_AGAIN_AFTER)
    else:
        state.timers.cancel(FindingsDue(node_id))


def on_due(state: State, node_id: str) -> None:
    state.nodes.learn(node_id, evolve(state.nodes.findings[node_id], stale=True))
    look_again(state)


def look_again(state: State) -> None:
    """What some node could take has changed."""
    state.queue.unpark_all()
    state.offers.look_again()
    for owner, pending in state.queue.items():
        if pending.release.app.video:
            state.reconcile_soon(owner)  # it may fall back to the CPU now, or no longer


def on_status(state: State, task: Task, status: Status) -> Status:
    """Takes note of what it tells. A task that never began, for want of a card, was dropped."""
    if not task.resources.gpus:
        return status
    is_retry = task.node.id in state.nodes.findings and state.nodes.findings[task.node.id].stale
    if finding := status.finding:
        # From inside an image, an executor does not see the node's cards.
        if task.devices is None or task.devices.cards or task.devices.binding is Binding.ISOLATED:
            learn(state, task.node.id, Findings(finding.inventory))
        state.tasks[task.id] = evolve(task, devices=finding.devices)
        is_generic = finding.devices and finding.devices.binding is Binding.GENERIC
        is_refused_again = is_retry and is_generic and _must_bind(state, task)
        if status.state is TaskState.FAILED and (finding.devices is None or is_refused_again):
            return evolve(status, state=TaskState.DROPPED)
    elif _lacks_executor(state, task, status):
        cause = f"framework-executor does not start on the node: {status.message}"
        settings = _own_settings(state.app_of(task))
        if settings is None:
            learn(state, task.node.id, Findings(cause=cause))
        if _must_bind(state, task) and (settings or not is_retry):
            return evolve(status, message=f"GPU binding is required, but {cause}")
        if settings:
            new = FailedStart(task.node.id, settings, cause, state.now + LOOK_AGAIN_AFTER)
            state.nodes.note_failed_start(new, state.now)
        dropped = evolve(status, state=TaskState.DROPPED, message=cause, executor_died=False)
        return evolve(dropped, is_second_try_due=True)
    return status


def _lacks_executor(state: State, task: Task, status: Status) -> bool:
    """Ours says STARTING before it runs anything. Without it a command can run, and video can't."""
    has_exited = status.executor_died and status.state is TaskState.FAILED
    never_began = has_exited and task.state is TaskState.STAGING
    is_command = state.app_of(task).video is None
    return never_began and is_command and task.devices is None and task.killed_at is None


def on_usage(state: State, usage: Usage) -> None:
    if usage.task_id in state.tasks:
        state.task_notes.note_usage(usage.task_id, usage.readings)


def is_idle(state: View, task: Task, uuid: str) -> bool:
    reading = state.task_notes.usage.get(task.id, {}).get(uuid)
    return reading is not None and (reading.idle_seconds or 0) >= IDLE_AFTER
