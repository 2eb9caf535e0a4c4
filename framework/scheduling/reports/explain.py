"""Why an app or a run is waiting, in numbers, and what would help."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import repeat

from attrs import frozen

from framework.model.app import BEHAVIOR_LABEL, Behavior
from framework.model.node import Capacity, Node
from framework.model.resources import NOTHING, Resources
from framework.model.task import Task, TaskState
from framework.scheduling.nodes import traits
from framework.scheduling.offers import matching
from framework.scheduling.placement.chain import Chain
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.filters import (
    HomeRegion,
    Scarcity,
    Volumes,
    WantedTraits,
    chain_for,
)
from framework.scheduling.refusals import Reason, Refusal
from framework.scheduling.state.offer_book import FreeResources
from framework.scheduling.state.queue import PendingTasks
from framework.scheduling.state.view import View
from framework.scheduling.tasks.health import complaint
from framework.scheduling.workloads import services


@frozen
class Explanation:
    reason: str
    cure: str = ""
    never: bool = False  # on the cluster as it is, however long it waits

    def __str__(self) -> str:
        return f"{self.reason}: {self.cure}" if self.cure else self.reason


def explain(state: View, owner: str) -> Explanation | None:
    """None if nothing of the owner's is waiting."""
    pending = state.queue.get(owner)
    if pending is None:
        return _held_by_deployment(state, owner)
    if state.connection and (until := state.delayed_until(owner)):
        failure = state.failures.get(owner)
        cause = f" ({failure.task.state}: {failure.message})" if failure else ""
        reason = f"next try in {math.ceil(until - state.now)} s, after a failure{cause}"
        has_run = failure and failure.task.state is TaskState.FAILED
        return Explanation(reason, f"read `framework task log {owner} --stderr`" if has_run else "")
    return explain_pending(Draft(state), pending, _failed_launch(state, owner))


def explain_pending(draft: Draft, pending: PendingTasks, last_launch: str = "") -> Explanation:
    """Why these tasks have no node, by the filters that placing asks."""
    if draft.state.connection is None:
        return Explanation("the framework is not connected to its cluster")
    chain = chain_for(draft, pending)
    nodes = chain.eligible()
    return (
        _owner_refused(draft, pending, chain)
        or _impossible(draft, pending, chain, nodes)
        or _evicting(draft, pending)
        or _upgrade_needs_room(draft, pending, nodes)
        or _without_room(draft, pending, chain, nodes)
        or _refused_offers(pending)
        or Explanation(f"no offer has come yet{last_launch}")
    )


def _failed_launch(state: View, owner: str) -> str:
    """Between two delays, the cause of an app that never starts must not go out of sight."""
    failure, delay = state.failures.get(owner), state.backoffs.delays.get(owner)
    if not (failure and delay and failure.task.configured == delay.configured):
        return ""
    has_started = any((task.started_at or 0) >= failure.at for task in state.tasks.of(owner))
    if failure.task.started_at or has_started:
        return ""
    return f" (the last launch ended in {failure.task.state}: {failure.message})"


def _held_by_deployment(state: View, app_id: str) -> Explanation | None:
    deployment = state.deployment_of(app_id)
    if deployment is None or app_id in state.settled:
        return None
    if not deployment.has_reached(app_id):
        others = ", ".join(
            id for id in deployment.steps[deployment.step] if id not in state.settled
        )
        return Explanation(f"its deployment must first finish with {others}")
    tasks = state.tasks.of(app_id)
    unwell = [task for task in tasks if task.counts and not task.serving]
    if unwell:
        first = next(filter(None, (complaint(state, task) for task in unwell)), None)
        cause = f" ({first})" if first else _failed_launch(state, app_id)
        return Explanation(
            f"{len(unwell)} of its tasks must become running, healthy and ready{cause}"
        )
    ending = sum(not task.counts for task in tasks)
    return Explanation(f"{ending} of its tasks must end") if ending else None


def _owner_refused(draft: Draft, pending: PendingTasks, chain: Chain) -> Explanation | None:
    for each in chain.owner_filters:
        if refusal := each.refusal(draft):
            if isinstance(each, Volumes):
                return _tied_to_volumes(draft, pending, chain, refusal.message)
            return Explanation(refusal.message, each.cure)
    return None


def _tied_to_volumes(draft: Draft, pending: PendingTasks, chain: Chain, reason: str) -> Explanation:
    nodes = [each.node for each in draft.idle_reservations(pending.owner)]
    if all(chain.node_refusal(node, has_its_volumes=True) for node in nodes):
        return Explanation(reason, "it starts when the maintenance there is over")
    for offered in filter(None, (pending.latest.get(node.id) for node in nodes)):
        if all(each.reason is not Reason.RESERVATION for each in offered.refusals):
            return Explanation(f"{reason}, where it {offered.refusals[0].message}")
    if any(each.offers for each in filter(None, (draft.capacity(node.id) for node in nodes))):
        return Explanation(reason, "it starts when they are offered")
    return Explanation(reason, "bring that node back, or kill the task with wipe")


def _impossible(
    draft: Draft, pending: PendingTasks, chain: Chain, nodes: Sequence[Capacity]
) -> Explanation | None:
    app, wanted = pending.release.app, pending.requirements.resources
    if not pending.requirements.accepted_roles:
        named = ", ".join(app.accepted_roles or ())
        reason = f"it accepts only resources of roles that this framework does not hold ({named})"
        return Explanation(reason, 'add "*" to acceptedResourceRoles', never=True)
    if not draft.state.nodes.is_listed:
        return None
    if not draft.state.nodes.capacities:
        return Explanation("the cluster has no nodes", never=True)
    if not nodes:
        return _no_eligible_node(pending, chain, [each.node for each in draft.capacities()])
    region = chain.find(HomeRegion)
    if not (nodes := [each for each in nodes if not (region and region.refusal(draft, each.node))]):
        reason = "the only nodes for it are in other regions than the master"
        return Explanation(reason, "add a constraint on @region", never=True)
    if shortage := _shortage(wanted, nodes, of="total"):
        lacks_gpus = app.video and not any(node.total.gpus for node in nodes)
        fallback = wanted.gpus and lacks_gpus
        cure = 'set "cpuFallback": true' if fallback else "ask for less, or add a larger node"
        return Explanation(shortage, cure, never=True)
    large = [each.node for each in nodes if matching.is_enough(each.total, wanted)]
    return _refused_everywhere(draft, chain, large)


def _refused_everywhere(draft: Draft, chain: Chain, nodes: Sequence[Node]) -> Explanation | None:
    """By one filter alone. Of several such, the last in the chain."""
    for each in reversed(chain.node_filters):
        first = each.refusal(draft, nodes[0])
        if each.never and first and all(each.refusal(draft, node) for node in nodes):
            reason = each.never.format(host=nodes[0].hostname, message=first.message)
            return Explanation(reason, each.cure, never=True)
    return None


def _no_eligible_node(pending: PendingTasks, chain: Chain, nodes: Sequence[Node]) -> Explanation:
    wanted = found.traits if (found := chain.find(WantedTraits)) else traits.Traits()
    pool = wanted.pool
    if pool and not any(node.attributes.get(traits.POOL) == pool for node in nodes):
        known = ", ".join(sorted({n.attributes.get(traits.POOL, "") for n in nodes} - {""}))
        cure = f"add a node to it, or name one of {known}" if known else "no node has a pool"
        return Explanation(f"the pool {pool} has no nodes", cure, never=True)
    in_pool = [node for node in nodes if not pool or node.attributes.get(traits.POOL) == pool]
    if all(map(wanted.unmet, in_pool)):
        nearest = max(in_pool, key=lambda node: traits.GPU_MODEL in node.attributes)
        reason = f"no node has its kind of GPU. On {nearest.hostname}, it {wanted.unmet(nearest)}"
        cure = "change its labels, or set the agents' attributes with `doctor --agent-flags`"
        return Explanation(reason, cure, never=True)
    rules = "; ".join(map(str, pending.release.app.constraints))
    return Explanation(f"no node meets its constraints ({rules})", never=True)


def _shortage(wanted: Resources, nodes: Sequence[Capacity], of: str) -> str | None:
    """What no node has enough of, in all or free."""
    if any(matching.is_enough(getattr(node, of), wanted) for node in nodes):
        return None
    superlative = "the most that any has" if of == "total" else "the most free"
    for name, _, unit in reversed(matching.SCALARS):
        need = getattr(wanted, name)
        most, host = max((getattr(getattr(n, of), name), n.node.hostname) for n in nodes)
        if need > most:
            where = f", on {host}" if most else ""
            needed = matching.amount(need, unit)
            return f"needs {needed} on one node; {superlative} is {most:.10g}{where}"
    needs = [
        matching.amount(need, unit)
        for name, _, unit in matching.SCALARS
        if (need := getattr(wanted, name))
    ]
    return f"needs {', '.join(needs)} on one node; none has all of that{' free' * (of == 'free')}"


def _upgrade_needs_room(
    draft: Draft, pending: PendingTasks, nodes: Sequence[Capacity]
) -> Explanation | None:
    """The old tasks wait for the new ones, and the new ones for what the old ones hold."""
    release, wanted = pending.release, pending.requirements.resources
    tasks = draft.tasks_of(release.owner)
    old = [task for task in tasks if task.configured != release.configured]
    if not nodes or not old or not all(task.serving for task in tasks):
        return None
    shortage = _shortage(wanted, nodes, of="free") or _port_in_use(pending, nodes, tasks)
    if not shortage:
        return None
    for node in nodes:
        held = sum((task.resources for task in old if task.node.id == node.node.id), NOTHING)
        if matching.is_enough(node.free + held, wanted):
            instances = release.app.instances
            fewest, _ = services.upgrade_limits(release.app)
            lower = math.floor(100 * (min(fewest, len(tasks)) - 1) / instances) / 100
            return Explanation(
                f"the new version {shortage}. The old version holds what it needs, and is kept "
                "until the new one is healthy",
                f"set upgradeStrategy.minimumHealthCapacity to {lower:g} and deploy with force, "
                "free that much elsewhere, or roll back",
            )
    return None


def _port_in_use(
    pending: PendingTasks, nodes: Sequence[Capacity], tasks: Sequence[Task]
) -> str | None:
    """A required port that these tasks have on every node with room."""
    wanted = pending.requirements.resources
    roomy = {each.node.id for each in nodes if matching.is_enough(each.free, wanted)}
    for port in filter(None, pending.requirements.host_ports):
        if roomy <= {task.node.id for task in tasks if port in task.ports}:
            return f"needs port {port}"
    return None


def _evicting(draft: Draft, pending: PendingTasks) -> Explanation | None:
    there = (task for node_id in draft.held_for(pending) for task in draft.preemptible_on(node_id))
    moving = [task for task in there if task.moving]
    if not moving:
        return None
    hosts = ", ".join(sorted({task.node.hostname for task in moving}))
    count = matching.amount(len(moving), "preemptible tasks")
    if stuck := ", ".join(sorted({task.owner for task in moving if task.killed_at is None})):
        reason = f"{count} must leave {hosts}, and {stuck} needs a healthy replacement first"
        return Explanation(reason, "make room for that, or lower its minimumHealthCapacity")
    return Explanation(f"{count} must finish leaving {hosts}")


def _without_room(
    draft: Draft, pending: PendingTasks, chain: Chain, nodes: Sequence[Capacity]
) -> Explanation | None:
    wanted = pending.requirements.resources
    if nodes and (shortage := _shortage(wanted, nodes, "free")):
        if _fills_the_cluster(draft, pending, nodes):
            return Explanation(
                shortage, "its own tasks take all the room; lower instances, or add a node"
            )
        held = [node.node.hostname for node in nodes if node.node.id in draft.held_for(pending)]
        cure = f"{held[0]} is kept for it until" if held else "it starts when"
        return Explanation(shortage, f"{cure} other tasks end")
    fitting = [each for each in nodes if matching.is_enough(each.free, wanted)]
    refusals = [refusal for each in fitting if (refusal := _refusal_by(chain, each))]
    if not fitting or len(refusals) < len(fitting):
        return None
    headroom = Scarcity(Behavior.HEADROOM, wanted)
    headroom_helps = any(
        not headroom.refusal(draft, each.node, FreeResources.on(each))
        for each, refusal in zip(fitting, refusals, strict=True)
        if refusal.reason is Reason.SCARCE
    )
    return _filtered_out(pending, refusals, headroom_helps=headroom_helps)


def _refused_offers(pending: PendingTasks) -> Explanation | None:
    """Ports, disks and roles show only in offers."""
    recorded = [refused.refusals[0] for refused in pending.latest.values()]
    if not recorded:
        return None
    nearest = max(recorded, key=_nearness)
    alike = sum(each.reason is nearest.reason for each in recorded)
    return Explanation(f"refused by {alike} of {len(recorded)} nodes: it {nearest.message}")


def _fills_the_cluster(draft: Draft, pending: PendingTasks, nodes: Sequence[Capacity]) -> bool:
    """Whether one more would not fit even if all other work ended."""
    own = Counter(
        task.node.id
        for task in draft.tasks_of(pending.owner)
        if task.counts and task.configured == pending.release.configured
    )
    one = pending.requirements.resources
    wanted = (sum(repeat(one, own[each.node.id]), one) for each in nodes)
    return not any(map(matching.is_enough, (each.total for each in nodes), wanted))


def _refusal_by(chain: Chain, capacity: Capacity) -> Refusal | None:
    if not capacity.offers:
        silent = Refusal(Reason.MAINTENANCE, "the node is disconnected or deactivated")
        return chain.node_refusal(capacity.node) or silent
    return chain.refusal(capacity.node, FreeResources.on(capacity))


def _nearness(refusal: Refusal) -> tuple[int, bool]:
    return list(Reason).index(refusal.reason), refusal.wanted is not None


def _filtered_out(
    pending: PendingTasks, refusals: Sequence[Refusal], *, headroom_helps: bool
) -> Explanation:
    nearest = max(refusals, key=_nearness)
    alike = sum(_nearness(each) == _nearness(nearest) for each in refusals)
    fit = "1 node fits, but" if alike == 1 else f"{alike} nodes fit, but"
    if nearest.reason is Reason.GPUS:
        return Explanation(f"{fit} there it {nearest.message}", "run `framework doctor` there")
    if nearest.reason is not Reason.SCARCE or nearest.wanted is None:
        return Explanation(f"{fit} {nearest.message}")
    reason = f"{fit} {'is' if alike == 1 else 'are'} kept for GPU work"
    labels = f"the label {BEHAVIOR_LABEL}=unrestricted or PREEMPTIBLE=true"
    if pending.requirements.behavior is Behavior.HEADROOM:
        return Explanation(f"{reason} (it {nearest.message})", f"ask for less, or use {labels}")
    if not headroom_helps:
        return Explanation(reason, f"use {labels}; headroom would not spare enough there")
    if pending.release.app.gpu_behavior:  # its label beats the framework's setting
        return Explanation(reason, f"use the label {BEHAVIOR_LABEL}=headroom or PREEMPTIBLE=true")
    return Explanation(reason, f"use --gpu-scheduling-behavior headroom, or {labels}")
