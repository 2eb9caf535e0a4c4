"""One task's life in its executor, from LAUNCH to the last status update."""

import logging
import math
import os
import sys
import threading
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import evolve

from executor.gpus.binding.locks import MARK
from executor.gpus.records import FOLDER_VARIABLE
from executor.protocol import messages
from executor.protocol.gpus import GpuRequest
from executor.protocol.link import Link
from executor.protocol.messages import Orders
from executor.protocol.recordio import Json
from executor.protocol.tasks import (
    DEFAULT_GRACE,
    describe_failure_to_start,
    grace_seconds,
    variables_of,
)
from executor.tasks.checks import Checker
from executor.tasks.children import Children
from executor.tasks.command import POLL, CommandTask
from executor.tasks.fetch import FetchError, fetch
from executor.tasks.task import Result, Stop, Task

if TYPE_CHECKING:
    from executor.tasks.gpus import TaskGpus

log = logging.getLogger(__name__)


class Runner:
    """The link calls the `Listener` methods from its thread; `run` does the work in another."""

    def __init__(self, link: Link, *, fetches: bool = False) -> None:
        self._link = link
        self._fetches = fetches
        self._children = Children()
        self._info: Json = {}
        self._task: Task | None = None
        self._gpus: TaskGpus | None = None
        self._told_what_to_do = threading.Event()
        self._stop = Stop()
        self._checked: Json = {}  # what the checks last found, repeated in every update
        self._updating = threading.Lock()
        self._ended = False

    def launch(self, task: Json) -> None:
        self._info = self._info or task
        self._told_what_to_do.set()

    def kill(self, grace: float | None = None) -> None:
        self._stop.request(self._grace() if grace is None else grace)
        self._told_what_to_do.set()

    def shut_down(self, within: float | None = None) -> None:
        self.kill(min(self._grace(), math.inf if within is None else within))

    def receive(self, message: bytes) -> None:
        if self._task:
            self._task.receive(message)

    def run(self) -> None:
        self._link.open(self)
        self._told_what_to_do.wait()
        if self._info:
            self._finish(self._run_task())
        self._link.close()

    def _run_task(self) -> Result:
        try:
            if self._fetches:
                self._fetch()
            orders = self._orders()
            own = _take_variables(orders)
            if orders.gpus and (obstacle := self._take_gpus(orders.gpus)):
                return Result(False, obstacle)
            if self._stop.requested.is_set():
                return Result(False, "Killed before it started")
            self._task = self._new_task(orders, own)
            self._task.start()
            self._update("TASK_RUNNING")
            self._start_checks(own)
            return self._task.wait(self._stop)
        except FetchError as error:
            return Result(False, str(error))
        except OSError as error:
            return Result(False, describe_failure_to_start(error))
        except Exception as error:
            log.exception("the executor failed")
            return Result(False, f"The executor failed: {error!r}")

    def _fetch(self) -> None:
        """In a thread that a kill leaves behind, since a download may take hours."""
        uris = self._info.get("executor", self._info)["command"].get("uris", [])
        fetched: Future[None] = Future()

        def download() -> None:
            try:
                fetch(uris, Path.cwd())
                fetched.set_result(None)
            except Exception as error:
                fetched.set_exception(error)

        _in_background(download)
        while not self._stop.requested.is_set():
            if wait([fetched], POLL).done:
                return fetched.result()
        raise FetchError("Killed while its files were being fetched")

    def _orders(self) -> Orders:
        if "command" in self._info:
            return Orders(command=self._info["command"])
        return messages.decode(b64decode(self._info.get("data", "")), Orders) or Orders()

    def _take_gpus(self, request: GpuRequest) -> str | None:
        from executor.tasks.gpus import TaskGpus  # other tasks start sooner without NVML

        self._update("TASK_STARTING")  # so that nobody takes a failure here for our absence
        self._gpus = TaskGpus(self._info["task_id"]["value"], self._link.send, self.kill)
        return self._gpus.take(request, self._children, self._stop)

    def _new_task(self, orders: Orders, own: Mapping[str, str]) -> Task:
        if orders.command:
            return CommandTask(orders.command, {**os.environ, **own}, self._children)
        os.environ.update(own)  # a worker runs in this process
        sys.path[:0] = filter(None, own.get("PYTHONPATH", "").split(os.pathsep))
        from executor.tasks.video import VideoTask  # commands start sooner without it

        return VideoTask(self._info["task_id"]["value"], orders.video, self._link.send)

    def _start_checks(self, own: Mapping[str, str]) -> None:
        environment = {**os.environ, **own, **variables_of(self._info.get("command", {}))}
        checker = Checker(self._children, environment, self._stop.requested)
        if check := self._info.get("health_check"):
            _in_background(checker.watch_health, check, self._tell_health, self.kill)
        if check := self._info.get("check"):
            _in_background(checker.watch, check, self._tell_check)

    def _tell_health(self, fault: str | None) -> None:
        self._checked["healthy"] = fault is None
        said = {"message": fault} if fault else {}
        self._update("TASK_RUNNING", reason="REASON_TASK_HEALTH_CHECK_STATUS_UPDATED", **said)

    def _tell_check(self, status: Json) -> None:
        self._checked["check_status"] = status
        self._update("TASK_RUNNING", reason="REASON_TASK_CHECK_STATUS_UPDATED")

    def _finish(self, result: Result) -> None:
        state = "TASK_FINISHED" if result.succeeded else "TASK_FAILED"
        if self._stop.requested.is_set():
            state = "TASK_KILLED"
        self._stop.request(0)
        self._children.kill_all()
        fault = self._gpus and self._gpus.finish()
        if fault and state != "TASK_FINISHED":
            state, result = "TASK_FAILED", evolve(result, message=fault)
        data = {"data": b64encode(result.data).decode()} if result.data else {}
        self._update(state, message=result.message, **data)

    def _update(self, state: str, **details: Any) -> None:
        with self._updating:
            if not self._ended:  # a check may finish after the task has
                self._ended = state not in ("TASK_STARTING", "TASK_RUNNING")
                status = {"task_id": self._info["task_id"], "state": state}
                news = self._gpus.news() if self._gpus else {}
                self._link.update({**status, **self._checked, **news, **details})

    def _grace(self) -> float:
        own = grace_seconds(self._info)
        return DEFAULT_GRACE if own is None else own


def _take_variables(orders: Orders) -> dict[str, str]:
    """The app's own, less those by which cards are claimed."""
    secrets = {name: os.environ.pop(held, "") for name, held in orders.secrets.items()}
    own = orders.environment | secrets
    return {name: value for name, value in own.items() if name not in (MARK, FOLDER_VARIABLE)}


def _in_background(function: Callable[..., None], *arguments: Any) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()
