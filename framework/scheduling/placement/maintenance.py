"""Nodes that are drained, or about to go down, take no new task, and their tasks move."""

from framework.model.node import Drain, Node
from framework.model.task import Move, Task
from framework.scheduling.events import (
    ConflictError,
    DrainDue,
    DrainNode,
    NotFoundError,
    UndrainNode,
)
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.plan import commit
from framework.scheduling.state import State
from framework.scheduling.state.view import View
from framework.scheduling.tasks import lifecycle

NOTICE = 300.0  # seconds before a scheduled downtime


def follow_downtimes(state: State) -> None:
    closing = {
        id
        for id, capacity in state.nodes.capacities.items()
        if any(start - NOTICE <= state.now < end for start, end in capacity.downtimes)
    }
    if closing != state.nodes.closing:
        state.nodes.close(closing)
        follow(state)


def drain(state: State, request: DrainNode) -> None:
    """With no deadline of its own, it keeps that of an earlier one."""
    name = name_of(state, request.host)
    if request.within is not None:
        state.drains[name] = Drain(state.now + request.within)
    state.drains.setdefault(name, Drain())
    follow(state)


def undrain(state: State, request: UndrainNode) -> None:
    name = name_of(state, request.host)
    nodes = nodes_named(state, name)
    if whole := next((n.hostname for n in nodes if n.hostname in state.drains.keys() - {name}), ""):
        raise ConflictError(f"All of the host {whole} is drained: undrain that")
    for each in (name, *(node.id for node in nodes)):
        state.drains.pop(each, None)
    follow(state)


def name_of(state: View, host: str) -> str:
    """A host's name, as the cluster spells it, or a node's id."""
    names = {name for node in _known(state) for name in (node.hostname, node.id)} | {*state.drains}
    alike = sorted(name for name in names if name.casefold() == host.casefold())
    if not alike:
        raise NotFoundError(f"No node has the hostname or id '{host}'")
    return host if host in alike else alike[0]


def nodes_named(state: View, name: str) -> list[Node]:
    return [node for node in _known(state) if name in (node.hostname, node.id)]


def _known(state: View) -> list[Node]:
    """A master may refuse to list its agents."""
    listed = (*state.nodes.capacities.values(), *(c for c, _ in state.nodes.departed.values()))
    nodes = (*(task.node for task in state.tasks.values()), *(each.node for each in listed))
    return list({node.id: node for node in nodes}.values())


def deadline_of(state: View, node: Node) -> float | None:
    drains = filter(None, map(state.drains.get, (node.hostname, node.id)))
    return min((each.deadline for each in drains if each.deadline is not None), default=None)


def follow(state: State) -> None:
    """Have each task move or stay, as the drains and downtimes now ask."""
    state.nodes.drain(frozenset(state.drains))
    state.offers.look_again()
    ahead = (d.deadline for d in state.drains.values() if d.deadline and d.deadline > state.now)
    if soonest := min(ahead, default=None):
        state.timers.set(DrainDue(), soonest)
    draft = Draft(state)
    for capacity in filter(None, map(draft.capacity, sorted(state.holds.by_node))):
        if state.nodes.is_closed(capacity.node):
            draft.end_hold(capacity.node.id)  # its victims now have another reason to move
    commit(state, draft.plan())
    for task in list(state.tasks.values()):
        if task.killed_at is None:
            _move_or_stay(state, task)


def _move_or_stay(state: State, task: Task) -> None:
    is_command_run = task.owner in state.runs and not state.app_of(task).video
    deadline = deadline_of(state, task.node)
    if is_command_run and deadline is not None and state.now >= deadline:
        lifecycle.move(state, task, Move.DRAINED)
        cause = f"The drain of its node {state.nodes.called(task.node)} has reached its deadline"
        lifecycle.kill(state, state.tasks[task.id], cause)
    elif task.node.id in state.nodes.closing and not task.reservation:  # its data cannot move
        lifecycle.move(state, task, Move.DRAINED)
    elif state.nodes.is_closed(task.node) and not (task.reservation or is_command_run):
        # A run is not marked before its deadline: a user's kill would only start it again.
        lifecycle.move(state, task, Move.DRAINED)
    elif task.moving is Move.DRAINED:
        lifecycle.stay(state, task)
