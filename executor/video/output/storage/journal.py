"""Changes several of an output's files as one, whenever the process may be killed.

New files are written aside. Then a journal lists the steps, each of which is atomic and can be
repeated, and whoever next holds the lock finishes a journal that was left.
"""

import json
import secrets
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum, auto
from itertools import groupby

from executor.protocol.output_layout import JOURNAL, PENDING
from executor.protocol.video_work import WorkError
from executor.video.output.storage.folder import DraftFile, Output


class JournalPhase(IntEnum):
    """In this order, a reader finds one schema, and every file that a row names."""

    FIRST = auto()  # copies of what is set aside, and new tensors
    NARROW = auto()  # the schema loses columns before the files do
    ROWS = auto()
    WIDEN = auto()  # and gains them after
    CATALOG = auto()
    LAST = auto()  # whatever nothing names any more


class Transaction:
    def __init__(self, output: Output) -> None:
        self.output = output
        self._steps: list[tuple[JournalPhase, str, str, str]] = []

    def add(self, phase: JournalPhase, draft: DraftFile, path: str) -> int:
        """Returns its size."""
        pending = f"{PENDING}/{secrets.token_hex(8)}"
        self._steps.append((phase, "move", pending, path))
        return self.output.publish(draft, pending)

    def write(self, phase: JournalPhase, path: str, content: bytes) -> int:
        draft = self.output.draft()
        self.output.append(draft, memoryview(content))
        return self.add(phase, draft, path)

    def move(self, source: str, target: str) -> None:
        self._steps.append((JournalPhase.LAST, "move", source, target))

    def copy(self, source: str, target: str) -> None:
        self._steps.append((JournalPhase.FIRST, "copy", source, target))

    def remove(self, paths: Iterable[str], phase: JournalPhase = JournalPhase.LAST) -> None:
        self._steps += [(phase, "remove", path, "") for path in paths]

    def commit(self, check_lock: Callable[[], None]) -> None:
        steps = [step[1:] for step in sorted(self._steps, key=lambda step: step[0])]
        if steps:
            check_lock()
            self.output.write(JOURNAL, json.dumps(steps).encode())
            _carry_out(self.output, steps, check_lock)


def recover(output: Output, check_lock: Callable[[], None]) -> None:
    """Finish a transaction that was committed, and drop any that was not."""
    if output.has(JOURNAL):
        try:
            steps = json.loads(output.read([JOURNAL])[0])
        except ValueError as error:
            raise WorkError(f"{output.at(JOURNAL)} is damaged") from error
        _carry_out(output, steps, check_lock)
    output.remove(f"{PENDING}/{name}" for name in output.names(PENDING))


def _carry_out(
    output: Output, steps: Iterable[Sequence[str]], check_lock: Callable[[], None]
) -> None:
    for verb, alike in groupby(steps, key=lambda step: step[0]):
        if verb == "remove":
            check_lock()
            output.remove(path for _, path, _ in alike)
            continue
        for _, source, target in alike:
            check_lock()
            if output.has(source) and not (verb == "copy" and output.has(target)):
                (output.copy if verb == "copy" else output.move)(source, target)
    output.remove([JOURNAL])
