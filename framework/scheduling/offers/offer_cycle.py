"""Offers, from asking for them to handing each one back, accepted or declined, exactly once.

Offers are asked for only while something waits. They are held until every node with room has
answered, or for a second at most, so that there is a choice and their order does not matter. A
node that has let that second pass is not waited for again until it has made an offer.
"""

from collections.abc import Iterable

from framework.model.offer import Offer
from framework.model.resources import LEAST_OFFERED
from framework.scheduling.actions import Accept, Decline, HoldRoles, Placement, Revive, Suppress
from framework.scheduling.events import OffersDue
from framework.scheduling.offers import reservations
from framework.scheduling.state import State

LONGEST_WAIT = 1.0  # seconds
LONGEST_WAIT_OF_A_GANG = 3.0  # one late offer makes all the others useless to it
DECLINE_FOR = 120.0  # a revive ends it as soon as anything has changed
LEAST_BETWEEN_REVIVES = 0.25  # each one makes the master offer the whole cluster again


def solicit(state: State) -> None:
    book = state.offers
    if state.settings.exclusive:
        book.round_is_due |= book.must_look_again
        book.must_look_again = False
    if state.connection is None or state.settings.exclusive:
        return
    wanted = frozenset(reservations.roles_with_leftovers(state) | state.queue.roles())
    if not wanted <= book.roles:
        book.roles |= wanted
        book.open_roles = book.roles
        book.look_again()
        state.actions.append(HoldRoles(book.roles))
    if idle := book.open_roles - wanted:
        book.open_roles -= idle
        state.actions.append(Suppress(idle))
    book.must_look_again = bool(wanted) and (book.must_look_again or wanted != book.open_roles)
    if book.must_look_again and state.now < book.revived_at + LEAST_BETWEEN_REVIVES:
        state.timers.set(OffersDue("revive"), book.revived_at + LEAST_BETWEEN_REVIVES)
    elif book.must_look_again:
        _revive(state, wanted)


def _revive(state: State, roles: frozenset[str]) -> None:
    book = state.offers
    book.open_roles, book.revived_at = roles, state.now
    book.must_look_again, book.round_is_due = False, True
    book.awaited = {
        node_id
        for node_id, each in state.nodes.capacities.items()
        if each.offers
        and node_id not in book.silent
        and each.total.cpus - each.used.cpus >= LEAST_OFFERED.cpus
        and each.total.mem - each.used.mem >= LEAST_OFFERED.mem
    } - {offer.node.id for offer in book.by_id.values()}
    state.actions.append(Revive(roles))


def take_in(state: State, offers: Iterable[Offer]) -> None:
    """A gang needs its offers at one time, so one that comes unasked calls back the declined."""
    if not (state.settings.exclusive or state.offers.round_is_due) and _a_gang_waits(state):
        state.offers.look_again()
    state.offers.add(offers, state.nodes.capacities)


def _a_gang_waits(state: State) -> bool:
    firsts = (next(iter(members.values())) for members in state.queue.active.values())
    return any(each.requirements.gang_size > 1 for each in firsts)


def is_time_to_decide(state: State) -> bool:
    """Whether a round is due, and no more offers are worth waiting for."""
    book = state.offers
    if not (book.round_is_due and state.queue.active):
        return book.round_is_due
    gathers = not state.settings.exclusive and _a_gang_waits(state)
    is_blind = gathers and not state.nodes.is_listed  # so whom to wait for is unknown
    if not (book.must_look_again or book.awaited or is_blind):
        return True
    wait = LONGEST_WAIT_OF_A_GANG if gathers else LONGEST_WAIT
    book.decide_by = book.decide_by or state.now + wait
    # Tasks that keep ending call for one revive after another. The answers to one will do.
    is_answered = book.revived_at + wait >= book.decide_by and not (book.awaited or is_blind)
    return is_answered or state.now >= book.decide_by


def answer(state: State, placements: Iterable[Placement]) -> None:
    """End a round. In an exclusive cluster, the offers that it left are kept."""
    book = state.offers
    book.silent |= book.awaited
    book.round_is_due, book.decide_by, book.awaited = False, None, set()
    state.timers.cancel(OffersDue("decide"))
    used: dict[tuple[str, str], list[Placement]] = {}
    for placement in placements:
        used.setdefault((placement.task.role, placement.task.node.id), []).append(placement)
    in_hand = ((role, id) for role, index in book.by_role.items() for id in index.by_node)
    unused: list[str] = []
    for role, node_id in list(used if state.settings.exclusive else in_hand):
        offers, placed = book.take(role, node_id), used.get((role, node_id), ())
        released = reservations.to_undo(state, offers.offer)
        if placed or released:
            state.actions.append(Accept(offers.offer_ids, tuple(placed), released))
        else:
            unused += offers.offer_ids
    if unused:
        state.actions.append(Decline(tuple(unused), DECLINE_FOR))
