"""The offers in hand, merged by node and indexed by what is free, so no search visits them all."""

import math
from bisect import bisect_left, insort
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from attrs import evolve

from framework.model.node import Capacity
from framework.model.offer import Offer
from framework.scheduling.state.tables import Overlay

CPU_NODE = -1


class FreeResources(NamedTuple):
    gpus: int  # free on the node, whether or not they are offered; CPU_NODE if it has none at all
    cpus: float
    mem: float

    @classmethod
    def on(cls, capacity: Capacity) -> "FreeResources":
        free = capacity.free
        return cls(free.gpus if capacity.total.gpus else CPU_NODE, free.cpus, free.mem)

    @classmethod
    def offered(cls, offer: Offer, capacity: Capacity | None) -> "FreeResources":
        """An offer may hold only some of the free GPUs: the rest can be on offer to others."""
        cpus, mem, gpus = 0.0, 0.0, 0
        for part in offer.slices:
            gpus += part.resources.gpus
            if part.reservation is None:
                cpus, mem = cpus + part.resources.cpus, mem + part.resources.mem
        if capacity and capacity.total.gpus:
            gpus = max(gpus, capacity.total.gpus - capacity.used.gpus)
        elif not gpus:
            gpus = CPU_NODE
        return cls(gpus, round(cpus, 3), round(mem, 3))


class NodeOffers(NamedTuple):
    """The offers of one node to one role, less what has been placed on them."""

    offer: Offer
    offer_ids: tuple[str, ...]
    free: FreeResources


class OfferIndex:
    """The offers to one role. Everything is kept sorted, so their order of arrival leaves no trace.

    One that is made `over` another starts out with the same offers, and never changes the other.
    """

    def __init__(self, over: "OfferIndex | None" = None) -> None:
        self._under = over
        self._by_node: dict[str, NodeOffers] = {}
        self.by_node: Mapping[str, NodeOffers] = self._by_node
        self.amounts: dict[int, list[FreeResources]] = {}  # the distinct ones, by free GPUs
        self.node_ids: dict[FreeResources, list[str]] = {}
        if over:
            self.by_node = self._by_node = Overlay(over.by_node.__getitem__)
            self.amounts = {gpus: amounts.copy() for gpus, amounts in over.amounts.items()}
            self.node_ids = Overlay(lambda free: over.node_ids[free].copy())

    def get(self, node_id: str) -> NodeOffers | None:
        return self._by_node.get(node_id) or (self._under.get(node_id) if self._under else None)

    def put(self, offers: NodeOffers) -> None:
        """In place of the node's earlier ones."""
        node_id, free = offers.offer.node.id, offers.free
        if earlier := self.get(node_id):
            self._unlist(node_id, earlier.free)
            self._by_node.pop(node_id, None)
        self._by_node[node_id] = offers
        amounts = self.amounts.setdefault(free.gpus, [])
        at = bisect_left(amounts, free)
        if at < len(amounts) and amounts[at] == free:
            insort(self.node_ids[free], node_id)
        else:
            amounts.insert(at, free)
            self.node_ids[free] = [node_id]

    def take(self, node_id: str) -> NodeOffers:
        offers = self._by_node.pop(node_id)
        self._unlist(node_id, offers.free)
        return offers

    def _unlist(self, node_id: str, free: FreeResources) -> None:
        alike, amounts = self.node_ids[free], self.amounts[free.gpus]
        del alike[bisect_left(alike, node_id)]
        if not alike:
            del self.node_ids[free], amounts[bisect_left(amounts, free)]
        if not amounts:
            del self.amounts[free.gpus]


class OfferBook:
    """It starts afresh with each connection."""

    def __init__(self, roles: frozenset[str] = frozenset()) -> None:
        self._by_id: dict[str, Offer] = {}
        self._by_role: dict[str, OfferIndex] = {}
        self.by_id: Mapping[str, Offer] = self._by_id
        self.by_role: Mapping[str, OfferIndex] = self._by_role
        # How things stand with the cluster's allocator. Only offers/offer_cycle.py writes these.
        self.roles = roles  # that the framework holds
        self.open_roles = roles  # that are not suppressed
        self.revived_at = -math.inf
        self.awaited: set[str] = set()  # nodes that should answer the last revive
        self.silent: set[str] = set()  # nodes that did not answer one, and have not since
        self.decide_by: float | None = None
        self.must_look_again = True
        self.round_is_due = False

    def look_again(self) -> None:
        """Something has changed, so what was refused may do now."""
        self.must_look_again = True

    def shift(self, seconds: float) -> None:
        self.revived_at += seconds
        self.decide_by = self.decide_by and self.decide_by + seconds

    def call_round(self) -> None:
        self.round_is_due = True

    def draft(self, role: str) -> OfferIndex:
        """The role's offers, in an index that may be changed freely."""
        return OfferIndex(over=self._by_role.get(role))

    def add(self, offers: Iterable[Offer], capacities: Mapping[str, Capacity]) -> None:
        for offer in offers:
            self._by_id[offer.id] = offer
            self.awaited.discard(offer.node.id)
            self.silent.discard(offer.node.id)
            if offer.role not in self._by_role:
                self._by_role[offer.role] = OfferIndex()
            index = self._by_role[offer.role]
            ids: tuple[str, ...] = (offer.id,)
            if earlier := index.get(offer.node.id):
                offer = evolve(offer, slices=earlier.offer.slices + offer.slices)
                ids = earlier.offer_ids + ids
            free = FreeResources.offered(offer, capacities.get(offer.node.id))
            index.put(NodeOffers(offer, ids, free))
        self.call_round()

    def rescind(self, offer_id: str, capacities: Mapping[str, Capacity]) -> None:
        if gone := self._by_id.pop(offer_id, None):
            merged = self._by_role[gone.role].take(gone.node.id)
            self.add([self._by_id[id] for id in merged.offer_ids if id != offer_id], capacities)

    def reindex(self, capacities: Mapping[str, Capacity]) -> None:
        """A new list of the nodes may change how many GPUs are free beside an offer."""
        self._by_role.clear()
        if self._by_id:
            self.add(list(self._by_id.values()), capacities)

    def shrink(self, left: NodeOffers) -> None:
        self._by_role[left.offer.role].put(left)

    def take(self, role: str, node_id: str) -> NodeOffers:
        offers = self._by_role[role].take(node_id)
        for id in offers.offer_ids:
            del self._by_id[id]
        return offers
