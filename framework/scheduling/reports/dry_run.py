"""Where an app's tasks would go, by the real placement on a scratch copy of the last survey."""

import copy
from collections.abc import Sequence

from attrs import evolve, frozen

from framework.model.app import App
from framework.model.deployment import Release
from framework.model.node import Node
from framework.model.offer import UNRESERVED, Lot, Offer
from framework.model.resources import Ports
from framework.scheduling import reconcile
from framework.scheduling.offers import offer_cycle
from framework.scheduling.placement import rounds
from framework.scheduling.reports.explain import Explanation, explain
from framework.scheduling.state import State, release_key

MOST_TASKS = 10_000
EVERY_PORT = Ports(((1, 65535),))  # a survey does not say which are taken


@frozen
class Preview:
    app_id: str
    nodes: tuple[Node, ...]  # one for each task that would start now
    waiting: int
    explanation: Explanation | None


def preview(state: State, apps: Sequence[App]) -> list[Preview]:
    """As if the apps were new, beside all that runs now."""
    if state.connection and not state.is_surveyed:
        unknown = Explanation(
            "the master has given no list of its nodes, so nothing can be foreseen"
        )
        return [Preview(app.id, (), app.instances, unknown) for app in apps]
    scratch = State(
        settings=evolve(state.settings, exclusive=True, refusals_per_round=0),
        now=state.now,
        connection=state.connection,
        capacities=dict(state.capacities),
        is_surveyed=True,
        closing=state.closing,
        gpu_demand=copy.deepcopy(state.gpu_demand),
        holds={id: claim for id, claim in state.holds.items() if not state.gives_way(id)},
        findings=state.findings,
    )
    left = MOST_TASKS
    for app in apps:
        release = scratch.releases[release_key(app.id, 0)] = Release(app.id, app, 0, 0)
        count = min(app.instances, left)
        left -= count
        reconcile.enqueue(scratch, app.id, release, count)
    for pending in scratch.queue.values():
        if (
            pending.requirements.accepted_roles
        ):  # a survey does not say which resources are reserved
            pending.requirements = evolve(
                pending.requirements, accepted_roles=frozenset({UNRESERVED})
            )
    offers = [
        Offer(id, each.node, (Lot(each.free, EVERY_PORT),), state.settings.role)
        for id, each in state.capacities.items()
        if each.offers
    ]
    offer_cycle.hold(scratch, offers)
    scratch.market.look_again = False
    rounds.place(scratch)
    return [_outcome(scratch, app) for app in apps]


def _outcome(scratch: State, app: App) -> Preview:
    nodes = tuple(task.node for task in scratch.tasks.of(app.id))
    return Preview(app.id, nodes, app.instances - len(nodes), explain(scratch, app.id))
