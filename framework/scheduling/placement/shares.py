"""What a team may have of the GPUs, by its quota and by what it holds.

A team *borrows* what it holds above its guarantee. Only preemptible tasks and video workers may
borrow, since they can be evicted. All other tasks are *lasting*.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from attrs import frozen

from framework.model.task import Task
from framework.model.teams import NO_QUOTA, TeamQuota, team_of
from framework.scheduling.placement import idle
from framework.scheduling.placement.draft import Draft
from framework.scheduling.state.node_holds import NodeHold
from framework.scheduling.state.queue import Requirements


@frozen
class Bound:
    """The most GPUs that some tasks may hold together, and how many they do."""

    most: int
    taken: int

    @property
    def left(self) -> int:
        return self.most - self.taken


class Limit(Bound):
    """On all of a team's tasks."""


class Guarantee(Bound):
    """On a team's lasting tasks."""


@frozen
class Unguaranteed(Bound):
    """On the lasting tasks of all teams with no guarantee: what the guarantees leave."""

    out_of_service: int  # GPUs that no guarantee can be met with for now

    @property
    def left(self) -> int:
        return self.most - self.taken - self.out_of_service


def quota_of(draft: Draft, team: str) -> TeamQuota:
    return draft.state.quotas.get(team, NO_QUOTA)


def share(draft: Draft, team: str) -> float:
    """The team with the smallest goes first."""
    return draft.gpus_of(team) / quota_of(draft, team).weight


def fits_guarantee(draft: Draft, wanted: Requirements, promised: int = 0) -> bool:
    """Whether the team would borrow nothing, with this task and `promised` more GPUs."""
    if not (guarantee := quota_of(draft, wanted.team).guarantee):
        return False
    return draft.gpus_of(wanted.team) + promised + wanted.gpus_at_once <= guarantee


def promised_gpus(draft: Draft, team: str) -> int:
    """Those that are being cleared for the team's tasks."""
    return _gpus(hold for _, hold in draft.clearing(team))


def goes_before(draft: Draft, wanted: Requirements, hold: NodeHold) -> bool:
    """Whether the task would have had its turn before the one for which the node is held."""
    other = hold.requirements
    if wanted.team != other.team and fits_guarantee(draft, wanted) != hold.guaranteed:
        return not hold.guaranteed
    is_firm = hold.evicts or (hold.firm_at is not None and draft.now >= hold.firm_at)
    if wanted.priority != other.priority or is_firm or wanted.team in ("", other.team):
        return wanted.priority > other.priority
    # The holder's share is that of the round's start, so that no launch lets more tasks in.
    theirs = draft.state.team_gpus.held[other.team] / quota_of(draft, other.team).weight
    after = draft.gpus_of(wanted.team) + wanted.gpus_at_once
    return after / quota_of(draft, wanted.team).weight <= theirs


def bounds(
    draft: Draft, wanted: Requirements, owner: str | None = None, node_id: str | None = None
) -> Iterator[Bound]:
    """GPUs that are being cleared for the team are taken, but for `owner`'s or that node's."""
    if not (wanted.team and draft.state.quotas):
        return
    team, quota, clearing = wanted.team, quota_of(draft, wanted.team), draft.clearing(wanted.team)
    own = {owner, *(h.owner for id, h in clearing if id == node_id and h.is_for_a_gang)}
    promised = [hold for id, hold in clearing if hold.owner not in own and id != node_id]
    if quota.limit is not None:
        yield Limit(quota.limit, draft.gpus_of(team) + _gpus(promised))
    if wanted.may_borrow:
        return
    lasting = _gpus(each for each in promised if not each.requirements.may_borrow)
    if quota.guarantee is not None:
        yield Guarantee(quota.guarantee, draft.lasting_gpus_of(team) + lasting)
    elif bound := _unguaranteed(draft, lasting):
        yield bound


def in_the_way(draft: Draft, wanted: Requirements, owner: str | None = None) -> list[Bound]:
    return [each for each in bounds(draft, wanted, owner) if wanted.gpus_at_once > each.left]


def _gpus(claims: Iterable[NodeHold]) -> int:
    """A gang has a claim on each of its nodes, and counts once."""
    once = {each.owner if each.is_for_a_gang else n: each for n, each in enumerate(claims)}
    return sum(each.requirements.gpus_at_once for each in once.values())


def _unguaranteed(draft: Draft, promised: int) -> Bound | None:
    """Without it, a team with no quota could keep for ever what another is guaranteed."""
    guaranteed = taken_of_that = 0
    for team, quota in draft.state.quotas.items():
        if quota.guarantee:
            guaranteed += quota.guarantee
            taken_of_that += min(draft.lasting_gpus_of(team), quota.guarantee)
    if not (guaranteed and draft.state.nodes.is_listed):
        return None
    taken = draft.lasting_gpus() - taken_of_that + promised
    return Unguaranteed(max(draft.state.nodes.gpus - guaranteed, 0), taken, _out_of_service(draft))


def _out_of_service(draft: Draft) -> int:
    """Less those that are counted as taken."""
    state, gpus = draft.state, 0
    for node_id in state.nodes.out_of_service:
        lasting = (t for t in state.tasks.on(node_id) if not state.app_of(t).may_borrow)
        taken = (t for t in lasting if not quota_of(draft, team_of(t.owner)).guarantee)
        gpus += state.nodes.capacities[node_id].total.gpus - sum(t.resources.gpus for t in taken)
    return gpus


def describe(bound: Bound, wanted: Requirements) -> str:
    team = wanted.team
    if isinstance(bound, Unguaranteed) and not bound.most:
        return f"the team {team} has no guarantee, and every GPU is guaranteed to another team"
    if isinstance(bound, Unguaranteed):
        said = (
            f"{team} has no guarantee, and such teams hold {bound.taken} of the {bound.most} GPUs "
            "that are guaranteed to no team"
        ) + f", while {bound.out_of_service} are out of service" * (bound.out_of_service > 0)
    else:
        which = "limit" if isinstance(bound, Limit) else "guarantee"
        said = f"{team} holds {bound.taken} of its {bound.most} GPUs (its {which})"
    return said + f", and it needs {wanted.gpus_at_once}" * (bound.left > 0 or not bound.taken)


def spares_guarantees(
    draft: Draft, team: str, victims: Collection[Task], elsewhere: Collection[Task] = ()
) -> bool:
    """Whether each of these tasks of one node, if it is another team's, goes while that borrows.

    A gang goes as one large task would. `elsewhere` are to go too, from other nodes.
    """
    lost: dict[str, list[Task]] = {}
    for task in draft.with_their_gangs(victims):
        is_at_work = task.killed_at is None and not idle.is_reclaimable(draft.state, task)
        if task.resources.gpus and is_at_work:
            lost.setdefault(team_of(task.owner), []).append(task)
    for other, tasks in lost.items():
        if other == team or not (guarantee := quota_of(draft, other).guarantee):
            continue
        node_id = next(iter(victims)).node.id
        going = [*tasks, *(task for id, task in draft.doomed(other) if id != node_id)]
        going += (t for t in draft.with_their_gangs(elsewhere) if team_of(t.owner) == other)
        gone = sum({task.id: task.resources.gpus for task in going}.values())
        staying = draft.gpus_of(other) - draft.state.team_gpus.ending[other] - gone
        if staying + _largest(tasks) <= guarantee:
            return False
    return True


def _largest(tasks: Iterable[Task]) -> int:
    """The GPUs of the largest task or gang."""
    sizes: Counter[str] = Counter()
    for task in tasks:
        sizes[task.id if task.rank is None else task.owner] += task.resources.gpus
    return max(sizes.values())
