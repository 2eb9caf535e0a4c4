"""Shows video work to a person: progress bars while it runs, and a summary at the end."""

import sys
import threading
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from executor.protocol.redact import masked
from executor.protocol.text import printable
from executor.protocol.video_work import Progress, Summary
from framework.cli.client.output import counted

if TYPE_CHECKING:
    from rich import progress as rich
    from rich.console import Console


class ProgressBars:
    """One bar for each name, on standard error, and only on a terminal. Thread-safe."""

    def __init__(self, console: "Console | None" = None) -> None:
        self._console = console
        self._wanted = console.is_terminal if console else sys.stderr.isatty()
        self._lock = threading.Lock()
        self._bars: rich.Progress | None = None  # made at first use, as rich is slow to import
        self._shown: dict[str, rich.TaskID] = {}
        self._first_frames: dict[str, tuple[float, int]] = {}

    def __enter__(self) -> "ProgressBars":
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._wanted = False
            if self._bars:
                self._bars.stop()

    def show(self, name: str, workers: Sequence[Progress], waiting: str = "starting") -> None:
        """`workers` has the latest report of every worker, ended ones too."""
        with self._lock:
            if self._wanted:
                self._bars = self._bars or _started_bars(self._console)
                self._update(self._bars, name, workers, waiting)

    def _update(
        self, bars: "rich.Progress", name: str, workers: Sequence[Progress], waiting: str
    ) -> None:
        if name not in self._shown:
            self._shown[name] = bars.add_task(printable(name), total=None, detail="")
        total = max((each.total for each in workers), default=0)
        if not total:
            bars.update(self._shown[name], detail=printable(waiting))
            return
        before = min(each.done_before for each in workers if each.total)
        done = min(before + sum(each.done_here for each in workers), total)
        frames = sum(each.frames for each in workers)
        details = [counted(max(each.recordings for each in workers), "recording")]
        if frames:
            since, earlier = self._first_frames.setdefault(name, (time.monotonic(), frames))
            details.append(counted(frames, "frame"))
            if frames > earlier:
                details.append(_rate(frames - earlier, time.monotonic() - since))
        details.extend(sorted({decoder for each in workers for decoder in each.decoders}))
        bars.update(self._shown[name], total=total, completed=done, detail=", ".join(details))


def _rate(frames: int, seconds: float) -> str:
    """A model on the CPU may take seconds for each frame."""
    rate = frames / max(seconds, 1e-3)
    return f"{rate:,.0f} frames/s" if rate >= 10 else f"{rate:.2g} frames/s"


def summary_lines(
    summary: Summary, *, output: str, new_frames: int, seconds: float, warnings: Iterable[str] = ()
) -> list[str]:
    """`new_frames` were made in `seconds`; the rest of the summary's were there already."""
    recordings = f"{summary.recordings:,}"
    if summary.failed:
        recordings += f" ({summary.recordings - summary.failed:,} ok, {summary.failed:,} failed)"
    frames = f"{summary.frames:,}"
    if new_frames < summary.frames:
        frames += f" ({summary.frames - new_frames:,} from an earlier run)"
    rate = _rate(new_frames, seconds) if new_frames else "no new frames"
    lines = [f"warning: {text}" for text in warnings]
    lines += [f"failed: {each.recording}: {each.cause}" for each in summary.failures]
    if unlisted := summary.failed - len(summary.failures):
        lines.append(f"failed: {unlisted:,} more, named in the recordings table")
    lines += [
        f"recordings  {recordings}",
        f"frames      {frames}",
        f"speed       {rate} in {seconds:.1f} s",
        f"decoder     {', '.join(summary.decoders) or 'none'}",
        f"output      {output}",
    ]
    kept = {"no longer there": summary.gone, "that failed this time": summary.unreadable}
    for state, count in kept.items():
        if count:
            lines.append(f"kept        the rows of {counted(count, 'recording')} {state}")
    if summary.passed_over:
        names = ", ".join(summary.passed_over_names)
        more = summary.passed_over - len(summary.passed_over_names)
        lines.append(f"passed over {summary.passed_over:,}: {names}{', ...' * bool(more)}")
    return [printable(masked(line)) for line in lines]


def warn(text: str) -> None:
    """Above any bars. click.echo would write past the stream that they watch, and garble them."""
    sys.stderr.write(f"warning: {printable(text)}\n")


def _started_bars(console: "Console | None") -> "rich.Progress":
    from rich import progress as rich
    from rich.console import Console
    from rich.table import Column

    console = console or Console(stderr=True)
    name = Column(no_wrap=True, max_width=console.width // 3)
    bars = rich.Progress(
        rich.TextColumn("{task.description}", "bold", markup=False, table_column=name),
        rich.BarColumn(console.width // 8, table_column=Column(no_wrap=True)),
        rich.TaskProgressColumn(),
        rich.TimeRemainingColumn(),
        # This column wraps. Otherwise a long reason for waiting would squeeze out every bar.
        rich.TextColumn("{task.fields[detail]}", markup=False, table_column=Column(ratio=1)),
        console=console,
        expand=True,
        transient=True,
        refresh_per_second=5,
        redirect_stdout=False,
    )
    bars.start()
    return bars
