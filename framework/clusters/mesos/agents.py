"""Agents and their offers, as Mesos describes them."""

import math
from collections.abc import Collection, Iterable, Iterator

from executor.protocol.recordio import Json
from framework.clusters.resource_slices import SCALARS, read_slices
from framework.model.node import EVERY_PORT, Capacity, Node, NodeState, Quota, Reserved
from framework.model.offer import UNRESERVED, Offer, ResourceSlice, joined_ports, total
from framework.scheduling.nodes.constraints import scalar_text


def read_offer(offer: Json) -> Offer:
    node = _node(offer["agent_id"]["value"], offer)
    role = offer.get("allocation_info", {}).get("role", UNRESERVED)
    return Offer(offer["id"]["value"], node, read_slices(offer.get("resources", [])), role)


def id_of(agent: Json) -> str:
    return str(agent["agent_info"]["id"]["value"])


def hostname_of(agent: Json) -> str:
    return str(agent["agent_info"]["hostname"])


def address_of(agent: Json) -> str:
    """IP:PORT"""
    return str(agent["pid"].partition("@")[2])


def read_capacity(agent: Json, roles: Collection[str], windows: Iterable[Json] = ()) -> Capacity:
    """An agent of GET_AGENTS. What is reserved for other roles is as good as absent."""

    def ours(key: str) -> list[ResourceSlice]:
        slices = read_slices(agent.get(key, []))
        return [part for part in slices if part.role == UNRESERVED or part.role in roles]

    whole, used = ours("total_resources"), ours("allocated_resources")
    names_ports = any(each["name"] == "ports" for each in agent.get("total_resources", []))
    kinds = dict.fromkeys(_kept_for(part) for part in whole if _kept_for(part) != UNRESERVED)
    return Capacity(
        node=_node(id_of(agent), agent["agent_info"]),
        total=total(whole),
        used=total(used),
        state=_state(agent),
        downtimes=tuple(_downtimes(agent, windows)),
        ports=joined_ports(whole) if names_ports else EVERY_PORT,  # then only offers tell
        used_ports=joined_ports(used),
        reserved=tuple(
            Reserved(
                kind, *(total(p for p in some if _kept_for(p) == kind) for some in (whole, used))
            )
            for kind in kinds
        ),
    )


def _kept_for(part: ResourceSlice) -> str | None:
    return None if part.reservation else part.role


def _state(agent: Json) -> NodeState:
    """A draining agent is also deactivated, and a deactivated one may also be called inactive."""
    if "drain_info" in agent:
        return NodeState.DRAINING
    if agent.get("deactivated"):
        return NodeState.DEACTIVATED
    return NodeState.READY if agent.get("active", True) else NodeState.DOWN


def read_quota(config: Json, agents: Collection[Json]) -> Quota:
    """A QuotaConfig of GET_QUOTA.

    A role may use all that is reserved for it, even beyond its limit. So it raises the limit.
    """
    limits = {name: each["value"] for name, each in config.get("limits", {}).items()}
    quota = Quota(config["role"], limits)
    allocated = (each for agent in agents for each in agent.get("allocated_resources", []))
    used = (e for e in allocated if quota.covers(e.get("allocation_info", {}).get("role", "")))
    whole = (part for agent in agents for part in read_slices(agent.get("total_resources", [])))
    reserved = total(part for part in whole if quota.covers(part.role))
    limits = {n: max(most, getattr(reserved, n)) for n, most in limits.items() if n in SCALARS}
    return Quota(quota.role, limits, total(read_slices(e for e in used if e["name"] in limits)))


def _downtimes(agent: Json, windows: Iterable[Json]) -> Iterator[tuple[float, float]]:
    if "drain_info" in agent:
        yield 0.0, math.inf
    ip = address_of(agent).rpartition(":")[0]
    machine = {"hostname": hostname_of(agent).lower(), "ip": ip}
    for window in windows:
        named = ({key: text.lower() for key, text in id.items()} for id in window["machine_ids"])
        if any(each.items() <= machine.items() for each in named):
            when = window["unavailability"]
            start = int(when["start"]["nanoseconds"]) / 1e9
            length = int(when["duration"]["nanoseconds"]) / 1e9 if "duration" in when else math.inf
            yield start, start + length


def region(info: Json) -> str | None:
    return _domain(info, "region")


def _node(id: str, info: Json) -> Node:
    attributes = {each["name"]: _attribute(each) for each in info.get("attributes", [])}
    return Node(id, info["hostname"], attributes, region(info), _domain(info, "zone"))


def _domain(info: Json, level: str) -> str | None:
    name: str | None = info.get("domain", {}).get("fault_domain", {}).get(level, {}).get("name")
    return name


def _attribute(attribute: Json) -> str:
    """Marathon's spelling, which constraints are written against."""
    match attribute["type"]:
        case "SCALAR":
            return scalar_text(attribute["scalar"]["value"])
        case "RANGES":
            spans = sorted((int(r["begin"]), int(r["end"])) for r in attribute["ranges"]["range"])
            return "[" + ",".join(f"{first}-{last}" for first, last in spans) + "]"
        case "SET":
            return "{" + ",".join(sorted(attribute["set"].get("item", []))) + "}"
    return str(attribute["text"]["value"])
