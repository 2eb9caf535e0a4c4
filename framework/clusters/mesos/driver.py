"""pymesos's scheduler driver, made safe for a scheduler that must not lose its tasks."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import requests

from executor.protocol.mesos.bundled import MesosSchedulerDriver
from executor.protocol.mesos.transport import (
    CALL_TIMEOUT,
    RefusedError,
    Transport,
    UnreachableError,
)
from executor.protocol.recordio import Json
from executor.protocol.tasks import kill_policy
from framework.clusters.mesos.master import Master

PATH = "/api/v1/scheduler"
FAILOVER_TIMEOUT = 7 * 24 * 3600  # seconds for which tasks outlive their scheduler
SILENCE = 5 * 15.0  # the master sends a heartbeat every 15 seconds
FIRST_USER = re.compile(r"'FrameworkInfo.user' is unsupported; attempted to update from '(.*?)'")
CAPABILITIES = (
    "GPU_RESOURCES",
    "MULTI_ROLE",
    "PARTITION_AWARE",
    "REGION_AWARE",
    "TASK_KILLING_STATE",
)


class Driver(Transport, MesosSchedulerDriver):  # type: ignore[misc]
    """Calls raise `UnreachableError` or `RefusedError`. Make them all from one thread."""

    def __init__(
        self, scheduler: Any, info: Json, master: Master, silence: float = SILENCE
    ) -> None:
        super().__init__(scheduler, info, str(master.access), implicit_acknowledgements=False)
        self._leader = master
        self._silence = silence
        self._calls = master.session()

    @property
    def framework(self) -> Json:
        """pymesos would leave GPU_RESOURCES out unless it had just heard the master's version."""
        return {
            **self._framework,
            "checkpoint": True,
            "failover_timeout": self._framework.get("failover_timeout", FAILOVER_TIMEOUT),
            "capabilities": [{"type": name} for name in CAPABILITIES],
        }

    @property
    def connected(self) -> bool:
        """pymesos drops a call in silence unless this is true. `_send` raises instead."""
        return True

    def subscribe(self) -> requests.Response:
        self._leader.find()
        self.sched.confirm_lead()  # subscribing takes the framework away from whoever has it
        call = {"type": "SUBSCRIBE", "subscribe": {"framework_info": self.framework}}
        known = {"framework_id": self._framework["id"]} if self.framework_id else {}
        options = {"stream": True, "timeout": (CALL_TIMEOUT, self._silence)}
        return self._leader.call(self._leader.session(), PATH, call | known, **options)

    def stream_ended(self, error: Exception) -> None:
        self.sched.disconnected(self, error)

    def _send(self, body: Json) -> None:
        if not (stream_id := self.stream_id):
            raise UnreachableError("not subscribed")
        self._leader.call(self._calls, PATH, body, headers={"Mesos-Stream-Id": stream_id})

    def _call(self, kind: str, details: Json | None = None) -> None:
        call = {"type": kind, "framework_id": {"value": self.framework_id}}
        self._send(call if details is None else {**call, kind.lower(): details})

    # Calls that pymesos lacks, or leaves a part out of

    def kill(self, task_id: str, agent_id: str | None, grace: float | None) -> None:
        self._call("KILL", {**_ids(task_id, agent_id), **kill_policy(grace)})

    def shut_down(self, executor_id: str, agent_id: str) -> None:
        ids = {"executor_id": {"value": executor_id}, "agent_id": {"value": agent_id}}
        self._call("SHUTDOWN", ids)

    def reconcile(self, tasks: Iterable[tuple[str, str]]) -> None:
        self._call("RECONCILE", {"tasks": [_ids(*task) for task in tasks]})

    def hold_roles(self, roles: Collection[str]) -> None:
        self._framework["roles"] = sorted(roles)
        try:
            self._call("UPDATE_FRAMEWORK", {"framework_info": self.framework})
        except RefusedError as error:
            first = FIRST_USER.search(str(error))
            if not first or first[1] == self._framework["user"]:
                raise
            self._framework["user"] = first[1]
            self.hold_roles(roles)

    def set_failover_timeout(self, seconds: float) -> None:
        """If this fails, the next subscription has it."""
        self._framework["failover_timeout"] = seconds
        try:
            self._call("UPDATE_FRAMEWORK", {"framework_info": self.framework})
        except RefusedError as error:  # by a master older than 1.9
            raise UnreachableError(str(error)) from error

    def teardown(self) -> None:
        self._call("TEARDOWN")

    # Events that pymesos's own handlers lose a part of, or fail on

    def on_subscribed(self, info: Json) -> None:
        self.sched.confirm_lead()  # so a successor subscribes later, and that voids our calls
        self.framework_id = info["framework_id"]["value"]
        self.sched.registered(self, info["framework_id"], info.get("master_info", {}))

    def on_failure(self, failure: Json) -> None:
        """The status updates of the tasks concerned say all that matters."""


def _ids(task_id: str, agent_id: str | None) -> Json:
    return {
        "task_id": {"value": task_id},
        **({"agent_id": {"value": agent_id}} if agent_id else {}),
    }
