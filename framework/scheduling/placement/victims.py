"""Whom a GPU task would have to evict from a node, so that it is sure to start there."""

from collections.abc import Sequence

from framework.model.node import Capacity, Quota
from framework.model.resources import NOTHING, Resources
from framework.model.task import Task
from framework.model.teams import team_of
from framework.scheduling.nodes import slices
from framework.scheduling.offers import matching
from framework.scheduling.placement import idle, room, shares
from framework.scheduling.placement.chain import Chain
from framework.scheduling.placement.draft import Draft
from framework.scheduling.state.offer_book import FreeResources
from framework.scheduling.state.queue import PendingTasks, Requirements
from framework.scheduling.workloads.kinds import in_force, workload_of

Cost = tuple[int, int, int, float, float, float]


def may_evict(draft: Draft, pending: PendingTasks, task: Task) -> bool:
    """No team loses a GPU at work to another unless it is above its guarantee."""
    release, wanted = draft.release_of(task), pending.requirements
    if not task.counts or idle.was_reclaimed(draft.state, pending):
        return False
    if idle.is_reclaimable(draft.state, task):
        return True
    if not release.app.preemptible:
        return False
    is_weaker = wanted.may_evict(task.resources, draft.state.priority_of(release))
    return is_weaker and shares.spares_guarantees(draft, wanted.team, [task])


def cost(draft: Draft, tasks: Sequence[Task]) -> Cost:
    """The fewest GPUs at work, GPUs and tasks, then those of the team with the largest share."""
    if any(task.rank is not None for task in tasks):  # a gang that goes anyway costs no more
        teams = {team_of(task.owner) for task in tasks}
        going = {t.id for team in teams for _, t in draft.doomed(team) if t.rank is not None}
        tasks = [task for task in draft.with_their_gangs(tasks) if task.id not in going]
    freed = room.total_of(tasks)
    share = min((shares.share(draft, team_of(task.owner)) for task in tasks), default=0)
    at_work = sum(t.resources.gpus for t in tasks if not idle.is_reclaimable(draft.state, t))
    return at_work, freed.gpus, len(tasks), -share, freed.cpus, freed.mem


def choose(draft: Draft, pending: PendingTasks, chain: Chain, capacity: Capacity) -> list[Task]:
    """Empty if nobody must go, or if it would not help."""
    tasks = (t for t in draft.preemptible_on(capacity.node.id) if t.owner != pending.owner)
    if not (others := [task for task in tasks if may_evict(draft, pending, task)]):
        return []
    return _cheapest(draft, pending, chain, capacity, others, []) or []


def choose_borrowers(
    draft: Draft, pending: PendingTasks, chain: Chain, capacity: Capacity, going: Sequence[Task]
) -> list[Task] | None:
    """For a task that fits into its team's guarantee. None if it would not help.

    They are borrowers of other teams, and preemptible tasks with no GPU. `going` leave anyway.
    """

    def gives_way(task: Task) -> bool:
        app = draft.release_of(task).app
        if not task.resources.gpus:
            return app.preemptible
        if idle.is_reclaimable(draft.state, task):
            return task.owner != pending.owner
        return app.may_borrow and team_of(task.owner) != pending.requirements.team

    tasks = (t for t in draft.preemptible_on(capacity.node.id) if t.counts and t not in going)
    return _cheapest(draft, pending, chain, capacity, list(filter(gives_way, tasks)), going)


def _cheapest(
    draft: Draft,
    pending: PendingTasks,
    chain: Chain,
    capacity: Capacity,
    candidates: Sequence[Task],
    going: Sequence[Task],
) -> list[Task] | None:
    """Several small tasks may hold fewer GPUs than one large one, so each size is tried."""
    wanted, found = pending.requirements, []
    ending = (t for t in draft.preemptible_on(capacity.node.id) if not t.counts and t not in going)
    leaving = [task for task in (*going, *ending) if room.would_inherit(wanted, capacity, task)]
    candidates = [task for task in candidates if room.would_inherit(wanted, capacity, task)]
    for size in sorted({task.resources.gpus for task in candidates} - {0}) or [0]:
        pool = [task for task in candidates if task.resources.gpus <= size]
        chosen = _enough(draft, wanted, capacity, _spare(draft, wanted, pool, going), leaving)
        if would_start(draft, pending, chain, capacity, [*going, *chosen]):
            found.append(chosen)
    return min(found, key=lambda chosen: cost(draft, chosen), default=None)


def _spare(
    draft: Draft, wanted: Requirements, tasks: Sequence[Task], going: Sequence[Task]
) -> list[Task]:
    """Those that can all go together, with their teams' guarantees kept."""
    if shares.spares_guarantees(draft, wanted.team, [*going, *tasks]):
        return list(tasks)
    spare: list[Task] = []
    for task in sorted(tasks, key=lambda t: (-t.resources.gpus, -t.staged_at, t.id)):
        if shares.spares_guarantees(draft, wanted.team, [*going, *spare, task]):
            spare.append(task)
    return spare


def _enough(
    draft: Draft,
    wanted: Requirements,
    capacity: Capacity,
    others: Sequence[Task],
    leaving: Sequence[Task],
) -> list[Task]:
    chosen = [task for task in others if room.exact_ports(wanted).intersection(task.ports)]
    # The smallest, those of the team with the largest share, and the youngest settle ties.
    others = sorted(others, key=lambda t: (cost(draft, [t])[:5], -t.staged_at, t.id))

    def rest() -> list[Task]:
        return [task for task in others if task not in chosen]

    of_its_kind = room.gpus_left(draft, wanted.gpu_profile, capacity.node, [*leaving, *chosen])
    if of_its_kind < wanted.resources.gpus:
        alike = [task for task in rest() if slices.held([task], wanted.gpu_profile)]
        chosen += fewest(Resources(gpus=wanted.resources.gpus), Resources(gpus=of_its_kind), alike)
    for quota in room.quotas_of(draft, wanted):
        left = _left_of(draft, quota, capacity, [*leaving, *chosen])
        chosen += fewest(wanted.resources, left, [t for t in rest() if quota.covers(t.role)])
    for bound in shares.bounds(draft, wanted, node_id=capacity.node.id):
        gpus = _left_after(draft, wanted, bound, [*leaving, *chosen])
        counted = [task for task in rest() if _counts_against(draft, wanted, bound, task)]
        chosen += fewest(Resources(gpus=wanted.resources.gpus), Resources(gpus=gpus), counted)
    free = room.free_for(wanted, capacity) + room.total_of([*leaving, *chosen])
    chosen += fewest(room.size(wanted), free, rest())
    for task in (each for each in rest() if any(each.ports)):
        if not room.ports_lacking(draft, wanted, capacity, [*leaving, *chosen])[1]:
            break
        chosen.append(task)
    return chosen


def _left_after(
    draft: Draft, wanted: Requirements, bound: shares.Bound, gone: Sequence[Task]
) -> int:
    counted = (task for task in gone if _counts_against(draft, wanted, bound, task))
    return bound.left + sum(task.resources.gpus for task in counted)


def _counts_against(draft: Draft, wanted: Requirements, bound: shares.Bound, task: Task) -> bool:
    """Tasks that may borrow count only against their team's limit."""
    team = team_of(task.owner)
    if isinstance(bound, shares.Limit):
        return team == wanted.team
    if draft.release_of(task).app.may_borrow:
        return False
    if isinstance(bound, shares.Unguaranteed):
        return not shares.quota_of(draft, team).guarantee
    return team == wanted.team


def would_start(
    draft: Draft, pending: PendingTasks, chain: Chain, capacity: Capacity, victims: Sequence[Task]
) -> bool:
    """Whether the task passes every filter on the node, and fits, once the victims have gone."""
    wanted, node = pending.requirements, capacity.node
    ending = (task for task in draft.preemptible_on(node.id) if not task.counts)
    gone = [*victims, *(task for task in ending if task not in victims)]
    if not (room.fits(draft, wanted, capacity, gone) and chain.could_use(capacity)):
        return False
    if not shares.spares_guarantees(draft, wanted.team, victims) or any(
        _left_after(draft, wanted, bound, gone) < wanted.resources.gpus
        for bound in shares.bounds(draft, wanted, node_id=node.id)
    ):
        return False
    quotas = (_left_of(draft, each, capacity, gone) for each in room.quotas_of(draft, wanted))
    free = FreeResources.on(capacity.using(capacity.used - room.total_of(gone)))
    is_refused = chain.would_refuse(node, free)
    return not is_refused and all(matching.is_enough(left, wanted.resources) for left in quotas)


def _left_of(draft: Draft, quota: Quota, capacity: Capacity, gone: Sequence[Task]) -> Resources:
    """The tasks for which other nodes are being cleared will need their share."""
    clearing = (h for id, h in draft.holds().items() if h.evicts and id != capacity.node.id)
    promised = (h.requirements.resources for h in clearing if quota.covers(h.requirements.role))
    freed = room.total_of([task for task in gone if quota.covers(task.role)])
    return room.left_of(quota, sum(promised, draft.used_of(quota)) - freed)


def awaiting_replacement(draft: Draft, victims: Sequence[Task]) -> list[Task]:
    """Those whose apps would fall below their minimum health. An idle one has waived that."""
    waiting = []
    at_work = [task for task in victims if not idle.is_reclaimable(draft.state, task)]
    for owner, own in by_owner(at_work).items():
        release = in_force(draft.state, owner)
        workload = workload_of(draft.state, release) if release else None
        if workload and workload.needs_replacement(own, draft.tasks_of(owner)):
            waiting += own
    return waiting


def by_owner(tasks: Sequence[Task]) -> dict[str, list[Task]]:
    grouped: dict[str, list[Task]] = {}
    for task in tasks:
        grouped.setdefault(task.owner, []).append(task)
    return grouped


def fewest(wanted: Resources, free: Resources, tasks: Sequence[Task]) -> list[Task]:
    """Tasks whose going makes room, none of which could stay. Empty if none must, or none help."""

    def lack(freed: Resources) -> float:
        short = matching.shortages(wanted, free + freed)
        return sum(1 - (each.offered or 0) / (each.wanted or 1) for each in short)

    if lack(room.total_of(tasks)):
        return []
    left = list(tasks)  # the earlier settle ties
    chosen: list[Task] = []
    freed = NOTHING
    while lack(freed):
        chosen.append(min(left, key=lambda task: lack(freed + task.resources)))
        left.remove(chosen[-1])
        freed += chosen[-1].resources
    for task in chosen.copy():
        if not lack(freed - task.resources):
            chosen.remove(task)
            freed -= task.resources
    return chosen
