"""A refused definition, as each API's clients and a terminal are told of it."""

from collections.abc import Iterable

from executor.protocol.schema.faults import Fault, Invalid
from executor.protocol.schema.shapes import Json
from executor.protocol.text import printable


class NotJson(Invalid):
    pass


class VersionWithChanges(Invalid):
    """An update that asks for a rollback and for more."""


def marathon_reply(refusal: Invalid) -> Json:
    """The body of an HTTP refusal. `message` holds the causes, as some clients show no more."""
    malformed = any(fault.malformed for fault in refusal.faults)
    heading = "Invalid JSON" if malformed else "Object is not valid"
    return _reply(refusal, heading, [fault.wire or fault.message for fault in refusal.faults])


def metronome_reply(refusal: Invalid) -> Json:
    errors = [f.message if f.malformed else f.wire or f.message for f in refusal.faults]
    return _reply(refusal, "Object is not valid", errors)


def _reply(refusal: Invalid, heading: str, errors: list[str]) -> Json:
    if isinstance(refusal, NotJson):
        return {"message": f"Invalid JSON: {refusal}", "details": str(refusal)}
    by_path: dict[str, list[str]] = {}
    for fault, error in zip(refusal.faults, errors, strict=True):
        by_path.setdefault(_wire_path(fault), []).append(error)
    details = [{"path": path, "errors": errors} for path, errors in by_path.items()]
    return {"message": f"{heading}: {refusal}", "details": details}


def _wire_path(fault: Fault) -> str:
    """Marathon puts an index in brackets: `/fetch(0)/uri`."""
    steps = (f"({step})" if isinstance(step, int) else f"/{step}" for step in fault.steps)
    return printable("".join(steps)) or "/"


def report(source: str, faults: Iterable[Fault], warnings: Iterable[Fault]) -> list[str]:
    """Lines for a terminal, one for each finding in the file called `source`."""
    kinds = (("error", faults), ("warning", warnings))
    return [f"{kind}: {printable(source)}: {each}" for kind, found in kinds for each in found]
