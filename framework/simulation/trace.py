"""Nodes and tasks from CSV files, in the columns of Alibaba's 2023 GPU trace."""

from pathlib import Path

from attrs import frozen

from framework.model.node import Capacity, Node
from framework.model.resources import Resources
from framework.scheduling import traits
from framework.simulation.table import Row, read_rows
from framework.simulation.table import TraceError as TraceError

NODE_COLUMNS = ("sn", "cpu_milli", "memory_mib", "gpu")
TASK_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu")


@frozen
class Arrival:
    name: str
    resources: Resources
    at: float | None = None
    duration: float | None = None  # None: it never leaves
    gpu_models: str = ""  # separated by |
    qos: str = ""


def read_nodes(path: Path) -> list[Capacity]:
    """Their ids follow the file's order, which then settles ties."""
    nodes: dict[str, Capacity] = {}
    for number, row in enumerate(read_rows(path, NODE_COLUMNS)):
        if (name := row.name("sn")) in nodes:
            raise TraceError(f"{row.where}: the node {name!r} is listed twice")
        attributes = {traits.GPU_MODEL: row.text("model")} if row.text("model") else {}
        nodes[name] = Capacity(Node(f"{number:08}", name, attributes), _resources(row, "gpu"))
    return list(nodes.values())


def read_tasks(path: Path) -> list[Arrival]:
    return [_arrival(row) for row in read_rows(path, TASK_COLUMNS)]


def _arrival(row: Row) -> Arrival:
    created, started, deleted = map(row.time, ("creation_time", "scheduled_time", "deletion_time"))
    if created is None and ("creation_time" in row.cells or deleted is not None):
        raise TraceError(f"{row.where}: creation_time is missing")
    duration = None if deleted is None else deleted - (started or created or 0)
    if duration is not None and duration < 0:
        raise TraceError(f"{row.where}: deletion_time is before the task began")
    resources = _resources(row, "num_gpu")
    return Arrival(
        row.name("name"), resources, created, duration, row.text("gpu_spec"), row.text("qos")
    )


def _resources(row: Row, gpus: str) -> Resources:
    cpus, mem = row.whole("cpu_milli") / 1000, float(row.whole("memory_mib"))
    return Resources(cpus, mem, gpus=row.whole(gpus))
