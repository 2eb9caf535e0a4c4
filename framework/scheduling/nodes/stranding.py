"""A free GPU is stranded if its node lacks the cpus or the memory for a typical GPU task.

The dashboard, the metrics and `framework simulate` all count by this.
"""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import accumulate

from framework.model.resources import LEAST_OFFERED, Resources


def typical_per_gpu(tasks: Mapping[Resources, int]) -> Resources:
    """Given how many tasks there are of each size: the medians of those with the fewest GPUs."""
    fewest = min((size.gpus for size in tasks if size.gpus), default=0)
    if not fewest:
        return LEAST_OFFERED
    small = [(size, count) for size, count in tasks.items() if size.gpus == fewest]
    cpus = _median((size.cpus, count) for size, count in small) / fewest
    mem = _median((size.mem, count) for size, count in small) / fewest
    return Resources(max(cpus, LEAST_OFFERED.cpus), max(mem, LEAST_OFFERED.mem))


def stranded(free: Resources, typical: Resources) -> int:
    """How many of a node's free GPUs."""
    usable = int(min(free.cpus / typical.cpus, free.mem / typical.mem) + 1e-9)
    return max(free.gpus - max(usable, 0), 0)


def _median(counted: Iterable[tuple[float, int]]) -> float:
    values, counts = zip(*sorted(counted), strict=True)
    below = list(accumulate(counts))
    middle = ((below[-1] - 1) // 2, below[-1] // 2)
    return float(sum(values[bisect_right(below, place)] for place in middle) / 2)
