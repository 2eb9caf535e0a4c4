"""Following one run to its end, with its output."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from framework.cli.client.http import Client, Json, NoAnswer, Refused
from framework.cli.client.output import Failure
from framework.cli.client.run_output import RunOutput

T = TypeVar("T")

PAUSE = 0.1  # seconds
QUIET_PAUSE, QUIET_AFTER = 0.5, 10.0  # once a running task has printed nothing for so long
OUTAGE_PATIENCE = 50.0  # for a scheduler that restarts, or hands over to another
KEEP_EVERY = 15.0  # well within the minute for which a task waits for its reader


class Follower:
    def __init__(self, client: Client, job_id: str, run_id: str) -> None:
        self._client, self._job_id, self._run_id = client, job_id, run_id
        self.output = RunOutput(client)

    def to_its_end(self, attend: Callable[[Json], None]) -> Json:
        """The run as its job's history has it. `attend` is given the active run, at each look."""
        try:
            with repeating(self.output.keep, KEEP_EVERY):
                return self._follow(attend)
        finally:
            self.output.let_go()

    def _follow(self, attend: Callable[[Json], None]) -> Json:
        news_at = time.monotonic()
        while run := patiently(self._look, attend):
            if patiently(self.output.show_more, _ranks(run)):
                news_at = time.monotonic()
                if self.output.is_behind:
                    continue
            news_at = news_at if run["status"] == "ACTIVE" else time.monotonic()
            time.sleep(QUIET_PAUSE if time.monotonic() > news_at + QUIET_AFTER else PAUSE)
        filed: Json = patiently(self._filed)
        while patiently(self.output.show_more, _ranks(filed)):
            pass
        return filed

    def _look(self, attend: Callable[[Json], None]) -> Json | None:
        run: Json | None = self._client.find(f"/v1/jobs/{self._job_id}/runs/{self._run_id}")
        if run:
            attend(run)
        return run

    def _filed(self) -> Json:
        name = f"{self._job_id}/{self._run_id}"
        if (job := self._client.find(f"/v1/jobs/{self._job_id}", embed="history")) is None:
            raise Failure(f"{name} was stopped, as its job was removed")
        for kind in ("successful", "failed", "unknown"):
            for run in job["history"].get(f"{kind}FinishedRuns", ()):
                if run["id"] == self._run_id:
                    return {**run, "unknown": kind == "unknown"}
        raise Failure(f"{name} has ended, and later runs have pushed it out of the history")


@contextmanager
def repeating(call: Callable[[], object], seconds: float) -> Iterator[None]:
    """In a thread, as printing waits for a pager for as long as its reader likes."""
    over = threading.Event()

    def repeat() -> None:
        while not over.wait(seconds):
            with suppress(Failure):
                call()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def patiently(ask: Callable[..., T], *arguments: object) -> T:
    deadline = time.monotonic() + OUTAGE_PATIENCE
    while True:
        try:
            return ask(*arguments)
        except (NoAnswer, Refused) as failure:
            is_outage = isinstance(failure, NoAnswer) or failure.status == 503
            if not is_outage or time.monotonic() > deadline:
                raise
        time.sleep(QUIET_PAUSE)


def _ranks(run: Json) -> dict[str, int | None]:
    """An active run's tasks are objects, and a filed run's are ids."""
    if "gang" in run:
        return {each["taskId"]: each["rank"] for each in run["gang"]["members"]}
    return dict.fromkeys(each if isinstance(each, str) else each["id"] for each in run["tasks"])
