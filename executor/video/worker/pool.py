"""A worker's decoder processes: which there are, what each is doing, and which has room."""

import time
from collections.abc import Iterator

from attrs import Factory, define, evolve

from executor.protocol.video_work import UnusableGpuError, WorkError
from executor.video.output.model.units import Unit
from executor.video.worker import sizing
from executor.video.worker.messages import (
    Decoded,
    DecodeJob,
    Done,
    Doomed,
    Ready,
    Reply,
    Setup,
    Warned,
)
from executor.video.worker.sizing import Process, Sizing
from executor.video.worker.supervisor import CrashError, DecoderProcess

SILENCE_SECONDS = 900.0
_POLL_SECONDS = 0.05


@define(eq=False)
class Member:
    process: DecoderProcess
    is_ready: bool = False
    running: dict[str, Unit] = Factory(dict)
    decoding: set[str] = Factory(set)  # those running that still have a thread
    recording: str = ""  # the stem of the last piece that it was given
    heard_at: float = Factory(time.monotonic)


@define
class Finished:
    unit: Unit


@define
class Crashed:
    how: CrashError
    running: list[Unit]


class Pool:
    """The first process finds out what the device is. Others join it once it has its hands full."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._members = [Member(DecoderProcess(setup))]
        self.found = Ready(Process(None, 0))
        self.sizing = Sizing(1, 1, 0)

    @property
    def ready(self) -> list[Member]:
        return [each for each in self._members if each.is_ready]

    @property
    def running(self) -> list[Unit]:
        return [unit for each in self._members for unit in each.running.values()]

    def close(self) -> None:
        while self._members:
            self._members.pop().process.close()

    def restart(self) -> None:
        """The first process tests the device again."""
        self.close()
        self._members = [Member(DecoderProcess(self._setup))]

    def with_room(self, reserve: int) -> list[Member]:
        """The least busy first."""
        free = [each for each in self.ready if len(each.decoding) < self.sizing.threads + reserve]
        return sorted(free, key=lambda each: len(each.decoding))

    def grow(self) -> None:
        while self.ready and len(self._members) < self.sizing.processes:
            self._members.append(Member(DecoderProcess(evolve(self._setup, is_additional=True))))

    def start(self, member: Member, unit: Unit, *, among_last: bool) -> None:
        member.process.send(DecodeJob(unit, self.sizing, among_last))
        member.running[unit.id] = unit
        member.decoding.add(unit.id)
        member.heard_at = time.monotonic()
        if unit.piece is not None:
            member.recording = unit.input.stem

    def listen(self) -> Iterator[Reply | Finished | Crashed]:
        """What has happened, after a short wait at most. Raises if there is no way to go on."""
        DecoderProcess.wait_for_any((each.process for each in self._members), _POLL_SECONDS)
        for member in list(self._members):
            try:
                if member in self._members and (reply := self._receive(member)):
                    yield from self._note(member, reply)
            except CrashError as crash:
                if member.is_ready:
                    self._replace(member)
                    yield Crashed(crash, list(member.running.values()))
                else:
                    kind = UnusableGpuError if self._setup.device == "gpu" else WorkError
                    error = kind(f"the decoder process {crash} as it started")
                    yield self._do_without(member, error)

    def _receive(self, member: Member) -> Reply | None:
        reply = member.process.receive()
        if reply or (member.is_ready and not member.running):
            member.heard_at = time.monotonic()
        elif time.monotonic() - member.heard_at > SILENCE_SECONDS:
            raise CrashError(f"made no progress for {SILENCE_SECONDS:.0f} s")
        return reply

    def _note(self, member: Member, reply: Reply) -> Iterator[Reply | Finished]:
        match reply:
            case Ready():
                if not self.ready:
                    self.found = reply
                    self._resize()
                member.is_ready = True
                if self.sizing.warning:
                    yield Warned(self.sizing.warning)
            case Decoded(unit_id):
                member.decoding.discard(unit_id)
            case Done(unit_id):
                yield Finished(member.running.pop(unit_id))
            case Doomed(error) if member.is_ready:
                raise error
            case Doomed(error):
                yield self._do_without(member, error)
            case _:
                yield reply

    def _resize(self, **limit: int) -> None:
        setup = self._setup
        self.sizing = sizing.size(setup.spec, self.found.process, setup.cpus, setup.mem, **limit)

    def _do_without(self, member: Member, error: WorkError) -> Warned:
        """A card that is nearly full, or in exclusive mode, takes no further process."""
        if not self.ready:
            raise error
        self._remove(member)
        self._resize(most_processes=len(self._members))
        return Warned(f"going on with fewer decoder processes, as one could not start: {error}")

    def _replace(self, member: Member) -> None:
        self._remove(member)
        if not self.ready:
            self.restart()

    def _remove(self, member: Member) -> None:
        member.process.close()
        self._members.remove(member)
