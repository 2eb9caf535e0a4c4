"""Taking back what other teams have borrowed, for tasks that fit into their team's guarantee.

Unlike other evictions it heeds no priority, and waits for no replacement. Several tasks may share
the hold on one node, so that their victims' grace periods run at the same time.

There can be no loop: the task's team borrows nothing afterwards, so it cannot be a victim in turn.
"""

import heapq
from collections.abc import Iterator

from attrs import evolve, field, frozen

from framework.model.node import Capacity
from framework.model.task import Task
from framework.scheduling.placement import idle, node_holds, room, shares, victims
from framework.scheduling.placement.chain import Chain
from framework.scheduling.placement.draft import Draft
from framework.scheduling.state.node_holds import TIME_TO_MOVE, NodeHold
from framework.scheduling.state.queue import PendingTasks


@frozen(order=True)
class _Option:
    """Lower is better."""

    tried: int
    cost: victims.Cost
    node_id: str
    hold: NodeHold = field(order=False)


def take_back(draft: Draft, pending: PendingTasks, chain: Chain, most: int) -> int:
    """Make room for up to `most` of the tasks. Returns for how many it was."""
    if not is_owed(draft, pending):
        return 0
    done, options = 0, sorted(_options(draft, pending, chain, *draft.nodes_with_preemptible()))
    while options and done < most and is_owed(draft, pending):
        option = heapq.heappop(options)
        # The evictions so far may have changed what this one costs.
        fresh = next(_options(draft, pending, chain, option.node_id), None)
        if fresh == option:
            node_holds.end_those_not_cleared(draft, pending)
            draft.evict(option.node_id, option.hold, TIME_TO_MOVE)
            done += 1
        if fresh:
            heapq.heappush(options, fresh)
    return done


def is_owed(draft: Draft, pending: PendingTasks) -> bool:
    wanted = pending.requirements
    if idle.was_reclaimed(draft.state, pending):
        return False
    return shares.fits_guarantee(draft, wanted) and shares.fits_guarantee(
        draft, wanted, shares.promised_gpus(draft, wanted.team)
    )


def _options(
    draft: Draft, pending: PendingTasks, chain: Chain, *node_ids: str
) -> Iterator[_Option]:
    for capacity in filter(None, map(draft.capacity, node_ids)):
        node_id = capacity.node.id
        earlier = hold if (hold := draft.hold_on(node_id)) and hold.reclaims else None
        going = draft.victims_on(node_id) if earlier else []
        if earlier and not _may_join(draft, pending, earlier):
            continue
        left = _less_claims(capacity, earlier) if earlier else capacity
        chosen = victims.choose_borrowers(draft, pending, chain, left, going)
        if chosen is None:
            continue
        ending = (task for task in draft.preemptible_on(node_id) if not task.counts)
        awaited = _ids(*chosen, *ending)
        if earlier:
            guests = (*earlier.guests, node_holds.hold_for(pending))
            all_victims = tuple(dict.fromkeys((*earlier.victims, *awaited)))
            hold = evolve(earlier, victims=all_victims, guests=guests)
        elif awaited:
            hold = evolve(node_holds.hold_for(pending, awaited), guaranteed=True)
        else:
            continue  # there is room, and only its offer is missing
        # Where it has had a hold in vain, it tries other nodes first.
        tried = 0 if earlier else pending.evictions.get(node_id, 0)
        yield _Option(tried, victims.cost(draft, chosen), node_id, hold)


def _ids(*tasks: Task) -> tuple[str, ...]:
    return tuple(task.id for task in tasks)


def _may_join(draft: Draft, pending: PendingTasks, hold: NodeHold) -> bool:
    """Named ports and Mesos's quotas are reckoned for one task a node."""
    ports = room.exact_ports(pending.requirements)
    clashes = any(ports & room.exact_ports(each.requirements) for each in hold.claims)
    return not (clashes or hold.is_for_a_gang or room.quotas_of(draft, pending.requirements))


def _less_claims(capacity: Capacity, hold: NodeHold) -> Capacity:
    sizes = (room.size(each.requirements) for each in hold.claims)
    return capacity.using(sum(sizes, capacity.used))
