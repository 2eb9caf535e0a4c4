"""Resource slices to and from Mesos's `Resource` JSON."""

import json
from collections.abc import Iterable

from attrs import evolve

from executor.protocol.recordio import Json
from framework.clusters.labels import read_labels, write_labels
from framework.model.offer import UNRESERVED, Disk, ResourceSlice
from framework.model.resources import Ports, Resources

SCALARS = ("cpus", "mem", "disk", "gpus")
AMOUNTS = ("name", "type", "scalar", "ranges")
RESERVATION_LABEL = "framework_reservation"
SOMEONE_ELSES = "another framework's"


def read_slices(resources: Iterable[Json]) -> tuple[ResourceSlice, ...]:
    slices: dict[str, ResourceSlice] = {}
    for resource in resources:
        name = resource["name"]
        if name not in (*SCALARS, "ports") or "revocable" in resource or "shared" in resource:
            continue
        terms = json.dumps({k: v for k, v in resource.items() if k not in AMOUNTS}, sort_keys=True)
        part = slices.get(terms) or _empty_slice(resource, terms)
        if name == "ports":
            spans = resource.get("ranges", {}).get("range", [])
            ranges = [(int(span["begin"]), int(span["end"])) for span in spans]
            slices[terms] = evolve(part, ports=Ports(tuple(sorted([*part.ports.ranges, *ranges]))))
        else:
            amount = resource["scalar"]["value"]
            more = Resources(**{name: int(amount) if name == "gpus" else amount})
            slices[terms] = evolve(part, resources=part.resources + more)
    return tuple(slices.values())


def _empty_slice(resource: Json, terms: str) -> ResourceSlice:
    # Offers spell a reservation one way, and the operator API another.
    reservation = resource.get("reservations", [resource.get("reservation", {})])[-1]
    labels = read_labels(reservation)
    disk = resource.get("disk", {})
    source = disk.get("source", {})
    kind = source.get("type", "").lower()
    is_taken = labels or "persistence" in disk
    return ResourceSlice(
        role=reservation.get("role") or resource.get("role", UNRESERVED),
        reservation=labels.get(RESERVATION_LABEL, SOMEONE_ELSES) if is_taken else None,
        disk=Disk(kind, source.get(kind, {}).get("root", "")) if source else None,
        volume=disk.get("volume", {}).get("container_path"),
        terms=terms,
    )


def write_slices(slices: Iterable[ResourceSlice]) -> list[Json]:
    resources: list[Json] = []
    for part in slices:
        terms = json.loads(part.terms)
        for name in SCALARS:
            if amount := getattr(part.resources, name):
                scalar = {"type": "SCALAR", "scalar": {"value": amount}}
                resources.append({"name": name, **scalar, **terms})
        if part.ports:
            ranges = {"range": [{"begin": first, "end": last} for first, last in part.ports.ranges]}
            resources.append({"name": "ports", "type": "RANGES", "ranges": ranges, **terms})
    return resources


def reserved(
    part: ResourceSlice, role: str, reservation_id: str, principal: str | None
) -> ResourceSlice:
    """The slice as it is once reserved for one instance, before any volume is created on it."""
    reservation = {"labels": write_labels({RESERVATION_LABEL: reservation_id}), **_by(principal)}
    terms = {**json.loads(part.terms), "role": role, "reservation": reservation}
    return evolve(part, role=role, reservation=reservation_id, terms=json.dumps(terms))


def with_volume(part: ResourceSlice, principal: str | None) -> ResourceSlice:
    if part.volume is None:
        return part
    terms = json.loads(part.terms)
    terms["disk"] = {
        **terms.get("disk", {}),
        "persistence": {"id": f"{part.reservation}.{part.volume}", **_by(principal)},
        "volume": {"container_path": part.volume, "mode": "RW"},
    }
    return evolve(part, terms=json.dumps(terms))


def without_volume(part: ResourceSlice) -> ResourceSlice:
    terms = json.loads(part.terms)
    if source := terms.pop("disk", {}).get("source"):
        terms["disk"] = {"source": source}
    return evolve(part, volume=None, terms=json.dumps(terms))


def _by(principal: str | None) -> Json:
    return {"principal": principal} if principal else {}
