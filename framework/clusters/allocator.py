"""Makes the offers of a cluster that has one framework, which never hands an offer back."""

import itertools

from framework.model.node import Node
from framework.model.offer import Offer, ResourceSlice, joined_ports, total
from framework.model.resources import Ports
from framework.model.task import Task
from framework.scheduling.actions import Accept


class Allocator:
    def __init__(self, role: str) -> None:
        self._role = role
        self._numbers = itertools.count()
        self._outstanding: dict[str, Offer] = {}

    def offer(self, node: Node, part: ResourceSlice) -> Offer:
        offer = Offer(f"offer-{next(self._numbers)}", node, (part,), self._role)
        self._outstanding[offer.id] = offer
        return offer

    def leftover(self, accept: Accept) -> Offer:
        offers = [self._outstanding.pop(id) for id in accept.offer_ids]
        slices = [part for offer in offers for part in offer.slices]
        taken = [part for placement in accept.placements for part in placement.slices]
        ports = joined_ports(slices).without(port for part in taken for port in part.ports)
        return self.offer(offers[0].node, ResourceSlice(total(slices) - total(taken), ports))

    def freed(self, task: Task) -> Offer:
        return self.offer(
            task.node, ResourceSlice(task.resources, Ports.of(filter(None, task.ports)))
        )
