"""Nodes that are about to go down take no new task, and their tasks move."""

from framework.model.task import Move
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.plan import commit
from framework.scheduling.state import State
from framework.scheduling.tasks import lifecycle

NOTICE = 300.0  # seconds before a scheduled downtime


def follow_downtimes(state: State) -> None:
    closing = {
        id
        for id, capacity in state.nodes.capacities.items()
        if any(start - NOTICE <= state.now < end for start, end in capacity.downtimes)
    }
    if closing == state.nodes.closing:
        return
    state.nodes.close(closing)
    state.offers.look_again()
    draft = Draft(state)
    for node_id in sorted(closing):
        draft.end_hold(node_id)  # its victims now have another reason to move
    commit(state, draft.plan())
    for task in list(state.tasks.values()):
        if task.node.id in closing and not task.reservation:  # its data cannot move
            lifecycle.move(state, task, Move.DRAINED)
        elif task.moving is Move.DRAINED and task.killed_at is None:
            lifecycle.stay(state, task)
