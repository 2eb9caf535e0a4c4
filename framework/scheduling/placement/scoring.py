"""Which node is best for a task.

The best is the one where the task makes the fewest GPUs unusable for the GPU tasks to come. That
packs GPUs, keeps whole nodes free for large tasks, and steers a task that needs many cpus away
from a node whose other GPUs would starve. Ties go to the fullest node.

For each number of free GPUs only the few tightest and roomiest nodes are scored, so the cost of a
placement does not grow with the cluster.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from framework.model.resources import Resources
from framework.scheduling.state.offer_book import FreeResources, NodeOffers, OfferIndex
from framework.scheduling.state.view import GpuDemandView

SHORTLIST = 2  # from each end


def best(
    index: OfferIndex,
    wanted: Resources,
    reserve: Resources | None,
    demand: GpuDemandView,
    accepts: Callable[[NodeOffers], bool],
) -> NodeOffers | None:
    """`reserve` must be left for each free GPU. With None, the node may have no free GPU."""
    cpus, mem, gpus = wanted.cpus, wanted.mem, wanted.gpus

    def candidates(amounts: Iterable[FreeResources], least_mem: float) -> Iterator[NodeOffers]:
        for free in amounts:
            if free.mem >= least_mem:
                for node_id in index.node_ids[free]:
                    if accepts(offers := index.by_node[node_id]):
                        yield offers
                        break

    def harm(offers: NodeOffers) -> tuple[float, FreeResources]:
        free = offers.free
        after = demand.unusable(free.cpus - cpus, free.mem - mem, free.gpus - gpus)
        return round(after - demand.unusable(free.cpus, free.mem, free.gpus), 9), free

    shortlist: list[NodeOffers] = []
    for free_gpus, amounts in sorted(index.amounts.items()):
        if (gpus and free_gpus < gpus) or (free_gpus > 0 and reserve is None):
            continue
        left = max(free_gpus - gpus, 0)
        # A hair less than is needed: this only narrows the search, and `accepts` decides.
        least_cpus = cpus + (reserve.cpus * left if reserve else 0) - 1e-3
        least_mem = mem + (reserve.mem * left if reserve else 0) - 1e-3
        first = bisect_left(amounts, (free_gpus, least_cpus))
        tightest = candidates(map(amounts.__getitem__, range(first, len(amounts))), least_mem)
        if free_gpus <= 0:  # nothing to harm: CPU nodes come first, then those with all GPUs busy
            if offers := next(tightest, None):
                return offers
            continue
        found = list(islice(tightest, SHORTLIST))
        shortlist += found
        if left and len(found) == SHORTLIST:
            roomiest = map(amounts.__getitem__, range(len(amounts) - 1, first, -1))
            shortlist += islice(candidates(roomiest, least_mem), SHORTLIST)
    return min(shortlist, key=harm, default=None)
