"""One worker's whole life: find what is left to do, do what it is granted, and look again."""

import os
import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from executor.protocol.video_spec import VideoSpec
from executor.protocol.video_work import Coordinator, Outcome, Summary, WorkError
from executor.video.output.model.units import SMALLEST_PIECE
from executor.video.output.storage.folder import Output
from executor.video.sources.inputs import Inputs, expand
from executor.video.sources.stopping import StoppedError, heeding
from executor.video.sources.storage import Entry
from executor.video.worker.dispatch import Dispatcher
from executor.video.worker.live_plugins import LiveCode
from executor.video.worker.messages import DeviceChoice, Setup

if TYPE_CHECKING:
    from executor.video.worker.session import OutputSession

WATCH_POLL_SECONDS = 1.0
_MOST_PASSES = 4  # over a unit whose output keeps vanishing


def run_worker(
    spec: VideoSpec,
    *,
    device: DeviceChoice,
    cpus: float,
    mem: float | None = None,
    run_id: str,
    coordinator: Coordinator,
    stop: threading.Event,
    smallest_piece: int = SMALLEST_PIECE,
    code: LiveCode | None = None,
) -> Outcome:
    """Work until nothing is left, all that is left is leased to others, or `stop` is set.

    Raises WorkError for what dooms the whole work. A recording that failed under this `run_id` is
    not tried again. All workers must have the same `smallest_piece`, which is in bytes.
    """
    output, summary = Output(spec.output, run_id), None
    setup = Setup(spec, device, cpus, mem, run_id, code)
    # For this process, unless it is a user's, and its decoders: OpenBLAS's idle threads spin.
    if not (spec.plugins or code):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    dispatcher = Dispatcher(setup, output, coordinator, stop)
    with closing(dispatcher), heeding(stop), suppress(StoppedError):
        # Before anything is written, so that a mistyped input leaves no trace.
        inputs = expand(spec.inputs, spec.output, spec.exclude, may_be_empty=spec.watch)
        # Not sooner, so that the decoder process is forked first, and starts meanwhile.
        from executor.video.worker.selection import check_pattern
        from executor.video.worker.session import joined

        check_pattern(spec, inputs.entries, output)
        with joined(spec, output, dispatcher, stop, smallest_piece) as session:
            output.check_marker(coordinator.first_marker(output.marker()))
            if spec.watch:
                _watch(spec, session, dispatcher, stop)
            else:
                summary = _finish(inputs, session, stop)
    return Outcome(dispatcher.progress, summary, tuple(dispatcher.warnings))


def _finish(inputs: Inputs, session: "OutputSession", stop: threading.Event) -> Summary | None:
    grants: Counter[str] = Counter()
    while not stop.is_set():
        session.survey(inputs.entries)
        if session.is_complete and not stop.is_set():
            return session.summary(inputs)
        granted = session.work()
        if not granted:
            break
        grants.update(granted)
        if max(grants.values()) > _MOST_PASSES:
            raise WorkError(f"something keeps removing files from the output {session.location}")
    return None


def _watch(
    spec: VideoSpec, session: "OutputSession", dispatcher: Dispatcher, stop: threading.Event
) -> None:
    from executor.video.worker.arrivals import Arrivals

    arrivals = Arrivals(spec.settle_seconds)
    all_done: Sequence[Entry] | None = None
    looks = deque[float](maxlen=5)  # their seconds; one slow look must not hold up the next
    dispatcher.wait_until_ready()
    while not stop.is_set():
        began = time.monotonic()
        try:
            entries = expand(
                spec.inputs, spec.output, spec.exclude, may_be_empty=True, may_be_gone=True
            ).entries
        except WorkError as error:
            dispatcher.warn(str(error))
            stop.wait(WATCH_POLL_SECONDS)
            continue
        arrived = arrivals.arrived(entries, began, time.monotonic())
        is_due = arrived != all_done or time.time() >= session.retry_at
        if is_due:
            session.survey(arrived, list({*entries} - {*arrived}))
            all_done = arrived if session.is_complete else None
        looks.append(time.monotonic() - began)
        if all_done is not None or not session.work():
            stop.wait(max(WATCH_POLL_SECONDS, 10 * min(looks)))
