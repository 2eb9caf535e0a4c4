"""GPUs that are declared in place of detection, and the attributes that describe a node's cards."""

import re
from collections.abc import Iterator, Mapping, Sequence

from attrs import frozen

from executor.protocol.gpus import MIB, NOT_BOUND, PROFILES, Card, Inventory, write_profiles

COUNT = "FRAMEWORK_GPU_COUNT"
MEMORY = "FRAMEWORK_GPU_MEMORY_BYTES"
MODEL = "FRAMEWORK_GPU_MODEL"
MOST_GPUS = 1024
MEMORY_TOLERANCE = 0.1  # a card that is sold as 16 GB shows 15 GiB
_NOT_FOR_MESOS = re.compile(r"[^A-Za-z0-9_/.-]+")


class DeclarationError(Exception):
    """One line that names the cause."""


@frozen
class Gpus:
    """What a node says of its GPUs."""

    count: int = 0
    memory_bytes: int = 0  # of the smallest
    model: str = ""
    profiles: str = ""  # of those that are MIG slices

    @classmethod
    def of(cls, cards: Sequence[Card]) -> "Gpus":
        known = [card for card in cards if card.model]  # a lost one tells nothing
        known = [card for card in known if not card.profile] or known  # a profile says the rest
        models = "/".join(dict.fromkeys(card.model for card in known))
        memory = min((card.memory_bytes for card in known), default=0)
        return cls(len(cards), memory, models, write_profiles(cards))

    @property
    def attributes(self) -> dict[str, str]:
        values = {
            "gpu_model": as_text(self.model),
            "gpu_memory_mib": self.memory_bytes // MIB,
            PROFILES: as_text(self.profiles),
        }
        return {name: str(value) for name, value in values.items() if value and self.count}


def as_text(value: str) -> str:
    """In the characters that Mesos allows in a text attribute."""
    return _NOT_FOR_MESOS.sub("_", value.strip())


def read_declaration(environment: Mapping[str, str]) -> Gpus | None:
    given = [name for name in (COUNT, MEMORY, MODEL) if environment.get(name)]
    if not given:
        return None
    if missing := [name for name in (COUNT, MEMORY) if name not in given]:
        raise DeclarationError(
            f"{given[0]} is set without {' and '.join(missing)}: "
            "declare both the count and each card's memory, or nothing"
        )
    count = _number(environment, COUNT, range(MOST_GPUS + 1))
    memory = _number(environment, MEMORY, range(MIB if count else 0, 2**50))
    return Gpus(count, memory, environment.get(MODEL, ""))


def _number(environment: Mapping[str, str], name: str, allowed: range) -> int:
    text = environment[name].strip()
    if not re.fullmatch("[0-9]{1,18}", text) or int(text) not in allowed:
        limits = f"from {allowed[0]} to {allowed[-1]}"
        raise DeclarationError(f"{name} must be a whole number {limits}, not {text!r}")
    return int(text)


def in_force(declared: Gpus | None, inventory: Inventory) -> Gpus:
    found = Gpus.of(inventory.cards)
    if declared is None:
        return found
    profiles = write_profiles(inventory.cards[: declared.count])
    return Gpus(declared.count, declared.memory_bytes, declared.model or found.model, profiles)


def disagreements(declared: Gpus, inventory: Inventory) -> Iterator[str]:
    found = Gpus.of(inventory.cards)
    if declared.count != found.count:
        fact = inventory.trouble or f"NVML shows {found.count}"
        extra = declared.count - found.count
        which = f"{extra} {'is' if extra == 1 else 'are'} {NOT_BOUND}"
        yield f"{COUNT} is {declared.count}, but {fact}" + (f". So {which}" if extra > 0 else "")
    if not declared.count:
        return
    memory = found.memory_bytes
    if memory and abs(declared.memory_bytes - memory) > MEMORY_TOLERANCE * memory:
        yield f"{MEMORY} is {declared.memory_bytes}, but NVML shows {memory}"
    if found.model and as_text(declared.model).lower() not in as_text(found.model).lower():
        yield f"{MODEL} is {declared.model!r}, but NVML shows {found.model!r}"
