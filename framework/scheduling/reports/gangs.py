"""Why a gang waits, where each of its members alone could start."""

from collections.abc import Sequence

from framework.model.labels import GANG_SIZE
from framework.model.node import Capacity
from framework.scheduling.placement import gangs, room
from framework.scheduling.placement.chain import Chain
from framework.scheduling.placement.draft import Draft
from framework.scheduling.reports.explanation import Explanation, cures
from framework.scheduling.reports.impossible import MOST_NAMED
from framework.scheduling.state.offer_book import FreeResources
from framework.scheduling.state.queue import PendingTasks


def too_large(draft: Draft, pending: PendingTasks, chain: Chain) -> Explanation | None:
    size = pending.requirements.gang_size
    if size == 1 or not draft.state.nodes.is_listed or not 0 < (most := chain.most_tasks()) < size:
        return None
    return Explanation(
        f"its {size} tasks must start together, and the cluster is too small for more than {most}",
        cures(draft, pending, [f"lower {GANG_SIZE} to {most}"], "add nodes"),
        never=True,
    )


def without_room(
    draft: Draft, pending: PendingTasks, chain: Chain, nodes: Sequence[Capacity]
) -> Explanation | None:
    """None too where every node with room refuses it, which needs no word of the gang."""
    wanted, size = pending.requirements, pending.requirements.gang_size
    usable = [each for each in nodes if chain.could_use(each)] if size > 1 else []
    fitting = [each for each in usable if room.fits(draft, wanted, each)]
    refusals = [chain.usage_refusal(each.node, FreeResources.on(each)) for each in fitting]
    open_to_it = (each for each, refusal in zip(fitting, refusals, strict=True) if not refusal)
    count = sum(room.count(draft, wanted, each) for each in open_to_it)
    if not usable or count >= size or (fitting and all(refusals)):
        return None
    reason = f"its {size} tasks must start together, and there is room for {count or 'none'}"
    if refusal := next(filter(None, refusals), None):
        reason += f" (on {fitting[refusals.index(refusal)].node.hostname}, {refusal.message})"
    if held := [each.node.hostname for each in usable if each.node.id in draft.held_for(pending)]:
        verb = "is" if len(held) == 1 else "are"
        return Explanation(reason, f"{_named(held)} {verb} kept for it until other tasks end")
    in_time = sum(gangs.members_in_time(draft, pending, chain, each) for each in usable)
    if in_time >= size:
        return Explanation(reason, "it starts when other tasks end")
    edits = [f"lower {GANG_SIZE} to {in_time}"] if in_time else []
    reason += ". The end of other runs will not make enough"
    return Explanation(reason, cures(draft, pending, edits, "add nodes"))


def _named(hosts: Sequence[str]) -> str:
    more = len(hosts) - MOST_NAMED
    return ", ".join(sorted(hosts)[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
