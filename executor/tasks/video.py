"""A task that is a video worker."""

import itertools
import logging
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait

from executor.protocol import messages
from executor.protocol.messages import Answer, Assignment, Ending, LeaseRequest, Marker, Report
from executor.protocol.video_json import read_spec
from executor.protocol.video_work import Outcome, Progress, UnusableGpuError, WorkError
from executor.tasks.task import Result, Stop
from executor.video.worker.main import run_worker

log = logging.getLogger(__name__)

ASK_AGAIN_AFTER = 1.0
POLL = 0.25
REPORT_EVERY = 1.0  # at most: the agent and the master log each message
REPEAT_EVERY = 8.0  # with no change, for a scheduler that missed it or has restarted
LEASES_TO_REPEAT = 32
FIRST_WARNINGS, LAST_WARNINGS = 5, 15  # that each report repeats


class RemoteCoordinator:
    """The scheduler as a worker's `Coordinator`, over messages that may be lost or repeated."""

    def __init__(self, task_id: str, send: Callable[[bytes], None], stop: threading.Event) -> None:
        self._task_id = task_id
        self._send = send
        self._stop = stop
        self._numbers = itertools.count()
        self._open: dict[int, queue.SimpleQueue[str | None]] = {}
        self._latest_units: deque[str] = deque(maxlen=LEASES_TO_REPEAT)
        # Those kept and the count of all, as one value for the thread that reports
        self._warnings: tuple[tuple[tuple[str, bool], ...], int] = (), 0
        self._progress = Progress()
        self._reported: Report | None = None
        self._reported_at = -math.inf

    def first_marker(self, marker: str) -> str:
        return self._ask(Marker(self._task_id, next(self._numbers), marker)) or marker

    def lease(self, units: Sequence[str]) -> str | None:
        unit = self._ask(LeaseRequest(self._task_id, next(self._numbers), tuple(units)))
        if unit is not None:
            self._latest_units.append(unit)
        return unit

    def report(self, progress: Progress) -> None:
        before, self._progress = self._progress, progress
        if before.recording and not progress.recording:
            # Another worker may now end the work, whose summary would miss these rows.
            self._reported_at = -math.inf
            self.report_if_due(time.monotonic())

    def warn(self, text: str, *, is_failure: bool = False) -> None:
        log.warning("%s", text)
        kept, count = self._warnings
        later = (*kept[FIRST_WARNINGS:], (text, is_failure))[-LAST_WARNINGS:]
        self._warnings = (*kept[:FIRST_WARNINGS], *later), count + 1

    def report_if_due(self, now: float) -> None:
        units, (kept, count) = tuple(self._latest_units.copy()), self._warnings
        warnings = tuple(text for text, _ in kept)
        failures = tuple(text for text, is_failure in kept if is_failure)
        report = Report(self._task_id, self._progress, units, warnings, count, failures)
        if now - self._reported_at >= (REPEAT_EVERY if report == self._reported else REPORT_EVERY):
            self._reported, self._reported_at = report, now
            self._send(messages.encode(report))

    def receive(self, message: bytes) -> None:
        answer = messages.decode(message, Answer)
        if answer and (inbox := self._open.get(answer.number)):
            inbox.put(answer.value)

    def _ask(self, question: Marker | LeaseRequest) -> str | None:
        inbox = self._open[question.number] = queue.SimpleQueue()
        try:
            while not self._stop.is_set():
                self._send(messages.encode(question))
                try:
                    return inbox.get(timeout=ASK_AGAIN_AFTER)
                except queue.Empty:
                    continue
            return None
        finally:
            del self._open[question.number]


class VideoTask:
    def __init__(
        self, task_id: str, assignment: Assignment | None, send: Callable[[bytes], None]
    ) -> None:
        self._assignment = assignment
        self._stop = threading.Event()
        self._coordinator = RemoteCoordinator(task_id, send, self._stop)
        self._outcome: Future[Outcome] = Future()

    def start(self) -> None:
        threading.Thread(target=self._work, name="video", daemon=True).start()

    def wait(self, stop: Stop) -> Result:
        while not wait([self._outcome], POLL).done:
            if stop.overdue:
                return Result(False, "The worker did not stop within its grace period")
            if stop.requested.is_set():
                self._stop.set()
            self._coordinator.report_if_due(time.monotonic())
        try:
            outcome = self._outcome.result()
        except WorkError as error:
            log.error("%s", error)
            ending = Ending(hopeless=not isinstance(error, UnusableGpuError))
            return Result(False, str(error), messages.encode(ending))
        made = f"The worker made {outcome.progress.frames} rows"
        return Result(True, made, messages.encode(Ending(outcome)))

    def receive(self, message: bytes) -> None:
        self._coordinator.receive(message)

    def _work(self) -> None:
        try:
            self._outcome.set_result(self._run_worker())
        except Exception as error:
            self._outcome.set_exception(error)

    def _run_worker(self) -> Outcome:
        assignment = self._assignment
        spec, faults = read_spec(assignment.video) if assignment else (None, [])
        if assignment is None or spec is None or faults:
            raise WorkError("this node's executor cannot read the work: install the same version")
        return run_worker(
            spec,
            device=assignment.device,
            cpus=assignment.cpus,
            mem=assignment.mem,
            run_id=assignment.run_id,
            coordinator=self._coordinator,
            stop=self._stop,
        )
