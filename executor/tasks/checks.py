"""A TaskInfo's `health_check` and `check`, run as Mesos's own executor runs them."""

import os
import signal
import socket
import ssl
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection

from executor.protocol.recordio import Json
from executor.tasks.children import Children


class Checker:
    def __init__(
        self, children: Children, environment: Mapping[str, str], stop: threading.Event
    ) -> None:
        self._children = children
        self._environment = environment
        self._stop = stop

    def watch_health(
        self, check: Json, tell: Callable[[str | None], None], give_up: Callable[[], None]
    ) -> None:
        """Tell of the first success, of every failure that counts, and of each recovery.

        `tell` gets what was wrong, or None.
        """
        grace_ends = time.monotonic() + check.get("grace_period_seconds", 10)
        failures: int | None = None  # None until a result has counted
        for result in self._results(check):
            if _is_healthy(result):
                if failures != 0:
                    tell(None)
                failures = 0
            elif failures is not None or time.monotonic() > grace_ends:
                failures = (failures or 0) + 1
                tell(_fault(check, result))
                if failures == check.get("consecutive_failures", 3):
                    return give_up()
        return None

    def watch(self, check: Json, tell: Callable[[Json], None]) -> None:
        """Tell the CheckStatusInfo whenever it changes."""
        previous: Json = {}
        for result in self._results(check):
            if result != previous:
                tell({"type": check["type"], check["type"].lower(): result})
            previous = result

    def _results(self, check: Json) -> Iterator[Json]:
        """An empty result means that there was no answer in time."""
        kind = check["type"].lower()
        probe = {"command": self._run, "http": _get, "tcp": _connect}[kind]
        pause = check.get("delay_seconds", 15)
        while not self._stop.wait(pause):
            result = probe(check[kind], check.get("timeout_seconds", 20) or None)
            if not self._stop.is_set():
                yield result
            pause = check.get("interval_seconds", 10) or 1  # 0 would keep a core busy

    def _run(self, command: Json, timeout: float | None) -> Json:
        try:
            # A `check` nests its CommandInfo one level deeper than a `health_check` does.
            process = self._children.start(command.get("command", command), self._environment)
        except OSError:
            return {}
        try:
            return {"exit_code": process.wait(timeout)}
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            return {}


def _is_healthy(result: Json) -> bool:
    answered = 200 <= result.get("status_code", 0) < 400
    return answered or result.get("exit_code") == 0 or result.get("succeeded", False)


def _fault(check: Json, result: Json) -> str:
    if "status_code" in result:
        return f"{check['http'].get('path') or '/'} answered {result['status_code']}"
    if "exit_code" in result:
        return f"its command exited with status {result['exit_code']}"
    target = check[check["type"].lower()]
    return f"no answer on port {target['port']}" if "port" in target else "its command did not end"


def _loopback(target: Json) -> str:
    return "::1" if target.get("protocol") == "IPv6" else "127.0.0.1"


def _get(target: Json, timeout: float | None) -> Json:
    address = (_loopback(target), target["port"])
    connection = HTTPConnection(*address, timeout=timeout)
    if target.get("scheme") == "https":
        anyone = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # no certificate names the loopback
        anyone.check_hostname, anyone.verify_mode = False, ssl.CERT_NONE
        connection = HTTPSConnection(*address, timeout=timeout, context=anyone)
    try:
        with closing(connection):
            connection.request("GET", "/" + target.get("path", "").removeprefix("/"))
            return {"status_code": connection.getresponse().status}
    except (OSError, HTTPException, UnicodeError):
        return {}


def _connect(target: Json, timeout: float | None) -> Json:
    try:
        with socket.create_connection((_loopback(target), target["port"]), timeout):
            return {"succeeded": True}
    except OSError:
        return {"succeeded": False}
