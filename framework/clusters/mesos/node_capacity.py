"""Reads every agent's totals and use from the master, which offers alone do not tell."""

import logging
import threading
import time
from collections.abc import Collection

from attrs import evolve

from executor.protocol.mesos.transport import RefusedError, UnreachableError
from executor.protocol.recordio import Json
from framework.clusters.cluster import Post
from framework.clusters.mesos.agents import id_of, read_capacity, read_quota
from framework.clusters.mesos.isolation import Isolation
from framework.clusters.mesos.master import Master
from framework.model.node import Capacity, Quota
from framework.model.offer import UNRESERVED
from framework.scheduling.events import NodesListed

log = logging.getLogger(__name__)

WHILE_WAITING = 2.0  # seconds between lists
WHILE_IDLE = 10.0
SHARE_OF_TIME = 0.02  # at most, so that a large cluster is listed less often


class NodeLister:
    def __init__(
        self, master: Master, post: Post, roles: Collection[str], isolation: Isolation
    ) -> None:
        self._isolation = isolation
        self.roles = roles
        self.agents: dict[str, Json] = {}  # by id
        self._read: dict[str, tuple[object, Capacity]] = {}  # by id, with what it was read from
        self._plans: dict[str, Json | None] = {}
        self._master = master
        self._post = post
        self._session = master.session()
        self._listing = threading.Lock()
        self._finished = self._took = 0.0
        self._refused = False
        self._refused_calls: set[str] = set()

    def list_if_due(self, *, waiting: bool) -> None:
        interval = max(WHILE_WAITING if waiting else WHILE_IDLE, self._took / SHARE_OF_TIME)
        if self._isolation.ask_again() or time.monotonic() - self._finished >= interval:
            self.list_nodes()

    def list_if_changed(self, offers: Collection[Json]) -> None:
        """Before offers are passed on that show a new agent, or new plans for maintenance."""
        plans = {offer["agent_id"]["value"]: offer.get("unavailability") for offer in offers}
        has_changed = any(id not in self.agents or self._plans.get(id) != plans[id] for id in plans)
        self._plans |= plans
        if has_changed and not self._refused:
            self.list_nodes()

    def list_nodes(self) -> None:
        with self._listing:
            began = time.thread_time()
            try:
                self._read_list()
            except UnreachableError as error:
                log.debug("no list of nodes: %s", error)
            except RefusedError as error:
                if not self._refused:
                    log.warning(
                        "the master will not list its agents, so only offers are known: %s", error
                    )
                self._refused = True
            self._finished, self._took = time.monotonic(), time.thread_time() - began

    def _read_list(self) -> None:
        answer = self._master.ask(self._session, "GET_AGENTS")
        agents = answer.get("get_agents", {}).get("agents", [])
        self._refused = False
        self.agents = {id_of(agent): agent for agent in agents}
        self._read = {id: known for id, known in self._read.items() if id in self.agents}
        windows = self._maintenance_windows()
        capacities = (
            evolve(self._capacity_of(agent, windows), isolated=isolated)
            for agent, isolated in zip(agents, self._isolation.of(agents), strict=True)
        )
        self._post(NodesListed(tuple(capacities), self._quotas(agents)))

    def _capacity_of(self, agent: Json, windows: list[Json]) -> Capacity:
        """Most agents are as they were, and reading them all again would hold up requests."""
        source, known = (agent, self.roles, windows), self._read.get(id_of(agent))
        if known is None or known[0] != source:
            known = self._read[id_of(agent)] = source, read_capacity(*source)
        return known[1]

    def _quotas(self, agents: list[Json]) -> tuple[Quota, ...]:
        """Those that limit our roles. The role * can have none."""
        if set(self.roles) <= {UNRESERVED}:
            return ()
        answer = self._ask_if_allowed("GET_QUOTA", "the quotas of its roles are not known")
        configs = answer.get("get_quota", {}).get("status", {}).get("configs", [])
        ours = (each for each in configs if any(map(Quota(each["role"], {}).covers, self.roles)))
        return tuple(read_quota(each, agents) for each in ours if each.get("limits"))

    def warn_of_abandoned(self, name: str) -> None:
        """It is easy to start afresh by mistake, with another --state or as another user."""
        for each in self._master.frameworks(name):
            if not each.get("connected"):
                log.warning(
                    "this is a new framework, and a stopped one of its name may still have"
                    " tasks: %s. To take those over, give the --state that it had",
                    each["framework_info"]["id"]["value"],
                )

    def _maintenance_windows(self) -> list[Json]:
        answer = self._ask_if_allowed("GET_MAINTENANCE_SCHEDULE", "its schedule is not known")
        schedule = answer.get("get_maintenance_schedule", {}).get("schedule", {})
        return list(schedule.get("windows", []))

    def _ask_if_allowed(self, call: str, cost: str) -> Json:
        """For a call with an ACL of its own, which the list can do without."""
        try:
            return self._master.ask(self._session, call)
        except RefusedError as error:
            if call not in self._refused_calls:
                log.warning("the master refuses %s, so %s: %s", call, cost, error)
                self._refused_calls.add(call)
            return {}
