"""Video work as one worker, with no scheduler."""

import secrets
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

from attrs import frozen

from executor.protocol.video_spec import VideoSpec
from executor.protocol.video_work import Outcome, Progress, Summary
from executor.video.cores import cores
from executor.video.worker.live_plugins import LiveCode
from executor.video.worker.main import run_worker
from executor.video.worker.messages import DeviceChoice


@frozen
class _Alone:
    """The coordinator of a worker that has no company."""

    report: Callable[[Progress], None]
    _tell: Callable[[str], None]

    def first_marker(self, marker: str) -> str:
        return marker

    def lease(self, units: Sequence[str]) -> str | None:
        return units[0]

    def warn(self, text: str, *, is_failure: bool = False) -> None:
        self._tell(text)


def run_alone(
    spec: VideoSpec,
    *,
    device: DeviceChoice,
    cpus: float | None,
    mem: float | None,
    stop: threading.Event,
    warn: Callable[[str], None],
    report: Callable[[Progress], None] = lambda _: None,
    code: LiveCode | None = None,
) -> Outcome:
    return run_worker(
        spec,
        device=device,
        cpus=cpus or cores(),
        mem=mem,
        run_id=secrets.token_hex(8),
        coordinator=_Alone(report, warn),
        stop=stop,
        code=code,
    )


def run_interruptibly(
    spec: VideoSpec,
    *,
    device: DeviceChoice,
    cpus: float | None,
    mem: float | None,
    warn: Callable[[str], None],
    code: LiveCode,
) -> Summary:
    """Inside another program, whose signals stay its own. `warn` is called in this thread.

    The work has a thread, so that KeyboardInterrupt can only ask it to stop, and then wait.
    """
    stop, warnings = threading.Event(), SimpleQueue[str | None]()
    with ThreadPoolExecutor(1) as pool:
        try:
            work = pool.submit(
                lambda: run_alone(
                    spec, device=device, cpus=cpus, mem=mem, stop=stop, warn=warnings.put, code=code
                )
            )
            work.add_done_callback(lambda _: warnings.put(None))
            for text in iter(warnings.get, None):
                warn(text)
        finally:
            stop.set()
    summary = work.result().summary
    assert summary is not None  # which only a worker that was stopped lacks
    return summary
