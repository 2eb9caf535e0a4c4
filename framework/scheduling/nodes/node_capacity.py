"""What the scheduler knows of every node: the master's last survey, and its own doings since."""

from itertools import product

from attrs import evolve

from framework.model.node import Capacity
from framework.model.offer import Offer
from framework.model.task import Task
from framework.scheduling.state import State
from framework.scheduling.state.offer_book import CPU_NODE, FreeResources


def record(state: State, capacities: tuple[Capacity, ...]) -> None:
    """A survey may predate our latest launches. If it errs, it is towards more free GPUs."""
    is_first, state.is_surveyed = not state.is_surveyed, True
    before, state.capacities = state.capacities, {each.node.id: each for each in capacities}
    for gone, pending in product(before.keys() - state.capacities.keys(), state.queue.values()):
        pending.latest.pop(gone, None)
    if state.settings.exclusive:  # no later survey will put these books right
        for task in state.tasks.values():
            note_launch(state, task)
    if state.lent and state.queue and before != state.capacities:
        state.market.round_is_due = True  # an eviction may be enough now
    if is_first or _gpu_picture(before) != _gpu_picture(state.capacities):
        state.market.look_again = True
        for owner in state.queue:
            state.reconcile_soon(owner)  # it may fall back to the CPU now, or no longer


def _gpu_picture(capacities: dict[str, Capacity]) -> dict[str, tuple[int, bool]]:
    return {id: (c.free.gpus, c.isolated) for id, c in capacities.items() if c.total.gpus}


def room_in(state: State, offer: Offer) -> FreeResources:
    """An offer may hold only some of the free GPUs: the rest can be on offer to others."""
    cpus, mem, gpus = 0.0, 0.0, 0
    for lot in offer.lots:
        gpus += lot.resources.gpus
        if lot.reservation is None:
            cpus, mem = cpus + lot.resources.cpus, mem + lot.resources.mem
    capacity = state.capacities.get(offer.node.id)
    if capacity and capacity.total.gpus:
        gpus = max(gpus, capacity.total.gpus - capacity.used.gpus)
    elif not gpus:
        gpus = CPU_NODE
    return FreeResources(gpus, round(cpus, 3), round(mem, 3))


def room_on(capacity: Capacity) -> FreeResources:
    free = capacity.free
    return FreeResources(free.gpus if capacity.total.gpus else CPU_NODE, free.cpus, free.mem)


def note_launch(state: State, task: Task) -> None:
    if capacity := state.capacities.get(task.node.id):
        used = capacity.used + task.resources
        # A survey may have counted the task already. Without surveys, an excess is a task whose
        # end is yet to be heard of, and will be taken off then.
        used = used if state.settings.exclusive else used.capped_at(capacity.total)
        state.capacities[task.node.id] = evolve(capacity, used=used)


def note_end(state: State, task: Task) -> None:
    if capacity := state.capacities.get(task.node.id):
        used = capacity.used - task.resources.capped_at(capacity.used)
        state.capacities[task.node.id] = evolve(capacity, used=used)
