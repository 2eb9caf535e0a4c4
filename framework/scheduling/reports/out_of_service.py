"""The nodes that would take a waiting task, if they were in service."""

from collections.abc import Sequence

from framework.model.node import Capacity, Node, NodeState
from framework.scheduling.placement import room
from framework.scheduling.placement.chain import Chain
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.filters import Maintenance
from framework.scheduling.reports.explanation import OR, Explanation
from framework.scheduling.state.offer_book import FreeResources
from framework.scheduling.state.queue import PendingTasks

BRING_BACK = {
    NodeState.DOWN: "start its agent",
    NodeState.DEACTIVATED: "reactivate its agent",
    NodeState.DRAINING: "reactivate its agent",
    NodeState.MAINTENANCE: "it starts when the maintenance there is over",
}


def only(draft: Draft, nodes: Sequence[Capacity]) -> Explanation:
    """No node but these is large enough."""
    fit = "1 node fits" if len(nodes) == 1 else f"{len(nodes)} nodes fit"
    fact, cure = _about(draft, nodes[0])
    return Explanation(f"{fit}, but {fact}", OR.join([cure, "add a node"]))


def besides(draft: Draft, pending: PendingTasks, chain: Chain, found: Explanation) -> Explanation:
    """`found` is about the nodes that are in service."""
    nodes = draft.state.nodes
    known = (*draft.capacities(), *(each for each, _ in nodes.departed.values()))
    absent = (each for each in known if nodes.state_of(each) is not NodeState.READY)
    useful = next((each for each in absent if _would_take(draft, pending, chain, each)), None)
    if useful is None:
        return found
    fact, cure = _about(draft, useful)
    reason = f"{found.reason}; another node would do, but {fact}"
    return Explanation(reason, OR.join(filter(None, [cure, found.cure])))


def _would_take(draft: Draft, pending: PendingTasks, chain: Chain, capacity: Capacity) -> bool:
    node, others = capacity.node, (e for e in chain.node_filters if not isinstance(e, Maintenance))
    if not (
        pending.requirements.accepted_roles and room.fits(draft, pending.requirements, capacity)
    ):
        return False
    is_refused = any(each.refusal(draft, node) for each in others)
    return not (is_refused or chain.usage_refusal(node, FreeResources.on(capacity)))


def _about(draft: Draft, capacity: Capacity) -> tuple[str, str]:
    """Its state, and the cure for that."""
    state = draft.state.nodes.state_of(capacity)
    said = "about to go down for maintenance" if state is NodeState.MAINTENANCE else state
    cure = undrain(draft, capacity.node) if capacity.offers else ""
    return f"{draft.state.nodes.called(capacity.node)} is {said}", cure or BRING_BACK[state]


def undrain(draft: Draft, node: Node) -> str:
    """The cure, if an admin has drained it."""
    name = draft.state.nodes.drained_as(node)
    return f"run `framework node undrain {name}`" if name else ""
