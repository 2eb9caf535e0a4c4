"""What the scheduler knows of every node: the cluster's last list, and its own doings since."""

from collections.abc import Iterable, Mapping, Sequence, Set

from attrs import evolve

from framework.model.findings import FailedStart, Findings
from framework.model.node import Capacity, Node, NodeState, Quota
from framework.model.resources import NOTHING, Resources

DEPARTED_SHOWN_FOR = 86400.0  # seconds


def with_task(capacity: Capacity, resources: Resources, *, exclusive: bool) -> Capacity:
    """The master's list may have counted the task already, so its figure is capped.

    In an exclusive cluster an excess is a task whose end is yet to be heard of, and is taken off
    then.
    """
    used = capacity.used + resources
    return capacity.using(used if exclusive else used.capped_at(capacity.total))


def share_of(quota: Quota, by_role: Mapping[str, Resources]) -> Resources:
    return sum((used for role, used in by_role.items() if quota.covers(role)), NOTHING)


class Nodes:
    """All by node id."""

    def __init__(self) -> None:
        self._capacities: dict[str, Capacity] = {}
        self._findings: dict[str, Findings] = {}
        self.is_listed = False  # a master may refuse to list its agents
        self.capacities: Mapping[str, Capacity] = self._capacities
        self.gpus = 0  # of all that are listed
        self.out_of_service: Sequence[str] = ()  # those with GPUs that take no task
        self.closing: Set[str] = frozenset()  # about to go down
        self._drained: Set[str] = frozenset()  # hostnames and ids
        self.findings: Mapping[str, Findings] = self._findings
        self.failed_starts: Sequence[FailedStart] = ()
        self.departed: Mapping[str, tuple[Capacity, float]] = {}  # no longer listed, and since when
        self.quotas: Sequence[Quota] = ()  # each with what other frameworks use of it

    def replace(self, capacities: Iterable[Capacity], now: float) -> None:
        before, self.is_listed = self._capacities, True
        self.capacities = self._capacities = {each.node.id: each for each in capacities}
        self.gpus = sum(each.total.gpus for each in self._capacities.values())
        self._find_those_out_of_service()
        departed = dict(self.departed)
        for id in before.keys() - self.capacities.keys():
            departed[id] = Capacity(before[id].node, before[id].total, state=NodeState.DOWN), now
        # An agent that has lost its work folder comes back under a new id.
        arrived = {self.capacities[id].node.hostname for id in self.capacities.keys() - before}
        self.departed = {
            id: (capacity, since)
            for id, (capacity, since) in departed.items()
            if capacity.node.hostname not in arrived and now < since + DEPARTED_SHOWN_FOR
        }

    def state_of(self, capacity: Capacity) -> NodeState:
        if capacity.offers and self.drained_as(capacity.node):
            return NodeState.DRAINING
        is_closing = capacity.offers and capacity.node.id in self.closing
        return NodeState.MAINTENANCE if is_closing else capacity.state

    def limit(self, quotas: Iterable[Quota], ours: Mapping[str, Resources]) -> None:
        """Our own tasks, by role, are known sooner and better than the list tells."""
        self.quotas = tuple(
            evolve(each, used=each.used - share_of(each, ours).capped_at(each.used))
            for each in quotas
        )

    def allocate(self, node_id: str, resources: Resources, *, exclusive: bool) -> None:
        if capacity := self._capacities.get(node_id):
            self._capacities[node_id] = with_task(capacity, resources, exclusive=exclusive)

    def free(self, node_id: str, resources: Resources) -> None:
        if capacity := self._capacities.get(node_id):
            used = capacity.used
            self._capacities[node_id] = capacity.using(used - resources.capped_at(used))

    def close(self, node_ids: Set[str]) -> None:
        """These and no others."""
        self.closing = node_ids
        self._find_those_out_of_service()

    def drain(self, names: Set[str]) -> None:
        """These and no others."""
        self._drained = names
        self._find_those_out_of_service()

    def _find_those_out_of_service(self) -> None:
        with_gpus = (each for each in self._capacities.values() if each.total.gpus)
        self.out_of_service = [e.node.id for e in with_gpus if self.state_of(e) != NodeState.READY]

    def drained_as(self, node: Node) -> str | None:
        """The name under which an admin has drained it."""
        if node.hostname in self._drained:
            return node.hostname
        return node.id if node.id in self._drained else None

    def called(self, node: Node) -> str:
        """By its id if it is drained alone, since the other nodes of its host are not."""
        return self.drained_as(node) or node.hostname

    def is_closed(self, node: Node) -> bool:
        return node.id in self.closing or self.drained_as(node) is not None

    def learn(self, node_id: str, findings: Findings) -> None:
        self._findings[node_id] = findings

    def note_failed_start(self, new: FailedStart, now: float) -> None:
        self.failed_starts = (new, *(each for each in self.failed_starts if now < each.until))
