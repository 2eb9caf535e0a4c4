"""Every rule on where a task may go. `FILTERS`, at the end, is the one list of them.

Placing, the record of refused offers, `why`, dry runs, node holds and eviction all ask this chain,
and the queue's equivalence classes are made of it. chain.py says what a filter is.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Self

from attrs import field, frozen

from framework.model.app_parts.constraint import Constraint
from framework.model.behavior import Behavior
from framework.model.deployment import Release
from framework.model.node import Node
from framework.model.resources import NOTHING, Resources
from framework.model.work import is_run
from framework.scheduling.nodes import gpu_binding, slices
from framework.scheduling.nodes.constraints import Spread, may_leave_region
from framework.scheduling.nodes.gpu_binding import GpuNeed
from framework.scheduling.nodes.traits import Traits
from framework.scheduling.placement import backfill, gang_quota, idle, room, shares
from framework.scheduling.placement.chain import Chain, Filter, NodeFilter, OwnerFilter, UsageFilter
from framework.scheduling.placement.draft import Draft
from framework.scheduling.refusals import Reason, Refusal
from framework.scheduling.state.node_holds import NodeHold
from framework.scheduling.state.offer_book import FreeResources
from framework.scheduling.state.queue import PendingTasks, Requirements
from framework.scheduling.tasks import time_limits


@frozen
class Volumes(OwnerFilter):
    """Once each instance has its volumes, the only place for a task is where they lie."""

    owner: str
    instances: int = field(eq=False)  # scaling must not cost the owner its place in the queue

    @classmethod
    def of(cls, release: Release, requirements: Requirements) -> Self | None:
        return cls(release.owner, release.app.instances) if requirements.volumes else None

    def refusal(self, draft: Draft) -> Refusal | None:
        if len(draft.reservations_of(self.owner)) < self.instances:
            return None
        hosts = ", ".join(sorted({r.node.hostname for r in draft.idle_reservations(self.owner)}))
        return Refusal(Reason.RESERVATION, f"waits for its volumes on {hosts}")


@frozen
class RoleQuota(OwnerFilter):
    """Mesos would make no offer. So no node is held for the task, and a dry run knows it too."""

    requirements: Requirements

    may_ease = evicting_helps = True

    @classmethod
    def of(cls, release: Release, requirements: Requirements) -> Self:
        return cls(requirements)

    def refusal(self, draft: Draft) -> Refusal | None:
        return room.over_quota(draft, self.requirements) if draft.state.nodes.quotas else None

    def bars(self, draft: Draft) -> bool:
        return room.beyond_quota(draft, self.requirements) is not None


@frozen
class TeamBounds(OwnerFilter):
    """The team stays within its limit, and borrows only with tasks that can be evicted."""

    requirements: Requirements
    owner: str = field(eq=False)  # it matters only to those that `NotHeld` singles out

    may_ease = evicting_helps = True

    @classmethod
    def of(cls, release: Release, requirements: Requirements) -> Self | None:
        return cls(requirements, release.owner) if requirements.team else None

    def refusal(self, draft: Draft) -> Refusal | None:
        wanted = self.requirements
        for bound in shares.in_the_way(draft, wanted, self.owner):
            message = shares.describe(bound, wanted)
            return Refusal(Reason.ROLE, message, wanted.gpus_at_once, max(bound.left, 0))
        return None

    def bars(self, draft: Draft) -> bool:
        wanted = self.requirements
        return any(wanted.gpus_at_once > each.most for each in shares.bounds(draft, wanted))


@frozen
class BehindGang(OwnerFilter):
    """A run leaves room in its team's quota for a gang that is ahead of it. A service need not."""

    requirements: Requirements
    owner: str = field(eq=False)  # if one is refused, so are those behind it in its class

    may_ease = True
    cure = "it starts after that gang"

    @classmethod
    def of(cls, release: Release, requirements: Requirements) -> Self | None:
        is_bound = requirements.team and is_run(release.owner)
        return cls(requirements, release.owner) if is_bound else None

    def refusal(self, draft: Draft) -> Refusal | None:
        for gang in gang_quota.left_short(draft, self.requirements, self.owner):
            wanted = gang.requirements
            if gang_quota.starts_in_time(draft, wanted, chain_for(draft, gang)):
                kept = f"{wanted.gpus_at_once} GPUs of {wanted.team}'s quota"
                return Refusal(Reason.ROLE, f"{kept} are kept for {gang.owner}")
        return None


@frozen
class HomeRegion(NodeFilter):
    @classmethod
    def of(cls, release: Release, requirements: Requirements) -> Self | None:
        return None if may_leave_region(release.app.constraints) else cls()

    def refusal(self, draft: Draft, node: Node) -> Refusal | None:
        connection = draft.state.connection
        if not node.region or node.region == (connection and connection.region):
            return None
        message = f"the node is in the region {node.region}, and no constraint asks for one"
        return Refusal(Reason.CONSTRAINT, message)


@frozen
class WantedTraits(NodeFilter):
    traits: Traits

    @classmethod
    def of(cls, release: Release, requirements: Requirements) -> Self | None:
        traits = Traits.of(release.app, with_gpus=requirements.resources.gpus > 0)
        return None if traits == Traits() else cls(traits)

    def refusal(self, draft: Draft, node: Node) -> Refusal | None:
        unmet = self.traits.unmet(node)
        return Refusal(Reason.CONSTRAINT, unmet) if unmet else None

    def rules_out(self, node: Node) -> bool:
        return self.traits.unmet(node) is not None


@frozen
class Constraints(NodeFilter):
    owner: str
    configured: int
    constraints: tuple[Constraint, ...]

    never = "no node that is large enough may take one more ({message})"

    @classmethod
    def of(cls, release: Release, requirements: Requirements) -> Self | None:
        wanted = release.app.constraints
        return cls(release.owner, release.configured, wanted) if wanted else None

    def refusal(self, draft: Draft, node: Node) -> Refusal | None:
        unmet = draft.spread(self.owner, self.configured, self.constraints).unmet(node)
        return Refusal(Reason.CONSTRAINT, unmet) if unmet else None

    def rules_out(self, node: Node) -> bool:
        return self._with_no_tasks.unmet(node) is not None

    def bars(self, draft: Draft, node: Node) -> bool:
        return self.rules_out(node)  # a node with enough of the owner's tasks is only busy

    @cached_property
    def _with_no_tasks(self) -> Spread:
        return Spread(self.constraints)


@frozen
class Maintenance(NodeFilter):
    never = None
    binds_volumes = True

    @classmethod
    def of(cls, release: Release, requirements: Requirements) -> Self:
        return cls()

    def refusal(self, draft: Draft, node: Node) -> Refusal | None:
        if draft.state.nodes.drained_as(node):
            return Refusal(Reason.MAINTENANCE, "the node is draining")
        if node.id in draft.state.nodes.closing:
            return Refusal(Reason.MAINTENANCE, "the node is about to go down for maintenance")
        return None


@frozen
class GpuKind(NodeFilter):
    """A MIG slice is only for a task that names its profile, and nothing else will do for that."""

    profile: str
    count: int

    never = "no node has its kind of GPU. On {host}, it {message}"

    @classmethod
    def of(cls, release: Release, requirements: Requirements) -> Self | None:
        count = requirements.resources.gpus
        return cls(requirements.gpu_profile, count) if count else None

    def refusal(self, draft: Draft, node: Node) -> Refusal | None:
        kinds = slices.kinds(draft.state, node)
        if kinds.get(self.profile, 0) >= self.count if kinds else not self.profile:
            return None
        has = ", ".join(slices.named(*each) for each in sorted((kinds or {}).items()) if each[1])
        needs = slices.named(self.profile, self.count)
        return Refusal(Reason.GPUS, f"needs {needs}; the node has {has or 'no MIG slices'}")


@frozen
class UsableGpus(NodeFilter):
    """The node could give the task its cards, with all of them free."""

    need: GpuNeed

    never = "no node has GPUs that it can use. On {host}, it {message}"
    cure = "run `framework doctor` there"

    @classmethod
    def of(cls, release: Release, requirements: Requirements) -> Self | None:
        count = requirements.resources.gpus
        return cls(GpuNeed.of(release.app, count)) if count else None

    def refusal(self, draft: Draft, node: Node) -> Refusal | None:
        capacity = draft.capacity(node.id)
        gpus = capacity.total.gpus if capacity else 0
        return gpu_binding.refusal(draft.state, self.need, node.id, gpus)


@frozen
class NotHeld(UsageFilter):
    """The node is not held for another's GPU task, or this one will be gone in time."""

    requirements: Requirements
    longest_stay: float | None
    owner: str = field(eq=False)

    foresees = False

    @classmethod
    def of(cls, release: Release, requirements: Requirements) -> Self:
        stay = time_limits.longest_stay(release.app) if is_run(release.owner) else None
        return cls(requirements, stay, release.owner)

    @classmethod
    def singles_out(cls, draft: Draft) -> Iterable[str]:
        return (each.owner for hold in draft.state.holds.by_node.values() for each in hold.claims)

    def refusal(self, draft: Draft, node: Node, free: FreeResources) -> Refusal | None:
        hold = draft.hold_on(node.id)
        if hold is None or any(each.owner == self.owner for each in hold.claims):
            return None
        if not hold.reclaims and self._is_admitted(draft, hold):
            return None
        if draft.gives_way(node.id) and not self.requirements.preemptible:
            return None
        if backfill.fits_beside(draft, hold, node.id, self.requirements):
            return None
        if self.longest_stay and self.longest_stay <= backfill.window(draft, hold, node.id):
            return None
        return Refusal(Reason.SCARCE, f"the node is kept for {hold.owner}, which waits for it")

    def _is_admitted(self, draft: Draft, hold: NodeHold) -> bool:
        wanted, holder, own = self.requirements, hold.requirements, draft.waiting(self.owner)
        if hold.evicts and own and has_lost_right_to_evict(draft, own):
            return False  # or the holder would evict on its behalf
        is_weaker = holder.resources.gpus and holder.may_evict(wanted.resources, wanted.priority)
        is_safe = wanted.team != holder.team and shares.fits_guarantee(draft, wanted)
        if wanted.preemptible and is_weaker and not is_safe:
            return not hold.evicts
        return shares.goes_before(draft, wanted, hold)


@frozen
class NotJustEvicted(UsageFilter):
    owner: str = field(eq=False)

    @classmethod
    def of(cls, release: Release, requirements: Requirements) -> Self:
        return cls(release.owner)

    @classmethod
    def singles_out(cls, draft: Draft) -> Iterable[str]:
        return draft.pauses

    def refusal(self, draft: Draft, node: Node, free: FreeResources) -> Refusal | None:
        pause = draft.pauses[self.owner].get(node.id) if self.owner in draft.pauses else None
        if pause and draft.now < pause.until:
            return Refusal(Reason.SCARCE, "it was evicted from the node a moment ago")
        return None


@frozen
class UsableFreeGpus(UsageFilter):
    """The GPUs that Mesos counts as free there just now will do."""

    need: GpuNeed

    cure = UsableGpus.cure

    @classmethod
    def of(cls, release: Release, requirements: Requirements) -> Self | None:
        count = requirements.resources.gpus
        return cls(GpuNeed.of(release.app, count)) if count else None

    def refusal(self, draft: Draft, node: Node, free: FreeResources) -> Refusal | None:
        return gpu_binding.refusal(draft.state, self.need, node.id, free.gpus)


@frozen
class FreeGpuKind(UsageFilter):
    """An offer does not say which of a node's GPUs are the free ones."""

    profile: str
    count: int

    foresees = False  # `room.fits` does that, as it is told who leaves

    @classmethod
    def of(cls, release: Release, requirements: Requirements) -> Self | None:
        count = requirements.resources.gpus
        return cls(requirements.gpu_profile, count) if count else None

    def refusal(self, draft: Draft, node: Node, free: FreeResources) -> Refusal | None:
        if (left := room.gpus_left(draft, self.profile, node)) >= self.count:
            return None
        message = f"needs {slices.named(self.profile, self.count)}, with {left} free"
        return Refusal(Reason.GPUS, message, self.count, left)


@frozen
class Scarcity(UsageFilter):
    """GPU nodes are kept for GPU work."""

    behavior: Behavior
    resources: Resources

    @classmethod
    def of(cls, release: Release, requirements: Requirements) -> Self | None:
        is_exempt = requirements.behavior is Behavior.UNRESTRICTED
        return None if is_exempt else cls(requirements.behavior, requirements.resources)

    def reserve(self, draft: Draft) -> Resources | None:
        """What the task must leave for each free GPU. None if no amount is enough.

        It is NOTHING while none is set or learned. Each GPU then keeps its share of its node.
        """
        if self.behavior is Behavior.RESTRICTED:
            return None
        return draft.settings.reserve or draft.gpu_demand.reserve or NOTHING

    def refusal(self, draft: Draft, node: Node, free: FreeResources) -> Refusal | None:
        if free.gpus <= 0:
            return None
        reserve = self.reserve(draft)
        if reserve is None:
            message = f"needs no GPU, and the node is kept for work on its {free.gpus} free"
            return Refusal(Reason.SCARCE, message, 0, free.gpus)
        if reserve is NOTHING:
            capacity = draft.capacity(node.id)
            whole = capacity.total if capacity and capacity.total.gpus else free
            reserve = Resources(whole.cpus / whole.gpus, whole.mem / whole.gpus)
        for wanted, left, kept, unit in (
            (self.resources.cpus, free.cpus, reserve.cpus, "cpus"),
            (self.resources.mem, free.mem, reserve.mem, "MiB"),
        ):
            if wanted > (spare := max(round(left - kept * free.gpus, 3), 0)):
                message = (
                    f"needs {wanted:.10g} {unit}, and {spare:.10g} can be spared after "
                    f"{kept:.6g} for each free GPU"
                )
                return Refusal(Reason.SCARCE, message, wanted, spare)
        return None


FILTERS: tuple[type[Filter], ...] = (
    Volumes,
    RoleQuota,
    TeamBounds,
    BehindGang,
    HomeRegion,
    WantedTraits,
    Constraints,
    Maintenance,
    GpuKind,
    UsableGpus,
    NotHeld,
    NotJustEvicted,
    UsableFreeGpus,
    FreeGpuKind,
    Scarcity,
)


def filters_for(release: Release, requirements: Requirements) -> tuple[Filter, ...]:
    return tuple(made for kind in FILTERS if (made := kind.of(release, requirements)))


def chain_for(draft: Draft, pending: PendingTasks) -> Chain:
    return Chain(draft, pending.requirements, filters_for(pending.release, pending.requirements))


def has_lost_right_to_evict(draft: Draft, pending: PendingTasks) -> bool:
    """For a while, as its tasks have crashed or idled."""
    is_paused = draft.now < draft.state.holds.evictors.paused_until(pending.release)
    return is_paused or idle.was_reclaimed(draft.state, pending)


def singled_out(draft: Draft) -> set[str]:
    return {owner for kind in FILTERS for owner in kind.singles_out(draft)}
