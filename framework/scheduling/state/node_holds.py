"""The nodes that are kept for waiting GPU tasks."""

from collections.abc import Mapping, Set

from attrs import evolve, frozen

from framework.scheduling.state.evictors import Evictors
from framework.scheduling.state.queue import Requirements

TIME_TO_MOVE = 600.0  # after it, another node is preferred, and failing one the hold gives way
FIRST_WITHHELD_PAUSE = 900.0  # seconds; it doubles each time
LONGEST_WITHHELD_PAUSE = 86400.0


@frozen
class NodeHold:
    owner: str
    pending_id: int
    requirements: Requirements
    victims: tuple[str, ...] = ()  # the ids of the tasks that must leave, all or none
    overdue: bool = False  # its eviction has long been blocked
    guaranteed: bool = False  # its task fits into its team's guarantee
    guests: tuple["NodeHold", ...] = ()  # more such tasks, for which its victims leave too
    evicts_elsewhere: bool = False  # for the same gang, which needs this node too
    firm_at: float | None = None  # from then on, it keeps out teams with smaller shares too

    @property
    def evicts(self) -> bool:
        return bool(self.victims) or self.evicts_elsewhere

    @property
    def is_for_a_gang(self) -> bool:
        return self.requirements.gang_size > 1

    @property
    def reclaims(self) -> bool:
        return self.guaranteed and self.evicts

    @property
    def claims(self) -> tuple["NodeHold", ...]:
        """One for each task that the node is held for."""
        return self, *self.guests

    def without(self, pending_id: int) -> "NodeHold | None":
        """One of those pending tasks has started on the node."""
        claims = list(self.claims)
        del claims[[each.pending_id for each in claims].index(pending_id)]
        if not claims:
            return None
        return evolve(claims[0], victims=self.victims, guaranteed=True, guests=tuple(claims[1:]))


@frozen
class Withheld:
    """A node had room for a task, and the cluster did not offer it."""

    hostname: str
    seconds: float
    until: float  # no node is held or cleared for such tasks before then


class NodeHolds:
    def __init__(self) -> None:
        self._by_node: dict[str, NodeHold] = {}
        self._node_ids: dict[int, dict[str, None]] = {}
        self._vacated: set[str] = set()
        self._left_by_any: set[str] = set()
        self._withheld: dict[Requirements, Withheld] = {}
        self.withheld: Mapping[Requirements, Withheld] = self._withheld
        self.evictors = Evictors()
        self._idlers: dict[str, int] = {}
        self.idlers: Mapping[str, int] = self._idlers  # owners evicted for idling, as `configured`
        self.by_node: Mapping[str, NodeHold] = self._by_node
        self.vacated: Set[str] = self._vacated  # where a GPU task has ended since the last round
        self.left_by_any: Set[str] = self._left_by_any  # where any task has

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

    def note_withheld(self, requirements: Requirements, hostname: str, now: float) -> None:
        for key, each in list(self._withheld.items()):
            if now > each.until + LONGEST_WITHHELD_PAUSE:
                del self._withheld[key]
        last = self._withheld.get(requirements)
        if last is None or now >= last.until:
            doubled = min(2 * last.seconds, LONGEST_WITHHELD_PAUSE) if last else None
            seconds = doubled or FIRST_WITHHELD_PAUSE
            self._withheld[requirements] = Withheld(hostname, seconds, now + seconds)

    def note_idler(self, owner: str, configured: int | None) -> None:
        if configured is None:
            self._idlers.pop(owner, None)
        else:
            self._idlers[owner] = configured

    def forget_withheld(self) -> None:
        self._withheld.clear()

    def shift(self, seconds: float) -> None:
        self.evictors.shift(seconds)
        for node_id, hold in self._by_node.items():
            self._by_node[node_id] = evolve(hold, firm_at=hold.firm_at and hold.firm_at + seconds)
        for key, each in self._withheld.items():
            self._withheld[key] = evolve(each, until=each.until + seconds)

    def note_vacated(self, node_id: str, *, of_gpus: bool) -> None:
        self._left_by_any.add(node_id)
        if of_gpus:
            self._vacated.add(node_id)

    def end_round(self) -> None:
        self._vacated.clear()
        self._left_by_any.clear()
