"""Networks and ports, from today's keys and from the three older ways to say the same."""

from collections.abc import Sequence
from functools import partial

from attrs import evolve

from executor.protocol.schema.faults import Place
from executor.protocol.schema.shapes import Choice, Json, Key, Many, Record, Text, integer
from framework.definitions.common import LABELS, WORD, repeats
from framework.definitions.context import Context
from framework.model.app_parts.container import Containerizer
from framework.model.app_parts.network import BRIDGE_NAME, Network, NetworkMode, Port

PORT = integer(most=65535)
PORT_NAME = Text(pattern="[a-z0-9]+(-+[a-z0-9]+)*", meaning="a-z, 0-9 and inner hyphens")
_NETWORK_NAME = Text(pattern="[A-Za-z0-9][A-Za-z0-9_.-]*", meaning="letters, digits and _.-")
_DESCRIPTION = {
    "name": Key(PORT_NAME, "name"),
    "protocol": Key(Choice(("tcp", "udp", "udp,tcp")), "protocol"),
    "labels": Key(LABELS, "labels", sparse=True),
}
_unmapped_port = partial(Port, host_port=None)

NETWORKS = Many(
    Record(
        {
            "mode": Key(Choice(NetworkMode), "mode"),
            "name": Key(_NETWORK_NAME, "name"),
            "labels": Key(LABELS, "labels", sparse=True),
        },
        partial(Network, mode=NetworkMode.CONTAINER),
    )
)
PORT_DEFINITIONS = Many(
    Record({"port": Key(PORT, "service_port", "0 picks a free one."), **_DESCRIPTION}, Port)
)
PORT_MAPPINGS = Many(
    Record(
        {
            "containerPort": Key(PORT, "container_port", "0 is the same as the host port."),
            "hostPort": Key(PORT, "host_port", "0 takes any offered port."),
            "servicePort": Key(PORT, "service_port"),
            **_DESCRIPTION,
            "networkNames": Key(Many(_NETWORK_NAME), "network_names", sparse=True),
        },
        _unmapped_port,
    )
)
_DISCOVERY_PORT = Record({"number": Key(PORT, "container_port"), **_DESCRIPTION}, _unmapped_port)
IP_ADDRESS = Record(
    {
        "networkName": Key(_NETWORK_NAME),
        "labels": Key(LABELS),
        "groups": Key(Many(WORD)),
        "discovery": Key(Record({"ports": Key(Many(_DISCOVERY_PORT))})),
    }
)
DOCKER_NETWORKS = {
    "HOST": NetworkMode.HOST,
    "BRIDGE": NetworkMode.BRIDGE,
    "USER": NetworkMode.CONTAINER,
}


def read_networks(found: Json, place: Place, context: Context) -> tuple[Network, ...]:
    """`found` is an app's keys, as read."""
    docker_network = found.get("container", {}).get("docker", {}).get("network")
    if docker_network is None and "ipAddress" not in found:
        return checked_networks(found.get("networks", ()), place / "networks", context)
    if found.get("networks"):
        place.refuse(
            "must not specify both container.docker.network and networks"
            if docker_network
            else "must not specify both networks and ipAddress"
        )
    address = found.get("ipAddress", {})
    if address.get("groups"):
        (place / "ipAddress" / "groups").warn("is ignored: use the network's labels")
    name, labels = address.get("networkName"), address.get("labels", {})
    usual = NetworkMode.BRIDGE if name == BRIDGE_NAME else NetworkMode.CONTAINER
    mode = DOCKER_NETWORKS.get(docker_network, usual)
    if mode is NetworkMode.HOST:
        if name or labels:
            (place / "ipAddress").warn("is ignored on the host's network")
        return (Network(),)
    if mode is NetworkMode.BRIDGE and name not in (None, BRIDGE_NAME):
        (place / "ipAddress" / "networkName").warn('is ignored on the bridge: use network "USER"')
    network = Network(mode, name if mode is NetworkMode.CONTAINER else None, labels)
    return (_named(network, place / "ipAddress" / "networkName", context),)


def checked_networks(
    networks: Sequence[Network], place: Place, context: Context
) -> tuple[Network, ...]:
    if len(networks) > 1 and any(each.mode is not NetworkMode.CONTAINER for each in networks):
        place.refuse(
            "May specify a single host network, single bridge network, "
            "or else 1-to-n container networks"
        )
    for index, network in enumerate(networks):
        if network.mode is NetworkMode.HOST and (network.name or network.labels):
            (place / index).refuse("Host networks may not have names or labels")
        if network.mode is NetworkMode.BRIDGE and network.name:
            (place / index).refuse("Bridge networks may not have names")
    named = tuple(_named(each, place / index, context) for index, each in enumerate(networks))
    for index in repeats(network.name for network in named):
        (place / index).refuse("Duplicate networks are not allowed")
    return named or (Network(),)


def _named(network: Network, place: Place, context: Context) -> Network:
    if network.mode is not NetworkMode.CONTAINER or network.name:
        return network
    if context.default_network is None:
        place.refuse("Network name must be specified when container network is selected.")
    return evolve(network, name=context.default_network)


def read_ports(found: Json, networks: Sequence[Network], place: Place) -> tuple[Port, ...]:
    """The ports that suit the network. As in Marathon, those of the other kind give way."""
    definitions, definitions_place = _definitions(found, place)
    mappings, mappings_place = _mappings(found, place)
    default = () if "video" in found else (Port(name="default"),)
    mode = networks[0].mode
    if "ipAddress" in found and definitions:
        definitions_place.refuse("cannot specify both an IP address and port")
    if mode is NetworkMode.HOST:
        if mappings:
            mappings_place.warn("is ignored on the host's network: use portDefinitions")
        _check_definitions(definitions or (), definitions_place)
        return default if definitions is None else definitions

    if mappings is None:
        mappings = tuple(evolve(port, host_port=None) for port in default)
    if definitions:
        definitions_place.warn(f"only counts ports in {mode} mode: use container.portMappings")
        mappings += (_unmapped_port(),) * (len(definitions) - len(mappings))
    if mode is NetworkMode.BRIDGE:
        mappings = tuple(evolve(port, host_port=port.host_port or 0) for port in mappings)
    _check_mappings(mappings, networks, mappings_place)
    return mappings


def _definitions(found: Json, place: Place) -> tuple[tuple[Port, ...] | None, Place]:
    definitions, numbers = found.get("portDefinitions"), found.get("ports")
    if not definitions and numbers is not None:
        return tuple(Port(number) for number in numbers), place / "ports"
    if numbers and numbers != tuple(port.service_port for port in definitions or ()):
        (place / "ports").refuse_as_marathon(
            "cannot specify both ports and port definitions", "their numbers differ"
        )
    return definitions, place / "portDefinitions"


def _mappings(found: Json, place: Place) -> tuple[tuple[Port, ...] | None, Place]:
    container = found.get("container", {})
    discovered = found.get("ipAddress", {}).get("discovery", {}).get("ports") or None
    discovery = place / "ipAddress" / "discovery"
    if discovered and container and container.get("type") is not Containerizer.MESOS:
        discovery.refuse("ipAddress/discovery is not allowed for Docker containers")
    spellings = [
        (container.get("portMappings"), place / "container" / "portMappings"),
        (
            container.get("docker", {}).get("portMappings"),
            place / "container" / "docker" / "portMappings",
        ),
        (discovered, discovery / "ports"),
    ]
    used = [(ports, there) for ports, there in spellings if ports]
    for _, there in used[1:]:
        there.refuse("port mappings are given twice: keep only container.portMappings")
    given = used or [(ports, there) for ports, there in spellings if ports is not None]
    return (given or spellings)[0]


def _check_names(ports: Sequence[Port], place: Place) -> None:
    for index in repeats(port.name for port in ports):
        (place / index).refuse("Port names must be unique.")


def _check_definitions(ports: Sequence[Port], place: Place) -> None:
    _check_names(ports, place)
    for index in repeats(port.service_port for port in ports):
        (place / index).refuse("Ports must be unique.")


def _check_mappings(ports: Sequence[Port], networks: Sequence[Network], place: Place) -> None:
    _check_names(ports, place)
    for protocol in ("tcp", "udp"):
        for index in repeats(protocol in port.protocol and port.host_port for port in ports):
            (place / index / "hostPort").refuse(f"is mapped twice for {protocol}")
    for index, port in enumerate(ports):
        names = place / index / "networkNames"
        if not set(port.network_names) <= {network.name for network in networks}:
            names.refuse("must name networks that the app joins")
        if len(networks) > 1 and port.host_port is not None and len(port.network_names) != 1:
            names.refuse("must name one network, as there is a hostPort and several networks")
