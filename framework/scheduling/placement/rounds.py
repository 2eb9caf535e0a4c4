"""Offers meet waiting tasks, in rounds. Each owner has a turn, in the order of the queue."""

import heapq
from collections.abc import Iterator
from itertools import islice

from framework.model.offer import Offer, total
from framework.model.task import Reservation
from framework.scheduling.actions import Placement
from framework.scheduling.nodes import gpu_binding, node_capacity
from framework.scheduling.offers import matching, offer_cycle, reservations
from framework.scheduling.offers.matching import Fit, Refusals
from framework.scheduling.placement import eviction, node_holds, scarcity, scoring
from framework.scheduling.placement.filters import Rules, volumes_elsewhere
from framework.scheduling.refusals import Reason, RefusedOffer
from framework.scheduling.state import State
from framework.scheduling.state.offer_book import NodeOffers, OfferIndex
from framework.scheduling.state.queue import PendingTasks
from framework.scheduling.tasks import lifecycle


def place(state: State) -> None:
    queue = state.queue
    if not state.market.round_is_due or (queue.lines and offer_cycle.is_worth_waiting(state)):
        return
    used: dict[int, NodeOffers] = {}
    served: list[PendingTasks] = []
    lines = [iter(line.values()) for line in queue.lines.values()]
    heads = [_turn_of(next(line), line) for line in lines]
    heapq.heapify(heads)
    claimants = node_holds.holders(state)
    while heads:
        *_, pending, line = heapq.heappop(heads)
        if pools := _Turn(state, pending).fill():
            used |= pools
            served.append(pending)
        if pending.count and pending.requirements.resources.gpus:
            node_holds.stake(state, pending)
            eviction.make_room(state, pending)
        # What the first in line cannot have, nobody behind it can, unless its case is its own.
        if pending.count and not (pending.claimed or pending.owner in state.pauses):
            line = iter([c for c in claimants.get(pending.line, ()) if c.ticket > pending.ticket])
        if following := next(line, None):
            heapq.heappush(heads, _turn_of(following, line))
    for pending in served:
        if pending.count:
            queue.put(pending, pending.line)  # behind those that have waited longer
        else:
            queue.remove(pending.owner)
    state.vacated.clear()
    _record_refusals(state)
    offer_cycle.settle(state, used.values())


def _turn_of(
    pending: PendingTasks, line: Iterator[PendingTasks]
) -> tuple[int, bool, int, PendingTasks, Iterator[PendingTasks]]:
    """Among equals GPU tasks go first: once a node's last GPU is taken, it is open to all."""
    return (
        -pending.requirements.priority,
        not pending.requirements.resources.gpus,
        pending.ticket,
        pending,
        line,
    )


class _Turn:
    def __init__(self, state: State, pending: PendingTasks) -> None:
        self.state, self.pending, self.requirements = state, pending, pending.requirements
        self.owner = pending.owner
        self.shelves = state.market.shelves.get(self.requirements.role) or OfferIndex()
        self.rules = Rules(state, pending)
        self.idle = {each.id: each for each in reservations.idle(state, self.owner)}
        self.unfit: set[str] = set()  # nodes that have the room, but not the ports, disk or roles
        self.used: dict[int, NodeOffers] = {}

    def fill(self) -> dict[int, NodeOffers]:
        """Returns the pools that were used, by identity."""
        state, pending, requirements = self.state, self.pending, self.requirements
        for reservation in list(self.idle.values()):
            pool = self.shelves.pools.get(reservation.node.id)
            if pool and pending.count and not self.rules.closing(reservation.node):
                self._try(pool, reservation)
        reserve = scarcity.known_reserve(state, requirements)
        while pending.count and self._may_add():
            pool = scoring.best(
                self.shelves, requirements.resources, reserve, state.gpu_demand, self._accepts
            )
            if pool is None:
                break
            if not self._try(pool, None):
                self.unfit.add(pool.offer.node.id)
        if self.used:
            pending.offers_seen += len(self.used)
            pending.last_used_at = state.now
        return self.used

    def _may_add(self) -> bool:
        return not self.idle or reservations.may_add(self.state, self.pending.release)

    def _accepts(self, pool: NodeOffers) -> bool:
        node = pool.offer.node
        if node.id in self.unfit or self.rules.objection(node, pool.room):
            return False
        # The full match costs more, so it joins the search only once it has been needed.
        if self.unfit and not isinstance(
            matching.fit(self.requirements, pool.offer, self.state.random), Fit
        ):
            self.unfit.add(node.id)
        return node.id not in self.unfit

    def _try(self, pool: NodeOffers, reservation: Reservation | None) -> bool:
        """An instance's own reservation is beyond the rules: that is where its data is."""
        state, node, requirements = self.state, pool.offer.node, self.requirements
        fit = matching.fit(
            requirements, pool.offer, state.random, reservation.id if reservation else None
        )
        if not isinstance(fit, Fit):
            return False
        reserves = reservation is None and bool(
            requirements.app.volumes and requirements.app.persistent_volumes
        )
        if reservation:
            del self.idle[reservation.id]
        else:
            self.rules.spread.add(node)
        if reserves:
            reservation = reservations.add(state, self.owner, node, requirements.role)
        task = lifecycle.stage(state, self.pending, node, total(fit.taken), fit.ports, reservation)
        state.metrics.note_launch(task, self.pending.since)
        run, enforced = state.runs.get(self.owner), state.enforced_role(self.owner) is not None
        gpus = gpu_binding.request(state, task)
        pool.placements.append(
            Placement(task, requirements.app, fit.taken, reserves, run, enforced, gpus)
        )
        self.shelves.take(node.id)
        pool.offer = Offer(pool.offer.id, node, fit.left, requirements.role)
        pool.room = node_capacity.room_in(state, pool.offer)
        self.shelves.put(pool)
        self.used[id(pool)] = pool
        self.pending.count -= 1
        self.pending.latest.pop(node.id, None)
        if node.id in self.pending.claimed or state.gives_way(node.id):
            node_holds.drop(state, node.id)
        if task.resources.gpus and len(state.market.open_roles) > 1:
            state.market.look_again = True  # another role may have declined the node for that GPU
        return True

    def refusals(self, pool: NodeOffers) -> Refusals:
        """Every reason against the pool, in Marathon's order."""
        held = (lot.reservation for lot in pool.offer.lots if lot.reservation in self.idle)
        own, node = next(held, None), pool.offer.node
        fit = matching.fit(self.requirements, pool.offer, self.state.random, own)
        found = [] if isinstance(fit, Fit) else list(fit)
        if barred := self.rules.closing(node) if own else self.rules.barred(node):
            found.append(barred)
        if own is None and not self._may_add():
            found.append(volumes_elsewhere(self.idle.values()))
        if not found and (kept := self.rules.kept(node, pool.room)):
            found.append(kept)
        return tuple(sorted(found, key=lambda each: list(Reason).index(each.reason)))


def _record_refusals(state: State) -> None:
    """Up to a limit, since there are as many as owners times nodes. Owners take turns under it."""
    left = state.settings.refusals_per_round
    if not (left and state.market.offers):
        return
    waiting = (pending for line in state.queue.lines.values() for pending in line.values())
    for pending in heapq.nsmallest(left, waiting, key=lambda each: each.last_refused_at or 0):
        turn = _Turn(state, pending)
        for pool in islice(turn.shelves.pools.values(), left):
            left -= 1
            known = pending.latest.get(pool.offer.node.id)
            is_new = known is None or known.offer is not pool.offer
            if is_new and (refusals := turn.refusals(pool)):
                pending.offers_seen += 1
                pending.last_refused_at = state.now
                pending.refused[refusals[0].reason] += 1
                state.refused[refusals[0].reason] += 1
                pending.latest[pool.offer.node.id] = RefusedOffer(pool.offer, refusals, state.now)
        if not left:
            break
