"""Offers meet waiting tasks, in rounds. Each owner has a turn, in the order of order.py.

What one owner of an equivalence class cannot have, those behind it cannot have either. So they are
passed over, which saves time and changes no placement.
"""

import heapq
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from random import Random

from attrs import evolve

from framework.scheduling.offers import matching, offer_cycle
from framework.scheduling.offers.matching import Fit, Refusals
from framework.scheduling.placement import eviction, filters, gangs, node_holds
from framework.scheduling.placement.chain import Chain
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.order import Group, Order
from framework.scheduling.placement.plan import Plan, commit
from framework.scheduling.placement.turn import Turn
from framework.scheduling.refusals import Reason, RefusedOffer
from framework.scheduling.state import State
from framework.scheduling.state.offer_book import NodeOffers
from framework.scheduling.state.queue import PendingTasks

PARKED_REFUSALS_PER_ROUND = 8


def run_if_due(state: State) -> None:
    if not offer_cycle.is_time_to_decide(state):
        return
    classes = [members.values() for members in state.queue.active.values()]
    decided = plan(Draft(state), classes, state.random)
    commit(state, decided)
    state.holds.end_round()
    _record_refusals(state)
    _park_the_hopeless(state)
    offer_cycle.answer(state, decided.placements)


def plan(draft: Draft, classes: Iterable[Collection[PendingTasks]], random: Random) -> Plan:
    """It changes nothing but the draft. `random` gives the ids and the ports."""
    order = Order(draft, _groups(draft, classes))
    begun: dict[str, tuple[Turn, int]] = {}  # by owner, with how many it has placed
    for pending in order:
        openings = draft.openings
        earlier = begun.pop(pending.owner, None)
        turn, placed = earlier or (Turn(draft, pending, random), 0)
        # After each GPU task it may be another team's turn.
        wanted = 1 if pending.requirements.team else pending.count
        placed += (found := turn.place(wanted))
        if placed == pending.count:
            order.move_on()
        elif found == wanted:
            begun[pending.owner] = turn, placed
        else:
            _seek_room(draft, pending, placed, turn.chain)
            if eviction.spares_its_own(draft, pending):
                order.move_on()
            else:
                order.pass_over()
        if draft.openings != openings:
            order.reopen()
    return draft.plan()


def _groups(draft: Draft, classes: Iterable[Collection[PendingTasks]]) -> Iterator[Group]:
    """The classes, less the owners that a filter singles out, and split by who may evict yet."""
    singled_out = filters.singled_out(draft)
    own_turns = filter(None, map(draft.waiting, singled_out))
    yield from (iter([each]) for each in own_turns if each.takes_turns)
    for members in classes:
        for part in eviction.by_right_to_evict(draft, members):
            yield (each for each in part if each.owner not in singled_out)


def _seek_room(draft: Draft, pending: PendingTasks, placed: int, chain: Chain) -> None:
    """For the tasks that have found no node."""
    if pending.requirements.gang_size > 1:
        gangs.make_room(draft, pending, chain)
    elif pending.requirements.resources.gpus:
        if placed:
            pending = evolve(pending, count=pending.count - placed, last_used_at=draft.now)
        node_holds.hold_a_vacated_node(draft, pending, chain)
        eviction.make_room(draft, pending, chain)


def _park_the_hopeless(state: State) -> None:
    if not state.nodes.is_listed:
        return
    draft = Draft(state)
    for pending in state.queue.take_unjudged():
        has_volumes = pending.requirements.volumes  # no filter keeps it from where they lie
        if not has_volumes and filters.chain_for(draft, pending).is_hopeless():
            state.queue.park(pending.equivalence_class)


def _record_refusals(state: State) -> None:
    """Up to a limit, since there are as many as owners times nodes. Owners take turns under it."""
    most = state.settings.refusals_per_round
    if not (most and state.offers.by_id):
        return
    waiting = (each for members in state.queue.active.values() for each in members.values())
    _record(state, heapq.nsmallest(most, waiting, key=lambda each: each.last_refused_at or 0), most)
    _record(state, state.queue.parked_in_turn(), min(most, PARKED_REFUSALS_PER_ROUND))


def _record(state: State, waiting: Iterable[PendingTasks], left: int) -> None:
    draft = Draft(state)
    for pending in waiting:
        index = state.offers.by_role.get(pending.requirements.role)
        in_hand = list(islice(index.by_node.values(), left)) if index else []
        if refused := list(_refused(draft, pending, in_hand, state.random)):
            state.queue.note_refusals(pending.owner, refused)
            state.metrics.note_refusals(refused)
        if (left := left - max(len(in_hand), 1)) <= 0:
            break


def _refused(
    draft: Draft, pending: PendingTasks, in_hand: Iterable[NodeOffers], random: Random
) -> Iterator[RefusedOffer]:
    """Those that are not on record yet."""
    chain = filters.chain_for(draft, pending)
    idle = {each.id for each in draft.idle_reservations(pending.owner)}
    for offers in in_hand:
        known = pending.latest.get(offers.offer.node.id)
        if known is None or known.offer is not offers.offer:
            own = next((e.reservation for e in offers.offer.slices if e.reservation in idle), None)
            fit = matching.fit(pending.requirements, offers.offer, random, own)
            if refusals := _reasons(chain, offers, fit, has_its_volumes=own is not None):
                yield RefusedOffer(offers.offer, refusals, draft.now)


def _reasons(
    chain: Chain, offers: NodeOffers, fit: Fit | Refusals, *, has_its_volumes: bool
) -> Refusals:
    """In Marathon's order. What is free matters only where nothing else stands in the way."""
    node = offers.offer.node
    found = [
        *(() if isinstance(fit, Fit) else fit),
        chain.node_refusal(node, has_its_volumes=has_its_volumes),
        None if has_its_volumes else chain.owner_refusal(),
    ]
    if not any(found):
        found.append(chain.usage_refusal(node, offers.free))
    return tuple(sorted(filter(None, found), key=lambda each: list(Reason).index(each.reason)))
