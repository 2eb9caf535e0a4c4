"""Whether a task that needs no GPU may use a node that has one free."""

from enum import StrEnum


class Behavior(StrEnum):
    RESTRICTED = "restricted"
    UNRESTRICTED = "unrestricted"
    HEADROOM = "headroom"
