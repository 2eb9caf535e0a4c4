"""A plan in the making, and the cluster as it would be with that plan carried out.

A draft lies over a view of the state, and holds only what its decisions change. So whatever
plans must ask the draft about those things, and `draft.state` about the rest.
"""

import math
from collections.abc import Callable, Collection, Iterable, Sequence, Set
from functools import partial
from typing import TypeVar

from attrs import evolve

from framework.model.app_parts.constraint import Constraint
from framework.model.deployment import Release
from framework.model.node import Capacity, Quota
from framework.model.offer import Offer, ResourceSlice
from framework.model.resources import NOTHING, Resources
from framework.model.task import Move, Reservation, Task
from framework.model.teams import team_of
from framework.scheduling.actions import Placement
from framework.scheduling.events import Timer
from framework.scheduling.nodes.constraints import Spread
from framework.scheduling.offers import reservations
from framework.scheduling.placement.plan import Decision, EndHold, Evict, Hasten, Hold, Plan
from framework.scheduling.state.node_holds import TIME_TO_MOVE, NodeHold
from framework.scheduling.state.nodes import share_of, with_task
from framework.scheduling.state.offer_book import FreeResources, NodeOffers, OfferIndex
from framework.scheduling.state.queue import PendingTasks
from framework.scheduling.state.tables import Overlay
from framework.scheduling.state.view import View

Key = TypeVar("Key")
Value = TypeVar("Value")


class Draft:
    def __init__(self, state: View) -> None:
        self.state, self.settings, self.now = state, state.settings, state.now
        self.gpu_demand = state.gpu_demand
        self.vacated: Set[str] = state.holds.vacated
        self.pauses = state.backoffs.pauses
        self.openings = 0
        """Counts the decisions after which tasks that were refused may fare better."""
        self._decisions: list[Decision] = []
        self._undo: list[Callable[[], object]] | None = None
        self._offers = Overlay(self._first_offers)
        self._capacities = Overlay(state.nodes.capacities.get)
        self._holds = Overlay(self._first_hold)
        self._held_for = Overlay(state.holds.held_for)
        self._preemptible = Overlay(self._first_preemptible)
        self._first_with_preemptible = state.task_notes.preemptible
        self._newly_with_preemptible: dict[str, None] = {}
        self._lowest_priority: float | None = None
        self._tasks: dict[str, dict[str, Task]] = {}  # the new and the changed, by owner and id
        self._reservations: dict[str, dict[str, Reservation]] = {}  # the new, likewise
        self._by_role: dict[str, Resources] = {}  # what it launches, where there are quotas
        self._gpus: dict[str, int] = {}  # what it launches, by team
        self._lasting_gpus: dict[str | None, int] = {}  # likewise, and under None of all teams
        self._spreads: dict[str, Spread] = {}
        self._clearing: dict[str, list[tuple[str, NodeHold]]] | None = None
        self._doomed: dict[str, list[tuple[str, Task]]] | None = None

    # What it starts from

    def _first_offers(self, role: str) -> OfferIndex:
        return self.state.offers.draft(role)

    def _first_hold(self, node_id: str) -> NodeHold | None:
        return self.state.holds.by_node.get(node_id)

    def _first_preemptible(self, node_id: str) -> tuple[Task, ...]:
        task_ids = self._first_with_preemptible.get(node_id, ())
        return tuple(self.state.tasks[id] for id in task_ids)

    def _first_tasks(self, owner: str) -> list[Task]:
        return self.state.tasks.of(owner)

    def _first_reservations(self, owner: str) -> list[Reservation]:
        return reservations.kept(self.state, owner)

    # Questions

    def offers(self, role: str) -> OfferIndex:
        return self._offers[role]

    def capacity(self, node_id: str) -> Capacity | None:
        return self._capacities[node_id]

    def capacities(self) -> list[Capacity]:
        listed = self.state.nodes.capacities
        return [self._capacities.get(id) or each for id, each in listed.items()]

    def waiting(self, owner: str) -> PendingTasks | None:
        """As the round began."""
        return self.state.queue.get(owner)

    def release_of(self, task: Task) -> Release:
        return self.state.release(task.owner, task.version)

    def tasks_of(self, owner: str) -> list[Task]:
        first = self._first_tasks(owner)
        if changed := self._tasks.get(owner):
            return list(({task.id: task for task in first} | changed).values())
        return first

    def tasks_on(self, node_id: str) -> list[Task]:
        launched = (each.task for each in self._decisions if isinstance(each, Placement))
        return [*self.state.tasks.on(node_id), *(t for t in launched if t.node.id == node_id)]

    def used_of(self, quota: Quota) -> Resources:
        ours = share_of(quota, self.state.tasks.by_role) + share_of(quota, self._by_role)
        return quota.used + ours

    def gpus_of(self, team: str) -> int:
        return self.state.team_gpus.held[team] + self._gpus.get(team, 0)

    def lasting_gpus_of(self, team: str) -> int:
        return self.state.team_gpus.lasting[team] + self._lasting_gpus.get(team, 0)

    def lasting_gpus(self) -> int:
        return self.state.team_gpus.all_lasting + self._lasting_gpus.get(None, 0)

    def clearing(self, team: str) -> Sequence[tuple[str, NodeHold]]:
        """A node's id and a claim, for each of the team's tasks for which others are leaving."""
        if self._clearing is None:
            self._clearing = {}
            for node_id, hold in self.holds().items():
                for each in hold.claims if hold.evicts else ():
                    if each.owner in self.state.queue:
                        claims = self._clearing.setdefault(each.requirements.team, [])
                        claims.append((node_id, each))
        return self._clearing.get(team, ())

    def doomed(self, team: str) -> Sequence[tuple[str, Task]]:
        """The team's tasks that are to be evicted and still count, each with the node to clear."""
        if self._doomed is None:
            self._doomed = {}
            for node_id in self.holds():
                for task in self.with_their_gangs(self.victims_on(node_id)):
                    if task.killed_at is None:
                        self._doomed.setdefault(team_of(task.owner), []).append((node_id, task))
        return self._doomed.get(team, ())

    def with_their_gangs(self, victims: Collection[Task]) -> list[Task]:
        """All that evicting these would end."""
        gangs = dict.fromkeys(task.owner for task in victims if task.rank is not None)
        members = (task for owner in gangs for task in self.tasks_of(owner) if task.counts)
        return [*(task for task in victims if task.rank is None), *members]

    def reservations_of(self, owner: str) -> list[Reservation]:
        return [*self._first_reservations(owner), *self._reservations.get(owner, {}).values()]

    def idle_reservations(self, owner: str) -> list[Reservation]:
        kept = self.reservations_of(owner)
        return reservations.idle(kept, self.tasks_of(owner)) if kept else []

    def spread(self, owner: str, configured: int, constraints: Iterable[Constraint]) -> Spread:
        """Outgoing tasks do not count, so that UNIQUE cannot block an upgrade."""
        if owner not in self._spreads:
            tasks = (task for task in self.tasks_of(owner) if task.counts and not task.moving)
            nodes = [task.node for task in tasks if task.configured == configured]
            nodes += [reservation.node for reservation in self.idle_reservations(owner)]
            self._spreads[owner] = Spread(constraints, nodes)
        return self._spreads[owner]

    def preemptible_on(self, node_id: str) -> tuple[Task, ...]:
        return self._preemptible[node_id]

    def has_preemptible(self) -> bool:
        return bool(self._first_with_preemptible or self._newly_with_preemptible)

    def nodes_with_preemptible(self) -> Iterable[str]:
        return dict.fromkeys((*self._first_with_preemptible, *self._newly_with_preemptible))

    def lowest_preemptible_priority(self) -> float:
        """A task with no GPU is below all others. With no preemptible task, it is infinite."""
        if self._lowest_priority is None:
            tasks = (t for id in self.nodes_with_preemptible() for t in self._preemptible[id])
            self._lowest_priority = min(map(self._priority_as_victim, tasks), default=math.inf)
        return self._lowest_priority

    def _priority_as_victim(self, task: Task) -> float:
        if not (release := self.release_of(task)).app.preemptible:
            return math.inf
        return self.state.priority_of(release) if task.resources.gpus else -math.inf

    def hold_on(self, node_id: str) -> NodeHold | None:
        return self._holds[node_id]

    def held_for(self, pending: PendingTasks) -> tuple[str, ...]:
        return self._held_for[pending.id]

    def holds(self) -> dict[str, NodeHold]:
        node_ids = (*self.state.holds.by_node, *self._holds)
        return {id: hold for id in node_ids if (hold := self._holds[id])}

    def victims_on(self, node_id: str) -> list[Task]:
        """Those that have yet to end."""
        hold = self._holds[node_id]
        return [task for task in self._preemptible[node_id] if hold and task.id in hold.victims]

    def eviction_is_blocked(self, node_id: str) -> bool:
        """Whether its victims still wait, for one of them to be replaced."""
        return any(task.killed_at is None for task in self.victims_on(node_id))

    def gives_way(self, node_id: str) -> bool:
        """Whether the hold on the node now keeps out only the tasks that it would evict."""
        hold = self._holds[node_id]
        return bool(hold and hold.overdue and self.eviction_is_blocked(node_id))

    # Decisions

    def launch(
        self, placement: Placement, offers: NodeOffers, left: tuple[ResourceSlice, ...]
    ) -> None:
        """`left` is what remains of `offers`."""
        task, node = placement.task, placement.task.node
        self._decisions.append(placement)
        self._set(self._tasks.setdefault(task.owner, {}), task.id, task)
        if self.state.nodes.quotas:
            used = self._by_role.get(task.role, NOTHING) + task.resources
            self._set(self._by_role, task.role, used)
        if task.rank is None:
            self._count_gpus(task, may_borrow=placement.app.may_borrow)
        if placement.reserves:
            made = reservations.made_for(task)
            self._set(self._reservations.setdefault(task.owner, {}), made.id, made)
        if task.owner in self._spreads and (placement.reserves or not task.reservation):
            self._spreads[task.owner].add(node)  # an idle reservation was counted already
        if placement.app.may_borrow:
            self._set(self._preemptible, node.id, (*self._preemptible[node.id], task))
            self._set(self._newly_with_preemptible, node.id, None)
            self._lowest_priority = None
        if self._preemptible[node.id]:
            self.openings += 1  # it may take an eviction now to make room there
        if capacity := self._capacities[node.id]:
            capacity = with_task(capacity, task.resources, exclusive=self.settings.exclusive)
            self._set(self._capacities, node.id, capacity)
        offer, index = Offer(offers.offer.id, node, left, task.role), self._offers[task.role]
        index.put(NodeOffers(offer, offers.offer_ids, FreeResources.offered(offer, capacity)))
        if self._undo is not None:
            self._undo.append(partial(index.put, offers))

    def _count_gpus(self, task: Task, *, may_borrow: bool) -> None:
        if gpus := task.resources.gpus:
            team = team_of(task.owner)
            self._set(self._gpus, team, self._gpus.get(team, 0) + gpus)
            for key in () if may_borrow else (team, None):
                self._set(self._lasting_gpus, key, self._lasting_gpus.get(key, 0) + gpus)

    def join(self, members: Sequence[Task], *, may_borrow: bool) -> None:
        """Make a gang of these tasks, which are the last that were launched.

        Only now do they count for their team, as the filters ask about the whole gang for each.
        """
        for task in members:
            self._count_gpus(task, may_borrow=may_borrow)
        gang, left, at = tuple(members), len(members), len(self._decisions)
        while left:
            if isinstance(each := self._decisions[at := at - 1], Placement):
                self._decisions[at], left = evolve(each, gang=gang), left - 1

    def hold(self, node_id: str, hold: NodeHold, seconds: float) -> None:
        """It takes the place of any other."""
        held = self._held_for[hold.pending_id]
        if node_id not in held:
            self.end_hold(node_id)
            self._set(self._held_for, hold.pending_id, (*held, node_id))
        self._set(self._holds, node_id, hold)
        self._clearing = self._doomed = None
        self._decisions.append(Hold(node_id, hold, self.now + seconds))
        self.openings += 1

    def end_hold(self, node_id: str) -> None:
        """If there is one. Tasks that were to make room, and have not been killed yet, may stay.

        A gang lets go of its other nodes too, as it has no use for only some.
        """
        if hold := self._holds[node_id]:
            for each in self._held_for[hold.pending_id] if hold.is_for_a_gang else (node_id,):
                self._end_hold(each, hold.pending_id)

    def _end_hold(self, node_id: str, pending_id: int) -> None:
        others = tuple(id for id in self._held_for[pending_id] if id != node_id)
        self._set(self._held_for, pending_id, others)
        self._set(self._holds, node_id, None)
        self._clearing = self._doomed = None
        evicted = (task for task in self._preemptible[node_id] if task.moving is Move.EVICTED)
        reprieved = [evolve(task, moving=None) for task in evicted if task.killed_at is None]
        self._change(node_id, reprieved)
        self._decisions.append(EndHold(node_id, tuple(task.id for task in reprieved)))
        self.openings += 1

    def note_landing(self, node_id: str, pending_id: int) -> None:
        """One of these pending tasks has been launched on a node, which may be held."""
        hold = self._holds[node_id]
        if hold and any(each.pending_id == pending_id for each in hold.claims):
            if rest := hold.without(pending_id):
                self.hold(node_id, rest, TIME_TO_MOVE)
            else:
                self.end_hold(node_id)
        elif self.gives_way(node_id):
            self.end_hold(node_id)

    def evict(self, node_id: str, hold: NodeHold, seconds: float) -> None:
        """Hold the node. Its victims leave when `eviction.proceed` finds that all of them can."""
        self.hold(node_id, hold, seconds)
        self._decisions.append(Evict(hold.claims[-1].owner, node_id))

    def hasten(self, timer: Timer, at: float) -> None:
        self._decisions.append(Hasten(timer, at))

    def all_or_nothing(self, attempt: Callable[[], bool]) -> bool:
        """Keep the decisions that `attempt` makes only if it returns True. These may nest."""
        outer, count, openings = self._undo, len(self._decisions), self.openings
        undo = self._undo = []
        succeeded = attempt()
        self._undo = outer
        if not succeeded:
            for step in reversed(undo):
                step()
            del self._decisions[count:]
            self._spreads.clear()
            self._clearing = self._doomed = None
            self.openings = openings
        elif outer is not None:
            outer += undo
        return succeeded

    def plan(self) -> Plan:
        tasks = (each.task for each in reversed(self._decisions) if isinstance(each, Placement))
        latest_first = dict.fromkeys((task.role, task.node.id) for task in tasks)
        left = (self._offers[role].by_node[node_id] for role, node_id in reversed(latest_first))
        return Plan(tuple(self._decisions), tuple(left))

    def _change(self, node_id: str, tasks: Sequence[Task]) -> None:
        changed = {task.id: task for task in tasks}
        on_node = tuple(changed.get(task.id, task) for task in self._preemptible[node_id])
        self._set(self._preemptible, node_id, on_node)
        for task in tasks:
            self._set(self._tasks.setdefault(task.owner, {}), task.id, task)
            self._spreads.pop(task.owner, None)

    def _set(self, table: dict[Key, Value], key: Key, value: Value) -> None:
        if self._undo is not None:
            restore = partial(table.__setitem__, key, table[key]) if key in table else None
            self._undo.append(restore or partial(table.pop, key))
        table[key] = value
