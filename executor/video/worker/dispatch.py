"""Claims units, keeps the decoding process busy with them, and contains its crashes."""

import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from itertools import islice

from attrs import evolve

from executor.protocol.redact import masked
from executor.protocol.video_work import Coordinator, Progress, WorkError
from executor.video.output.catalog import Receipt, Unit
from executor.video.output.folder import Output
from executor.video.worker.messages import (
    Advanced,
    Decoded,
    Done,
    Doomed,
    Job,
    Ready,
    Setup,
    Warned,
)
from executor.video.worker.supervisor import CrashError, DecodingProcess

CRASHES_ALLOWED = 2  # by one unit with the process to itself
SILENCE_SECONDS = 900.0
_CLAIM_SLICE = 64
_MOST_WARNINGS = 100
_POLL_SECONDS = 0.05


class Dispatcher:
    def __init__(
        self, setup: Setup, output: Output, coordinator: Coordinator, stop: threading.Event
    ) -> None:
        self._setup, self._output, self._coordinator, self._stop = setup, output, coordinator, stop
        self._process = DecodingProcess(setup)
        self._lanes = 0  # until the process is ready
        self._heard_at = time.monotonic()
        self._running: dict[str, Unit] = {}
        self._decoded: set[str] = set()  # of those running
        self._advances: dict[str, Advanced] = {}
        self._suspects: deque[Unit] = deque()  # leased to us, and running when the process died
        self._crashes: Counter[str] = Counter()
        self._pieces_left: Counter[str] = Counter()
        self._candidates: deque[Unit] = deque()
        self.progress = Progress()  # of finished units alone
        self.warnings: list[str] = []  # the first
        self._recent_warnings: deque[str] = deque(maxlen=_MOST_WARNINGS)

    def close(self) -> None:
        self._process.close()

    def warn(self, text: str) -> None:
        """Once for each text, unless so many others have come since that it is forgotten."""
        if (text := masked(text)) not in self._recent_warnings:
            self._recent_warnings.append(text)
            self._coordinator.warn(text)
            if len(self.warnings) < _MOST_WARNINGS:
                self.warnings.append(text)

    def wait_until_ready(self) -> None:
        """Raises if the device or the plugin is no good."""
        try:
            while not self._lanes and not self._stop.is_set():
                self._listen()
        except CrashError as crash:
            raise WorkError(f"the decoding process {crash} as it started") from crash

    def work_through(self, units: Sequence[Unit]) -> list[Unit]:
        """Do those that nobody else has. Returns all that this worker was granted."""
        self._candidates = deque(units)
        self._pieces_left = Counter(unit.input.stem for unit in units)
        granted: list[Unit] = []
        while not self._stop.is_set():
            if self._suspects:
                if not self._running:
                    self._start(self._suspects[0])
            elif self._has_room() and (unit := self._claim()):
                granted.append(unit)
                if self._output.settled(unit):
                    self._finished(unit)
                else:
                    self._start(unit)
                continue
            elif not self._running:
                break
            try:
                self._listen()
            except CrashError as crash:
                self._recover(crash)
        return granted

    def _has_room(self) -> bool:
        # A job in reserve hides the time that a claim takes, but near the end it would be hoarded.
        reserve = len(self._candidates) > 8 * self._lanes
        return len(self._running) - len(self._decoded) < self._lanes + reserve

    def _claim(self) -> Unit | None:
        while self._candidates and not self._stop.is_set():
            offered = [unit.id for unit in islice(self._candidates, _CLAIM_SLICE)]
            granted = self._coordinator.claim(offered)
            for unit_id in offered:  # those before the one granted are other workers'
                unit = self._candidates.popleft()
                if unit_id == granted:
                    return unit
        return None

    def _start(self, unit: Unit) -> None:
        self._process.send(Job(unit, among_last=self._would_outlast_the_rest(unit)))
        self._running[unit.id] = unit
        self._heard_at = time.monotonic()
        self.progress = evolve(self.progress, recording=unit.input.entry.public)

    def _would_outlast_the_rest(self, unit: Unit) -> bool:
        """Frame threads cost a tenth more CPU, so they are only for cores that would fall idle."""
        others = [*self._running.values(), *islice(self._candidates, _CLAIM_SLICE)]
        left = sum(each.size for each in others) - sum(a.size for a in self._advances.values())
        return left < 0.8 * unit.size * (self._lanes - 1)

    def _listen(self) -> None:
        reply = self._process.receive(_POLL_SECONDS)
        if reply is None:
            if time.monotonic() - self._heard_at > SILENCE_SECONDS:
                raise CrashError(f"made no progress for {SILENCE_SECONDS:.0f} s")
            return
        self._heard_at = time.monotonic()
        match reply:
            case Ready(lanes):
                self._lanes = lanes
            case Advanced(unit_id):
                self._advances[unit_id] = reply
                self.report()
            case Decoded(unit_id):
                self._decoded.add(unit_id)
            case Done(unit_id):
                self._decoded.discard(unit_id)
                unit = self._running.pop(unit_id)
                self._count(unit)
                self._finished(unit)
            case Warned(text):
                self.warn(text)
            case Doomed(error):
                raise error

    def _count(self, unit: Unit) -> None:
        done = self.progress
        done = evolve(done, done_here=done.done_here + unit.size)
        if (last := self._advances.pop(unit.id, None)) and last.rows:
            decoders = tuple(sorted({*done.decoders, last.decoder}))
            done = evolve(done, frames=done.frames + last.rows, decoders=decoders)
        self.progress = done
        self.report()

    def _finished(self, unit: Unit) -> None:
        if unit in self._suspects:
            self._suspects.remove(unit)
        self._pieces_left[unit.input.stem] -= 1
        # The decoding process sums up a recording of one piece without being asked.
        split = unit.piece is not None and unit.input.pieces > 1
        if split and not self._pieces_left[unit.input.stem]:
            self._candidates.appendleft(Unit(unit.input, None))

    def _recover(self, crash: CrashError) -> None:
        """Find the unit to blame by running each suspect alone."""
        running = list(self._running.values())
        self._running.clear()
        self._decoded.clear()
        self._advances.clear()
        self._process.close()
        self._suspects.extend(unit for unit in running if unit not in self._suspects)
        if len(running) == 1:
            unit = running[0]
            self._crashes[unit.id] += 1
            if self._crashes[unit.id] >= CRASHES_ALLOWED:
                if unit.piece is None:
                    raise WorkError(f"the decoding process {crash} while writing {unit.name}")
                if not self._output.settled(unit):
                    self._output.settle(unit, Receipt(cause=f"the decoder {crash}"))
                self._count(unit)
                self._finished(unit)
        self._process, self._lanes = DecodingProcess(self._setup), 0
        self._heard_at = time.monotonic()
        self.wait_until_ready()

    def report(self) -> None:
        done, under_way = self.progress, self._advances.values()
        self._coordinator.report(
            evolve(
                done,
                done_here=done.done_here + sum(each.size for each in under_way),
                frames=done.frames + sum(each.rows for each in under_way),
                decoders=tuple(sorted({*done.decoders, *(each.decoder for each in under_way)})),
            )
        )
