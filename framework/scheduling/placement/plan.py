"""What a round has decided, as a value, and the one function that carries it out."""

from typing import assert_never

from attrs import frozen

from framework.scheduling.actions import Placement
from framework.scheduling.events import HoldDue, Timer
from framework.scheduling.offers import reservations
from framework.scheduling.state import State
from framework.scheduling.state.node_holds import NodeHold
from framework.scheduling.state.offer_book import NodeOffers
from framework.scheduling.tasks import lifecycle


@frozen
class Hold:
    node_id: str
    hold: NodeHold
    until: float


@frozen
class EndHold:
    node_id: str
    reprieved: tuple[str, ...]  # tasks that were to make room, and may stay after all


@frozen
class Evict:
    owner: str  # for whom
    node_id: str


@frozen
class Hasten:
    timer: Timer
    at: float


Decision = Placement | Hold | EndHold | Evict | Hasten


@frozen
class Plan:
    decisions: tuple[Decision, ...]  # in the order in which they were made
    offers_left: tuple[NodeOffers, ...]  # of those that it uses

    @property
    def placements(self) -> list[Placement]:
        return [each for each in self.decisions if isinstance(each, Placement)]


def commit(state: State, plan: Plan) -> None:
    """On the state that the plan was made from, with nothing changed in between."""
    launched: dict[str, list[str]] = {}
    for decision in plan.decisions:
        match decision:
            case Placement():
                _launch(state, decision)
                launched.setdefault(decision.task.owner, []).append(decision.task.node.id)
            case Hold(node_id, hold, until):
                state.holds.put(node_id, hold)
                state.timers.set(HoldDue(node_id), until)
                if hold.overdue or hold.reclaims:
                    state.offers.look_again()
            case EndHold(node_id, reprieved):
                state.holds.remove(node_id)
                state.timers.cancel(HoldDue(node_id))
                state.offers.look_again()
                for task_id in reprieved:
                    lifecycle.stay(state, state.tasks[task_id])
            case Evict(owner, node_id):
                state.queue.note_eviction(owner, node_id)
            case Hasten(timer, at):
                state.timers.hasten(timer, at)
            case _:
                assert_never(decision)
    for owner, node_ids in launched.items():
        state.queue.note_launches(owner, node_ids, state.now)
        if owner not in state.queue:
            state.holds.note_idler(owner, None)
    for offers in plan.offers_left:
        state.offers.shrink(offers)


def _launch(state: State, placement: Placement) -> None:
    task = placement.task
    pending = state.queue[task.owner]
    if placement.reserves:
        reservation = reservations.made_for(task)
        state.reservations[reservation.id] = reservation
    lifecycle.stage(state, task, may_borrow=pending.requirements.may_borrow)
    state.metrics.note_launch(task, pending.since)
    if task.resources.gpus and len(state.offers.open_roles) > 1:
        state.offers.look_again()  # another role may have declined the node for that GPU
