"""Changes to a stored app."""

from typing import Any

from executor.protocol.schema.faults import Invalid, Place, Read
from executor.protocol.schema.shapes import Json, Text
from framework.definitions.context import Context
from framework.definitions.marathon.apps import APP, read_app, write_app
from framework.definitions.refusals import VersionWithChanges
from framework.model.app import App


def rollback_version(document: Any) -> str | None:
    """The version that the body of a PUT or PATCH asks to go back to, if it does."""
    if not isinstance(document, dict) or document.get("version") is None:
        return None
    place = Place()
    version: str = Text(shortest=1).read(document["version"], place / "version")
    if any(document.get(name) not in (None, [], {}) for name in APP.keys if name != "id"):
        place.refuse_as_marathon(
            "The 'version' field may only be combined with the 'id' field.",
            "it asks for a rollback, so leave it out to make a change",
        )
        raise VersionWithChanges(place.faults)
    return place.outcome(version).value


def update_app(old: App, changes: Any, context: Context, *, partial: bool = True) -> Read[App]:
    """The app after a PUT or PATCH. In a partial one, absent and null keys keep their values."""
    if isinstance(changes, dict):
        given = {name: value for name, value in changes.items() if value is not None}
        stored = _kept(write_app(old, video=True), given) if partial else {}
        changes = stored | given | {"id": old.id}
    read = read_app(changes, context)
    try:
        return Read(replacing(old, read.value), read.warnings)
    except Invalid as refusal:
        raise Invalid(refusal.faults, read.warnings) from None


def _kept(stored: Json, given: Json) -> Json:
    """What is stored, less what the update says anew under another name."""
    superseded = set()
    if any(given.get(name) for name in ("cmd", "args", "video")):
        superseded |= {"cmd", "args", "video"}
    if given.get("uris"):
        superseded.add("fetch")
    if "ports" in given:
        superseded.add("portDefinitions")
    match given:
        case {"container": {"docker": {"network": str()}}} | {"ipAddress": _}:
            superseded.add("networks")
    match given:
        case {"container": {"docker": {"network": "BRIDGE" | "USER"}}} | {"ipAddress": _}:
            superseded |= {"portDefinitions", "requirePorts"}
        case {"networks": [dict() as network, *_]} if network.get("mode") != "host":
            superseded |= {"portDefinitions", "requirePorts"}
    return {name: value for name, value in stored.items() if name not in superseded}


def replacing(old: App, new: App) -> App:
    """`new` as the next version of `old`. Raises Invalid if it cannot be.

    Where it leaves a service port open, it keeps the one that was assigned, so that the same file
    submitted again changes nothing.
    """
    assigned = dict(enumerate(old.service_ports))
    new = new.with_service_ports(
        [
            port or (assigned[i] if assigned.get(i, 0) not in (0, *new.service_ports) else 0)
            for i, port in enumerate(new.service_ports)
        ]
    )
    place = Place()
    if old.persistent_volumes != new.persistent_volumes:
        (place / "container" / "volumes").refuse_as_marathon(
            "Persistent volumes can not be changed!", "remove the app and create it again"
        )
    elif old.persistent_volumes:
        reserved = {
            name: (getattr(old.resources, name), getattr(new.resources, name))
            for name in ("cpus", "mem", "disk", "gpus")
        }
        for name, (before, after) in reserved.items():
            if before != after:
                (place / name).refuse(f"must stay {before:g}, as it is reserved with the volumes")
        if old.host_ports != new.host_ports or old.role != new.role:
            place.refuse("host ports and role cannot change, as they are part of the reservation")
    return place.outcome(new).value
