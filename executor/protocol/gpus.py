"""What the scheduler and its executors tell each other about cards. Light to import."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from enum import StrEnum

from attrs import field, frozen

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"
NOT_BOUND = "generic: counted, not bound"
MIB = 2**20
WHOLE = ""  # the profile of a card that is no MIG slice
PROFILES = "gpu_profiles"  # a node's attribute: 2x1g.10gb/1x3g.40gb


@frozen
class Card:
    """A whole GPU or one MIG instance. Only its UUID means the same to NVML and to CUDA."""

    uuid: str
    model: str
    memory_bytes: int

    @property
    def profile(self) -> str:
        """NVML calls a slice `NVIDIA A100-SXM4-80GB MIG 1g.10gb`."""
        if not self.uuid.startswith("MIG-"):
            return WHOLE
        return as_profile(self.model.partition(" MIG ")[2]) or "unknown"


def as_profile(name: str) -> str:
    """As an attribute of Mesos can spell it, which has no `+` for `1g.10gb+me`."""
    return name.strip().lower().removeprefix("mig ").replace("+", "_")


def write_profiles(cards: Iterable[Card]) -> str:
    counts = Counter(card.profile for card in cards if card.profile)
    return "/".join(f"{count}x{profile}" for profile, count in sorted(counts.items()))


def read_profiles(attribute: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for count, profile in re.findall(r"(?:([0-9]{1,4})x)?([^/]+)", attribute):
        counts[as_profile(profile)] += int(count or 1)
    return counts


@frozen
class Inventory:
    """The cards of a node, well or not. A lost one has no UUID, and goes by its place."""

    cards: tuple[Card, ...] = ()
    unwell: Mapping[str, str] = field(factory=dict)  # UUID: the cause
    trouble: str = ""  # why there is no card

    @property
    def well(self) -> tuple[Card, ...]:
        return tuple(card for card in self.cards if card.uuid not in self.unwell)

    @property
    def faults(self) -> list[str]:
        return [f"{uuid} {cause}" for uuid, cause in self.unwell.items()]

    def shortfall(self, counted: int) -> str:
        """Why some of the GPUs that a node counts have no hardware behind them, if so."""
        if counted <= len(self.cards):
            return ""
        return self.trouble or f"the node counts {counted} GPUs, and has {len(self.cards)}"


class Binding(StrEnum):
    ISOLATED = "isolated"  # by Mesos: the task can open no other card
    BOUND = "bound"  # by our executor: no other task of ours is shown these cards
    GENERIC = "generic"


@frozen
class Devices:
    """A task's GPUs."""

    binding: Binding
    cards: tuple[Card, ...] = ()  # where our executor has seen them
    cause: str = ""  # of being generic

    @property
    def note(self) -> str:
        return f"{NOT_BOUND} ({self.cause})" if self.binding is Binding.GENERIC else ""


@frozen
class GpuRequest:
    """What an executor is to do about its task's GPUs."""

    count: int
    counted: int  # by the whole node
    settled: Devices | None = None  # None: lock cards
    must_bind: bool = False
    profile: str = WHOLE


@frozen
class Finding:
    """What came of it. This travels in status updates, so it arrives."""

    devices: Devices | None  # None: the task could not have any, and never began
    inventory: Inventory


@frozen
class Reading:
    """One card's use since the last reading. MIG instances tell only of their memory."""

    uuid: str
    gpu_percent: float | None = None
    decoder_percent: float | None = None
    memory_bytes: int | None = None
    idle_seconds: float | None = None
