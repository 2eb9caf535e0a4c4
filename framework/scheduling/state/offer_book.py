"""Held offers, merged by node and indexed by what is free, so that no search visits them all."""

from bisect import bisect_left, insort
from typing import NamedTuple

from attrs import Factory, define

from framework.model.offer import Offer
from framework.scheduling.actions import Placement

CPU_NODE = -1


class FreeResources(NamedTuple):
    gpus: int  # free on the node, whether or not they are offered; CPU_NODE if it has none at all
    cpus: float
    mem: float


@define
class NodeOffers:
    """The offers of one node to one role. `offer` and `room` shrink as tasks are placed."""

    offer: Offer
    offer_ids: list[str]
    room: FreeResources
    placements: list[Placement] = Factory(list)


class OfferIndex:
    """The pools of one role. Everything is kept sorted, so the order of arrival leaves no trace."""

    def __init__(self) -> None:
        self.pools: dict[str, NodeOffers] = {}  # by node id
        self.rooms: dict[int, list[FreeResources]] = {}  # the distinct ones, by free GPUs
        self.node_ids: dict[FreeResources, list[str]] = {}

    def put(self, pool: NodeOffers) -> None:
        node_id, room = pool.offer.node.id, pool.room
        self.pools[node_id] = pool
        if room not in self.node_ids:
            self.node_ids[room] = []
            insort(self.rooms.setdefault(room.gpus, []), room)
        insort(self.node_ids[room], node_id)

    def take(self, node_id: str) -> NodeOffers:
        pool = self.pools.pop(node_id)
        alike, shelf = self.node_ids[pool.room], self.rooms[pool.room.gpus]
        del alike[bisect_left(alike, node_id)]
        if not alike:
            del self.node_ids[pool.room], shelf[bisect_left(shelf, pool.room)]
        if not shelf:
            del self.rooms[pool.room.gpus]
        return pool
