"""Nodes, pools and the GPUs of tasks."""

from collections import Counter
from collections.abc import Sequence

from attrs import asdict

from framework.api.replies import Json
from framework.model.deployment import timestamp
from framework.model.node import Node
from framework.model.resources import NOTHING
from framework.model.task import Task, TaskState
from framework.scheduling.nodes import gpu_binding, slices, traits
from framework.scheduling.placement import maintenance
from framework.scheduling.reports import drains, gpu_status
from framework.scheduling.reports.explain import explain
from framework.scheduling.reports.gpu_status import Gpu, GpuState, NodeStatus
from framework.scheduling.state.queue import PendingTasks
from framework.scheduling.state.view import View


def nodes_json(state: View, *, with_departed: bool = False) -> list[Json]:
    return [node_json(state, node) for node in gpu_status.take(state, with_departed=with_departed)]


def node_json(state: View, counted: NodeStatus) -> Json:
    capacity, node = counted.capacity, counted.capacity.node
    memory = node.attributes.get(traits.GPU_MEMORY, "")
    return {
        "id": node.id,
        "hostname": node.hostname,
        "state": counted.state,
        "drain": _drain(state, [node]) if state.nodes.drained_as(node) else None,
        "pool": node.attributes.get(traits.POOL),
        "gpuModel": node.attributes.get(traits.GPU_MODEL),
        "gpuMemoryMib": int(memory) if memory.isdecimal() else None,
        "gpuProfiles": {name: n for name, n in (slices.kinds(state, node) or {}).items() if name},
        "attributes": dict(node.attributes),
        "total": asdict(capacity.total),
        "used": asdict(capacity.used),
        "binding": counted.binding,
        "tasks": [task.id for task in counted.tasks],
        "gpus": [_gpu(state, gpu) for gpu in counted.gpus],
    }


def _drain(state: View, nodes: Sequence[Node]) -> Json:
    deadlines = filter(None, (maintenance.deadline_of(state, node) for node in nodes))
    deadline = min(deadlines, default=None)
    return {"deadline": deadline and timestamp(round(deadline * 1000))}


def drain_json(state: View, name: str, now: float) -> Json:
    nodes = maintenance.nodes_named(state, name)
    drained = [node for node in nodes if state.nodes.drained_as(node)]
    deadlines = filter(None, (maintenance.deadline_of(state, node) for node in drained))
    tasks = [task for node in drained for task in state.tasks.on(node.id)]
    return {
        "host": name,
        "nodes": [node.id for node in nodes],
        "draining": name in state.drains or (bool(nodes) and drained == nodes),
        **_drain(state, drained),
        "overdue": any(now >= each for each in deadlines),
        "tasks": [
            {
                "id": each.task.id,
                "owner": each.task.owner,
                "reason": each.why.reason,
                "cure": each.why.cure or None,
                "stuck": each.is_stuck,
            }
            for each in drains.left(state, tasks)
        ],
    }


def _gpu(state: View, gpu: Gpu) -> Json:
    return {
        "state": gpu.state,
        "allocated": gpu.allocated,
        "uuid": gpu.uuid,
        "task": gpu.task and gpu.task.id,
        "owner": gpu.task and gpu.task.owner,
        "note": gpu.note,
        "usage": _usage(state, gpu.task, gpu.uuid) if gpu.task and gpu.uuid else None,
    }


def _usage(state: View, task: Task, uuid: str) -> Json | None:
    reading = state.task_notes.usage.get(task.id, {}).get(uuid)
    if reading is None:
        return None
    return {
        "gpuPercent": reading.gpu_percent,
        "decoderPercent": reading.decoder_percent,
        "memoryBytes": reading.memory_bytes,
        "idleSeconds": reading.idle_seconds,
    }


def devices_json(state: View, task: Task) -> Json | None:
    if task.devices is None:
        return None
    cards = [
        {
            "uuid": card.uuid,
            "model": card.model,
            "memoryBytes": card.memory_bytes,
            "usage": _usage(state, task, card.uuid),
        }
        for card in task.devices.cards
    ]
    return {
        "binding": task.devices.binding,
        "note": task.devices.note,
        "cards": cards,
        "idle": any(gpu_binding.is_idle(state, task, card.uuid) for card in task.devices.cards),
    }


def pools_json(state: View) -> list[Json]:
    """A pool that only waiting work names is listed too. The nameless one comes last."""
    nodes: dict[str | None, list[NodeStatus]] = {}
    waiting: dict[str | None, list[PendingTasks]] = {}
    for node in gpu_status.take(state):
        nodes.setdefault(node.capacity.node.attributes.get(traits.POOL), []).append(node)
    for pending in state.queue.values():
        waiting.setdefault(pending.release.app.pool, []).append(pending)
    names = sorted({*nodes, *waiting}, key=lambda name: (name is None, name))
    return [_pool(state, name, nodes.get(name, []), waiting) for name in names]


def _pool(
    state: View,
    name: str | None,
    nodes: Sequence[NodeStatus],
    waiting: dict[str | None, list[PendingTasks]],
) -> Json:
    capacities = [each.capacity for each in nodes]
    gpus = Counter(gpu.state for node in nodes for gpu in node.gpus)
    running = [task for node in nodes for task in node.tasks if task.state is TaskState.RUNNING]
    models = {each.node.attributes.get(traits.GPU_MODEL) for each in capacities}
    own = waiting.get(name, [])
    return {
        "name": name,
        "nodes": [each.node.id for each in capacities],
        "gpuModels": sorted(filter(None, models)),
        "total": asdict(sum((each.total for each in capacities), NOTHING)),
        "used": asdict(sum((each.used for each in capacities), NOTHING)),
        "gpus": {each.value: gpus[each] for each in GpuState},
        "running": len(running),
        "workers": sum(state.app_of(task).video is not None for task in running),
        "waiting": [_waiting(state, pending) for pending in own],
        "note": _note(nodes, own + waiting.get(None, [])) if nodes or name else "",
    }


def _waiting(state: View, pending: PendingTasks) -> Json:
    explanation = explain(state, pending.owner)
    return {
        "id": pending.owner,
        "count": pending.count,
        "gpus": pending.requirements.resources.gpus,
        "reason": explanation.reason if explanation else "",
        "cure": explanation.cure if explanation else "",
    }


def _note(nodes: Sequence[NodeStatus], waiting: Sequence[PendingTasks]) -> str:
    """Why a pool stands empty while work that may use it waits."""
    if not nodes:
        return "it has no nodes: give an agent the attribute `pool`, or change the label POOL"
    if not waiting or any(node.tasks for node in nodes):
        return ""
    has_gpus = [bool(node.gpus) for node in nodes]
    wants_gpus = [bool(pending.requirements.resources.gpus) for pending in waiting]
    if all(has_gpus) and not any(wants_gpus):
        return "it is empty while CPU work waits, as it has only GPU nodes: see `framework why`"
    if not any(has_gpus) and all(wants_gpus):
        return "it is empty while GPU work waits, as it has no GPUs"
    return ""
