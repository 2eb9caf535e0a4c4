"""Where an app's tasks would go: a round that is planned, and never committed."""

from collections.abc import Hashable, Sequence
from random import Random

from attrs import evolve, frozen

from framework.model import gang
from framework.model.app import App
from framework.model.deployment import Release
from framework.model.job import Job
from framework.model.node import Capacity, Node
from framework.model.offer import UNRESERVED, Offer, ResourceSlice
from framework.model.task import Reservation, Task
from framework.model.work import run_key
from framework.scheduling.placement import room, rounds
from framework.scheduling.placement.chain import equivalence_class
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.filters import filters_for
from framework.scheduling.placement.requirements import requirements_of
from framework.scheduling.reports.explain import explain_pending
from framework.scheduling.reports.explanation import Explanation
from framework.scheduling.state.node_holds import NodeHold
from framework.scheduling.state.offer_book import OfferBook, OfferIndex
from framework.scheduling.state.queue import PendingTasks
from framework.scheduling.state.view import View

MOST_TASKS = 10_000


@frozen
class Preview:
    app_id: str
    nodes: tuple[Node, ...]  # one for each task that would start now
    waiting: int
    explanation: Explanation | None


def preview(state: View, apps: Sequence[App]) -> list[Preview]:
    """As if the apps were new, beside all that runs now."""
    if state.connection and not state.nodes.is_listed:
        unknown = Explanation(
            "the master has given no list of its nodes, so nothing can be foreseen"
        )
        return [Preview(app.id, (), app.instances, unknown) for app in apps]
    queue, left = {}, MOST_TASKS
    classes: dict[Hashable, list[PendingTasks]] = {}
    for ticket, app in enumerate(apps):
        if count := min(app.instances, left):
            pending = queue[app.id] = _pending(state, app, count, ticket)
            classes.setdefault(pending.equivalence_class, []).append(pending)
            left -= count
    draft = _WhatIf(state, queue)
    rounds.plan(draft, classes.values(), Random(0))
    return [_outcome(draft, app) for app in apps]


def preview_run(state: View, job: Job) -> Preview:
    """A run's key stands in for the app's id, so that it is placed as a run would be."""
    app = evolve(gang.as_launched(job.run), id=run_key(job.id, "dry-run"))
    return evolve(preview(state, [app])[0], app_id=job.id)


def _pending(state: View, app: App, count: int, ticket: int) -> PendingTasks:
    release = Release(app.id, app, 0, 0)
    requirements = requirements_of(state, release, state.role_of(release))
    if requirements.accepted_roles:  # the list of nodes does not say which resources are reserved
        requirements = evolve(requirements, accepted_roles=frozenset({UNRESERVED}))
    its_class = equivalence_class(requirements, filters_for(release, requirements))
    id = -1 - ticket  # so that it is none of the real queue's
    return PendingTasks(id, release, requirements, count, state.now, its_class, ticket)


def _outcome(draft: Draft, app: App) -> Preview:
    nodes, pending = tuple(task.node for task in draft.tasks_of(app.id)), draft.waiting(app.id)
    why = explain_pending(draft, pending) if pending and len(nodes) < pending.count else None
    return Preview(app.id, nodes, app.instances - len(nodes), why)


class _WhatIf(Draft):
    """All that is free is on offer to `queue` alone, whose owners have no past and evict nobody."""

    def __init__(self, state: View, queue: dict[str, PendingTasks]) -> None:
        super().__init__(state)
        self._queue, self._real = queue, Draft(state)
        self._named_ports = {p for e in queue.values() for p in room.exact_ports(e.requirements)}
        self.settings = evolve(state.settings, exclusive=True)
        waiting = ((each.requirements.resources, each.count) for each in queue.values())
        self.gpu_demand = state.gpu_demand.including(waiting)
        self.vacated, self.pauses, self._first_with_preemptible = frozenset(), {}, {}

    def waiting(self, owner: str) -> PendingTasks | None:
        return self._queue.get(owner)

    def release_of(self, task: Task) -> Release:
        return self._queue[task.owner].release

    def _first_offers(self, role: str) -> OfferIndex:
        book, capacities = OfferBook(), self.state.nodes.capacities
        offering = (each for each in self.capacities() if each.offers)
        book.add((Offer("", e.node, (self._free_on(e),), role) for e in offering), capacities)
        return book.draft(role)

    def _free_on(self, capacity: Capacity) -> ResourceSlice:
        """Other ports than those that its apps name count as free, which saves time."""
        if not (named := self._named_ports):
            return ResourceSlice(capacity.free, capacity.ports)
        ours = {port for task in self.state.tasks.on(capacity.node.id) for port in task.ports}
        taken = (port for port in named if port in ours or port in capacity.used_ports)
        return ResourceSlice(capacity.free, capacity.ports.without(taken))

    def _first_hold(self, node_id: str) -> NodeHold | None:
        return None if self._real.gives_way(node_id) else self._real.hold_on(node_id)

    def _first_tasks(self, owner: str) -> list[Task]:
        return []

    def _first_reservations(self, owner: str) -> list[Reservation]:
        return []
