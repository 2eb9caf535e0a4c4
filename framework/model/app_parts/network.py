"""The networks that a task joins and the ports that it declares."""

from collections.abc import Mapping
from enum import StrEnum

from attrs import field, frozen

BRIDGE_NAME = "mesos-bridge"  # the CNI network that bridge mode joins under the Mesos containerizer


class NetworkMode(StrEnum):
    HOST = "host"
    BRIDGE = "container/bridge"
    CONTAINER = "container"


@frozen
class Network:
    mode: NetworkMode = NetworkMode.HOST
    name: str | None = None  # only in container mode
    labels: Mapping[str, str] = field(factory=dict)


@frozen
class Port:
    """A port definition on the host's network, or a port mapping on any other."""

    service_port: int = 0  # unique in the cluster; 0 until one is assigned
    name: str | None = None
    protocol: str = "tcp"  # tcp, udp or udp,tcp
    labels: Mapping[str, str] = field(factory=dict)
    # The rest is for mappings only.
    container_port: int = 0  # 0: the same as the host port
    host_port: int | None = 0  # 0: any; None: not reachable through the host
    network_names: tuple[str, ...] = ()
