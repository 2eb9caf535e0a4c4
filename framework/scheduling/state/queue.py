"""The tasks that wait for an offer, by owner and by equivalence class."""

import itertools
from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from typing import Any

from attrs import Factory, evolve, frozen

from framework.model.app_parts.container import PersistentVolume
from framework.model.behavior import Behavior
from framework.model.deployment import Release
from framework.model.resources import Resources
from framework.scheduling.refusals import Reason, RefusedOffer


@frozen(cache_hash=True)
class Requirements:
    """What a task takes of an offer, and on what terms. Every field is compared."""

    resources: Resources
    role: str
    accepted_roles: frozenset[str]
    host_ports: tuple[int | None, ...] = ()
    volumes: tuple[PersistentVolume, ...] = ()
    behavior: Behavior = Behavior.UNRESTRICTED
    priority: int = 0
    preemptible: bool = False
    may_borrow: bool = False
    team: str = ""  # only of GPU tasks: teams share nothing else
    gang_size: int = 1  # so many start together, or none
    gpu_profile: str = ""  # of its MIG slice; empty for whole cards

    @property
    def gpus_at_once(self) -> int:
        """What a start adds to its team's GPUs."""
        return self.resources.gpus * self.gang_size

    def may_evict(self, resources: Resources, priority: int) -> bool:
        """Of a GPU task, about a preemptible one. No two tasks may ever evict each other."""
        return not self.preemptible or not resources.gpus or priority < self.priority


@frozen
class PendingTasks:
    """Tasks of one owner that wait for an offer, and what became of the offers so far."""

    id: int  # a new one whenever the owner begins to wait, or for something else
    release: Release
    requirements: Requirements
    count: int
    since: float
    equivalence_class: Hashable | None = None  # None during a backoff
    ticket: int = 0  # the lower, the sooner its turn
    offers_seen: int = 0
    last_used_at: float | None = None
    last_refused_at: float | None = None
    refused: Mapping[Reason, int] = Factory(dict)  # offers, each under its first reason
    latest: Mapping[str, RefusedOffer] = Factory(dict)  # this and the next by node id
    evictions: Mapping[str, int] = Factory(dict)

    @property
    def owner(self) -> str:
        return self.release.owner

    @property
    def takes_turns(self) -> bool:
        return self.equivalence_class is not None


class Queue(Mapping[str, PendingTasks]):
    """By owner. A class that no node could ever take is parked, and costs a round nothing."""

    def __init__(self) -> None:
        self._pending: dict[str, PendingTasks] = {}
        self._classes: dict[Hashable, OrderedDict[str, PendingTasks]] = {}
        self._come_or_gone: dict[str, None] = {}
        self._numbers = itertools.count()
        self.classes: Mapping[Hashable, Mapping[str, PendingTasks]] = self._classes  # by ticket
        self._active: dict[Hashable, Mapping[str, PendingTasks]] = {}
        self._unjudged: dict[Hashable, None] = {}
        self._parked: OrderedDict[str, None] = OrderedDict()
        self._roles: Counter[str] = Counter()
        self._gangs: dict[str, None] = {}
        self._gpus_of: Counter[str] = Counter()
        self.gpus_of: Mapping[str, int] = self._gpus_of  # by team, and 0 for any other
        self.active: Mapping[Hashable, Mapping[str, PendingTasks]] = self._active  # not parked

    def __getitem__(self, owner: str) -> PendingTasks:
        return self._pending[owner]

    def __iter__(self) -> Iterator[str]:
        return iter(self._pending)

    def __len__(self) -> int:
        return len(self._pending)

    def roles(self) -> set[str]:
        return set(+self._roles)

    def take_come_or_gone(self) -> list[str]:
        """The owners that may have begun or ceased to wait since this was last asked."""
        owners, self._come_or_gone = self._come_or_gone, {}
        return list(owners)

    def gangs(self, team: str) -> list[PendingTasks]:
        """Those that take turns, and are not parked."""
        own = (self[owner] for owner in self._gangs if owner not in self._parked)
        return [each for each in own if each.requirements.team == team]

    def take_unjudged(self) -> list[PendingTasks]:
        """One owner of each class that may have to be parked."""
        unjudged, self._unjudged = self._unjudged, {}
        return [next(iter(self._classes[each].values())) for each in unjudged]

    def park(self, its_class: Hashable) -> None:
        for owner, pending in self._active.pop(its_class).items():
            self._parked[owner] = None
            self._parked.move_to_end(owner, last=pending.last_refused_at is not None)

    def unpark_all(self) -> None:
        """The nodes have changed."""
        self._active.update(self._classes)
        self._unjudged = dict.fromkeys(self._classes)
        self._parked.clear()

    def parked_in_turn(self) -> Iterator[PendingTasks]:
        """Each time, from where the last time stopped."""
        for _ in range(len(self._parked)):
            self._parked.move_to_end(owner := next(iter(self._parked)))
            yield self[owner]

    def shift(self, seconds: float) -> None:
        for pending in list(self._pending.values()):
            self._update(evolve(pending, since=pending.since + seconds))

    def put(
        self,
        release: Release,
        requirements: Requirements,
        count: int,
        equivalence_class: Hashable | None,
        now: float,
    ) -> None:
        """The owner keeps its place, unless it waits for something else or begins a backoff."""
        known = self.find(release, requirements)
        pending = known or PendingTasks(next(self._numbers), release, requirements, count, now)
        if known and known.takes_turns and known.equivalence_class == equivalence_class:
            self._update(evolve(known, release=release, count=count))
        else:
            self._append(pending, release=release, count=count, equivalence_class=equivalence_class)
        if len(self._classes.get(equivalence_class, ())) == 1:
            # A class that depends on an owner's other tasks has that one member.
            self._active[equivalence_class] = self._classes[equivalence_class]
            self._unjudged[equivalence_class] = None
            self._parked.pop(release.owner, None)

    def find(self, release: Release, requirements: Requirements) -> PendingTasks | None:
        """The owner's entry, if it is for the same configuration and requirements."""
        known = self._pending.get(release.owner)
        is_same = known and known.release.configured == release.configured
        return known if known and is_same and known.requirements == requirements else None

    def remove(self, owner: str) -> None:
        """`_append` calls it for a newcomer too."""
        self._come_or_gone[owner] = None
        pending = self._pending.pop(owner, None)
        self._count(pending, -1)
        if pending and pending.takes_turns:
            members = self._classes[pending.equivalence_class]
            del members[owner]
            self._gangs.pop(owner, None)
            self._parked.pop(owner, None)
            if not members:
                del self._classes[pending.equivalence_class]
                self._active.pop(pending.equivalence_class, None)
                self._unjudged.pop(pending.equivalence_class, None)
                self._roles[pending.requirements.role] -= 1

    def note_launches(self, owner: str, node_ids: Sequence[str], now: float) -> None:
        """What is left goes behind those that have waited longer."""
        pending, used = self[owner], set(node_ids)
        if pending.count == len(node_ids):
            return self.remove(owner)
        return self._append(
            pending,
            count=pending.count - len(node_ids),
            offers_seen=pending.offers_seen + len(used),
            last_used_at=now,
            latest=_without(pending.latest, used),
        )

    def note_refusals(self, owner: str, offers: Sequence[RefusedOffer]) -> None:
        pending = self[owner]
        refused = Counter(pending.refused) + Counter(each.refusals[0].reason for each in offers)
        latest = {**pending.latest, **{each.offer.node.id: each for each in offers}}
        seen, now = pending.offers_seen + len(offers), offers[-1].at
        self._update(
            evolve(pending, offers_seen=seen, last_refused_at=now, refused=refused, latest=latest)
        )

    def note_eviction(self, owner: str, node_id: str) -> None:
        before = self[owner].evictions
        self._update(evolve(self[owner], evictions={**before, node_id: before.get(node_id, 0) + 1}))

    def forget_nodes(self, node_ids: Set[str]) -> None:
        for pending in list(self._pending.values()) if node_ids else ():
            self._update(evolve(pending, latest=_without(pending.latest, node_ids)))

    def _append(self, pending: PendingTasks, **changes: Any) -> None:
        self.remove(pending.owner)
        self._update(evolve(pending, ticket=next(self._numbers), **changes))

    def _count(self, pending: PendingTasks | None, sign: int) -> None:
        if pending and (team := pending.requirements.team):
            self._gpus_of[team] += sign * pending.count * pending.requirements.resources.gpus
            if not self._gpus_of[team]:
                del self._gpus_of[team]

    def _update(self, pending: PendingTasks) -> None:
        self._count(self._pending.get(pending.owner), -1)
        self._count(pending, 1)
        self._pending[pending.owner] = pending
        if (its_class := pending.equivalence_class) is None:
            return
        if its_class not in self._classes:
            self._active[its_class] = self._classes[its_class] = OrderedDict()
            self._unjudged[its_class] = None
            self._roles[pending.requirements.role] += 1
        if its_class not in self._active:
            self._parked.setdefault(pending.owner)
        self._classes[its_class][pending.owner] = pending
        if pending.requirements.gang_size > 1:
            self._gangs[pending.owner] = None


def _without(latest: Mapping[str, RefusedOffer], node_ids: Set[str]) -> dict[str, RefusedOffer]:
    return {id: refused for id, refused in latest.items() if id not in node_ids}
