"""What a replay comes to. It keeps its own books, and takes no figure from the scheduler."""

import itertools
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from attrs import frozen

from framework.model.node import Capacity, Node
from framework.model.resources import NOTHING, Resources
from framework.scheduling.nodes import stranding
from framework.simulation.trace import Arrival


class Sample(NamedTuple):
    at: float  # seconds or, without times, the number of tasks that have arrived
    gpus_allocated: int
    gpus_stranded: int
    tasks_placed: int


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
        self.hosts: dict[int, str] = {}  # by row: where it is, or where it finished
        self.samples: list[Sample] = []
        self._free = {each.node.id: each.total for each in nodes}
        self._typical = stranding.typical_per_gpu(Counter(each.resources for each in arrivals))
        self._has_changed = True
        self._allocated = self._evictions = 0
        self._stranded = sum(map(self._stranded_in, self._free.values()))
        self._waits: dict[int, float] = {}  # until each first started

    def start(self, row: int, node: Node, now: float) -> None:
        self.hosts[row] = node.hostname
        self._waits.setdefault(row, now - (self.arrivals[row].at or 0))
        self._use(node, self.arrivals[row].resources)

    def end(self, row: int, node: Node, *, evicted: bool) -> None:
        if evicted:
            del self.hosts[row]
            self._evictions += 1
        self._use(node, NOTHING - self.arrivals[row].resources)

    def sample(self, at: float) -> None:
        """With times, the samples end with the last task to start or end, not with a timer."""
        if self._has_changed or not self.is_timed:
            self.samples.append(Sample(at, self._allocated, self._stranded, len(self.hosts)))
        self._has_changed = False

    def figures(self) -> Figures:
        tasks = [(each.resources, row in self.hosts) for row, each in enumerate(self.arrivals)]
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
            evictions=self._evictions,
        )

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
