"""What GPU tasks tend to ask for, learned from those that have been seen or are waiting."""

import copy
import math
from collections import Counter
from collections.abc import Iterable

from framework.model.resources import Resources

SHAPES_KEPT = 64  # the most common
MEMORY = 4096  # tasks; beyond it older ones count for less
MOST_AT_ONCE = 100  # so that one huge app cannot drown out the rest
REFRESH_AFTER = 1.25  # growth in the number of tasks
DEVIATIONS = 1.5
# A task weighs its GPUs to this power. Less scatters GPUs that large tasks need; more strands them.
SIZE_WEIGHT = 0.5

Shape = tuple[float, float, int]  # cpus, mem, gpus


class GpuDemand:
    def __init__(self) -> None:
        self.reserve: Resources | None = None
        """The cpus and memory that make one GPU usable by nearly all tasks. None before any."""
        self._seen: Counter[Shape] = Counter()
        self._count = self._count_at_refresh = 0
        self._shares: list[tuple[Shape, float]] = []
        self._memo: dict[Shape, float] = {}

    def note(self, resources: Resources, tasks: int = 1) -> None:
        if not resources.gpus or tasks <= 0:
            return
        shape = (resources.cpus, resources.mem, resources.gpus)
        is_new = shape not in self._seen and len(self._seen) < SHAPES_KEPT
        self._seen[shape] += min(tasks, MOST_AT_ONCE)
        self._count += min(tasks, MOST_AT_ONCE)
        if is_new or self._count > self._count_at_refresh * REFRESH_AFTER:
            self._refresh()

    def including(self, waiting: Iterable[tuple[Resources, int]]) -> "GpuDemand":
        """What it would be once so many tasks of each size had been noted."""
        other = copy.copy(self)
        other._seen, other._memo = self._seen.copy(), {}
        for resources, tasks in waiting:
            other.note(resources, tasks)
        return other

    def unusable(self, cpus: float, mem: float, gpus: int) -> float:
        """How many of a node's free GPUs the next GPU task can be expected to find of no use.

        This is the fragmentation of Weng et al., "Beware of Fragmentation", USENIX ATC 2023.
        """
        if gpus <= 0:
            return 0.0
        known = self._memo.get((cpus, mem, gpus))
        if known is None:
            unfit = sum(
                share for (c, m, g), share in self._shares if c > cpus or m > mem or g > gpus
            )
            if len(self._memo) > 100_000:
                self._memo.clear()
            known = self._memo[cpus, mem, gpus] = gpus * unfit
        return known

    def _refresh(self) -> None:
        if self._count > MEMORY:
            common = self._seen.most_common(4 * SHAPES_KEPT)
            self._seen = Counter({shape: math.ceil(count / 2) for shape, count in common})
            self._count = self._seen.total()
        self._count_at_refresh = self._count
        common = self._seen.most_common(SHAPES_KEPT)
        weights = {shape: count * shape[2] ** SIZE_WEIGHT for shape, count in common}
        whole = sum(weights.values())
        self._shares = [(shape, weight / whole) for shape, weight in weights.items()]
        self._memo = {}
        cpus, mem = ([(s[axis] / s[2], s[2] * count) for s, count in common] for axis in (0, 1))
        self.reserve = Resources(_generous(cpus), _generous(mem))


def _generous(amounts: list[tuple[float, int]]) -> float:
    """Well above the weighted mean, but no more than anyone has asked for."""
    weight = sum(each for _, each in amounts)
    mean = sum(amount * each for amount, each in amounts) / weight
    variance = sum((amount - mean) ** 2 * each for amount, each in amounts) / weight
    return round(min(mean + DEVIATIONS * math.sqrt(variance), max(amounts)[0]), 3)
