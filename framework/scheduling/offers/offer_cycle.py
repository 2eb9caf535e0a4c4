"""Offers, from asking for them to handing each one back, accepted or declined, exactly once.

Offers are asked for only while something waits. They are held until every node with room has
answered, or for a second at most, so that there is a choice and their order does not matter.
"""

from collections.abc import Iterable

from attrs import evolve

from framework.model.offer import Offer
from framework.model.resources import Resources
from framework.scheduling.actions import Accept, Decline, HoldRoles, Revive, Suppress
from framework.scheduling.events import OffersDue
from framework.scheduling.nodes import node_capacity
from framework.scheduling.offers import reservations
from framework.scheduling.state import State
from framework.scheduling.state.offer_book import NodeOffers, OfferIndex

LONGEST_HOLD = 1.0  # seconds
DECLINE_FOR = 120.0  # a revive ends it as soon as anything has changed
LEAST_BETWEEN_REVIVES = 0.25  # each one makes the master offer the whole cluster again
LEAST_OFFERED = Resources(cpus=0.01, mem=32)  # Mesos keeps smaller scraps to itself


def hold(state: State, offers: Iterable[Offer]) -> None:
    market = state.market
    for offer in offers:
        market.offers[offer.id] = offer
        market.awaited.discard(offer.node.id)
        shelves, ids = market.shelves.setdefault(offer.role, OfferIndex()), [offer.id]
        if offer.node.id in shelves.pools:
            earlier = shelves.take(offer.node.id)
            offer, ids = (
                evolve(offer, lots=earlier.offer.lots + offer.lots),
                earlier.offer_ids + ids,
            )
        shelves.put(NodeOffers(offer, ids, node_capacity.room_in(state, offer)))
    market.round_is_due = True


def rescind(state: State, offer_id: str) -> None:
    if gone := state.market.offers.pop(offer_id, None):
        pool = state.market.shelves[gone.role].take(gone.node.id)
        hold(state, [state.market.offers[id] for id in pool.offer_ids if id != offer_id])


def reshelve(state: State) -> None:
    """After a survey, which may have changed how many GPUs are free beside an offer."""
    state.market.shelves = {}
    if held := list(state.market.offers.values()):
        hold(state, held)


def solicit(state: State) -> None:
    market = state.market
    if state.settings.exclusive:
        market.round_is_due |= market.look_again
        market.look_again = False
    if state.connection is None or state.settings.exclusive:
        return
    wanted = frozenset(reservations.roles_with_leftovers(state) | state.queue.roles())
    if not wanted <= market.roles:
        market.roles |= wanted
        market.open_roles = market.roles
        market.look_again = True
        state.actions.append(HoldRoles(market.roles))
    if idle := market.open_roles - wanted:
        market.open_roles -= idle
        state.actions.append(Suppress(idle))
    market.look_again = bool(wanted) and (market.look_again or wanted != market.open_roles)
    if market.look_again and state.now < market.revived_at + LEAST_BETWEEN_REVIVES:
        state.timers.set(OffersDue("revive"), market.revived_at + LEAST_BETWEEN_REVIVES)
    elif market.look_again:
        _revive(state, wanted)


def _revive(state: State, roles: frozenset[str]) -> None:
    market = state.market
    market.open_roles, market.revived_at = roles, state.now
    market.look_again, market.round_is_due = False, True
    market.awaited = {
        node_id
        for node_id, each in state.capacities.items()
        if each.offers
        and each.total.cpus - each.used.cpus >= LEAST_OFFERED.cpus
        and each.total.mem - each.used.mem >= LEAST_OFFERED.mem
    } - {offer.node.id for offer in market.offers.values()}
    state.actions.append(Revive(roles))


def is_worth_waiting(state: State) -> bool:
    """Whether more offers are to be expected before those in hand must be decided on."""
    market = state.market
    if market.look_again or market.awaited:
        market.decide_by = market.decide_by or state.now + LONGEST_HOLD
        return state.now < market.decide_by
    return False


def settle(state: State, used: Iterable[NodeOffers]) -> None:
    """End a round. A framework that has its cluster to itself keeps the offers that it left."""
    market = state.market
    market.round_is_due, market.decide_by, market.awaited = False, None, set()
    state.timers.cancel(OffersDue("decide"))
    held = (pool for shelves in market.shelves.values() for pool in shelves.pools.values())
    unused: list[str] = []
    for pool in list(used if state.settings.exclusive else held):
        market.shelves[pool.offer.role].take(pool.offer.node.id)
        for id in pool.offer_ids:
            del market.offers[id]
        released = reservations.to_undo(state, pool.offer)
        if pool.placements or released:
            state.actions.append(Accept(tuple(pool.offer_ids), tuple(pool.placements), released))
        else:
            unused += pool.offer_ids
    if unused:
        state.actions.append(Decline(tuple(unused), DECLINE_FOR))
