"""Nodes that are about to go down take no new task, and their tasks move."""

from attrs import evolve

from framework.model.task import Move
from framework.scheduling.placement import node_holds
from framework.scheduling.state import State
from framework.scheduling.tasks import lifecycle

NOTICE = 300.0  # seconds before a scheduled downtime


def after_survey(state: State) -> None:
    closing = {
        id
        for id, capacity in state.capacities.items()
        if any(start - NOTICE <= state.now < end for start, end in capacity.downtimes)
    }
    if closing == state.closing:
        return
    state.closing = closing
    state.market.look_again = True
    for node_id in sorted(closing & state.holds.keys()):
        node_holds.drop(state, node_id)  # its borrowers now have another reason to move
    for task in list(state.tasks.values()):
        if task.node.id in closing and not task.reservation:  # its data cannot move
            lifecycle.move(state, task, Move.DRAINED)
        elif task.moving is Move.DRAINED and task.killed_at is None:
            state.tasks[task.id] = evolve(task, moving=None)
            state.reconcile_soon(task.owner)
