"""What a cluster offers, and how an amount is taken out of it."""

from collections.abc import Iterable, Sequence

from attrs import frozen

from framework.model.node import Node
from framework.model.resources import NOTHING, Ports, Resources

UNRESERVED = "*"


@frozen
class Disk:
    """A disk other than the agent's root disk."""

    type: str  # path or mount
    root: str


@frozen
class ResourceSlice:
    """Resources that are held on the same terms, and so can stand in for each other."""

    resources: Resources = NOTHING
    ports: Ports = Ports()
    role: str = UNRESERVED
    reservation: str | None = None  # set aside for one instance, and of no use to any other
    disk: Disk | None = None
    volume: str | None = None  # the container path of the persistent volume that this is
    terms: str = "{}"  # the cluster's own description, which a task must quote back

    def holding(self, resources: Resources, ports: Ports) -> "ResourceSlice":
        """Other amounts on the same terms. `evolve` would take a tenth of a placement's time."""
        return ResourceSlice(
            resources, ports, self.role, self.reservation, self.disk, self.volume, self.terms
        )


@frozen
class Offer:
    id: str
    node: Node
    slices: tuple[ResourceSlice, ...]
    role: str = UNRESERVED  # the one it is made to


def total(slices: Iterable[ResourceSlice]) -> Resources:
    return sum((part.resources for part in slices), NOTHING)


def joined_ports(slices: Iterable[ResourceSlice]) -> Ports:
    ranges: list[tuple[int, int]] = []
    for first, last in sorted(span for part in slices for span in part.ports.ranges):
        follows = bool(ranges) and ranges[-1][1] + 1 == first
        ranges.append((ranges.pop()[0] if follows else first, last))
    return Ports(tuple(ranges))


def take(
    slices: Sequence[ResourceSlice], resources: Resources, ports: Sequence[int] = ()
) -> tuple[tuple[ResourceSlice, ...], tuple[ResourceSlice, ...]]:
    """What is taken and what is left, drawing on `slices` in order."""
    taken, left = [], []
    for part in slices:
        share = resources.capped_at(part.resources)
        own_ports = [port for port in ports if port in part.ports]
        resources -= share
        if share != NOTHING or own_ports:
            taken.append(part.holding(share, Ports.of(own_ports)))
            part = part.holding(part.resources - share, part.ports.without(own_ports))
        if part.resources != NOTHING or part.ports:
            left.append(part)
    return tuple(taken), tuple(left)
