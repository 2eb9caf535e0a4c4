"""Why an app or a run is waiting, in numbers, and what would help."""

import math
from collections.abc import Sequence

from attrs import evolve

from framework.model.behavior import Behavior
from framework.model.deployment import Release
from framework.model.labels import BEHAVIOR
from framework.model.node import Capacity, NodeState
from framework.model.task import Move, Task
from framework.scheduling.nodes import slices
from framework.scheduling.offers import matching
from framework.scheduling.placement import eviction, node_holds, room
from framework.scheduling.placement.chain import Chain
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.filters import Scarcity, Volumes, chain_for
from framework.scheduling.placement.gangs import as_one_task
from framework.scheduling.placement.victims import may_evict
from framework.scheduling.refusals import Reason, Refusal
from framework.scheduling.reports import (
    embedded,
    failures,
    gangs,
    out_of_service,
    sooner,
    team_bounds,
)
from framework.scheduling.reports.explanation import (
    OR,
    Explanation,
    as_preemptible,
    cures,
    old_version_holds_it,
    shortage,
    stays,
)
from framework.scheduling.reports.impossible import (
    MOST_NAMED,
    fewer_instances,
    impossible,
    too_many,
)
from framework.scheduling.state.offer_book import FreeResources
from framework.scheduling.state.queue import PendingTasks
from framework.scheduling.state.view import View
from framework.scheduling.tasks.health import complaint
from framework.scheduling.workloads import trial
from framework.scheduling.workloads.kinds import in_force


def explain(state: View, owner: str) -> Explanation | None:
    """None if nothing of the owner's is waiting."""
    pending = state.queue.get(owner)
    if pending is None:
        return _held_by_deployment(state, owner)
    release = in_force(state, owner)
    if release and release.configured != pending.release.configured:
        return _standing_in(state, pending, release)
    if state.connection and (until := state.delayed_until(owner)):
        if (job := state.jobs.get(owner.partition("/")[0])) and job.is_exec:
            return Explanation("its `framework exec` has not been heard from since a restart")
        failure = state.failures.get(owner)
        cause = f" ({failure.task.state}: {failure.message})" if failure else ""
        reason = f"next try in {math.ceil(until - state.now)} s, after a failure{cause}"
        return failures.of(state, pending.release, reason) or Explanation(reason)
    return explain_pending(Draft(state), pending, _failed_launch(state, owner))


def explain_pending(draft: Draft, pending: PendingTasks, last_launch: str = "") -> Explanation:
    """Why these tasks have no node, by the filters that placing asks."""
    found = _obstacle(draft, pending, last_launch)
    return found if found.never else sooner.besides(draft, pending, found)


def _obstacle(draft: Draft, pending: PendingTasks, last_launch: str) -> Explanation:
    if draft.state.connection is None:
        return Explanation("the framework is not connected to its cluster")
    chain = chain_for(draft, pending)
    nodes = chain.eligible()
    return (
        _owner_refused(draft, pending, chain)
        or _impossible(draft, pending, chain, nodes)
        or gangs.too_large(draft, pending, chain)
        or _evicting(draft, pending)
        or _at_a_quota(draft, pending, chain, nodes)
        or _withheld(draft, pending)
        or _may_not_evict(draft, pending)
        or _upgrade_needs_room(draft, pending, nodes)
        or gangs.without_room(draft, pending, chain, nodes)
        or _without_room(draft, pending, chain, [chain.its_part(each) for each in nodes])
        or _refused_offers(pending)
        or Explanation(f"no offer has come yet{last_launch}")
    )


def _impossible(
    draft: Draft, pending: PendingTasks, chain: Chain, nodes: Sequence[Capacity]
) -> Explanation | None:
    found = impossible(draft, pending, chain, nodes)
    return found and out_of_service.besides(draft, pending, chain, found)


def _standing_in(state: View, pending: PendingTasks, release: Release) -> Explanation:
    """The cures that change a definition would change the new version's."""
    lost = matching.amount(pending.count, "lost tasks")
    why = explain_pending(Draft(state), pending).reason
    reason = f"the version that served replaces {lost} until the new one serves ({why})"
    return failures.of(state, release, reason) or Explanation(reason)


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
        reason = f"{len(unwell)} of its tasks must become running, healthy and ready{cause}"
    elif young := _young(state, app_id):
        seconds = state.app_of(young[0]).min_healthy
        reason = f"{len(young)} of its new tasks must stay up for {seconds:g} s"
    elif ending := sum(not task.counts for task in tasks):
        reason = f"{ending} of its tasks must end"
    else:
        return None
    release = state.current(app_id)
    return (failures.of(state, release, reason) if release else None) or Explanation(reason)


def _young(state: View, app_id: str) -> list[Task]:
    """The tasks of a version on trial that serve, and do not count yet."""
    release = state.current(app_id)
    if release is None or release.app.video or not trial.is_on_trial(state, release):
        return []
    serving = (task for task in state.tasks.of(app_id) if task.serving and task.is_of(release))
    return [task for task in serving if not trial.has_lasted(state, task)]


def _owner_refused(draft: Draft, pending: PendingTasks, chain: Chain) -> Explanation | None:
    for each in chain.owner_filters:
        if not each.may_ease and (refusal := each.refusal(draft)):
            if isinstance(each, Volumes):
                return _tied_to_volumes(draft, pending, chain, refusal.message)
            return Explanation(refusal.message, each.cure)
    return None


def _tied_to_volumes(draft: Draft, pending: PendingTasks, chain: Chain, reason: str) -> Explanation:
    nodes = [each.node for each in draft.idle_reservations(pending.owner)]
    if all(chain.node_refusal(node, has_its_volumes=True) for node in nodes):
        cure = next(filter(None, (out_of_service.undrain(draft, node) for node in nodes)), "")
        return Explanation(reason, cure or "it starts when the maintenance there is over")
    for offered in filter(None, (pending.latest.get(node.id) for node in nodes)):
        if all(each.reason is not Reason.RESERVATION for each in offered.refusals):
            return Explanation(f"{reason}, where it {offered.refusals[0].message}")
    if any(each.offers for each in filter(None, (draft.capacity(node.id) for node in nodes))):
        return Explanation(reason, "it starts when they are offered")
    afresh = "remove the app and add it again, which gives up its data"
    return Explanation(reason, OR.join(["bring that node back", afresh]))


def _at_a_quota(
    draft: Draft, pending: PendingTasks, chain: Chain, nodes: Sequence[Capacity]
) -> Explanation | None:
    """An upgrade there is not stuck while a new task is on its way to replacing an old one."""
    whole = as_one_task(pending) if pending.requirements.gang_size > 1 else pending
    found = team_bounds.in_the_way(draft, pending, chain, nodes) or _over_quota(draft, whole)
    if found is None or found.never or pending.id < 0:
        return found
    state, tasks = draft.state, draft.tasks_of(pending.owner)
    new = [task for task in tasks if task.is_of(pending.release)]
    is_proving = not all(task.serving for task in new) or _young(state, pending.owner)
    if is_proving and len(new) < len(tasks):
        return _held_by_deployment(state, pending.owner) or found
    return found


def _over_quota(draft: Draft, pending: PendingTasks) -> Explanation | None:
    wanted = pending.requirements
    if (refusal := room.over_quota(draft, wanted)) is None:
        return None
    more = "raise that limit with the master's UPDATE_QUOTA"
    if beyond := room.beyond_quota(draft, wanted):
        return Explanation(
            beyond.message, cures(draft, pending, ["ask for less"], more), never=True
        )
    tasks = draft.tasks_of(pending.owner)
    if any(task.configured != pending.release.configured for task in tasks):
        return old_version_holds_it(draft, pending, refusal.message, more)
    return Explanation(refusal.message, cures(draft, pending, fewer_instances(pending), more))


def _upgrade_needs_room(
    draft: Draft, pending: PendingTasks, nodes: Sequence[Capacity]
) -> Explanation | None:
    """The old tasks wait for the new ones, and the new ones for what the old ones hold."""
    release, wanted = pending.release, pending.requirements
    tasks = draft.tasks_of(release.owner)
    old = [task for task in tasks if task.configured != release.configured]
    if not nodes or not old or any(room.fits(draft, wanted, each) for each in nodes):
        return None
    if not all(task.serving for task in tasks) or _young(draft.state, release.owner):
        return _held_by_deployment(draft.state, release.owner)
    for node in nodes:
        own = [task for task in old if task.node.id == node.node.id]
        lent = (t for t in draft.preemptible_on(node.node.id) if t.owner != release.owner)
        evictable = [
            task for task in lent if wanted.resources.gpus and may_evict(draft, pending, task)
        ]
        if own and room.fits(draft, wanted, node, [*own, *evictable]):
            lack = _port_in_use(draft, pending, [node]) or _lack(draft, pending, nodes)
            return old_version_holds_it(draft, pending, lack, "add a node")
    return None


def _lack(draft: Draft, pending: PendingTasks, nodes: Sequence[Capacity]) -> str:
    """Of nodes where it does not fit."""
    wanted = pending.requirements
    left = [
        room.gpus_left(draft, wanted.gpu_profile, each.node) for each in nodes if each.total.gpus
    ]
    if left and max(left) < wanted.resources.gpus:
        needs = slices.named(wanted.gpu_profile, wanted.resources.gpus)
        return f"needs {needs} on one node; the most free is {max(left)}"
    usable = [each.using(each.total - room.free_for(wanted, each)) for each in nodes]
    lack = shortage(room.size(wanted), usable, "free") or _port_in_use(draft, pending, nodes)
    return lack or f"needs {matching.amount(room.port_count(wanted), 'ports')}, with too few free"


def _port_in_use(draft: Draft, pending: PendingTasks, nodes: Sequence[Capacity]) -> str | None:
    taken = (room.ports_lacking(draft, pending.requirements, each)[0] for each in nodes)
    return next((f"needs port {min(ports)}" for ports in taken if ports), None)


def _evicting(draft: Draft, pending: PendingTasks) -> Explanation | None:
    claims = draft.clearing(pending.requirements.team)  # several may share one node's hold
    node_ids = dict.fromkeys(id for id, claim in claims if claim.pending_id == pending.id)
    leaving = [task for node_id in node_ids for task in draft.victims_on(node_id)]
    if not leaving:
        return None
    hosts = ", ".join(sorted({task.node.hostname for task in leaving}))
    count = matching.amount(len(leaving), "preemptible tasks")
    waiting = {task.owner for task in leaving if task.counts and task.moving is Move.EVICTED}
    if stuck := ", ".join(sorted(waiting)):
        reason = f"{count} must leave {hosts}, and {stuck} needs a healthy replacement first"
        lower = f"set upgradeStrategy.minimumHealthCapacity of {stuck} to 0"
        force = " (that needs --force)" * any(owner in draft.state.locks for owner in waiting)
        return Explanation(reason, OR.join([lower, "add a node"]) + force)
    return Explanation(f"{count} must finish leaving {hosts}")


def _withheld(draft: Draft, pending: PendingTasks) -> Explanation | None:
    if not node_holds.is_withheld(draft, pending):
        return None
    withheld, role = draft.state.holds.withheld[pending.requirements], pending.requirements.role
    return Explanation(
        f"{withheld.hostname} had room for it, and Mesos did not offer that to the role {role}. "
        f"No node is kept or cleared for it for {math.ceil(withheld.until - draft.now)} s",
        "look at the master's quotas, reservations and other frameworks",
    )


def _may_not_evict(draft: Draft, pending: PendingTasks) -> Explanation | None:
    if not (draft.has_preemptible() and (until := eviction.paused_until(draft, pending))):
        return None
    owner, failure = pending.owner, draft.state.failures.get(pending.owner)
    cause = f" ({failure.message})" if failure else ""
    again = "start another run" if owner in draft.state.runs else "update or restart the app"
    return Explanation(
        f"its tasks failed{cause} in the room that evictions had made, so it evicts nobody for "
        f"{math.ceil(until - draft.now)} s",
        cures(draft, pending, [f"mend the cause, and {again}"], "add a node"),
    )


def _without_room(
    draft: Draft, pending: PendingTasks, chain: Chain, nodes: Sequence[Capacity]
) -> Explanation | None:
    wanted, state_of = pending.requirements, draft.state.nodes.state_of
    fitting = [each for each in nodes if room.fits(draft, wanted, each)]
    ready = [each for each in nodes if state_of(each) is NodeState.READY]
    if not any(state_of(each) is NodeState.READY for each in fitting):
        if any(room.is_large_enough(wanted, each) for each in ready):
            behind = _behind_others(draft, pending, ready, too_many(pending, nodes))
            return out_of_service.besides(draft, pending, chain, behind)
        large = fitting or [each for each in nodes if room.is_large_enough(wanted, each)]
        return out_of_service.only(draft, large) if large else None
    fitting = [each for each in fitting if state_of(each) is NodeState.READY]
    refusals = [r for each in fitting if (r := chain.refusal(each.node, FreeResources.on(each)))]
    if len(refusals) < len(fitting):
        return None
    headroom = Scarcity(Behavior.HEADROOM, wanted.resources)
    headroom_helps = any(
        not headroom.refusal(draft, each.node, FreeResources.on(each))
        for each, refusal in zip(fitting, refusals, strict=True)
        if refusal.reason is Reason.SCARCE
    )
    nearest = fitting[refusals.index(max(refusals, key=_nearness))]
    cure = chain.cure(nearest.node, FreeResources.on(nearest))
    found = _filtered_out(draft, pending, refusals, cure, headroom_helps=headroom_helps)
    if all(each.reason is Reason.SCARCE and each.wanted is not None for each in refusals):
        found = embedded.small_cpu_node(draft, pending, nodes, found)
    return out_of_service.besides(draft, pending, chain, found)


def _behind_others(
    draft: Draft, pending: PendingTasks, nodes: Sequence[Capacity], excess: str | None
) -> Explanation:
    """Waiting helps only where enough is held by work that ends, or by other frameworks."""
    reason, fewer = _lack(draft, pending, nodes), fewer_instances(pending)
    if excess and fewer:  # video work gets done with any number of workers
        cure = cures(draft, pending, fewer, "add a node")
        return Explanation(f"{reason}; {excess}", cure, never=not pending.release.app.video)
    large = [each for each in nodes if room.is_large_enough(pending.requirements, each)]
    if held := [each.node.hostname for each in large if each.node.id in draft.held_for(pending)]:
        return Explanation(reason, f"{held[0]} is kept for it until other tasks end")
    holders: list[str] = []
    for node in large:
        lasting = [task for task in draft.tasks_on(node.node.id) if stays(draft, task)]
        if not _are_in_the_way(pending, node, lasting):
            return Explanation(reason, "it starts when other tasks end")
        holders = holders or _apps_in_the_way(pending, node, lasting)
    suspend = [f"scale {', '.join(holders)} to 0, as a service does not end"] if holders else []
    return Explanation(reason, cures(draft, pending, fewer, *suspend, "add a node"))


def _apps_in_the_way(pending: PendingTasks, node: Capacity, tasks: Sequence[Task]) -> list[str]:
    """A few whose going would make room, if there are such."""
    gpus = {task.owner for task in tasks if task.resources.gpus}
    owners = {task.owner for task in tasks} - {pending.owner}
    likeliest = sorted(owners, key=lambda owner: (owner not in gpus, owner))
    for count in range(1, MOST_NAMED + 1):
        if not _are_in_the_way(
            pending, node, [t for t in tasks if t.owner not in likeliest[:count]]
        ):
            return likeliest[:count]
    return []


def _are_in_the_way(pending: PendingTasks, node: Capacity, tasks: Sequence[Task]) -> bool:
    wanted, ports = pending.requirements, {port for task in tasks for port in task.ports if port}
    taken = evolve(room.total_of(tasks), gpus=slices.held(tasks, wanted.gpu_profile))
    has_room = matching.is_enough(node.total - taken, wanted.resources)
    has_ports = room.port_count(wanted) <= len(node.ports) - len(ports)
    return not (has_room and has_ports) or bool(room.exact_ports(wanted) & ports)


def _refused_offers(pending: PendingTasks) -> Explanation | None:
    """Ports, disks and roles show only in offers."""
    recorded = [refused.refusals[0] for refused in pending.latest.values()]
    if not recorded:
        return None
    nearest = max(recorded, key=_nearness)
    alike = sum(each.reason is nearest.reason for each in recorded)
    return Explanation(f"refused by {alike} of {len(recorded)} nodes: it {nearest.message}")


def _nearness(refusal: Refusal) -> tuple[int, bool]:
    return list(Reason).index(refusal.reason), refusal.wanted is not None


def _filtered_out(
    draft: Draft,
    pending: PendingTasks,
    refusals: Sequence[Refusal],
    cure: str,
    *,
    headroom_helps: bool,
) -> Explanation:
    nearest = max(refusals, key=_nearness)
    alike = sum(_nearness(each) == _nearness(nearest) for each in refusals)
    fit = "1 node fits, but" if alike == 1 else f"{alike} nodes fit, but"
    if nearest.reason is Reason.GPUS:
        return Explanation(f"{fit} there it {nearest.message}", cure)
    if cure or nearest.reason is not Reason.SCARCE or nearest.wanted is None:
        return Explanation(f"{fit} {nearest.message}", cure)
    reason = f"{fit} {'is' if alike == 1 else 'are'} kept for GPU work"
    app, is_run = pending.release.app, pending.owner in draft.state.runs
    edits = [f"use the label {BEHAVIOR}=unrestricted", *as_preemptible(pending)]
    others = []
    if pending.requirements.behavior is Behavior.HEADROOM:
        reason += f" (it {nearest.message})"
        edits += ["ask for less"] if nearest.offered else []
    elif not headroom_helps:
        reason += ", and headroom would not spare enough there"
    elif app.gpu_behavior:  # its label beats the framework's setting
        edits[0] = f"use the label {BEHAVIOR}=headroom"
    else:
        others.append(f"use --{'job-' * is_run}gpu-scheduling-behavior headroom")
    return Explanation(reason, cures(draft, pending, edits, *others))
