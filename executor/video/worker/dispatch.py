"""Leases units, keeps the decoder processes busy with them, and finds what made one crash."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Sequence
from itertools import islice

from attrs import evolve

from executor.protocol.redact import masked
from executor.protocol.video_work import Coordinator, Progress, WorkError
from executor.video.output.model.units import Receipt, Unit
from executor.video.output.storage.folder import Output
from executor.video.worker.backlog import Backlog
from executor.video.worker.messages import Advanced, HasMoreStreams, Ready, Setup, Warned
from executor.video.worker.pool import Crashed, Finished, Member, Pool

CRASHES_ALLOWED = 2  # by one unit with a process to itself
_LEASE_CHOICES = 64
_MOST_WARNINGS = 100


class Dispatcher:
    def __init__(
        self, setup: Setup, output: Output, coordinator: Coordinator, stop: threading.Event
    ) -> None:
        self._output, self._coordinator, self._stop = output, coordinator, stop
        self._pool, self._spec = Pool(setup), setup.spec
        self._with_more_streams: set[str] = set()
        self._advances: dict[str, Advanced] = {}
        self._suspects: deque[Unit] = deque()  # leased to us, and running when their process died
        self._crashes: Counter[str] = Counter()
        self._pieces_left: Counter[str] = Counter()
        self._backlog = Backlog()
        self.progress = Progress()  # of finished units alone
        self.warnings: list[str] = []  # the first
        self._recent_warnings: deque[str] = deque(maxlen=_MOST_WARNINGS)

    def close(self) -> None:
        self._pool.close()

    def warn(self, text: str, *, is_failure: bool = False) -> None:
        """Once for each text, unless so many others have come since that it is forgotten."""
        if (text := masked(text)) not in self._recent_warnings:
            self._recent_warnings.append(text)
            self._coordinator.warn(text, is_failure=is_failure)
            if len(self.warnings) < _MOST_WARNINGS:
                self.warnings.append(text)

    def wait_until_ready(self) -> Ready:
        """Raises if the device or the plugin is no good."""
        while not self._pool.ready and not self._stop.is_set():
            self._listen()
        return self._pool.found

    def work_through(
        self, units: Sequence[Unit], is_published: Callable[[Unit], bool], check: Callable[[], None]
    ) -> list[Unit]:
        """Do those that nobody else has. Returns all that this worker was granted.

        `check` is called often, and may raise.
        """
        self._backlog = Backlog(units)
        self._pieces_left = Counter(unit.input.stem for unit in units)
        granted: list[Unit] = []
        while not self._stop.is_set():
            check()
            if self._suspects:
                if self._pool.ready and not self._pool.running:
                    self._start(self._pool.ready[0], self._suspects[0])
            elif unit := self._start_next(is_published):
                granted.append(unit)
                continue
            elif self._backlog:
                self._pool.grow()
            elif not self._pool.running:
                break
            self._listen()
        self.progress = evolve(self.progress, recording="")
        self.report()
        if more := sorted(self._with_more_streams):
            self._with_more_streams.clear()
            self.warn(
                f"{len(more)} recording(s) have more than one video stream, such as {more[0]};"
                ' only the first is used, unless --stream ("stream") names another'
            )
        return granted

    def _start_next(self, is_published: Callable[[Unit], bool]) -> Unit | None:
        # A job in reserve hides the time that a lease takes, but near the end it would be hoarded.
        reserve = len(self._backlog) > 8 * self._threads
        for member in self._pool.with_room(reserve):
            if unit := self._lease(member, is_published):
                if self._output.settled(unit) or is_published(unit):  # in this order
                    self._finished(unit)
                else:
                    self._start(member, unit)
                return unit
        return None

    @property
    def _threads(self) -> int:
        return self._pool.sizing.processes * self._pool.sizing.threads

    def _lease(self, member: Member, is_published: Callable[[Unit], bool]) -> Unit | None:
        backlog, others = self._backlog, [each.recording for each in self._pool.ready]
        while not self._stop.is_set():
            offered: dict[str, Unit] = {}
            for unit in islice(backlog.candidates(member.recording, others), _LEASE_CHOICES):
                offered.setdefault(backlog.lease_for(unit), unit)
            if not offered:
                if backlog.reconsider(lambda u: not is_published(u) and self._can_share(u)):
                    continue
                break
            granted = self._coordinator.lease(list(offered))
            for lease, unit in offered.items():  # those before the one granted are other workers'
                if lease == unit.id:
                    backlog.remove(unit)
                    if lease == granted:
                        return unit
                elif lease == granted:
                    backlog.admit(unit)
                    break
                else:
                    backlog.set_aside(unit)
        return None

    def _can_share(self, unit: Unit) -> bool:
        from executor.video.worker.sharing import can_be_shared  # which imports PyAV

        return can_be_shared(unit.input, self._spec)

    def _start(self, member: Member, unit: Unit) -> None:
        self._pool.start(member, unit, among_last=self._would_outlast_the_rest(unit))
        self.progress = evolve(self.progress, recording=unit.input.entry.public)

    def _would_outlast_the_rest(self, unit: Unit) -> bool:
        """Frame threads cost a tenth more CPU, so they are only for cores that would fall idle."""
        others = [*self._pool.running, *islice(self._backlog.candidates(), _LEASE_CHOICES)]
        left = sum(each.size for each in others) - sum(a.size for a in self._advances.values())
        return left < 0.8 * unit.size * (self._threads - 1)

    def _listen(self) -> None:
        for event in list(self._pool.listen()):
            match event:
                case Advanced(unit_id):
                    self._advances[unit_id] = event
                    self.report()
                case Finished(unit):
                    self._count(unit)
                    self._finished(unit)
                case HasMoreStreams(recording):
                    self._with_more_streams.add(recording)
                case Warned(text, is_failure):
                    self.warn(text, is_failure=is_failure)
                case Crashed():
                    self._recover(event)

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
        # The decoder process sums up a recording of one piece without being asked.
        split = unit.piece is not None and unit.input.pieces > 1
        if split and not self._pieces_left[unit.input.stem]:
            self._backlog.add(Unit(unit.input, None))

    def _recover(self, crash: Crashed) -> None:
        """Find the unit to blame by running each suspect alone."""
        advances = [self._advances.pop(unit.id, None) for unit in crash.running]
        self._suspects.extend(unit for unit in crash.running if unit not in self._suspects)
        if len(crash.running) != 1:
            return
        (unit,) = crash.running
        self._crashes[unit.id] += 1
        if self._crashes[unit.id] >= CRASHES_ALLOWED:
            if unit.piece is None and not any(advances):  # or it was decoding it all again
                raise WorkError(f"the decoder process {crash.how} while writing {unit.name}")
            if not self._device_is_sound():
                self._crashes[unit.id] = 0
                return
            if not self._output.settled(unit):
                self._output.settle(
                    unit, Receipt(cause=f"the decoder {crash.how}", is_decoded=False)
                )
            self._count(unit)
            self._finished(unit)

    def _device_is_sound(self) -> bool:
        """Raises for a card that has failed, unless the CPU has taken its place."""
        if self._pool.found.process.decoder_engines is None:
            return True
        self._pool.restart()
        return (
            self.wait_until_ready().process.decoder_engines is not None and not self._stop.is_set()
        )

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
