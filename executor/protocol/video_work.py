"""What a video worker asks of whoever runs it, and what it tells them. Light to import."""

from collections.abc import Sequence
from typing import Protocol

from attrs import frozen

from executor.protocol.redact import masked


class WorkError(Exception):
    """The work cannot go on. The message is one line that names the cause."""

    def __str__(self) -> str:
        return masked(super().__str__())


class UnusableGpuError(WorkError):
    """This node's card cannot be used, though another node's might be."""


@frozen
class Progress:
    """One worker's view of the work. Amounts are bytes of input."""

    recordings: int = 0
    total: int = 0
    done_before: int = 0  # already committed when this worker started
    done_here: int = 0
    frames: int = 0  # rows that this worker has made
    decoders: tuple[str, ...] = ()
    recording: str = ""  # the one it is busy with
    # Work that watches has no summary, so these tell how its output stood at the last look.
    other_frames: int | None = None  # its rows then, less `frames` then
    failures: tuple[str, ...] = ()  # a line for each of the first few


@frozen
class FailedRecording:
    recording: str
    cause: str


@frozen
class Summary:
    """The whole work, as the committed output records it."""

    recordings: int
    frames: int
    decoders: tuple[str, ...]
    failed: int = 0
    failures: tuple[FailedRecording, ...] = ()  # the first hundred
    unreadable: int = 0  # of the failed, those that keep the rows of an earlier run
    gone: int = 0  # recordings whose rows are kept, and whose files are not there
    passed_over: int = 0  # files and folders among the inputs
    passed_over_names: tuple[str, ...] = ()  # the first few


@frozen
class Outcome:
    """How one worker ended. There is a summary only if it found nothing left for anyone to do."""

    progress: Progress
    summary: Summary | None = None
    warnings: tuple[str, ...] = ()


class Coordinator(Protocol):
    """Keeps workers from doing the same unit twice. Methods may be called from any thread.

    Leases only save effort. Committed output is the record of completion, so a worker checks it
    after each lease, and two workers that do the same unit must leave one copy of its rows.
    """

    def first_marker(self, marker: str) -> str:
        """Say which marker this worker sees in the output, and learn the first worker's."""

    def lease(self, units: Sequence[str]) -> str | None:
        """Lease the first of `units` that no other live worker has, until this worker ends."""

    def report(self, progress: Progress) -> None:
        """Never blocks; call it as often as there is news."""

    def warn(self, text: str, *, is_failure: bool = False) -> None:
        """Never blocks. Work that watches has no end at which to tell of its warnings.

        `is_failure` is for the line that says that a recording has failed.
        """
