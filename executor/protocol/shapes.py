"""Shapes of JSON values. Each reads a value with all its faults, and has a JSON schema."""

import json
import math
import re
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

from attrs import NOTHING, fields, frozen, has


@frozen
class Fault:
    path: str  # like /tensors/size/0; empty for the object itself
    message: str
    warning: bool = False


def _key(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


def write(value: Any) -> Any:
    """What `object_of` would read back, without the fields that have their default."""
    if isinstance(value, tuple):
        return list(value)
    if not has(type(value)):
        return value
    return {
        _key(field.name): write(getattr(value, field.name))
        for field in fields(type(value))
        if getattr(value, field.name) != field.default
    }


@frozen
class Shape:
    """What one JSON value must look like. `read` adds to the faults and gives None on an error."""

    schema: dict[str, Any]
    read: Callable[[Any, str, list[Fault]], Any]


def _refusal(path: str, wanted: str, value: object) -> Fault:
    shown = json.dumps(value, default=repr)
    return Fault(path, f"must be {wanted}, not {shown if len(shown) <= 40 else shown[:37] + '...'}")


def _scalar(
    wanted: str, accepts: Callable[[Any], object], convert: Callable[[Any], Any], **schema: Any
) -> Shape:
    def read(value: Any, path: str, faults: list[Fault]) -> Any:
        if accepts(value):
            return convert(value)
        faults.append(_refusal(path, wanted, value))
        return None

    return Shape(schema, read)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300 and math.isfinite(value)


def whole(most: int) -> Shape:
    return _scalar(
        f"a whole number from 1 to {most}",
        lambda value: _is_number(value) and value == int(value) and 1 <= value <= most,
        int,
        type="integer",
        minimum=1,
        maximum=most,
    )


def text(wanted: str, pattern: str) -> Shape:
    return _scalar(
        wanted,
        lambda value: isinstance(value, str) and re.fullmatch(pattern, value),
        str,
        type="string",
        pattern=f"^{pattern}$",
    )


def choice(options: tuple[str, ...]) -> Shape:
    return _scalar(f"one of {', '.join(options)}", options.__contains__, str, enum=list(options))


def list_of(wanted: str, item: Shape, length: int | None = None) -> Shape:
    def read(value: Any, path: str, faults: list[Fault]) -> Any:
        if not isinstance(value, list) or not value or length not in (None, len(value)):
            faults.append(_refusal(path, wanted, value))
            return None
        return tuple(item.read(each, f"{path}/{index}", faults) for index, each in enumerate(value))

    most = {"maxItems": length} if length else {}
    return Shape({"type": "array", "items": item.schema, "minItems": length or 1, **most}, read)


def object_of(kind: type, **shapes: Shape) -> Shape:
    names = {_key(name): name for name in shapes}
    required = [_key(field.name) for field in fields(kind) if field.default is NOTHING]

    def read(value: Any, path: str, faults: list[Fault]) -> Any:
        if not isinstance(value, dict):
            faults.append(_refusal(path, "an object", value))
            return None
        settings = {}
        for key, each in value.items():
            if key not in names:
                near = get_close_matches(str(key), names, n=1)
                hint = f"; did you mean {near[0]}?" if near else ""
                faults.append(Fault(f"{path}/{key}", f"unknown key, ignored{hint}", warning=True))
            elif each is not None:
                settings[names[key]] = shapes[names[key]].read(each, f"{path}/{key}", faults)
        missing = [key for key in required if names[key] not in settings]
        faults.extend(Fault(f"{path}/{key}", "is required") for key in missing)
        return None if missing else kind(**settings)

    properties = {key: shapes[name].schema for key, name in names.items()}
    return Shape({"type": "object", "properties": properties, "required": required}, read)


FLAG = _scalar("true or false", lambda value: isinstance(value, bool), bool, type="boolean")
NUMBER = _scalar("a number", _is_number, float, type="number")
POSITIVE = _scalar(
    "a number above 0",
    lambda value: _is_number(value) and value > 0,
    float,
    type="number",
    exclusiveMinimum=0,
)
