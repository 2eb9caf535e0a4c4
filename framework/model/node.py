"""The machines of a cluster."""

from collections.abc import Mapping

from attrs import field, frozen

from framework.model.resources import NOTHING, Resources


@frozen
class Node:
    id: str
    hostname: str
    attributes: Mapping[str, str] = field(factory=dict)  # as constraints compare them
    region: str | None = None
    zone: str | None = None


@frozen
class Capacity:
    """What a node has in all, and how much of it tasks of any framework use."""

    node: Node
    total: Resources
    used: Resources = NOTHING
    isolated: bool = False  # Mesos gives each task its own cards
    offers: bool = True  # false while it is disconnected or deactivated
    downtimes: tuple[tuple[float, float], ...] = ()  # from and until, in Unix seconds

    @property
    def free(self) -> Resources:
        return self.total - self.used

    def using(self, used: Resources) -> "Capacity":
        """`evolve` would take a twentieth of a placement's time."""
        return Capacity(self.node, self.total, used, self.isolated, self.offers, self.downtimes)
