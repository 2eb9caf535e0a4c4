"""Taking back what preemptible tasks have borrowed, when a GPU task finds no room.

There can be no loop: only GPU tasks evict, a preemptible one evicts only those below it, the node
is claimed until the GPU task is on it, and the evicted stay away for longer each time.
"""

from collections.abc import Iterator, Sequence

from attrs import evolve, frozen

from framework.model.resources import NOTHING, Resources
from framework.model.task import Move, Task
from framework.scheduling.events import HoldDue, OffersDue
from framework.scheduling.offers import matching
from framework.scheduling.placement import node_holds
from framework.scheduling.placement.filters import Rules
from framework.scheduling.state import State
from framework.scheduling.state.queue import PendingTasks
from framework.scheduling.tasks import lifecycle
from framework.scheduling.workloads import services

TIME_TO_LOOK = 2.0  # seconds
TIME_TO_MOVE = 600.0  # after it, another node is preferred, and failing one the claim gives way
TIME_TO_LAND = 10.0  # from the last victim's end, for its resources to be offered


@frozen(order=True)
class Option:
    """Lower is better."""

    tried: int
    waits_for_replacements: bool
    cost: tuple[int, int, float, float]  # GPUs, tasks, cpus, memory
    node_id: str


def make_room(state: State, pending: PendingTasks) -> None:
    evicting = [id for id in pending.claimed if state.holds[id].evicts]
    for node_id in evicting:
        if not any(state.tasks[id].moving for id in state.lent.get(node_id, ())):
            state.timers.hasten(HoldDue(node_id), state.now + TIME_TO_LAND)
    if not state.lent or len(evicting) >= pending.count:
        return
    # The last survey may be old, so offers get the time to show that there is room elsewhere.
    if not state.settings.exclusive and state.now < pending.since + TIME_TO_LOOK:
        state.timers.hasten(OffersDue("evict"), pending.since + TIME_TO_LOOK)
        return
    options = dict(_options(state, pending))
    for option in sorted(options)[: pending.count - len(evicting)]:
        for node_id in [id for id in pending.claimed if not state.holds[id].evicts]:
            node_holds.drop(state, node_id)
        pending.evictions[option.node_id] += 1
        node_holds.make(state, pending, option.node_id, TIME_TO_MOVE, evicts=True)
        for task in options[option]:
            lifecycle.move(state, state.tasks[task.id], Move.EVICTED)


def on_claim_due(state: State, node_id: str) -> None:
    """A blocked eviction with nowhere better to go stays, or its borrowers would come and go."""
    claim = state.holds[node_id]
    pending = state.queue.get(claim.owner)
    if pending and claim.evicts and state.eviction_is_blocked(node_id):
        others = (option for option, _ in _options(state, pending))
        if all(option.tried and option.waits_for_replacements for option in others):
            state.holds[node_id] = evolve(claim, overdue=True)
            state.timers.set(HoldDue(node_id), state.now + TIME_TO_MOVE)
            state.market.look_again = True
            return
    node_holds.drop(state, node_id)


def _options(state: State, pending: PendingTasks) -> Iterator[tuple[Option, list[Task]]]:
    rules, requirements = Rules(state, pending), pending.requirements
    for node_id, task_ids in state.lent.items():
        capacity, claim = state.capacities.get(node_id), state.holds.get(node_id)
        is_taken = (claim and claim.evicts) or not node_holds.is_open(state, pending, node_id)
        may_take_over = state.gives_way(node_id) and node_id not in pending.claimed
        if not capacity or (is_taken and not may_take_over):
            continue
        tasks = [state.tasks[id] for id in task_ids]
        leaving = sum((task.resources for task in tasks if not task.counts), NOTHING)
        evictable = [
            task
            for task in tasks
            if task.counts and task.owner != pending.owner
            if requirements.may_evict(task.resources, state.app_of(task).priority)
        ]
        victims = fewest(requirements.resources, capacity.free + leaving, evictable)
        if victims and rules.could_use(capacity):
            freed = sum((task.resources for task in victims), NOTHING)
            cost = (freed.gpus, len(victims), freed.cpus, freed.mem)
            waits = any(_needs_replacement(state, task) for task in victims)
            if not (is_taken and waits):
                yield Option(pending.evictions[node_id], waits, cost, node_id), victims


def fewest(wanted: Resources, free: Resources, tasks: Sequence[Task]) -> list[Task]:
    """Tasks whose going makes room, none of which could stay. Empty if none must, or none help."""

    def lack(freed: Resources) -> float:
        short = matching.shortages(wanted, free + freed)
        return sum(1 - (each.offered or 0) / (each.wanted or 1) for each in short)

    if lack(sum((task.resources for task in tasks), NOTHING)):
        return []
    # The smallest and youngest lose the least, and settle ties.
    left = sorted(tasks, key=lambda t: (t.resources.gpus, t.resources.cpus, -t.staged_at, t.id))
    chosen: list[Task] = []
    freed = NOTHING
    while lack(freed):
        chosen.append(min(left, key=lambda task: lack(freed + task.resources)))
        left.remove(chosen[-1])
        freed += chosen[-1].resources
    for task in chosen.copy():
        if not lack(freed - task.resources):
            chosen.remove(task)
            freed -= task.resources
    return chosen


def _needs_replacement(state: State, task: Task) -> bool:
    """Whether its app would fall below its minimum health if it were killed now."""
    app = state.app_of(task)
    if app.video or task.owner in state.runs:
        return False
    others = [each for each in state.tasks.of(task.owner) if each.serving and not each.moving]
    return len(others) - task.serving < services.upgrade_limits(app)[0]
