"""Which pool is best for a task.

The best is the one where the task makes the fewest GPUs unusable for the GPU tasks to come. That
packs GPUs, keeps whole nodes free for large tasks, and steers a task that needs many cpus away
from a node whose other GPUs would starve. Ties go to the fullest node.

Only the few tightest and roomiest pools on each shelf are scored, so the cost of a placement
does not grow with the cluster.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from framework.model.resources import Resources
from framework.scheduling.state.gpu_demand import GpuDemand
from framework.scheduling.state.offer_book import FreeResources, NodeOffers, OfferIndex

SHORTLIST = 2  # from each end of a shelf


def best(
    shelves: OfferIndex,
    wanted: Resources,
    reserve: Resources | None,
    gpu_demand: GpuDemand,
    accepts: Callable[[NodeOffers], bool],
) -> NodeOffers | None:
    """`reserve` must be left for each free GPU. With None, the node may have no free GPU."""
    cpus, mem, gpus = wanted.cpus, wanted.mem, wanted.gpus

    def candidates(rooms: Iterable[FreeResources], least_mem: float) -> Iterator[NodeOffers]:
        for room in rooms:
            if room.mem >= least_mem:
                for node_id in shelves.node_ids[room]:
                    if accepts(pool := shelves.pools[node_id]):
                        yield pool
                        break

    def harm(pool: NodeOffers) -> tuple[float, FreeResources]:
        room = pool.room
        after = gpu_demand.unusable(room.cpus - cpus, room.mem - mem, room.gpus - gpus)
        return round(after - gpu_demand.unusable(room.cpus, room.mem, room.gpus), 9), room

    shortlist: list[NodeOffers] = []
    for free, shelf in sorted(shelves.rooms.items()):
        if (gpus and free < gpus) or (free > 0 and reserve is None):
            continue
        left = max(free - gpus, 0)
        # A hair less than is needed: this only narrows the search, and `accepts` decides.
        least_cpus = cpus + (reserve.cpus * left if reserve else 0) - 1e-3
        least_mem = mem + (reserve.mem * left if reserve else 0) - 1e-3
        first = bisect_left(shelf, (free, least_cpus))
        tightest = candidates(map(shelf.__getitem__, range(first, len(shelf))), least_mem)
        if free <= 0:  # nothing to harm: CPU nodes come first, then those whose GPUs are all busy
            if pool := next(tightest, None):
                return pool
            continue
        found = list(islice(tightest, SHORTLIST))
        shortlist += found
        if left and len(found) == SHORTLIST:
            roomiest = map(shelf.__getitem__, range(len(shelf) - 1, first, -1))
            shortlist += islice(candidates(roomiest, least_mem), SHORTLIST)
    return min(shortlist, key=harm, default=None)
