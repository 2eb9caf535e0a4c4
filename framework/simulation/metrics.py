"""What a replay comes to. It keeps its own books, and takes no figure from the scheduler."""

import itertools
import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from attrs import define, frozen

from framework.model.node import Capacity, Node
from framework.model.resources import NOTHING, Resources
from framework.scheduling.nodes import stranding
from framework.simulation.trace import Arrival


class Sample(NamedTuple):
    at: float  # seconds or, without times, the number of tasks that have arrived
    gpus_allocated: int
    gpus_stranded: int
    tasks_placed: int


@define
class Stay:
    """Of one task on a node."""

    row: int
    start: float
    end: float = math.inf
    was_evicted: bool = False


@frozen
class TeamFigures:
    team: str
    gpus_held: float  # as for the GPU figures below
    tasks_placed_percent: float
    mean_wait_seconds: float | None
    p99_wait_seconds: float | None
    evictions: int


@frozen
class Figures:
    """With times, the two GPU figures are means over time. Without, they are those at the end."""

    gpus_allocated_percent: float
    gpus_allocated_peak_percent: float
    gpus_stranded: float
    gpu_tasks_placed_percent: float
    largest_gpu_tasks_placed_percent: float
    cpu_work_placed_percent: float  # of the cpus that tasks with no GPU ask for
    mean_wait_seconds: float | None
    longest_wait_seconds: float | None
    evictions: int


class ReplayMetrics:
    def __init__(self, nodes: Sequence[Capacity], arrivals: Sequence[Arrival]) -> None:
        self.arrivals = arrivals
        self.is_timed = any(each.at is not None for each in arrivals)
        self.gpus = sum(each.total.gpus for each in nodes)
        self.hosts: dict[int, list[str]] = {}  # by row: where its tasks are, or finished
        self.stays: list[Stay] = []
        self.samples: list[Sample] = []
        self._free = {each.node.id: each.total for each in nodes}
        sizes = Counter(each.resources for each in arrivals for _ in range(each.gang_size))
        self._typical = stranding.typical_per_gpu(sizes)
        self._has_changed = True
        self._allocated = 0
        self._stranded = sum(map(self._stranded_in, self._free.values()))
        self._waits: dict[int, float] = {}  # until each first started

    def start(self, row: int, node: Node, now: float) -> Stay:
        self.hosts.setdefault(row, []).append(node.hostname)
        self.stays.append(Stay(row, now))
        self._waits.setdefault(row, now - (self.arrivals[row].at or 0))
        self._use(node, self.arrivals[row].resources)
        return self.stays[-1]

    def end(self, stay: Stay, node: Node, now: float, *, evicted: bool) -> None:
        stay.end, stay.was_evicted = now, evicted
        if evicted:
            self.hosts.pop(stay.row, None)
        self._use(node, NOTHING - self.arrivals[stay.row].resources)

    def sample(self, at: float) -> None:
        """With times, the samples end with the last task to start or end, not with a timer."""
        if self._has_changed or not self.is_timed:
            self.samples.append(Sample(at, self._allocated, self._stranded, len(self.hosts)))
        self._has_changed = False

    def figures(self) -> Figures:
        rows = enumerate(self.arrivals)
        tasks = [(e.resources, row in self.hosts) for row, e in rows for _ in range(e.gang_size)]
        largest = max(resources.gpus for resources, _ in tasks) or None
        waits = list(self._waits.values()) if self.is_timed else []
        peak = max(sample.gpus_allocated for sample in self.samples)
        return Figures(
            gpus_allocated_percent=100 * self._overall("gpus_allocated") / max(self.gpus, 1),
            gpus_allocated_peak_percent=100 * peak / max(self.gpus, 1),
            gpus_stranded=self._overall("gpus_stranded"),
            gpu_tasks_placed_percent=_share((1, placed) for r, placed in tasks if r.gpus),
            largest_gpu_tasks_placed_percent=_share((1, p) for r, p in tasks if r.gpus == largest),
            cpu_work_placed_percent=_share((r.cpus, placed) for r, placed in tasks if not r.gpus),
            mean_wait_seconds=statistics.fmean(waits) if waits else None,
            longest_wait_seconds=max(waits, default=None),
            evictions=sum(each.was_evicted for each in self.stays),
        )

    def by_team(self) -> list[TeamFigures]:
        rows: dict[str, list[int]] = {}
        stays: dict[str, list[Stay]] = {}
        for row, each in enumerate(self.arrivals):
            rows.setdefault(each.team, []).append(row)
        for stay in self.stays:
            stays.setdefault(self.arrivals[stay.row].team, []).append(stay)
        return [self._of_team(team, rows[team], stays.get(team, ())) for team in sorted(rows)]

    def _of_team(self, team: str, rows: Sequence[int], stays: Sequence[Stay]) -> TeamFigures:
        waits = sorted(self._waits[row] for row in rows if self.is_timed and row in self._waits)
        placed = ((self.arrivals[row].gang_size, row in self.hosts) for row in rows)
        return TeamFigures(
            team=team,
            gpus_held=sum(self.arrivals[s.row].resources.gpus * self._part(s) for s in stays),
            tasks_placed_percent=_share(placed),
            mean_wait_seconds=statistics.fmean(waits) if waits else None,
            p99_wait_seconds=waits[math.ceil(0.99 * len(waits)) - 1] if waits else None,
            evictions=sum(each.was_evicted for each in stays),
        )

    def _part(self, stay: Stay) -> float:
        """Of the replay's time. Without times, 1 if it is there at the end."""
        first, last = self.samples[0].at, self.samples[-1].at
        if not (self.is_timed and last > first):
            return stay.end == math.inf
        return (min(stay.end, last) - stay.start) / (last - first)

    def _overall(self, figure: str) -> float:
        span = self.samples[-1].at - self.samples[0].at
        if not (self.is_timed and span):
            return float(getattr(self.samples[-1], figure))
        periods = itertools.pairwise(self.samples)
        return float(sum(getattr(one, figure) * (next.at - one.at) for one, next in periods) / span)

    def _use(self, node: Node, resources: Resources) -> None:
        self._has_changed = True
        before = self._free[node.id]
        after = self._free[node.id] = before - resources
        self._allocated += resources.gpus
        self._stranded += self._stranded_in(after) - self._stranded_in(before)

    def _stranded_in(self, free: Resources) -> int:
        return stranding.stranded(free, self._typical)


def _share(weighted: Iterable[tuple[float, bool]]) -> float:
    pairs = list(weighted)
    whole = sum(weight for weight, _ in pairs)
    return 100 * sum(weight for weight, placed in pairs if placed) / whole if whole else 100.0
