"""Nodes and tasks from CSV files, in the columns of Alibaba's 2023 GPU trace."""

import re
from collections.abc import Sequence
from pathlib import Path

from attrs import frozen

from framework.definitions import Invalid
from framework.definitions.quotas import read_quota
from framework.model.labels import LARGEST_GANG
from framework.model.node import Capacity, Node
from framework.model.resources import Resources
from framework.model.teams import DEFAULT_TEAM, TeamQuota
from framework.scheduling.nodes import traits
from framework.simulation.table import Row, read_rows
from framework.simulation.table import TraceError as TraceError

NODE_COLUMNS = ("sn", "cpu_milli", "memory_mib", "gpu")
TASK_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu")
QUOTA_COLUMNS = ("gpus", "limit", "weight")
TIMES = ("creation_time", "scheduled_time", "deletion_time")


@frozen
class Arrival:
    name: str
    resources: Resources
    at: float | None = None
    duration: float | None = None  # None: it never leaves
    gpu_models: str = ""  # separated by |
    qos: str = ""
    team: str = DEFAULT_TEAM
    gang_size: int = 1  # so many tasks, each with these resources


def read_nodes(path: Path) -> list[Capacity]:
    """Their ids follow the file's order, which then settles ties."""
    nodes: dict[str, Capacity] = {}
    for number, row in enumerate(_rows(path, NODE_COLUMNS, ("model",))):
        if (name := row.name("sn")) in nodes:
            raise TraceError(f"{row.where}: the node {name!r} is listed twice")
        attributes = {traits.GPU_MODEL: row.text("model")} if row.text("model") else {}
        nodes[name] = Capacity(Node(f"{number:08}", name, attributes), _resources(row, "gpu"))
    return list(nodes.values())


def read_tasks(path: Path) -> list[Arrival]:
    optional = (*TIMES, "gpu_spec", "qos", "team", "gang")
    return [_arrival(row) for row in _rows(path, TASK_COLUMNS, optional)]


def read_quotas(path: Path) -> dict[str, TeamQuota]:
    """By team. An empty cell sets nothing."""
    quotas: dict[str, TeamQuota] = {}
    for row in read_rows(path, ("team",), QUOTA_COLUMNS):
        if (team := row.name("team")) in quotas:
            raise TraceError(f"{row.where}: the team {team!r} is listed twice")
        given = {
            name: row.number(name) if name == "weight" else row.whole(name)
            for name in QUOTA_COLUMNS
            if row.text(name)
        }
        if unknown := [name for name in row.cells if name not in ("", "team", *QUOTA_COLUMNS)]:
            raise TraceError(f"{path}: the column {unknown[0]} is none of gpus, limit and weight")
        try:
            quotas[team] = read_quota(DEFAULT_TEAM, given).value
        except Invalid as refusal:
            raise TraceError(f"{row.where}: {str(refusal).removeprefix('/')}") from None
    return quotas


def _rows(path: Path, required: Sequence[str], optional: Sequence[str]) -> list[Row]:
    """A spreadsheet's row of totals would pass for one very large node or task."""
    *above, last = rows = list(read_rows(path, required, optional))
    name, *amounts = required
    is_total = above and re.fullmatch(r"(grand )?(totals?|sum):?", last.text(name), re.IGNORECASE)
    if is_total and all(last.whole(a) == sum(row.whole(a) for row in above) for a in amounts):
        raise TraceError(f"{last.where}: is the total of the rows above it; remove it")
    return rows


def _arrival(row: Row) -> Arrival:
    created, started, deleted = map(row.time, TIMES)
    if created is None and ("creation_time" in row.cells or deleted is not None):
        raise TraceError(f"{row.where}: creation_time is missing")
    duration = None if deleted is None else deleted - (started or created or 0)
    if duration is not None and duration < 0:
        raise TraceError(f"{row.where}: deletion_time is before the task began")
    size = row.whole("gang") if row.text("gang") else 1
    if not 1 <= size <= LARGEST_GANG:
        raise TraceError(f"{row.where}: gang must be its number of tasks, from 1 to {LARGEST_GANG}")
    return Arrival(
        row.name("name"),
        _resources(row, "num_gpu"),
        created,
        duration,
        gpu_models=row.text("gpu_spec"),
        qos=row.text("qos"),
        team=row.text("team") or DEFAULT_TEAM,
        gang_size=size,
    )


def _resources(row: Row, gpus: str) -> Resources:
    cpus, mem = row.whole("cpu_milli") / 1000, float(row.whole("memory_mib"))
    return Resources(cpus, mem, gpus=row.whole(gpus))
