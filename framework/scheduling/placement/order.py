"""Whose turn it is in a round.

First come the GPU tasks that fit into their team's guarantee. Then it goes by priority, then GPU
tasks before others, then by the team's share, and last by the longest wait.

A launch raises its team's share, so the order changes during a round. That only ever moves a team
back, so a place in the heap is checked when it comes to the top.
"""

import heapq
import math
from collections.abc import Iterable, Iterator

from attrs import Factory, define

from framework.scheduling.placement import shares
from framework.scheduling.placement.draft import Draft
from framework.scheduling.state.queue import PendingTasks, Requirements

Group = Iterator[PendingTasks]  # owners that fare alike, by ticket
Rank = tuple[bool, int, bool, float]


@define(eq=False)
class _Lane:
    """Groups of one team that always have the same rank."""

    sample: Requirements
    heads: list[tuple[int, PendingTasks, Group]] = Factory(list)  # a heap, by ticket
    passed_over: list[Group] = Factory(list)
    reached: float = -1  # the turns of those with tickets up to this one are past


class Order:
    """It gives an owner again and again, until that is told to `move_on` or is passed over."""

    def __init__(self, draft: Draft, groups: Iterable[Group]) -> None:
        self._draft = draft
        self._lanes: dict[tuple[str, int, int], _Lane] = {}
        self._passed_over: dict[str, dict[_Lane, None]] = {}  # lanes with such groups, by team
        self._heap: list[tuple[Rank, int, _Lane]] = []
        self._is_stale = True  # some lane may have moved forward
        for group in groups:
            if pending := next(group, None):
                heads = self._lane_of(pending.requirements).heads
                heapq.heappush(heads, (pending.ticket, pending, group))

    def __iter__(self) -> Iterator[PendingTasks]:
        while True:
            if self._is_stale:
                self._heap = sorted(self._place(e) for e in self._lanes.values() if e.heads)
                self._is_stale = False
            if not self._heap:
                return
            self._now = rank, _, lane = heapq.heappop(self._heap)
            if rank == self._rank(lane):
                for each in self._passed_over.get(lane.sample.team, ()):
                    self._catch_up(each)  # before a launch changes its rank
                yield lane.heads[0][1]
            if lane.heads:
                heapq.heappush(self._heap, self._place(lane))

    def move_on(self) -> None:
        lane = self._now[2]
        ticket, _, group = heapq.heappop(lane.heads)
        _call_next(lane, group, after=ticket)

    def pass_over(self) -> None:
        """The owner, and those behind it in its group."""
        lane = self._now[2]
        lane.reached, _, group = heapq.heappop(lane.heads)
        lane.passed_over.append(group)
        self._passed_over.setdefault(lane.sample.team, {})[lane] = None

    def reopen(self) -> None:
        """Give back their turns to those that were passed over, if these are still to come."""
        for lanes in self._passed_over.values():
            for lane in lanes:
                self._catch_up(lane)
                for group in lane.passed_over if lane.reached < math.inf else ():
                    _call_next(lane, group, after=lane.reached)
                    self._is_stale = True
                lane.passed_over.clear()
        self._passed_over.clear()

    def _catch_up(self, lane: _Lane) -> None:
        (current, ticket, _), rank = self._now, self._rank(lane)
        if rank <= current:
            lane.reached = max(lane.reached, ticket if rank == current else math.inf)

    def _lane_of(self, wanted: Requirements) -> _Lane:
        size = wanted.gpus_at_once if shares.quota_of(self._draft, wanted.team).guarantee else 0
        if (key := (wanted.team, wanted.priority, size)) not in self._lanes:
            self._lanes[key] = _Lane(wanted)
        return self._lanes[key]

    def _place(self, lane: _Lane) -> tuple[Rank, int, _Lane]:
        return self._rank(lane), lane.heads[0][0], lane

    def _rank(self, lane: _Lane) -> Rank:
        """Among equals GPU tasks go first: once a node's last GPU is taken, it is open to all."""
        draft, wanted = self._draft, lane.sample
        if not wanted.team:
            return True, -wanted.priority, True, 0
        borrows = not shares.fits_guarantee(draft, wanted)
        return borrows, -wanted.priority, False, shares.share(draft, wanted.team)


def _call_next(lane: _Lane, group: Group, after: float) -> None:
    if pending := next((each for each in group if each.ticket > after), None):
        heapq.heappush(lane.heads, (pending.ticket, pending, group))
