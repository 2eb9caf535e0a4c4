"""Rules about which nodes an app's instances may use."""

from enum import StrEnum

from attrs import frozen


class Operator(StrEnum):
    UNIQUE = "UNIQUE"
    CLUSTER = "CLUSTER"
    GROUP_BY = "GROUP_BY"
    LIKE = "LIKE"
    UNLIKE = "UNLIKE"
    MAX_PER = "MAX_PER"
    IS = "IS"


@frozen
class Constraint:
    field: str  # hostname, @hostname, @region, @zone, or an agent attribute
    operator: Operator
    value: str | None = None

    def __str__(self) -> str:
        return " ".join(part for part in (self.field, self.operator, self.value) if part)
