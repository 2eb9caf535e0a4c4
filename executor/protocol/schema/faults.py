"""What is wrong with a JSON document, and where."""

import json
from collections.abc import Iterable
from typing import Generic, TypeVar

from attrs import Factory, frozen

from executor.protocol.redact import masked
from executor.protocol.text import printable

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Steps = tuple[str | int, ...]

MOST_FINDINGS = 1000  # faults after which reading stops, and warnings that are kept
MOST_IN_A_SUMMARY = 10
LONGEST_STEP = 200  # characters of a key that a path repeats


def shown(value: object) -> str:
    """A value as JSON spells it, short and safe to put in a one-line message."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    if isinstance(value, float):
        return repr(value)
    short = masked(value)[:60] if isinstance(value, str) else value
    text = printable(json.dumps(short, ensure_ascii=False, default=repr))
    return text if len(text) <= 60 else text[:57] + "..."


@frozen
class Fault:
    """A reason to refuse a definition, or a warning about one."""

    steps: Steps
    message: str
    wire: str | None = None  # Marathon's or Metronome's own code or words, which clients may match
    malformed: bool = False  # a wrong type, range or spelling, as against a broken rule

    @property
    def path(self) -> str:
        """A JSON pointer, or `/` for the whole document."""
        escaped = (masked(str(step)).replace("~", "~0").replace("/", "~1") for step in self.steps)
        return printable("/" + "/".join(escaped))

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.steps else self.message


class Invalid(ValueError):
    """A definition was refused. Warnings come too, since a misspelt key often explains a fault."""

    def __init__(self, faults: Iterable[Fault], warnings: Iterable[Fault] = ()) -> None:
        self.faults = tuple(faults)
        self.warnings = tuple(warnings)
        summary = [str(fault) for fault in self.faults[:MOST_IN_A_SUMMARY]]
        if len(self.faults) > MOST_IN_A_SUMMARY:
            summary.append(f"and {len(self.faults) - MOST_IN_A_SUMMARY} more")
        super().__init__("; ".join(summary))


@frozen
class Read(Generic[T_co]):
    value: T_co
    warnings: tuple[Fault, ...] = ()


@frozen
class Place:
    """A position in a document. All the places of one document report into the same two lists."""

    steps: Steps = ()
    faults: list[Fault] = Factory(list)
    warnings: list[Fault] = Factory(list)

    def __truediv__(self, step: str | int) -> "Place":
        if isinstance(step, str) and len(step) > LONGEST_STEP:
            step = step[:LONGEST_STEP] + "..."
        return Place((*self.steps, step), self.faults, self.warnings)

    def malformed(self, code: str, message: str) -> None:
        self._add(Fault(self.steps, message, code, malformed=True))

    def refuse(self, message: str, wire: str | None = None) -> None:
        self._add(Fault(self.steps, message, wire))

    def _add(self, fault: Fault) -> None:
        self.faults.append(fault)
        if len(self.faults) >= MOST_FINDINGS:
            raise Invalid(self.faults, self.warnings)

    def refuse_as_marathon(self, wire: str, advice: str) -> None:
        """Refuse in words that clients know, and add what to do about it."""
        self.refuse(f"{wire.removesuffix('.')}: {advice}", wire)

    def warn(self, message: str) -> None:
        if len(self.warnings) < MOST_FINDINGS:
            self.warnings.append(Fault(self.steps, message))

    def outcome(self, value: T | None) -> Read[T]:
        if self.faults or value is None:
            raise Invalid(self.faults, self.warnings)
        return Read(value, tuple(self.warnings))
