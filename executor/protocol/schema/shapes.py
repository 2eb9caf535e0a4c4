"""Descriptions of JSON values. One description reads a value, writes it and gives its schema.

Reading never coerces and never stops at a fault: the fault is reported to the place, and BAD stands
for the value, and for whatever holds it.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Any, Final

import attrs
from attrs import field, frozen

from executor.protocol.redact import masked
from executor.protocol.schema.faults import Fault, Place, shown

Json = dict[str, Any]

BAD: Final[Any] = object()
INT32_MAX = 2**31 - 1
LARGEST_AMOUNT = 10**12  # Mesos's fixed-point scalars overflow not far above
ANY_AMOUNT = 1e300  # stands for no limit, and keeps out the infinite
MOST_ITEMS = 1000  # in a list of ports, volumes, checks and the like
MOST_GUESSES = 20  # at what an unknown key means: they are slow

_NOT_TEXT = re.compile(r"[\x00\ud800-\udfff]")
_NOT_A_PATH = re.compile(r"\x00")  # in a path, a surrogate stands for a byte that is not UTF-8
_NUMERAL = re.compile(r"\s*-?\d+(\.\d+)?\s*")


def _bad(place: Place, code: str, message: str) -> Any:
    place.malformed(code, message)
    return BAD


def _mistyped(place: Place, json_type: str, wanted: str, value: Any, advice: str = "") -> Any:
    return _bad(
        place, f"error.expected.js{json_type}", f"must be {wanted}, not {shown(value)}{advice}"
    )


class Shape(ABC):
    @abstractmethod
    def read(self, value: Any, place: Place) -> Any: ...

    @abstractmethod
    def schema(self) -> Json: ...

    def write(self, value: Any) -> Any:
        return value


@frozen
class Text(Shape):
    shortest: int = 0
    longest: int | None = None
    pattern: str | None = None
    meaning: str = ""  # the pattern in words
    is_path: bool = False

    def read(self, value: Any, place: Place) -> Any:
        if not isinstance(value, str):
            advice = ": put it in double quotes" if isinstance(value, int | float) else ""
            return _mistyped(place, "string", "a string", value, advice)
        if odd := (_NOT_A_PATH if self.is_path else _NOT_TEXT).search(value):
            return _bad(place, "error.pattern", f"holds \\u{ord(odd[0]):04x}, which is not text")
        if len(value) < self.shortest:
            return _bad(place, "error.minLength", "must not be empty")
        if self.longest and len(value) > self.longest:
            return _bad(place, "error.maxLength", f"must be at most {self.longest} characters long")
        if self.pattern and not re.fullmatch(self.pattern, value):
            return _bad(place, "error.pattern", f"must be {self.meaning}, not {shown(value)}")
        return value

    def schema(self) -> Json:
        pattern = self.pattern and f"^({self.pattern})$"
        limits = {"minLength": self.shortest, "maxLength": self.longest, "pattern": pattern}
        return {"type": "string"} | {name: limit for name, limit in limits.items() if limit}


@frozen
class Number(Shape):
    least: float = 0
    most: float = LARGEST_AMOUNT
    whole: bool = False
    remark: str = ""  # added to every fault
    above: bool = False  # whether `least` itself is refused

    def read(self, value: Any, place: Place) -> Any:
        def bad(code: str, wanted: str, advice: str = "") -> Any:
            return _bad(place, code, f"must be {wanted}, not {shown(value)}{advice}{self.remark}")

        kind = "a whole number" if self.whole else "a number"
        if isinstance(value, bool) or not isinstance(value, int | float):
            quoted = isinstance(value, str) and _NUMERAL.fullmatch(value)
            return bad("error.expected.jsnumber", kind, ": remove the quotes" if quoted else "")
        if self.whole and isinstance(value, float) and not value.is_integer():
            return bad("error.expected.int", kind)
        if self.least <= value <= self.most and not (self.above and value == self.least):
            return int(value) if self.whole else float(value)
        code, wanted = ("min", f"{'more than' if self.above else 'at least'} {self.least}")
        if value > self.least:
            code, wanted = ("max", f"at most {self.most}")
        overflows = self.whole and not -INT32_MAX - 1 <= value <= INT32_MAX
        return bad("error.expected.int" if overflows else f"error.{code}", f"{kind} of {wanted}")

    def schema(self) -> Json:
        kind = "integer" if self.whole else "number"
        limits = {"exclusiveMinimum" if self.above else "minimum": self.least, "maximum": self.most}
        return {"type": kind} | {name: at for name, at in limits.items() if abs(at) < ANY_AMOUNT}


def integer(least: int = 0, most: int = INT32_MAX) -> Number:
    return Number(least, most, whole=True)


@frozen
class Flag(Shape):
    def read(self, value: Any, place: Place) -> Any:
        if isinstance(value, bool):
            return value
        advice = ": remove the quotes" if value in ("true", "false") else ""
        return _mistyped(place, "boolean", "true or false", value, advice)

    def schema(self) -> Json:
        return {"type": "boolean"}


@frozen
class Choice(Shape):
    """One of some strings, or of the members of a StrEnum."""

    options: Iterable[str]

    def read(self, value: Any, place: Place) -> Any:
        for option in self.options:
            if option == value:
                return option
        code = "error.unknown.enum.literal" if isinstance(value, str) else "error.expected.jsstring"
        wanted = " or ".join(f'"{option}"' for option in self.options)
        return _bad(place, code, f"must be {wanted}, not {shown(value)}")

    def write(self, value: Any) -> Any:
        return str(value)

    def schema(self) -> Json:
        return {"type": "string", "enum": [str(option) for option in self.options]}


@frozen
class Many(Shape):
    item: Shape
    least: int = 0
    most: int | None = MOST_ITEMS

    def read(self, value: Any, place: Place) -> Any:
        if not isinstance(value, list):
            return _mistyped(place, "array", "a list", value)
        if len(value) < self.least:
            wanted = f"have at least {self.least} items" if value else "not be empty"
            return _bad(place, "error.minLength", f"must {wanted}")
        if self.most and len(value) > self.most:
            return _bad(place, "error.maxLength", f"must have at most {self.most:,} items")
        items = tuple(self.item.read(item, place / index) for index, item in enumerate(value))
        return BAD if any(item is BAD for item in items) else items

    def write(self, value: Any) -> Any:
        return [self.item.write(item) for item in value]

    def schema(self) -> Json:
        limits = {"maxItems": self.most, "minItems": self.least}
        stated = {name: limit for name, limit in limits.items() if limit}
        return {"type": "array", "items": self.item.schema(), **stated}


@frozen
class Table(Shape):
    """An object whose keys the user chooses."""

    item: Shape
    name: Text = Text()

    def read(self, value: Any, place: Place) -> Any:
        if not isinstance(value, dict):
            return _mistyped(place, "object", "an object", value)
        table = {
            self.name.read(name, place / name): self.item.read(item, place / name)
            for name, item in value.items()
        }
        return BAD if BAD in table or any(item is BAD for item in table.values()) else table

    def write(self, value: Any) -> Any:
        return {name: self.item.write(item) for name, item in value.items()}

    def schema(self) -> Json:
        return {"type": "object", "additionalProperties": self.item.schema()}


@frozen
class Key:
    shape: Shape
    attribute: str | None = None  # of the record's model, where one holds just this value
    about: str = ""
    required: bool = False
    sparse: bool = False  # not written when empty or false


@frozen
class Record(Shape):
    """An object with known keys, read into a `model`, or with none into a dict of what is there."""

    keys: Mapping[str, Key]
    model: Callable[..., Any] | None = None
    closed: bool = False  # whether an unknown key is a fault, as it is for Metronome
    ignored: tuple[str, ...] = ()  # keys that replies add, and that may be sent back
    hints: Mapping[str, str] = field(factory=dict)  # for wrong keys that resemble no right one

    def read(self, value: Any, place: Place) -> Any:
        found, unreadable = self.read_each(value, place)
        if unreadable:
            return BAD
        return self.model(**self.attributes(found)) if self.model else found

    def read_each(self, value: Any, place: Place) -> tuple[Json, set[str]]:
        """The values that could be read, and the keys of those that could not."""
        if not isinstance(value, dict):
            _mistyped(place, "object", "an object", value)
            return {}, set(self.keys)
        found = {}
        for name, item in value.items():
            if item is None or name in self.ignored:
                continue
            if name in self.keys:
                found[name] = self.keys[name].shape.read(item, place / name)
            else:
                self.report_unknown(name, place / name)
        for name, key in self.keys.items():
            if key.required and name not in found:
                found[name] = _bad(place / name, "error.path.missing", "is required")
        unreadable = {name for name, item in found.items() if item is BAD}
        return {name: found[name] for name in found if name not in unreadable}, unreadable

    def attributes(self, found: Json) -> Json:
        return {a: item for name, item in found.items() if (a := self.keys[name].attribute)}

    def report_unknown(self, name: str, place: Place) -> None:
        meant = {key.lower(): key for key in self.keys} | dict(self.hints)
        plain = re.sub(r"[-_\s]", "", name[:100]).lower()
        close = nearest(plain, meant, place, 0.75)
        guess = f': did you mean "{meant[close]}"?' if close else ""
        if self.closed:
            place.malformed("error.unknown.key", f"unknown key{guess}")
        else:
            place.warn(f"unknown key, ignored{guess}")

    def values(self, model: object) -> Json:
        """The opposite of `attributes`."""
        return {name: getattr(model, k.attribute) for name, k in self.keys.items() if k.attribute}

    def write(self, value: Any) -> Json:
        """`value` is a model, or a dict of what each key's shape is to write."""
        values = value if isinstance(value, dict) else self.values(value)
        return {
            name: key.shape.write(values[name])
            for name, key in self.keys.items()
            if values.get(name) is not None and (values[name] or not key.sparse)
        }

    def schema(self) -> Json:
        schema: Json = {
            "type": "object",
            "properties": {name: self._schema_of(key) for name, key in self.keys.items()},
        }
        if required := [name for name, key in self.keys.items() if key.required]:
            schema["required"] = required
        if self.closed:
            schema["properties"] |= {name: {} for name in self.ignored}
            schema["additionalProperties"] = {"type": "null"}
        return schema

    def _schema_of(self, key: Key) -> Json:
        schema = key.shape.schema()
        if not key.required:
            schema = or_null(schema)
        if key.about:
            schema["description"] = key.about
        if key.attribute and isinstance(self.model, type) and not key.required:
            default = attrs.fields_dict(self.model)[key.attribute].default
            if isinstance(default, str | int | float):
                schema["default"] = key.shape.write(default)
        return schema


def nearest(name: str, keys: Iterable[str], place: Place, likeness: float) -> str | None:
    if len(place.faults) + len(place.warnings) >= MOST_GUESSES:
        return None
    return next(iter(get_close_matches(name, keys, 1, likeness)), None)


def or_null(schema: Json) -> Json:
    widened = dict(schema)
    if "type" in schema:
        widened["type"] = [schema["type"], "null"]
    if "enum" in schema:
        widened["enum"] = [*schema["enum"], None]
    if "anyOf" in schema:
        widened["anyOf"] = [*schema["anyOf"], {"type": "null"}]
    return widened


@frozen
class Either(Shape):
    """A string, or one other kind of value. It is written as it is given."""

    string: Shape
    other: Shape

    def read(self, value: Any, place: Place) -> Any:
        is_record = isinstance(self.other, Record | Converted)
        is_other = isinstance(value, dict) if is_record else not isinstance(value, str)
        return (self.other if is_other else self.string).read(value, place)

    def schema(self) -> Json:
        return {"anyOf": [self.string.schema(), self.other.schema()]}


@frozen
class Converted(Shape):
    """A shape whose values go through `load` once read, and through `dump` before they are written.

    `load` may report faults of its own, and returns BAD if it has nothing to give.
    """

    shape: Shape
    load: Callable[[Any, Place], Any]
    dump: Callable[[Any], Any] = lambda value: value

    def read(self, value: Any, place: Place) -> Any:
        found = self.shape.read(value, place)
        return BAD if found is BAD else self.load(found, place)

    def write(self, value: Any) -> Any:
        return self.shape.write(self.dump(value))

    def schema(self) -> Json:
        return self.shape.schema()


def accepted_by(parse: Callable[[Any], object], shape: Shape) -> Shape:
    """The values stay as they are. A ValueError from `parse` is a fault, in its own words."""

    def load(value: Any, place: Place) -> Any:
        try:
            parse(value)
        except ValueError as error:
            place.refuse(str(error))
            return BAD
        return value

    return Converted(shape, load)


@frozen
class Deferred(Shape):
    """A value that the caller reads later, so that a fault in one of its keys hides no other."""

    shape: Shape

    def read(self, value: Any, place: Place) -> Any:
        return value

    def write(self, value: Any) -> Any:
        return self.shape.write(value)

    def schema(self) -> Json:
        return self.shape.schema()


@frozen
class Described(Shape):
    """A shape that says all that it wants in one phrase, whichever way a value fails it.

    It is for keys that are not Marathon's, so no fault within it has one of Marathon's codes.
    """

    wanted: str
    shape: Shape

    def read(self, value: Any, place: Place) -> Any:
        before = len(place.faults)
        found = self.shape.read(value, place)
        place.faults[before:] = [
            Fault(fault.steps, self._phrase(value) if fault.steps == place.steps else fault.message)
            for fault in place.faults[before:]
        ]
        return found

    def _phrase(self, value: Any) -> str:
        text = masked(json.dumps(value, default=repr))
        return f"must be {self.wanted}, not {text if len(text) <= 40 else text[:37] + '...'}"

    def write(self, value: Any) -> Any:
        return self.shape.write(value)

    def schema(self) -> Json:
        return self.shape.schema()


def wrapped(name: str, shape: Shape) -> Shape:
    """An object with a single key, which stands for that key's value."""
    record = Record({name: Key(shape, required=True)})
    return Converted(record, lambda found, _: found[name], lambda value: {name: value})
