"""Lots to and from Mesos's `Resource` JSON."""

import json
from collections.abc import Iterable

from attrs import evolve

from executor.protocol.recordio import Json
from framework.clusters.labels import read_labels, write_labels
from framework.model.offer import UNRESERVED, Disk, Lot
from framework.model.resources import Ports, Resources

SCALARS = ("cpus", "mem", "disk", "gpus")
AMOUNTS = ("name", "type", "scalar", "ranges")
RESERVATION_LABEL = "framework_reservation"
SOMEONE_ELSES = "another framework's"


def read_lots(resources: Iterable[Json]) -> tuple[Lot, ...]:
    lots: dict[str, Lot] = {}
    for resource in resources:
        name = resource["name"]
        if name not in (*SCALARS, "ports") or "revocable" in resource or "shared" in resource:
            continue
        terms = json.dumps({k: v for k, v in resource.items() if k not in AMOUNTS}, sort_keys=True)
        lot = lots.get(terms) or _empty_lot(resource, terms)
        if name == "ports":
            spans = resource.get("ranges", {}).get("range", [])
            ranges = [(int(span["begin"]), int(span["end"])) for span in spans]
            lots[terms] = evolve(lot, ports=Ports(tuple(sorted([*lot.ports.ranges, *ranges]))))
        else:
            amount = resource["scalar"]["value"]
            more = Resources(**{name: int(amount) if name == "gpus" else amount})
            lots[terms] = evolve(lot, resources=lot.resources + more)
    return tuple(lots.values())


def _empty_lot(resource: Json, terms: str) -> Lot:
    # Offers spell a reservation one way, and the operator API another.
    reservation = resource.get("reservations", [resource.get("reservation", {})])[-1]
    labels = read_labels(reservation)
    disk = resource.get("disk", {})
    source = disk.get("source", {})
    kind = source.get("type", "").lower()
    is_taken = labels or "persistence" in disk
    return Lot(
        role=reservation.get("role") or resource.get("role", UNRESERVED),
        reservation=labels.get(RESERVATION_LABEL, SOMEONE_ELSES) if is_taken else None,
        disk=Disk(kind, source.get(kind, {}).get("root", "")) if source else None,
        volume=disk.get("volume", {}).get("container_path"),
        terms=terms,
    )


def write_lots(lots: Iterable[Lot]) -> list[Json]:
    resources: list[Json] = []
    for lot in lots:
        terms = json.loads(lot.terms)
        for name in SCALARS:
            if amount := getattr(lot.resources, name):
                scalar = {"type": "SCALAR", "scalar": {"value": amount}}
                resources.append({"name": name, **scalar, **terms})
        if lot.ports:
            ranges = {"range": [{"begin": first, "end": last} for first, last in lot.ports.ranges]}
            resources.append({"name": "ports", "type": "RANGES", "ranges": ranges, **terms})
    return resources


def reserved(lot: Lot, role: str, reservation_id: str, principal: str | None) -> Lot:
    """The lot as it is once reserved for one instance, before any volume is created on it."""
    reservation = {"labels": write_labels({RESERVATION_LABEL: reservation_id}), **_by(principal)}
    terms = {**json.loads(lot.terms), "role": role, "reservation": reservation}
    return evolve(lot, role=role, reservation=reservation_id, terms=json.dumps(terms))


def with_volume(lot: Lot, principal: str | None) -> Lot:
    if lot.volume is None:
        return lot
    terms = json.loads(lot.terms)
    terms["disk"] = {
        **terms.get("disk", {}),
        "persistence": {"id": f"{lot.reservation}.{lot.volume}", **_by(principal)},
        "volume": {"container_path": lot.volume, "mode": "RW"},
    }
    return evolve(lot, terms=json.dumps(terms))


def without_volume(lot: Lot) -> Lot:
    terms = json.loads(lot.terms)
    if source := terms.pop("disk", {}).get("source"):
        terms["disk"] = {"source": source}
    return evolve(lot, volume=None, terms=json.dumps(terms))


def _by(principal: str | None) -> Json:
    return {"principal": principal} if principal else {}
