"""What each GPU of each node is doing, as far as the scheduler can tell."""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import StrEnum

from attrs import evolve, frozen

from executor.protocol.gpus import NOT_BOUND, Binding
from framework.model.findings import Findings
from framework.model.node import Capacity, NodeState
from framework.model.resources import Resources
from framework.model.task import Task
from framework.scheduling.nodes import gpu_binding, stranding
from framework.scheduling.offers.matching import is_enough
from framework.scheduling.state.view import View


class GpuState(StrEnum):
    USED = "used"
    IDLE = "idle"  # allocated, and doing nothing
    FREE = "free"
    STRANDED = "stranded"  # free, with too little of the node left for a typical GPU task
    GENERIC = "generic"
    UNWELL = "unwell"
    OFFLINE = "offline"  # unallocated, on a node that takes no task


@frozen
class Gpu:
    state: GpuState
    allocated: bool = False
    uuid: str | None = None
    task: Task | None = None  # None for another framework's
    note: str = ""


@frozen
class NodeStatus:
    capacity: Capacity
    tasks: Sequence[Task]
    gpus: Sequence[Gpu]
    binding: Binding | None  # None with no GPUs, or before anything is known
    state: NodeState


def take(state: View, *, with_departed: bool = False, only: Sequence[str] = ()) -> list[NodeStatus]:
    """The departed are the nodes that the cluster has lately stopped listing. `only` has ids."""
    known = {id: each for id, (each, _) in state.nodes.departed.items() if with_departed}
    known.update(state.nodes.capacities)
    capacities = [known[id] for id in set(only) if id in known] if only else known.values()
    typical = typical_per_gpu(state)
    return [
        _count(state, capacity, state.tasks.on(capacity.node.id), typical)
        for capacity in sorted(capacities, key=lambda each: (each.node.hostname, each.node.id))
    ]


def typical_per_gpu(state: View) -> Resources:
    """Of the tasks that run, and of those that wait and that some node is large enough for."""
    nodes = {each.total for each in state.nodes.capacities.values() if each.total.gpus}
    tasks = Counter(task.resources for task in state.tasks.values() if task.resources.gpus)
    waiting: Counter[Resources] = Counter()
    for pending in state.queue.values():
        if pending.requirements.resources.gpus:
            waiting[pending.requirements.resources] += pending.count
    tasks.update({size: n for size, n in waiting.items() if any(is_enough(e, size) for e in nodes)})
    return stranding.typical_per_gpu(tasks)


def _count(
    state: View, capacity: Capacity, tasks: Sequence[Task], typical: Resources
) -> NodeStatus:
    counted, findings = capacity.total.gpus, state.nodes.findings.get(capacity.node.id)
    gpus = [gpu for task in tasks if task.resources.gpus for gpu in _held_by(state, task)]
    gpus += [Gpu(GpuState.USED, allocated=True)] * (capacity.used.gpus - len(gpus))
    if findings:
        gpus += _out_of_use(capacity, findings, gpus)
    seen = {gpu.uuid for gpu in gpus}
    inventory = findings.inventory if findings and not capacity.isolated else None
    spare = iter([c.uuid for c in inventory.well if c.uuid not in seen] if inventory else ())
    free = max(counted - len(gpus), 0)
    usable = free - stranding.stranded(evolve(capacity.free, gpus=free), typical)
    gpus += [
        Gpu(GpuState.FREE if index < usable else GpuState.STRANDED, uuid=next(spare, None))
        for index in range(free)
    ]
    binding, node_state = _binding(capacity, gpus), state.nodes.state_of(capacity)
    if node_state is not NodeState.READY:
        unused = (GpuState.FREE, GpuState.STRANDED, GpuState.GENERIC)
        gpus = [
            Gpu(GpuState.OFFLINE, uuid=gpu.uuid, note=f"its node's state is {node_state}")
            if gpu.state in unused and not gpu.allocated
            else gpu
            for gpu in gpus
        ]
    return NodeStatus(capacity, tasks, gpus[:counted], binding, node_state)


def _held_by(state: View, task: Task) -> Iterator[Gpu]:
    cards = task.devices.cards if task.devices else ()
    for card in cards:
        is_idle = gpu_binding.is_idle(state, task, card.uuid)
        yield Gpu(GpuState.IDLE if is_idle else GpuState.USED, True, card.uuid, task)
    note = task.devices.note if task.devices else _foreseen_note(state, task.node.id)
    for _ in range(task.resources.gpus - len(cards)):
        yield Gpu(GpuState.GENERIC if note else GpuState.USED, True, None, task, note)


def _foreseen_note(state: View, node_id: str) -> str:
    """For a task that has yet to tell of its cards, on a node that is known to have none."""
    capacity, findings = state.nodes.capacities.get(node_id), state.nodes.findings.get(node_id)
    if capacity is None or capacity.isolated or findings is None:
        return ""
    counted = capacity.total.gpus
    return "" if findings.generic(counted) < counted else _generic_note(findings, counted)


def _generic_note(findings: Findings, counted: int) -> str:
    return f"{NOT_BOUND} ({findings.why_generic(counted)})"


def _out_of_use(capacity: Capacity, findings: Findings, held: Sequence[Gpu]) -> list[Gpu]:
    counted, inventory = capacity.total.gpus, findings.inventory
    faults = inventory.unwell.items() if inventory else ()
    unwell = [Gpu(GpuState.UNWELL, uuid=uuid, note=f"{uuid} {cause}") for uuid, cause in faults]
    if capacity.isolated:  # an executor there sees only its own cards
        return unwell
    generic = Gpu(GpuState.GENERIC, note=_generic_note(findings, counted))
    left = findings.generic(counted) - sum(gpu.state is GpuState.GENERIC for gpu in held)
    return unwell[: findings.withheld(counted)] + [generic] * left


def _binding(capacity: Capacity, gpus: Sequence[Gpu]) -> Binding | None:
    """The weakest that any of its GPUs has."""
    if any(gpu.state is GpuState.GENERIC for gpu in gpus):
        return Binding.GENERIC
    if gpus and capacity.isolated:
        return Binding.ISOLATED
    return Binding.BOUND if any(gpu.uuid for gpu in gpus) else None
