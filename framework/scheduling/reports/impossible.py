"""Why a task can never start on the cluster as it is."""

from collections.abc import Sequence

from framework.model.labels import GPU_PROFILE
from framework.model.node import Capacity, Node
from framework.model.resources import Resources
from framework.scheduling.nodes import slices, traits
from framework.scheduling.nodes.constraints import Spread, value_of
from framework.scheduling.offers import matching
from framework.scheduling.placement import room
from framework.scheduling.placement.chain import Chain
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.filters import Constraints, GpuKind, HomeRegion, WantedTraits
from framework.scheduling.reports import embedded
from framework.scheduling.reports.explanation import Explanation, cures, shortage
from framework.scheduling.state.queue import PendingTasks, Requirements

MOST_NAMED = 5


def impossible(
    draft: Draft, pending: PendingTasks, chain: Chain, nodes: Sequence[Capacity]
) -> Explanation | None:
    """`nodes` are those that no filter rules out."""
    app, wanted = pending.release.app, pending.requirements.resources

    def never(reason: str, edit: str, *others: str) -> Explanation:
        return Explanation(reason, cures(draft, pending, [edit], *others), never=True)

    if not pending.requirements.accepted_roles:
        named = ", ".join(app.accepted_roles or ())
        reason = f"it accepts only resources of roles that this framework does not hold ({named})"
        return never(reason, 'add "*" to acceptedResourceRoles')
    if not draft.state.nodes.is_listed:
        return None
    if not draft.state.nodes.capacities:
        return Explanation("the cluster has no nodes", "add a node", never=True)
    if not nodes:
        return never(*_no_eligible_node(pending, chain, [each.node for each in draft.capacities()]))
    region, elsewhere = chain.find(HomeRegion), nodes[0].node.region
    if not (nodes := [each for each in nodes if not (region and region.refusal(draft, each.node))]):
        reason = "the only nodes for it are in other regions than the master"
        return never(reason, f"add the constraint @region IS {elsewhere}")
    if lack := shortage(wanted, nodes, of="total"):
        if wanted.gpus and app.video and not any(node.total.gpus for node in nodes):
            return never(lack, 'set "cpuFallback": true')
        return never(lack, "ask for less", *_more_room(draft, wanted))
    large = [each for each in nodes if matching.is_enough(each.total, wanted)]
    if not (able := [each for each in large if room.has_ports(pending.requirements, each)]):
        return never(*_no_such_ports(pending.requirements, large[0]))
    return _refused_everywhere(draft, pending, chain, able)


def _more_room(draft: Draft, wanted: Resources) -> list[str]:
    if embedded.is_in_use(draft):
        return embedded.another_share(draft, wanted)
    return ["add a larger node"]


def _no_eligible_node(pending: PendingTasks, chain: Chain, nodes: Sequence[Node]) -> list[str]:
    """The reason, and then the cures."""
    wanted = found.traits if (found := chain.find(WantedTraits)) else traits.Traits()
    pool = wanted.pool
    if pool and not any(node.attributes.get(traits.POOL) == pool for node in nodes):
        known = ", ".join(sorted({n.attributes.get(traits.POOL, "") for n in nodes} - {""}))
        edit = f"set the label POOL to one of {known}" if known else "remove the label POOL"
        return [f"the pool {pool} has no nodes", edit, f"add a node with the attribute pool:{pool}"]
    in_pool = [node for node in nodes if not pool or node.attributes.get(traits.POOL) == pool]
    if not (suited := [node for node in in_pool if not wanted.unmet(node)]):
        nearest = max(in_pool, key=lambda node: traits.GPU_MODEL in node.attributes)
        return [
            f"no node has its kind of GPU. On {nearest.hostname}, it {wanted.unmet(nearest)}",
            "remove the labels GPU_MODEL and GPU_MEMORY_MIB",
            "add a node with such GPUs, and its attributes from `doctor --agent-flags`",
        ]
    rules = pending.release.app.constraints
    broken = min(([r for r in rules if Spread([r]).unmet(node)] for node in suited), key=len)
    field = broken[0].field
    values = sorted({value for node in suited if (value := value_of(field, node))})
    known = f"{field} is {', '.join(values[:MOST_NAMED])}" if values else f"none has a {field}"
    known += " or others" * (len(values) > MOST_NAMED)
    return [
        f"no node meets its constraints ({'; '.join(map(str, rules))}), as {known}",
        f"remove the constraint {' and '.join(map(str, broken))}",
        "add a node that meets them",
    ]


def _no_such_ports(wanted: Requirements, node: Capacity) -> list[str]:
    spans = ", ".join(f"{first}-{last}" for first, last in node.ports.ranges[:MOST_NAMED])
    has = f"{node.node.hostname} has {spans or 'none'}"
    if not node.ports:
        return [f"no node offers it a port; {has}", "declare no ports"]
    if missing := sorted(port for port in room.exact_ports(wanted) if port not in node.ports):
        reason = f"no node that is large enough offers port {missing[0]}; {has}"
        return [reason, f"ask for a port in {spans}", "ask for port 0, which is any"]
    reason = f"needs {room.port_count(wanted)} ports on one node; {has}"
    return [reason, f"declare at most {len(node.ports)} ports"]


def _refused_everywhere(
    draft: Draft, pending: PendingTasks, chain: Chain, nodes: Sequence[Capacity]
) -> Explanation | None:
    """By one filter alone. Of several such, the last in the chain."""
    for each in reversed(chain.node_filters):
        first = each.refusal(draft, nodes[0].node)
        if each.never and first and all(each.refusal(draft, node.node) for node in nodes):
            reason = each.never.format(host=nodes[0].node.hostname, message=first.message)
            if isinstance(each, GpuKind):
                return Explanation(reason, _other_kinds(draft, pending, nodes), never=True)
            if not isinstance(each, Constraints):
                return Explanation(reason, each.cure, never=True)
            edits = ["remove its constraints", *fewer_instances(pending)]
            cure = cures(draft, pending, edits, "add a node that meets them")
            return Explanation(reason, cure, never=True)
    return None


def _other_kinds(draft: Draft, pending: PendingTasks, nodes: Sequence[Capacity]) -> str:
    wanted, edits = pending.requirements, []
    if profiles := ", ".join(slices.profiles_on(draft.state, (each.node for each in nodes))):
        one = "gpus to 1 and " * (wanted.resources.gpus > 1)
        edits.append(f"set {one}the label {GPU_PROFILE} to one of {profiles}")
    if not wanted.gpu_profile:
        return cures(draft, pending, edits, "add a node")
    if any(slices.only(draft.state, each, "").total.gpus for each in nodes):
        edits.append(f"remove the label {GPU_PROFILE}")
    add = "add a node with such slices, and its attributes from `doctor --agent-flags`"
    return cures(draft, pending, edits, add)


def fewer_instances(pending: PendingTasks) -> list[str]:
    """The cure of wanting no more than it has, if it has any."""
    has = pending.release.app.instances - pending.count
    return [f"lower instances to {has}"] if has > 0 else []


def too_many(pending: PendingTasks, nodes: Sequence[Capacity]) -> str | None:
    """Even if all other work ended."""
    wanted, instances = pending.requirements, pending.release.app.instances
    most = sum(room.most_on(wanted, each) for each in nodes if room.is_large_enough(wanted, each))
    return (
        f"the cluster is too small for more than {most} of its tasks" if instances > most else None
    )
