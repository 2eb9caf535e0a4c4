"""Whether a node meets an app's constraints, given where its other instances are."""

import heapq
import re
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from typing import TypeVar

from framework.model.app_parts import regex
from framework.model.app_parts.constraint import Constraint, Operator
from framework.model.node import Node

Instance = TypeVar("Instance")

_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")


def scalar_text(number: float) -> str:
    """A scalar attribute as constraints compare it: `1.0` is `1`."""
    return f"{number:.3f}".rstrip("0").rstrip(".")


def value_of(field: str, node: Node) -> str | None:
    match field:
        case "hostname" | "@hostname":
            return node.hostname
        case "@region":
            return node.region
        case "@zone":
            return node.zone
    return node.attributes.get(field)


def may_leave_region(constraints: Iterable[Constraint]) -> bool:
    """Without a word on regions or zones, an app stays in the master's region."""
    return any(constraint.field in ("@region", "@zone") for constraint in constraints)


def matches(constraint: Constraint, value: str) -> bool:
    """For LIKE and UNLIKE, which also apply to the paths of disks."""
    return regex.matches(constraint.value or "", value) == (constraint.operator is Operator.LIKE)


class Spread:
    """How an app's instances are spread over the values that its constraints name.

    Count only instances of the current configuration, or UNIQUE would block a rolling upgrade.
    Judging a node then takes the same time however many instances there are.
    """

    def __init__(self, constraints: Iterable[Constraint], placed: Iterable[Node] = ()) -> None:
        self._constraints = tuple(constraints)
        self._counts = {constraint.field: Counter[str]() for constraint in self._constraints}
        self._fewest: dict[str, int] = {}
        for node in placed if self._constraints else ():
            self.add(node)

    def add(self, node: Node) -> None:
        self._fewest.clear()
        for field, counts in self._counts.items():
            if (value := value_of(field, node)) is not None:
                counts[value] += 1

    def unmet(self, node: Node) -> str | None:
        """The first constraint that one more instance on `node` would break, and why."""
        for constraint in self._constraints:
            if reason := self._objection(constraint, value_of(constraint.field, node)):
                return f"constraint {constraint}: {reason}"
        return None

    def _objection(self, constraint: Constraint, value: str | None) -> str | None:
        field, wanted = constraint.field, constraint.value or ""
        if value is None:
            return None if constraint.operator is Operator.UNLIKE else f"the node has no {field}"
        counts = self._counts[field]
        here = counts[value]
        differs = f"the node's {field} is {value}"
        taken = f"{field} {value} already has {here} instance{'s' * (here != 1)}"
        match constraint.operator:
            case Operator.UNIQUE:
                return taken if here else None
            case Operator.MAX_PER:
                return taken if here >= int(wanted) else None
            case Operator.LIKE | Operator.UNLIKE:
                return None if matches(constraint, value) else differs
            case Operator.IS:
                number = scalar_text(float(wanted)) if _NUMBER.fullmatch(wanted) else wanted
                return None if value in (wanted, number) else differs
            case Operator.CLUSTER if wanted:
                return None if value == wanted else differs
            case Operator.CLUSTER:
                first = next(iter(counts), value)
                return None if value == first else f"{differs}, and the first instance's is {first}"
            case Operator.GROUP_BY if not here:
                return None
            case Operator.GROUP_BY if len(counts) < int(wanted or 0):
                return f"{taken}, and only {len(counts)} of {wanted} values are in use"
            case Operator.GROUP_BY:
                if field not in self._fewest:
                    self._fewest[field] = min(counts.values())
                fewest = self._fewest[field]
                return None if here == fewest else f"{taken}, and another {field} has {fewest}"
        raise AssertionError(constraint)


def surplus(
    constraints: Iterable[Constraint], instances: Sequence[tuple[Instance, Node]], count: int
) -> list[Instance]:
    """The `count` instances to stop so that GROUP_BY stays as even as it can.

    `instances` comes with those best stopped first, and that order settles every tie.
    """
    fields = [each.field for each in constraints if each.operator is Operator.GROUP_BY]
    sizes = Counter[tuple[str, str | None]]()
    alike: dict[tuple[tuple[str, str | None], ...], deque[int]] = {}
    for position, (_, node) in enumerate(instances):
        groups = tuple((field, value_of(field, node)) for field in dict.fromkeys(fields))
        sizes.update(groups)
        alike.setdefault(groups, deque()).append(position)
    kinds = list(alike)

    def rank(kind: int) -> tuple[list[int], int, int]:
        return [-sizes[group] for group in kinds[kind]], alike[kinds[kind]][0], kind

    # Groups only shrink, so a stale rank is too good, and can be put right when it comes up.
    heap = sorted(map(rank, range(len(kinds))))
    stopped: list[Instance] = []
    while heap and len(stopped) < count:
        ranked = heapq.heappop(heap)
        kind = ranked[-1]
        if ranked == rank(kind):
            stopped.append(instances[alike[kinds[kind]].popleft()][0])
            sizes.subtract(kinds[kind])
        if alike[kinds[kind]]:
            heapq.heappush(heap, rank(kind))
    return stopped
