"""The link to a Mesos agent, on pymesos's executor driver."""

import ctypes
import logging
import os
import socket
import threading
import time
import uuid
from base64 import b64decode, b64encode
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import requests

from executor.protocol.link import Listener
from executor.protocol.mesos import tls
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
TRIES_IN_WINDOW = 8  # in which a restarted agent takes its executors back
TOKEN = "MESOS_EXECUTOR_AUTHENTICATION_TOKEN"
TRUE = ("1", "true")


class AgentLink(Transport, MesosExecutorDriver):  # type: ignore[misc]
    """It is its own pymesos `Executor` too: the callbacks are at the end."""

    def __init__(self) -> None:
        super().__init__(self)
        endpoint, token = os.environ["MESOS_AGENT_ENDPOINT"], _take_token()
        settings = tls.libprocess_settings(os.environ)
        is_secure = settings.get("ENABLED") in TRUE
        self._url = f"{'https' if is_secure else 'http'}://{endpoint}/api/v1/executor"
        aliases = _names_of(endpoint) if is_secure else ()
        self._calls, self._events = sessions = new_session(), new_session()
        for session in sessions:
            if token:
                session.headers["Authorization"] = f"Bearer {token}"
            if is_secure:
                tls.set_up_for_executor(session, settings, aliases)
        window = parse_duration(os.environ.get("MESOS_SUBSCRIPTION_BACKOFF_MAX", "2secs"))
        self.longest_retry = max(window / TRIES_IN_WINDOW, 0.01)
        self._was_taken = False
        self._acknowledged = threading.Condition(self._lock)
        self._alone_since: float | None = None
        # Only a checkpointing agent takes its executors back after a restart.
        self.checkpoint = os.environ.get("MESOS_CHECKPOINT", "0").lower() in TRUE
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
        return post(self._events, self._url, call, stream=True, timeout=(CALL_TIMEOUT, None))

    def stream_ended(self, error: Exception) -> None:
        # Waiting for the agent's registration timeout would hold the task's GPUs for nothing.
        obstacle = None if self._was_taken else _lasting_obstacle(error)
        if obstacle:
            log.error("%s: %s", obstacle, error)
        elif self._alone_since is None:
            log.warning("lost the agent at %s: %s", self._url, error)
        self._alone_since = self._alone_since or time.monotonic()
        if obstacle or time.monotonic() - self._alone_since >= self._patience:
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
        self._alone_since, self._was_taken = None, True

    reregistered = registered

    def launchTask(self, _: Any, task: Json) -> None:
        self._listener.launch(task)

    def frameworkMessage(self, _: Any, data: str) -> None:
        self._listener.receive(b64decode(data))

    def error(self, _: Any, message: str) -> None:
        log.error("the agent says: %s", message)


def _take_token() -> str | None:
    """The task must neither inherit it, nor read it in this process's /proc/PID/environ."""
    if token := os.environ.get(TOKEN):
        getenv = ctypes.CDLL(None).getenv
        getenv.restype = ctypes.c_void_p
        ctypes.memset(getenv(TOKEN.encode()), 0, len(token))
        del os.environ[TOKEN]
    return token


def _names_of(endpoint: str) -> list[str]:
    """The agent is on this machine, and the scheduler gives its name in HOST."""
    names = (
        os.environ.get("HOST"),
        socket.gethostname(),
        socket.getfqdn(endpoint.rpartition(":")[0]),
    )
    return list(dict.fromkeys(filter(None, names)))


def _lasting_obstacle(error: Exception) -> str | None:
    if tls.certificate_fault(error):
        return (
            "set LIBPROCESS_SSL_CA_FILE for executors to the authority of the agent's certificate"
        )
    denials = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
    is_denied = isinstance(error, RefusedError) and error.status in denials
    return "the agent refuses this executor's token" if is_denied else None
