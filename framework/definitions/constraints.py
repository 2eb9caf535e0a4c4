"""Placement constraints: Marathon's lists and Metronome's objects."""

import re
from typing import Any

from executor.protocol.schema.faults import Place, shown
from executor.protocol.schema.shapes import BAD, Choice, Converted, Json, Key, Many, Record, Text
from executor.protocol.text import printable
from framework.definitions.common import WORD, distinct
from framework.definitions.limits import MOST_CONSTRAINTS
from framework.model.app_parts import regex
from framework.model.app_parts.constraint import Constraint, Operator

_COUNT = re.compile(r"\+?[0-9]{1,9}")


def _value_fault(operator: Operator, value: str | None) -> str | None:
    match operator:
        case Operator.UNIQUE if value:
            return "UNIQUE does not accept a value"
        case Operator.GROUP_BY if value and not _COUNT.fullmatch(value):
            return "GROUP BY must define an integer value or else no value at all"
        case Operator.MAX_PER if not (value and _COUNT.fullmatch(value) and int(value)):
            return "MAX_PER requires an integer value of at least 1"
        case Operator.IS if not (value and re.fullmatch(r"[A-Za-z0-9_/.-]+", value)):
            return "IS needs a value of letters, digits and _/.- (LIKE takes any other)"
        case Operator.LIKE | Operator.UNLIKE:
            if not value:
                return "LIKE and UNLIKE require a non-empty, regular expression value"
            return regex.fault(value)
    return None


def _constraint(field: str, operator: Operator, value: str | None, place: Place) -> Any:
    if fault := _value_fault(operator, value):
        place.refuse(printable(fault))
        return BAD
    return Constraint(field, operator, value or None)


def _from_list(parts: tuple[str, ...], place: Place) -> Any:
    if len(parts) not in (2, 3) or not parts[0]:
        place.refuse('must be ["field", "OPERATOR"] or ["field", "OPERATOR", "value"]')
    elif parts[1] not in Operator.__members__:
        (place / 1).refuse(f"must be one of {', '.join(Operator)}, not {shown(parts[1])}")
    else:
        return _constraint(parts[0], Operator(parts[1]), parts[2] if parts[2:] else None, place)
    return BAD


def _to_list(constraint: Constraint) -> list[str]:
    value = [constraint.value] if constraint.value else []
    return [constraint.field, str(constraint.operator), *value]


def _from_object(found: Json, place: Place) -> Any:
    if "value" not in found:
        place.warn("has no value, and is ignored")
        return None
    operator = Operator.IS if found["operator"] == "EQ" else Operator(found["operator"])
    if operator is Operator.IS:  # Metronome, unlike Marathon, takes any text here
        return Constraint(found["attribute"], operator, found["value"])
    return _constraint(found["attribute"], operator, found["value"], place)


def _to_object(constraint: Constraint) -> Json:
    field, operator, value = constraint.field, constraint.operator, constraint.value
    return {"attribute": field, "operator": operator, "value": value}


CONSTRAINTS = distinct(Many(Converted(Many(Text()), _from_list, _to_list), most=MOST_CONSTRAINTS))

_OBJECT = Record(
    {
        "attribute": Key(WORD, required=True),
        "operator": Key(Choice(("IS", "EQ", "LIKE", "UNLIKE")), required=True),
        "value": Key(Text()),
    },
    closed=True,
)
_OBJECTS = Many(Converted(_OBJECT, _from_object, _to_object), most=MOST_CONSTRAINTS)
PLACEMENT = Converted(
    Record({"constraints": Key(_OBJECTS)}, closed=True),
    lambda found, _: tuple(filter(None, found.get("constraints", ()))),
    lambda constraints: {"constraints": constraints},
)
