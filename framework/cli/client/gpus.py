"""Nodes and their GPUs, as tables."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from executor.protocol.gpus import MIB, NOT_BOUND
from framework.cli.client.http import Json
from framework.cli.client.output import Columns, say, show_listing


def share(holder: Json, resource: str) -> str:
    return f"{holder['used'][resource]:.10g}/{holder['total'][resource]:.10g}"


def by_state(counts: Mapping[str, int]) -> str:
    spelt = {"generic": NOT_BOUND}
    return ", ".join(f"{n} {spelt.get(state, state)}" for state, n in counts.items() if n)


def short(uuid: str | None) -> str | None:
    """CUDA and nvidia-smi's listing can be matched by this much."""
    return uuid and uuid[:12]


def devices_of(task: Json) -> str | None:
    if not (devices := task["devices"]):
        return None
    if devices["binding"] == "generic":
        return NOT_BOUND
    cards = ",".join(short(card["uuid"]) or "" for card in devices["cards"])
    return f"{devices['binding']} {cards}".strip() + (" (idle)" if devices["idle"] else "")


def _figure(gpu: Json, name: str, unit: str, divisor: int = 1) -> str | None:
    value = (gpu["usage"] or {}).get(name)
    return None if value is None else f"{value / divisor:.0f}{unit}"


NODE_COLUMNS: Columns = {
    "HOST": lambda node: node["hostname"],
    "ID": lambda node: node["id"],
    "POOL": lambda node: node["pool"],
    "TASKS": lambda node: len(node["tasks"]),
    "CPUS": lambda node: share(node, "cpus"),
    "MEM": lambda node: share(node, "mem"),
    "GPUS": lambda node: share(node, "gpus"),
    "MODEL": lambda node: node["gpuModel"],
    "GPU MEM": lambda node: node["gpuMemoryMib"],
    "BINDING": lambda node: node["binding"],
    "STATE": lambda node: by_state(Counter(gpu["state"] for gpu in node["gpus"])),
    "STATUS": lambda node: node["state"],
}
GPU_COLUMNS: Columns = {
    "HOST": lambda gpu: gpu["hostname"],
    "CARD": lambda gpu: short(gpu["uuid"]),
    "STATE": lambda gpu: gpu["state"],
    "OF": lambda gpu: gpu["owner"] or ("another framework" if gpu["allocated"] else None),
    "GPU": lambda gpu: _figure(gpu, "gpuPercent", "%"),
    "DECODER": lambda gpu: _figure(gpu, "decoderPercent", "%"),
    "MEMORY": lambda gpu: _figure(gpu, "memoryBytes", " MiB", MIB),
    "NOTE": lambda gpu: gpu["note"],
}


def each_gpu(nodes: Iterable[Json]) -> list[Json]:
    return [
        {"node": node["id"], "hostname": node["hostname"], **gpu}
        for node in nodes
        for gpu in node["gpus"]
    ]


def show_below(items: Sequence[Json], columns: Columns) -> None:
    if items:
        say("")
        show_listing(items, columns, as_json=False)
