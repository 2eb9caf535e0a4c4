"""One worker's whole life: find what is left to do, do what it is granted, and look again."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing

from attrs import evolve

from executor.protocol.video_spec import VideoSpec
from executor.protocol.video_work import Coordinator, FailedRecording, Outcome, Summary, WorkError
from executor.video.output import catalog
from executor.video.output.catalog import Input, Survey
from executor.video.output.folder import Output
from executor.video.sources.inputs import expand
from executor.video.sources.storage import Entry
from executor.video.worker.dispatch import Dispatcher
from executor.video.worker.messages import DeviceChoice, Setup

WATCH_POLL_SECONDS = 1.0
WATCH_QUIET_SECONDS = 5.0
_MOST_PASSES = 3  # over a file that keeps changing, or a unit whose output keeps vanishing
_FAILURES_LISTED = 100


def run_worker(
    spec: VideoSpec,
    *,
    device: DeviceChoice,
    cpus: float,
    mem: float | None = None,
    run_id: str,
    coordinator: Coordinator,
    stop: threading.Event,
    smallest_piece: int = catalog.SMALLEST_PIECE,
) -> Outcome:
    """Work until nothing is left, all that is left is leased to others, or `stop` is set.

    Raises WorkError for what dooms the whole work. A recording that failed under this `run_id` is
    not tried again. All workers must have the same `smallest_piece`, which is in bytes.
    """
    output = Output(spec.output, run_id)
    setup = Setup(spec, device, cpus, mem, run_id)
    with closing(Dispatcher(setup, output, coordinator, stop)) as dispatcher:
        worker = _Worker(setup, output, dispatcher, stop, smallest_piece)
        # Before anything is written, so that a mistyped input leaves no trace.
        expand(spec.inputs, spec.output, may_be_empty=spec.watch)
        output.prepare(spec)
        output.check_marker(coordinator.first_marker(output.marker()))
        summary = None
        if spec.watch:
            worker.watch()
        else:
            summary = worker.finish()
        return Outcome(dispatcher.progress, summary, tuple(dispatcher.warnings))


class _Worker:
    def __init__(
        self,
        setup: Setup,
        output: Output,
        dispatcher: Dispatcher,
        stop: threading.Event,
        smallest_piece: int,
    ) -> None:
        self._spec, self._run_id = setup.spec, setup.run_id
        self._output, self._dispatcher, self._stop = output, dispatcher, stop
        self._smallest_piece = smallest_piece
        self._versions: dict[str, list[Entry]] = {}
        self._surveyed = False

    def finish(self) -> Summary | None:
        grants: Counter[str] = Counter()
        while not self._stop.is_set():
            survey = self._survey()
            if self._stop.is_set():
                break
            if not survey.todo:
                self._output.tidy(survey.summed_up.values())
                return self._summary(survey)
            granted = self._dispatcher.work_through(survey.todo)
            if not granted:
                break
            grants.update(unit.id for unit in granted)
            if max(grants.values()) > _MOST_PASSES:
                raise WorkError(
                    f"something keeps removing files from the output {self._output.location}:"
                    " is other work, with other settings, writing to it?"
                )
        return None

    def watch(self) -> None:
        self._dispatcher.wait_until_ready()
        unchanged_since: dict[Entry, float] = {}
        all_done: list[Entry] | None = None
        while not self._stop.is_set():
            began = time.monotonic()
            try:
                entries = self._entries()
            except WorkError as error:
                self._dispatcher.warn(str(error))
                entries = all_done = []
            now = time.monotonic()
            unchanged_since = {each: unchanged_since.get(each, now) for each in entries}
            quiet = {
                e for e, since in unchanged_since.items() if began - since >= WATCH_QUIET_SECONDS
            }
            todo = () if entries == all_done else self._survey().todo
            all_done = None if todo else entries
            looking = time.monotonic() - began
            ready = [unit for unit in todo if unit.input.entry in quiet]
            if not self._dispatcher.work_through(ready):
                self._stop.wait(max(WATCH_POLL_SECONDS, 10 * looking))

    def _entries(self) -> list[Entry]:
        spec = self._spec
        entries = expand(spec.inputs, spec.output, may_be_empty=True, may_be_gone=True)
        return entries if spec.watch else [self._pinned(entry) for entry in entries]

    def _pinned(self, entry: Entry) -> Entry:
        """Finite work must end even if a recording does not."""
        versions = self._versions.setdefault(entry.public, [entry])
        if entry != versions[-1]:
            if len(versions) < _MOST_PASSES:
                versions.append(entry)
            else:
                self._dispatcher.warn(f"{entry.public} keeps changing; the next run redoes it")
        return versions[-1]

    def _survey(self) -> Survey:
        """See what is left to do, and clear the way for it."""
        listing = self._output.listing()
        inputs = catalog.describe(self._entries(), self._spec, self._smallest_piece)
        survey = catalog.survey(inputs, listing, self._spec, self._run_id)
        if survey.clashing:
            raise WorkError(
                f"the output {self._output.location} holds {survey.clashing} other recording(s)"
                " made with other settings: add them to the inputs, or use another output"
            )
        self._show(inputs, survey)
        if survey.todo:
            self._dispatcher.wait_until_ready()  # a bad plugin or card must cost no old output
        if survey.outdated:
            self._dispatcher.warn(
                f"redoing {survey.outdated} recording(s) whose file or settings have changed"
            )
        if not self._stop.is_set():
            for folder, name in survey.stale:
                self._output.remove(f"{folder}/{name}")
        return survey

    def _show(self, inputs: Sequence[Input], survey: Survey) -> None:
        total = sum(each.entry.size for each in inputs)
        progress = evolve(self._dispatcher.progress, recordings=len(inputs), total=total)
        if not self._surveyed:
            progress = evolve(progress, done_before=total - sum(unit.size for unit in survey.todo))
        self._dispatcher.progress, self._surveyed = progress, True
        self._dispatcher.report()

    def _summary(self, survey: Survey) -> Summary:
        receipts = self._output.receipts(survey.summed_up.values())
        failures = [
            FailedRecording(location, receipt.cause)
            for location, receipt in zip(survey.summed_up, receipts, strict=True)
            if receipt.cause
        ]
        return Summary(
            recordings=len(receipts),
            frames=sum(receipt.rows for receipt in receipts),
            decoders=tuple(sorted({name for receipt in receipts for name in receipt.decoders})),
            failed=len(failures),
            failures=tuple(failures[:_FAILURES_LISTED]),
        )
