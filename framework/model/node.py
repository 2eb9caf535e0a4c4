"""The machines of a cluster."""

from collections.abc import Mapping
from enum import StrEnum

from attrs import field, frozen

from framework.model.resources import NOTHING, Ports, Resources

EVERY_PORT = Ports(((1, 65535),))


class NodeState(StrEnum):
    READY = "ready"
    DOWN = "down"
    DEACTIVATED = "deactivated"
    DRAINING = "draining"
    MAINTENANCE = "maintenance"


@frozen
class Node:
    id: str
    hostname: str
    attributes: Mapping[str, str] = field(factory=dict)  # as constraints compare them
    region: str | None = None
    zone: str | None = None


@frozen
class Drain:
    """An admin's order to empty a node, or all the nodes of a host."""

    deadline: float | None = None  # at which the runs that are still there are ended


@frozen
class Reserved:
    """A part of a node that not every task may use."""

    role: str | None  # None: it is kept for one instance, with its volumes
    total: Resources
    used: Resources = NOTHING


@frozen
class Capacity:
    """What a node has in all, and how much of it tasks of any framework use."""

    node: Node
    total: Resources
    used: Resources = NOTHING
    isolated: bool = False  # Mesos gives each task its own cards
    state: NodeState = NodeState.READY  # as the cluster says; `downtimes` decide on maintenance
    downtimes: tuple[tuple[float, float], ...] = ()  # from and until, in Unix seconds
    ports: Ports = EVERY_PORT
    used_ports: Ports = Ports()  # this and the next as they were listed
    reserved: tuple[Reserved, ...] = ()

    @property
    def free(self) -> Resources:
        return self.total - self.used

    @property
    def offers(self) -> bool:
        return self.state is NodeState.READY

    def using(self, used: Resources) -> "Capacity":
        """`evolve` would take a twentieth of a placement's time."""
        return Capacity(
            self.node,
            self.total,
            used,
            self.isolated,
            self.state,
            self.downtimes,
            self.ports,
            self.used_ports,
            self.reserved,
        )


@frozen
class Quota:
    """The most that Mesos gives to a role and those below it, in all frameworks."""

    role: str
    limits: Mapping[str, float]  # by the name of a resource
    used: Resources = NOTHING

    def covers(self, role: str) -> bool:
        return f"{role}/".startswith(f"{self.role}/")
