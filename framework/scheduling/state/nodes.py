"""What the scheduler knows of every node: the cluster's last list, and its own doings since."""

from collections.abc import Iterable, Mapping, Sequence, Set

from framework.model.findings import FailedStart, Findings
from framework.model.node import Capacity
from framework.model.resources import Resources


def with_task(capacity: Capacity, resources: Resources, *, exclusive: bool) -> Capacity:
    """The master's list may have counted the task already, so its figure is capped.

    In an exclusive cluster an excess is a task whose end is yet to be heard of, and is taken off
    then.
    """
    used = capacity.used + resources
    return capacity.using(used if exclusive else used.capped_at(capacity.total))


class Nodes:
    """All by node id."""

    def __init__(self) -> None:
        self._capacities: dict[str, Capacity] = {}
        self._findings: dict[str, Findings] = {}
        self.is_listed = False  # a master may refuse to list its agents
        self.capacities: Mapping[str, Capacity] = self._capacities
        self.closing: Set[str] = frozenset()  # about to go down
        self.findings: Mapping[str, Findings] = self._findings
        self.failed_starts: Sequence[FailedStart] = ()

    def replace(self, capacities: Iterable[Capacity]) -> None:
        self.is_listed = True
        self.capacities = self._capacities = {each.node.id: each for each in capacities}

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

    def learn(self, node_id: str, findings: Findings) -> None:
        self._findings[node_id] = findings

    def note_failed_start(self, new: FailedStart, now: float) -> None:
        self.failed_starts = (new, *(each for each in self.failed_starts if now < each.until))
