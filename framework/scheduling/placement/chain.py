"""The three kinds of filter, and the chain of them that judges the nodes for one owner's tasks.

A filter is a frozen value, and its fields are all that it knows of the task. So owners with equal
requirements and equal filters get the same answer from every node: that is an equivalence class.

Within a round, a launch may make a filter refuse more for tasks of the same rank, but never less.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from typing import ClassVar, Self, TypeVar

from framework.model.deployment import Release
from framework.model.node import Capacity, Node
from framework.scheduling.nodes import slices
from framework.scheduling.placement import room
from framework.scheduling.placement.draft import Draft
from framework.scheduling.refusals import Refusal
from framework.scheduling.state.offer_book import FreeResources
from framework.scheduling.state.queue import Requirements


class Filter(ABC):
    __slots__ = ()

    cure: ClassVar[str] = ""  # what `why` advises when this filter is the obstacle

    @classmethod
    @abstractmethod
    def of(cls, release: Release, requirements: Requirements) -> Self | None:
        """None if it has nothing to say of these tasks."""

    @classmethod
    def singles_out(cls, draft: Draft) -> Iterable[str]:
        """For a filter with a field that is not compared: the owners for whom that field matters.

        Each of them has a turn of its own, whatever its equivalence class.
        """
        return ()


class OwnerFilter(Filter):
    """Whether the owner may have one more task anywhere."""

    __slots__ = ()

    may_ease: ClassVar[bool] = False  # when other owners' tasks end
    evicting_helps: ClassVar[bool] = False  # and `victims.would_start` reckons how much

    @abstractmethod
    def refusal(self, draft: Draft) -> Refusal | None: ...

    def bars(self, draft: Draft) -> bool:
        """Whether it would refuse the task if no other task ran."""
        return False


class NodeFilter(Filter):
    """Whether a node may take the task, whatever is free there.

    A node that one of these refuses is not held for the task, and nobody is evicted from it.
    """

    __slots__ = ()

    never: ClassVar[str | None] = "no node may take it. On {host}, {message}"
    """What `why` says if it refuses every node. None if waiting helps."""
    binds_volumes: ClassVar[bool] = False  # it even keeps a task from the node with its data

    @abstractmethod
    def refusal(self, draft: Draft, node: Node) -> Refusal | None: ...

    def rules_out(self, node: Node) -> bool:
        """Whether the node's attributes alone exclude it. `why` then leaves it out of its sums."""
        return False

    def bars(self, draft: Draft, node: Node) -> bool:
        """Whether it would refuse the node however long the task waited."""
        return self.never is not None and self.refusal(draft, node) is not None


class UsageFilter(Filter):
    """Whether the task may have what is free on a node just now."""

    __slots__ = ()

    foresees: ClassVar[bool] = True  # it can be asked about what would be free after an eviction

    @abstractmethod
    def refusal(self, draft: Draft, node: Node, free: FreeResources) -> Refusal | None: ...


Kind = TypeVar("Kind", bound=Filter)


def equivalence_class(requirements: Requirements, filters: tuple[Filter, ...]) -> Hashable:
    return requirements, filters


class Chain:
    """Each question is answered by the first filter of its kind that refuses."""

    def __init__(self, draft: Draft, requirements: Requirements, filters: Iterable[Filter]) -> None:
        self._draft, self._requirements, self._filters = draft, requirements, tuple(filters)
        self.owner_filters = [each for each in self._filters if isinstance(each, OwnerFilter)]
        self.node_filters = [each for each in self._filters if isinstance(each, NodeFilter)]
        self.usage_filters = [each for each in self._filters if isinstance(each, UsageFilter)]

    def find(self, kind: type[Kind]) -> Kind | None:
        return next((each for each in self._filters if type(each) is kind), None)

    def owner_refusal(self, *, lasting: bool = False) -> Refusal | None:
        for each in self.owner_filters:
            if not (lasting and each.may_ease) and (refusal := each.refusal(self._draft)):
                return refusal
        return None

    def evicts_in_vain(self) -> bool:
        """Whether the owner would be refused, whoever left."""
        asked = (each for each in self.owner_filters if not each.evicting_helps)
        return any(each.refusal(self._draft) for each in asked)

    def node_refusal(self, node: Node, *, has_its_volumes: bool = False) -> Refusal | None:
        for each in self.node_filters:
            applies = each.binds_volumes or not has_its_volumes
            if applies and (refusal := each.refusal(self._draft, node)):
                return refusal
        return None

    def usage_refusal(self, node: Node, free: FreeResources) -> Refusal | None:
        for each in self.usage_filters:
            if refusal := each.refusal(self._draft, node, free):
                return refusal
        return None

    def would_refuse(self, node: Node, free: FreeResources) -> bool:
        """If the node were held for the task, and this were free there."""
        asked = (each for each in self.usage_filters if each.foresees)
        return any(each.refusal(self._draft, node, free) for each in asked)

    def refusal(self, node: Node, free: FreeResources) -> Refusal | None:
        return self.node_refusal(node) or self.usage_refusal(node, free)

    def cure(self, node: Node, free: FreeResources) -> str:
        """That of the filter whose refusal it is."""
        draft = self._draft
        refusing: list[Filter] = [each for each in self.node_filters if each.refusal(draft, node)]
        refusing += [each for each in self.usage_filters if each.refusal(draft, node, free)]
        return refusing[0].cure if refusing else ""

    def could_use(self, capacity: Capacity) -> bool:
        """Whether it is worth holding the node for the owner, or clearing it."""
        if not self._requirements.accepted_roles or self.owner_refusal(lasting=True):
            return False
        is_able = capacity.offers and room.is_large_enough(self._requirements, capacity)
        return is_able and not self.node_refusal(capacity.node)

    def is_hopeless(self) -> bool:
        """Whether no node could take the task, whatever other owners' tasks ended."""
        wanted, draft = self._requirements, self._draft
        if not wanted.accepted_roles or any(each.bars(draft) for each in self.owner_filters):
            return True
        if wanted.gang_size > 1:
            return self.most_tasks() < wanted.gang_size
        return not any(self._able())

    def most_tasks(self) -> float:
        """That the cluster could take at once, if it had no others."""
        return sum(room.most_on(self._requirements, self.its_part(each)) for each in self._able())

    def its_part(self, capacity: Capacity) -> Capacity:
        """Less the GPUs of another kind than the task's."""
        if not self._requirements.resources.gpus:
            return capacity
        return slices.only(self._draft.state, capacity, self._requirements.gpu_profile)

    def _able(self) -> Iterator[Capacity]:
        lasting = [each for each in self.node_filters if each.never]
        return (
            capacity
            for capacity in self._draft.state.nodes.capacities.values()
            if room.is_large_enough(self._requirements, capacity)
            and not any(each.refusal(self._draft, capacity.node) for each in lasting)
        )

    def eligible(self) -> list[Capacity]:
        """The nodes that no filter rules out."""
        nodes = self._draft.capacities()
        for each in self.node_filters:
            nodes = [capacity for capacity in nodes if not each.rules_out(capacity.node)]
        return nodes
