"""Why an app or a run is waiting, in numbers, and what would help."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import repeat

from attrs import evolve, frozen

from framework.model.app import BEHAVIOR_LABEL, Behavior
from framework.model.node import Capacity, Node
from framework.model.resources import NOTHING
from framework.model.task import Task, TaskState
from framework.scheduling.nodes import gpu_binding, node_capacity, traits
from framework.scheduling.offers import matching, reservations
from framework.scheduling.offers.matching import Requirements
from framework.scheduling.placement import scarcity
from framework.scheduling.placement.filters import Rules, volumes_elsewhere
from framework.scheduling.refusals import Reason, Refusal
from framework.scheduling.state import State
from framework.scheduling.state.queue import PendingTasks
from framework.scheduling.tasks.health import complaint
from framework.scheduling.workloads import services


@frozen
class Explanation:
    reason: str
    cure: str = ""
    never: bool = False  # on the cluster as it is, however long it waits

    def __str__(self) -> str:
        return f"{self.reason}: {self.cure}" if self.cure else self.reason


def explain(state: State, owner: str) -> Explanation | None:
    """None if nothing of the owner's is waiting."""
    pending = state.queue.get(owner)
    if pending is None:
        return _held_by_deployment(state, owner)
    if state.connection is None:
        return Explanation("the framework is not connected to its cluster")
    if until := state.delayed_until(owner):
        failure = state.failures.get(owner)
        cause = f" ({failure.task.state}: {failure.message})" if failure else ""
        reason = f"next try in {math.ceil(until - state.now)} s, after a failure{cause}"
        has_run = failure and failure.task.state is TaskState.FAILED
        return Explanation(reason, f"read `framework task log {owner} --stderr`" if has_run else "")
    nodes = scarcity.eligible(state, pending.requirements.app, pending.requirements.traits)
    return (
        _tied_to_volumes(state, pending)
        or _impossible(state, pending, nodes)
        or _evicting(state, pending)
        or _upgrade_needs_room(state, pending, nodes)
        or _without_room(state, pending, nodes)
    )


def _failed_launch(state: State, owner: str) -> str:
    """Between two delays, the cause of an app that never starts must not go out of sight."""
    failure, delay = state.failures.get(owner), state.delays.get(owner)
    if not (failure and delay and failure.task.configured == delay.configured):
        return ""
    has_started = any((task.started_at or 0) >= failure.at for task in state.tasks.of(owner))
    if failure.task.started_at or has_started:
        return ""
    return f" (the last launch ended in {failure.task.state}: {failure.message})"


def _held_by_deployment(state: State, app_id: str) -> Explanation | None:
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


def _tied_to_volumes(state: State, pending: PendingTasks) -> Explanation | None:
    rules = Rules(state, pending)
    if not rules.is_tied_to_volumes():
        return None
    idle = reservations.idle(state, pending.owner)
    reason = volumes_elsewhere(idle).message
    if all(rules.closing(each.node) for each in idle):
        return Explanation(reason, "it starts when the maintenance there is over")
    for offered in filter(None, (pending.latest.get(each.node.id) for each in idle)):
        if all(each.reason is not Reason.RESERVATION for each in offered.refusals):
            return Explanation(f"{reason}, where it {offered.refusals[0].message}")
    capacities = filter(None, (state.capacities.get(each.node.id) for each in idle))
    if any(each.offers for each in capacities):
        return Explanation(reason, "it starts when they are offered")
    return Explanation(reason, "bring that node back, or kill the task with wipe")


def _impossible(
    state: State, pending: PendingTasks, nodes: Sequence[Capacity]
) -> Explanation | None:
    requirements = pending.requirements
    if not requirements.accepted_roles:
        named = ", ".join(requirements.app.accepted_roles or ())
        reason = f"it accepts only resources of roles that this framework does not hold ({named})"
        return Explanation(reason, 'add "*" to acceptedResourceRoles', never=True)
    if not state.is_surveyed:
        return None
    if not state.capacities:
        return Explanation("the cluster has no nodes", never=True)
    if not nodes:
        return _no_eligible_node(requirements, [each.node for each in state.capacities.values()])
    rules = Rules(state, pending)
    if not (nodes := [each for each in nodes if not rules.is_remote(each.node)]):
        reason = "the only nodes for it are in other regions than the master"
        return Explanation(reason, "add a constraint on @region", never=True)
    if shortage := _shortage(requirements, nodes, of="total"):
        lacks_gpus = requirements.app.video and not any(node.total.gpus for node in nodes)
        fallback = requirements.resources.gpus and lacks_gpus
        cure = 'set "cpuFallback": true' if fallback else "ask for less, or add a larger node"
        return Explanation(shortage, cure, never=True)
    return _no_usable_gpus(state, requirements, nodes) or _spread_out(requirements, rules, nodes)


def _spread_out(
    requirements: Requirements, rules: Rules, nodes: Sequence[Capacity]
) -> Explanation | None:
    large = [each.node for each in nodes if matching.is_enough(each.total, requirements.resources)]
    if not all(map(rules.spread.unmet, large)):
        return None
    reason = f"no node that is large enough may take one more ({rules.spread.unmet(large[0])})"
    return Explanation(reason, "add a node, ease the constraint or lower instances", never=True)


def _no_usable_gpus(
    state: State, requirements: Requirements, nodes: Sequence[Capacity]
) -> Explanation | None:
    large = [each.node for each in nodes if each.total.gpus >= requirements.resources.gpus]
    refusals = [
        gpu_binding.unusable(state, requirements.app, requirements.resources.gpus, node.id)
        for node in large
    ]
    if not all(refusals) or refusals[0] is None:
        return None
    reason = f"no node has GPUs that it can use. On {large[0].hostname}, it {refusals[0].message}"
    return Explanation(reason, "run `framework doctor` there", never=True)


def _no_eligible_node(requirements: Requirements, nodes: Sequence[Node]) -> Explanation:
    pool = requirements.traits.pool
    if pool and not any(node.attributes.get(traits.POOL) == pool for node in nodes):
        known = ", ".join(sorted({n.attributes.get(traits.POOL, "") for n in nodes} - {""}))
        cure = f"add a node to it, or name one of {known}" if known else "no node has a pool"
        return Explanation(f"the pool {pool} has no nodes", cure, never=True)
    in_pool = [node for node in nodes if not pool or node.attributes.get(traits.POOL) == pool]
    if all(map(requirements.traits.unmet, in_pool)):
        nearest = max(in_pool, key=lambda node: traits.GPU_MODEL in node.attributes)
        reason = f"no node has its kind of GPU. On {nearest.hostname}, it {requirements.traits.unmet(nearest)}"
        cure = "change its labels, or set the agents' attributes with `doctor --agent-flags`"
        return Explanation(reason, cure, never=True)
    rules = "; ".join(map(str, requirements.app.constraints))
    return Explanation(f"no node meets its constraints ({rules})", never=True)


def _shortage(requirements: Requirements, nodes: Sequence[Capacity], of: str) -> str | None:
    """What no node has enough of, in all or free."""
    if any(matching.is_enough(getattr(node, of), requirements.resources) for node in nodes):
        return None
    superlative = "the most that any has" if of == "total" else "the most free"
    for name, _, unit in reversed(matching.SCALARS):
        need = getattr(requirements.resources, name)
        most, host = max((getattr(getattr(n, of), name), n.node.hostname) for n in nodes)
        if need > most:
            where = f", on {host}" if most else ""
            needed = matching.amount(need, unit)
            return f"needs {needed} on one node; {superlative} is {most:.10g}{where}"
    needs = [
        matching.amount(need, unit)
        for name, _, unit in matching.SCALARS
        if (need := getattr(requirements.resources, name))
    ]
    return f"needs {', '.join(needs)} on one node; none has all of that{' free' * (of == 'free')}"


def _upgrade_needs_room(
    state: State, pending: PendingTasks, nodes: Sequence[Capacity]
) -> Explanation | None:
    """The old tasks wait for the new ones, and the new ones for what the old ones hold."""
    release, requirements = pending.release, pending.requirements
    tasks = state.tasks.of(release.owner)
    old = [task for task in tasks if task.configured != release.configured]
    if not nodes or not old or not all(task.serving for task in tasks):
        return None
    shortage = _shortage(requirements, nodes, of="free") or _port_in_use(requirements, nodes, tasks)
    if not shortage:
        return None
    for node in nodes:
        held = sum((task.resources for task in old if task.node.id == node.node.id), NOTHING)
        if matching.is_enough(node.free + held, requirements.resources):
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
    requirements: Requirements, nodes: Sequence[Capacity], tasks: Sequence[Task]
) -> str | None:
    """A required port that these tasks have on every node with room."""
    roomy = {
        each.node.id for each in nodes if matching.is_enough(each.free, requirements.resources)
    }
    for port in filter(None, requirements.app.host_ports):
        if roomy <= {task.node.id for task in tasks if port in task.ports}:
            return f"needs port {port}"
    return None


def _evicting(state: State, pending: PendingTasks) -> Explanation | None:
    lent = (state.tasks[id] for node_id in pending.claimed for id in state.lent.get(node_id, ()))
    moving = sorted((task for task in lent if task.moving), key=lambda task: task.id)
    if not moving:
        return None
    hosts = ", ".join(sorted({task.node.hostname for task in moving}))
    count = matching.amount(len(moving), "preemptible tasks")
    if stuck := ", ".join(sorted({task.owner for task in moving if task.killed_at is None})):
        reason = f"{count} must leave {hosts}, and {stuck} needs a healthy replacement first"
        return Explanation(reason, "make room for that, or lower its minimumHealthCapacity")
    return Explanation(f"{count} must finish leaving {hosts}")


def _without_room(state: State, pending: PendingTasks, nodes: Sequence[Capacity]) -> Explanation:
    requirements, rules = pending.requirements, Rules(state, pending)
    recorded = [refused.refusals[0] for refused in pending.latest.values()]
    if nodes and (shortage := _shortage(requirements, nodes, "free")):
        if _fills_the_cluster(state, pending, nodes):
            return Explanation(
                shortage, "its own tasks take all the room; lower instances, or add a node"
            )
        kept = [node.node.hostname for node in nodes if node.node.id in pending.claimed]
        cure = f"{kept[0]} is kept for it until" if kept else "it starts when"
        return Explanation(shortage, f"{cure} other tasks end")
    fitting = [each for each in nodes if matching.is_enough(each.free, requirements.resources)]
    objections = [_objection(rules, each) for each in fitting]
    if fitting and all(objections):
        lending = evolve(requirements, behavior=Behavior.HEADROOM)
        could_lend = any(
            not scarcity.refusal(state, lending, each.node.id, node_capacity.room_on(each))
            for each, objection in zip(fitting, objections, strict=True)
            if objection and objection.reason is Reason.SCARCE
        )
        return _objected(requirements, [each for each in objections if each], could_lend=could_lend)
    if not recorded:
        return Explanation(f"no offer has come yet{_failed_launch(state, pending.owner)}")
    nearest = max(recorded, key=_nearness)  # ports, disks and roles show only in offers
    alike = sum(each.reason is nearest.reason for each in recorded)
    return Explanation(f"refused by {alike} of {len(recorded)} nodes: it {nearest.message}")


def _fills_the_cluster(state: State, pending: PendingTasks, nodes: Sequence[Capacity]) -> bool:
    """Whether one more would not fit even if all other work ended."""
    own = Counter(
        task.node.id
        for task in state.tasks.of(pending.owner)
        if task.counts and task.configured == pending.release.configured
    )
    one = pending.requirements.resources
    wanted = (sum(repeat(one, own[each.node.id]), one) for each in nodes)
    return not any(map(matching.is_enough, (each.total for each in nodes), wanted))


def _objection(rules: Rules, capacity: Capacity) -> Refusal | None:
    if not capacity.offers:
        silent = Refusal(Reason.MAINTENANCE, "the node is disconnected or deactivated")
        return rules.barred(capacity.node) or silent
    return rules.objection(capacity.node, node_capacity.room_on(capacity))


def _nearness(refusal: Refusal) -> tuple[int, bool]:
    return list(Reason).index(refusal.reason), refusal.wanted is not None


def _objected(
    requirements: Requirements, objections: Sequence[Refusal], *, could_lend: bool
) -> Explanation:
    nearest = max(objections, key=_nearness)
    alike = sum(_nearness(each) == _nearness(nearest) for each in objections)
    fit = "1 node fits, but" if alike == 1 else f"{alike} nodes fit, but"
    if nearest.reason is Reason.GPUS:
        return Explanation(f"{fit} there it {nearest.message}", "run `framework doctor` there")
    if nearest.reason is not Reason.SCARCE or nearest.wanted is None:
        return Explanation(f"{fit} {nearest.message}")
    reason = f"{fit} {'is' if alike == 1 else 'are'} kept for GPU work"
    labels = f"the label {BEHAVIOR_LABEL}=unrestricted or PREEMPTIBLE=true"
    if requirements.behavior is Behavior.HEADROOM:
        return Explanation(f"{reason} (it {nearest.message})", f"ask for less, or use {labels}")
    if not could_lend:
        return Explanation(reason, f"use {labels}; headroom would not spare enough there")
    if requirements.app.gpu_behavior:  # its label beats the framework's setting
        return Explanation(reason, f"use the label {BEHAVIOR_LABEL}=headroom or PREEMPTIBLE=true")
    return Explanation(reason, f"use --gpu-scheduling-behavior headroom, or {labels}")
