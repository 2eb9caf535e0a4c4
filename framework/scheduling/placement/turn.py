"""One owner's turn in a round: a node for each of its pending tasks, while there is one."""

from random import Random

from framework.model import gang
from framework.model.node import Node
from framework.model.offer import total
from framework.model.resources import NOTHING
from framework.model.task import Health, Reservation, Task
from framework.model.work import is_run
from framework.scheduling.actions import Placement
from framework.scheduling.nodes import gpu_binding
from framework.scheduling.offers import matching
from framework.scheduling.offers.matching import Fit
from framework.scheduling.placement import scoring
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.filters import Scarcity, chain_for
from framework.scheduling.state.offer_book import NodeOffers
from framework.scheduling.state.queue import PendingTasks


class Turn:
    def __init__(self, draft: Draft, pending: PendingTasks, random: Random) -> None:
        self.chain = chain_for(draft, pending)
        self._draft, self._pending, self._random = draft, pending, random
        self._requirements = pending.requirements
        self._index = draft.offers(pending.requirements.role)
        self._run = draft.state.runs.get(pending.owner)
        self._role_enforced = draft.state.enforced_role(pending.owner) is not None
        self._unfit: set[str] = set()  # nodes that have the room, but not the ports, disk or roles
        self._is_gang = is_run(pending.owner) and gang.is_gang(pending.release.app)
        self._members: list[Task] = []

    def place(self, count: int) -> int:
        """Up to so many tasks, and of a gang all or none. Returns how many it was."""
        if not self._is_gang:
            return self._place(count)
        draft, size = self._draft, self._requirements.gang_size
        if not draft.all_or_nothing(lambda: self._place(size) == size):
            self._members.clear()
            return 0
        draft.join(self._members, may_borrow=self._requirements.may_borrow)
        return size

    def _place(self, count: int) -> int:
        draft, chain, placed = self._draft, self.chain, 0
        idle = draft.idle_reservations(self._pending.owner) if self._requirements.volumes else ()
        for reservation in idle:
            offers = self._index.get(reservation.node.id) if placed < count else None
            if offers and not chain.node_refusal(reservation.node, has_its_volumes=True):
                placed += self._launch(offers, reservation)
        wanted, scarcity = self._requirements.resources, chain.find(Scarcity)
        reserve = scarcity.reserve(draft) if scarcity else NOTHING
        while placed < count and not chain.owner_refusal():
            offers = scoring.best(self._index, wanted, reserve, draft.gpu_demand, self._accepts)
            if offers is None:
                break
            if self._launch(offers, None):
                placed += 1
            else:
                self._unfit.add(offers.offer.node.id)
        return placed

    def _accepts(self, offers: NodeOffers) -> bool:
        node = offers.offer.node
        if node.id in self._unfit or self.chain.refusal(node, offers.free):
            return False
        # The full match costs more, so it joins the search only once it has been needed.
        if self._unfit and not isinstance(self._fit(offers, None), Fit):
            self._unfit.add(node.id)
        return node.id not in self._unfit

    def _fit(self, offers: NodeOffers, reservation_id: str | None) -> Fit | matching.Refusals:
        return matching.fit(self._requirements, offers.offer, self._random, reservation_id)

    def _launch(self, offers: NodeOffers, reservation: Reservation | None) -> bool:
        draft, node = self._draft, offers.offer.node
        reservation_id = reservation.id if reservation else None
        fit = self._fit(offers, reservation_id)
        if not isinstance(fit, Fit):
            return False
        reserves = reservation is None and bool(self._requirements.volumes)
        task = self._new_task(node, fit, _new_uuid(self._random) if reserves else reservation_id)
        app, gpus = self._pending.release.app, gpu_binding.request(draft.state, task)
        placement = Placement(task, app, fit.taken, reserves, self._run, self._role_enforced, gpus)
        draft.launch(placement, offers, fit.left)
        draft.note_landing(node.id, self._pending.id)
        self._members.append(task)
        return True

    def _new_task(self, node: Node, fit: Fit, reservation_id: str | None) -> Task:
        state, release, resources = self._draft.state, self._pending.release, total(fit.taken)
        name = release.owner.removeprefix("/").replace("/", "_")
        return Task(
            id=f"{name}.instance-{_new_uuid(self._random)}._app.1",
            owner=release.owner,
            version=release.version,
            configured=release.configured,
            node=node,
            role=self._requirements.role,
            resources=resources,
            staged_at=state.now,
            ports=fit.ports,
            reservation=reservation_id,
            health=(Health(),) * len(release.app.health_checks),
            ready=not release.app.readiness_checks,
            gpu_profile=self._requirements.gpu_profile,
            devices=gpu_binding.settled(state, release.app, node.id) if resources.gpus else None,
            rank=len(self._members) if self._is_gang else None,
        )


def _new_uuid(random: Random) -> str:
    digits = f"{random.getrandbits(128):032x}"
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"
