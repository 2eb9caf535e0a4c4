"""Amounts of cpus, memory, disk and GPUs, and the ports beside them."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence

from attrs import frozen


def _fixed(amount: float) -> float:
    """Mesos keeps three decimals, so sums that are kept the same way never drift from its own."""
    return round(amount * 1000) / 1000


@frozen
class Resources:
    cpus: float = 0.0
    mem: float = 0.0  # MiB
    disk: float = 0.0  # MiB
    gpus: int = 0

    def __add__(self, other: "Resources") -> "Resources":
        return Resources(
            _fixed(self.cpus + other.cpus),
            _fixed(self.mem + other.mem),
            _fixed(self.disk + other.disk),
            self.gpus + other.gpus,
        )

    def __sub__(self, other: "Resources") -> "Resources":
        return Resources(
            _fixed(self.cpus - other.cpus),
            _fixed(self.mem - other.mem),
            _fixed(self.disk - other.disk),
            self.gpus - other.gpus,
        )

    def capped_at(self, limit: "Resources") -> "Resources":
        return Resources(
            min(_fixed(self.cpus), limit.cpus),
            min(_fixed(self.mem), limit.mem),
            min(_fixed(self.disk), limit.disk),
            min(self.gpus, limit.gpus),
        )


NOTHING = Resources()
LEAST_OFFERED = Resources(cpus=0.01, mem=32)  # Mesos keeps smaller scraps to itself


@frozen
class Ports:
    """A set of ports, held as sorted inclusive ranges."""

    ranges: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, ports: Iterable[int]) -> "Ports":
        return cls(tuple((port, port) for port in sorted(set(ports))))

    def __iter__(self) -> Iterator[int]:
        for first, last in self.ranges:
            yield from range(first, last + 1)

    def __len__(self) -> int:
        return sum(last - first + 1 for first, last in self.ranges)

    def __bool__(self) -> bool:
        return bool(self.ranges)

    def __contains__(self, port: int) -> bool:
        return _range_with(port, self.ranges) is not None

    def after(self, count: int) -> Iterator[int]:
        """All but the first `count`."""
        for first, last in self.ranges:
            yield from range(first + count, last + 1)
            count = max(count - (last - first + 1), 0)

    def without(self, ports: Iterable[int]) -> "Ports":
        ranges = list(self.ranges)
        for port in ports:
            if (index := _range_with(port, ranges)) is not None:
                first, last = ranges[index]
                parts = ((first, port - 1), (port + 1, last))
                ranges[index : index + 1] = [(low, high) for low, high in parts if low <= high]
        return Ports(tuple(ranges))


def _range_with(port: int, ranges: Sequence[tuple[int, int]]) -> int | None:
    index = bisect_left(ranges, (port + 1,)) - 1
    return index if index >= 0 and port <= ranges[index][1] else None
