"""Whether a node may take one more task of an owner, apart from having the resources."""

from collections.abc import Iterable

from framework.model.node import Capacity, Node
from framework.model.task import Reservation
from framework.scheduling.nodes import constraints, gpu_binding
from framework.scheduling.offers import reservations
from framework.scheduling.placement import scarcity
from framework.scheduling.refusals import Reason, Refusal
from framework.scheduling.state import State
from framework.scheduling.state.offer_book import FreeResources
from framework.scheduling.state.queue import PendingTasks


def volumes_elsewhere(idle: Iterable[Reservation]) -> Refusal:
    hosts = ", ".join(sorted({each.node.hostname for each in idle}))
    return Refusal(Reason.RESERVATION, f"waits for its volumes on {hosts}")


class Rules:
    def __init__(self, state: State, pending: PendingTasks) -> None:
        self._state = state
        self._release = pending.release
        self._owner = owner = pending.owner
        self._ask = requirements = pending.requirements
        self._stays_in_region = not constraints.may_leave_region(requirements.app.constraints)
        # Outgoing tasks do not count, so that UNIQUE cannot block an upgrade.
        tasks = state.tasks.of(owner) if requirements.app.constraints else []
        placed = [task.node for task in tasks if task.counts and task.is_of(pending.release)]
        placed += [reservation.node for reservation in reservations.idle(state, owner)]
        self.spread = constraints.Spread(requirements.app.constraints, placed)

    def objection(self, node: Node, room: FreeResources) -> Refusal | None:
        return self.barred(node) or self.kept(node, room)

    def barred(self, node: Node) -> Refusal | None:
        """What holds whatever is free there."""
        if self.is_remote(node):
            message = f"the node is in the region {node.region}, and no constraint asks for one"
            return Refusal(Reason.CONSTRAINT, message)
        if unmet := self._ask.traits.unmet(node) or self.spread.unmet(node):
            return Refusal(Reason.CONSTRAINT, unmet)
        app, gpus = self._ask.app, self._ask.resources.gpus
        return self.closing(node) or gpu_binding.unusable(self._state, app, gpus, node.id)

    def is_remote(self, node: Node) -> bool:
        home = self._state.connection.region if self._state.connection else None
        return bool(node.region) and node.region != home and self._stays_in_region

    def closing(self, node: Node) -> Refusal | None:
        if node.id in self._state.closing:
            return Refusal(Reason.MAINTENANCE, "the node is about to go down for maintenance")
        return None

    def is_tied_to_volumes(self) -> bool:
        """Whether the only place for its tasks is where their data already lies."""
        has_volumes = bool(self._ask.app.persistent_volumes)
        return has_volumes and not reservations.may_add(self._state, self._release)

    def could_use(self, capacity: Capacity) -> bool:
        """Whether it is worth keeping the node for the owner, or clearing it."""
        takes_offers = bool(self._ask.accepted_roles) and not self.is_tied_to_volumes()
        return takes_offers and capacity.offers and not self.barred(capacity.node)

    def kept(self, node: Node, room: FreeResources) -> Refusal | None:
        """What keeps the node for GPU work in general, or for one waiting task."""
        state, requirements = self._state, self._ask
        claim = state.holds.get(node.id)
        is_kept = claim and claim.owner != self._owner and not claim.admits(requirements)
        if claim and is_kept and (requirements.preemptible or not state.gives_way(node.id)):
            return Refusal(Reason.SCARCE, f"the node is kept for {claim.owner}, which waits for it")
        pause = state.pauses[self._owner].get(node.id) if self._owner in state.pauses else None
        if pause and state.now < pause.until:
            return Refusal(Reason.SCARCE, "it was evicted from the node a moment ago")
        unavailable = gpu_binding.unavailable(
            state, requirements.app, requirements.resources.gpus, node.id
        )
        return unavailable or scarcity.refusal(state, requirements, node.id, room)
