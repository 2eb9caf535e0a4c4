"""What a task could have of a node and of its role's quota, by the list of nodes."""

import math
from collections.abc import Collection, Iterable, Iterator

from attrs import astuple, evolve

from framework.model.node import Capacity, Node, Quota
from framework.model.offer import UNRESERVED
from framework.model.resources import NOTHING, Resources
from framework.model.task import Task
from framework.scheduling.nodes import slices
from framework.scheduling.offers import matching
from framework.scheduling.placement.draft import Draft
from framework.scheduling.refusals import Refusal
from framework.scheduling.state.queue import Requirements

UNLIMITED = 10**12


def size(wanted: Requirements) -> Resources:
    """With the volumes that its first launch creates."""
    if not wanted.volumes:
        return wanted.resources
    return wanted.resources + Resources(disk=sum(each.size_mib for each in wanted.volumes))


def total_of(tasks: Collection[Task]) -> Resources:
    return sum((task.resources for task in tasks), NOTHING)


def exact_ports(wanted: Requirements) -> set[int]:
    return {port for port in wanted.host_ports if port}


def port_count(wanted: Requirements) -> int:
    return len(exact_ports(wanted)) + wanted.host_ports.count(0)


def has_ports(wanted: Requirements, capacity: Capacity) -> bool:
    if not wanted.host_ports:
        return True
    has_exact = all(port in capacity.ports for port in exact_ports(wanted))
    return has_exact and port_count(wanted) <= len(capacity.ports)


def is_large_enough(wanted: Requirements, capacity: Capacity) -> bool:
    return matching.is_enough(capacity.total, wanted.resources) and has_ports(wanted, capacity)


def free_for(wanted: Requirements, capacity: Capacity) -> Resources:
    """Less what is reserved in a way that the task does not accept."""
    accepted = {UNRESERVED} if wanted.volumes else wanted.accepted_roles
    if UNRESERVED not in accepted:
        own = (each for each in capacity.reserved if each.role in accepted)
        return sum((each.total - each.used for each in own), NOTHING)
    others = (each for each in capacity.reserved if each.role not in accepted)
    return capacity.free - sum((each.total - each.used for each in others), NOTHING)


def would_inherit(wanted: Requirements, capacity: Capacity, task: Task) -> bool:
    """Whether all that `task` holds is sure to be of a kind that the other accepts."""
    in_use = {each.role for each in capacity.reserved if each.used != NOTHING}
    reserved = sum((each.used for each in capacity.reserved), NOTHING)
    held = {task.role} & in_use | ({UNRESERVED} if capacity.used != reserved else set())
    return held <= ({UNRESERVED} if wanted.volumes else wanted.accepted_roles)


def ports_lacking(
    draft: Draft, wanted: Requirements, capacity: Capacity, leaving: Collection[Task] = ()
) -> tuple[set[int], int]:
    """With these tasks gone: the exact ports still taken, and how many more must be free."""
    if not wanted.host_ports:
        return set(), 0
    ours = {port for task in draft.tasks_on(capacity.node.id) for port in task.ports if port}
    taken = {*ours, *capacity.used_ports} - {port for task in leaving for port in task.ports}
    too_few = port_count(wanted) - (len(capacity.ports) - len(taken))
    return exact_ports(wanted) & taken, max(too_few, 0)


def gpus_left(draft: Draft, profile: str, node: Node, leaving: Collection[Task] = ()) -> int:
    """Of one kind, with these tasks gone. Where all are whole cards, Mesos's count is the limit."""
    kinds = slices.kinds(draft.state, node, well=True)
    if kinds is None:
        return 0 if profile else UNLIMITED
    gone = {task.id for task in leaving}
    staying = (task for task in draft.tasks_on(node.id) if task.id not in gone)
    return max(kinds.get(profile, 0) - slices.held(staying, profile), 0)


def _free_after(
    draft: Draft, wanted: Requirements, capacity: Capacity, leaving: Collection[Task]
) -> Resources:
    free = free_for(wanted, capacity) + total_of(leaving)
    left = gpus_left(draft, wanted.gpu_profile, capacity.node, leaving)
    return evolve(free, gpus=left) if left < free.gpus else free


def fits(
    draft: Draft, wanted: Requirements, capacity: Capacity, leaving: Collection[Task] = ()
) -> bool:
    """Whether the node has room for the task, with these tasks gone."""
    free = _free_after(draft, wanted, capacity, leaving)
    is_enough = matching.is_enough(free, size(wanted)) and has_ports(wanted, capacity)
    return is_enough and not any(ports_lacking(draft, wanted, capacity, leaving))


def count(
    draft: Draft, wanted: Requirements, capacity: Capacity, leaving: Collection[Task] = ()
) -> int:
    """How many of a gang's members the node has room for, with these tasks gone."""
    # The list of nodes may predate the launch of those that leave.
    free = _free_after(draft, wanted, capacity, leaving).capped_at(capacity.total)
    most = int(min(_most_in(wanted, free, len(capacity.ports)), wanted.gang_size))
    return most and max(most - ports_lacking(draft, times(wanted, most), capacity, leaving)[1], 0)


def fits_gang(draft: Draft, wanted: Requirements, node_ids: Iterable[str]) -> bool:
    capacities = filter(None, map(draft.capacity, node_ids))
    return sum(count(draft, wanted, each) for each in capacities) >= wanted.gang_size


def most_on(wanted: Requirements, capacity: Capacity) -> float:
    """How many such tasks a node that is large enough could take, if it had no others."""
    return 1 if exact_ports(wanted) else _most_in(wanted, capacity.total, len(capacity.ports))


def _most_in(wanted: Requirements, resources: Resources, ports: int) -> float:
    needs = ((getattr(wanted.resources, n), getattr(resources, n)) for n, *_ in matching.SCALARS)
    pairs = (*needs, (port_count(wanted), ports))
    counts = (round(has * 1000) // each for need, has in pairs if (each := round(need * 1000)))
    return max(min(counts, default=math.inf), 0)


def times(wanted: Requirements, tasks: int) -> Requirements:
    """Those of one task as large as so many."""
    one = wanted.resources
    resources = NOTHING + Resources(*(tasks * each for each in astuple(one)))
    return evolve(wanted, resources=resources, host_ports=wanted.host_ports * tasks, gang_size=1)


def quotas_of(draft: Draft, wanted: Requirements) -> list[Quota]:
    return [each for each in draft.state.nodes.quotas if each.covers(wanted.role)]


def left_of(quota: Quota, used: Resources) -> Resources:
    cpus, mem, disk, gpus = (quota.limits.get(name, UNLIMITED) for name, *_ in matching.SCALARS)
    limit = Resources(cpus, mem, disk, math.floor(gpus))
    return limit - used.capped_at(limit)


def beyond_quota(draft: Draft, wanted: Requirements) -> Refusal | None:
    """Even if nothing else of its role ran."""
    return next(_over(draft, wanted, in_use=False), None)


def over_quota(draft: Draft, wanted: Requirements) -> Refusal | None:
    return next(_over(draft, wanted, in_use=True), None)


def _over(draft: Draft, wanted: Requirements, *, in_use: bool) -> Iterator[Refusal]:
    for quota in quotas_of(draft, wanted):
        used = draft.used_of(quota)
        left = left_of(quota, used if in_use else NOTHING)
        for name, reason, unit in matching.SCALARS:
            if (need := round(getattr(wanted.resources, name), 3)) > getattr(left, name):
                limit, taken = quota.limits[name], getattr(used, name)
                message = (
                    f"needs {matching.amount(need, unit)}, and Mesos's quota limits the role "
                    f"{quota.role} to {limit:.10g}, with {taken:.10g} in use"
                )
                yield Refusal(reason, message, need, getattr(left, name))
