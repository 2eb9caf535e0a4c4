"""The link to a Mesos agent, on pymesos's executor driver."""

import logging
import os
import threading
import time
import uuid
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any

import requests

from executor.protocol.link import Listener
from executor.protocol.mesos.bundled import MesosExecutorDriver, parse_duration
from executor.protocol.mesos.transport import (
    CALL_TIMEOUT,
    RefusedError,
    Transport,
    UnreachableError,
    new_session,
    post,
)
from executor.protocol.recordio import Json
from executor.protocol.tasks import grace_seconds

log = logging.getLogger(__name__)

RESEND_AFTER = 5.0
TIME_TO_REPORT = 1.0  # of the agent's shutdown grace period, kept for the last update


class AgentLink(Transport, MesosExecutorDriver):  # type: ignore[misc]
    """It is its own pymesos `Executor` too: the callbacks are at the end."""

    def __init__(self) -> None:
        super().__init__(self)
        self._url = f"http://{os.environ['MESOS_AGENT_ENDPOINT']}/api/v1/executor"
        self._calls = new_session()
        self._acknowledged = threading.Condition(self._lock)
        self._alone_since: float | None = None
        # Only a checkpointing agent takes its executors back after a restart.
        self.checkpoint = os.environ.get("MESOS_CHECKPOINT", "0").lower() in ("1", "true")
        recovery = parse_duration(os.environ.get("MESOS_RECOVERY_TIMEOUT", "15mins"))
        self._patience = recovery if self.checkpoint else 0.0

    def open(self, listener: Listener) -> None:
        self._listener = listener
        self.start()

    def update(self, status: Json) -> None:
        key = uuid.uuid4()
        status = {
            **status,
            "uuid": b64encode(key.bytes).decode(),
            "timestamp": time.time(),
            "source": "SOURCE_EXECUTOR",
            "executor_id": self.executor_id,
        }
        with self._lock:
            self.updates[key] = {"framework_id": self.framework_id, "status": status}
            if len(self.updates) == 1:
                self._send_oldest_update()

    def send(self, message: bytes) -> None:
        with suppress(UnreachableError, RefusedError):
            self.sendFrameworkMessage(b64encode(message).decode())

    def close(self) -> None:
        with self._acknowledged:
            while self.updates and not self._stopped.is_set():
                if not self._acknowledged.wait(RESEND_AFTER):
                    self._send_oldest_update()
        self.stop()

    def _send_oldest_update(self) -> None:
        """One at a time, so that a later update never overtakes one that has to be sent again."""
        for update in list(self.updates.values())[:1]:
            try:
                self.sendStatusUpdate(update["status"])
            except (UnreachableError, RefusedError) as error:
                log.warning("keeping %s for the agent: %s", update["status"]["state"], error)

    def subscribe(self) -> requests.Response:
        with self._lock:
            unacknowledged = {
                "unacknowledged_tasks": list(self.tasks.values()),
                "unacknowledged_updates": list(self.updates.values()),
            }
        ids = {"framework_id": self.framework_id, "executor_id": self.executor_id}
        call = {"type": "SUBSCRIBE", **ids, "subscribe": unacknowledged}
        return post(new_session(), self._url, call, stream=True, timeout=(CALL_TIMEOUT, None))

    def stream_ended(self, error: Exception) -> None:
        if self._alone_since is None:
            self._alone_since = time.monotonic()
            log.warning("lost the agent: %s", error)
        if time.monotonic() - self._alone_since >= self._patience:
            with self._acknowledged:
                self.stop()
                self._acknowledged.notify_all()
            self._listener.shut_down()

    def _send(self, body: Json) -> None:
        with self._lock:
            if not self.connected:
                raise UnreachableError("not subscribed")
            post(self._calls, self._url, body)

    # Events that pymesos's own handlers lose a part of

    def on_acknowledged(self, event: Json) -> None:
        with self._acknowledged:
            super().on_acknowledged(event)
            self._send_oldest_update()
            self._acknowledged.notify_all()

    def on_kill(self, event: Json) -> None:
        self._listener.kill(grace_seconds(event))

    def on_shutdown(self) -> None:
        self._listener.shut_down(max(self.grace_shutdown_period - TIME_TO_REPORT, 0))

    # pymesos's Executor interface

    def registered(self, *_: Any) -> None:
        self._alone_since = None

    reregistered = registered

    def launchTask(self, _: Any, task: Json) -> None:
        self._listener.launch(task)

    def frameworkMessage(self, _: Any, data: str) -> None:
        self._listener.receive(b64decode(data))

    def error(self, _: Any, message: str) -> None:
        log.error("the agent says: %s", message)
