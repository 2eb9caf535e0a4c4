"""A node's GPUs by kind: whole cards, and MIG slices of each profile. Mesos counts them as one."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

from attrs import evolve

from executor.protocol.gpus import PROFILES, WHOLE, Inventory, read_profiles
from framework.model.node import Capacity, Node
from framework.model.task import Task
from framework.scheduling.state.view import View

_stated = lru_cache(maxsize=1024)(read_profiles)


def kinds(state: View, node: Node, *, well: bool = False) -> Mapping[str, int] | None:
    """How many it has of each, by profile. None if all are whole, as on most nodes.

    What an executor has lately seen there beats the node's attribute.
    """
    findings, stated = state.nodes.findings.get(node.id), node.attributes.get(PROFILES)
    inventory = findings.inventory if findings and not (findings.stale and stated) else None
    if not (stated or (inventory and _slices_in(inventory))):
        return None
    capacity = state.nodes.capacities.get(node.id)
    if findings is None or inventory is None or (capacity and capacity.isolated):
        slices = _stated(stated or "")
        counted = capacity.total.gpus if capacity else 0
        return {**slices, WHOLE: max(counted - slices.total(), 0)}
    cards = inventory.well if well and not findings.stale else inventory.cards
    found = Counter(card.profile for card in cards)
    found[WHOLE] += findings.generic(capacity.total.gpus) if capacity else 0
    return found


def held(tasks: Iterable[Task], profile: str) -> int:
    """By their cards, where those are known: an older executor takes any."""
    count = 0
    for task in tasks:
        cards = task.devices.cards if task.devices else ()
        count += sum(card.profile == profile for card in cards)
        count += (task.resources.gpus - len(cards)) * (task.gpu_profile == profile)
    return count


def only(state: View, capacity: Capacity, profile: str) -> Capacity:
    """The node with just its GPUs of this kind, and as many of them free as could be."""
    found = kinds(state, capacity.node)
    if found is None and not profile:
        return capacity
    total = min((found or {}).get(profile, 0), capacity.total.gpus)
    used = min(held(state.tasks.on(capacity.node.id), profile), total)
    free = min(total - used, capacity.free.gpus)
    return evolve(
        capacity,
        total=evolve(capacity.total, gpus=total),
        used=evolve(capacity.used, gpus=total - free),
    )


def contradicts(inventory: Inventory, capacity: Capacity) -> bool:
    stated = capacity.node.attributes.get(PROFILES)
    return bool(stated) and _stated(stated) != _slices_in(inventory)


def _slices_in(inventory: Inventory) -> Counter[str]:
    return Counter(card.profile for card in inventory.cards if card.profile)


def profiles_on(state: View, nodes: Iterable[Node]) -> list[str]:
    return sorted({profile for node in nodes for profile in kinds(state, node) or () if profile})


def named(profile: str, count: int) -> str:
    """As in "needs 2 whole GPUs"."""
    plural = "s" * (count != 1)
    return f"{count} MIG slice{plural} of {profile}" if profile else f"{count} whole GPU{plural}"
