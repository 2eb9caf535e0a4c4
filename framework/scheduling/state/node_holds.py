"""The nodes that are kept for waiting GPU tasks."""

from collections.abc import Mapping, Set

from attrs import frozen

from framework.scheduling.state.queue import Requirements


@frozen
class NodeHold:
    owner: str
    pending_id: int
    requirements: Requirements
    evicts: bool
    overdue: bool = False  # its eviction has long been blocked

    def admits(self, other: Requirements) -> bool:
        if other.preemptible and self.requirements.may_evict(other.resources, other.priority):
            return not self.evicts
        return other.priority > self.requirements.priority


class NodeHolds:
    def __init__(self) -> None:
        self._by_node: dict[str, NodeHold] = {}
        self._node_ids: dict[int, dict[str, None]] = {}
        self._vacated: set[str] = set()
        self.by_node: Mapping[str, NodeHold] = self._by_node
        self.vacated: Set[str] = self._vacated  # where a GPU task has ended since the last round

    def held_for(self, pending_id: int) -> tuple[str, ...]:
        return tuple(self._node_ids.get(pending_id, ()))

    def put(self, node_id: str, hold: NodeHold) -> None:
        """On a node that has none, or in place of one for the same pending tasks."""
        self._by_node[node_id] = hold
        self._node_ids.setdefault(hold.pending_id, {})[node_id] = None

    def remove(self, node_id: str) -> None:
        pending_id = self._by_node.pop(node_id).pending_id
        del self._node_ids[pending_id][node_id]
        if not self._node_ids[pending_id]:
            del self._node_ids[pending_id]

    def note_vacated(self, node_id: str) -> None:
        self._vacated.add(node_id)

    def end_round(self) -> None:
        self._vacated.clear()
