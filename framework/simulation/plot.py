"""The course of several replays, side by side."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from framework.simulation.metrics import ReplayMetrics

PANELS = (
    ("gpus_allocated", "GPUs allocated"),
    ("gpus_stranded", "GPUs stranded"),
    ("tasks_placed", "tasks placed"),
)
LINES = ("-", "--", ":")  # so that curves which coincide all show


def draw(replays: Mapping[str, ReplayMetrics], path: Path) -> None:
    """The file's suffix chooses the format."""
    figure = Figure(figsize=(8, 7), layout="constrained")
    panels = figure.subplots(len(PANELS), sharex=True)
    first = next(iter(replays.values()))
    unit, per = _unit(first.samples[-1].at) if first.is_timed else ("tasks that have arrived", 1)
    for axes, (figure_name, label) in zip(panels, PANELS, strict=True):
        for line, (name, metrics) in zip(LINES, replays.items(), strict=False):
            times = [sample.at / per for sample in metrics.samples]
            values = [getattr(sample, figure_name) for sample in metrics.samples]
            axes.step(times, values, line, where="post", label=name)
        axes.set(ylabel=label, ylim=(0, None))
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_title(f"{len(first.arrivals):,} tasks on {first.gpus:,} GPUs", loc="left")
    panels[0].legend(frameon=False)
    panels[-1].set_xlabel(unit)
    figure.savefig(path, dpi=120)


def _unit(seconds: float) -> tuple[str, int]:
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    return next(((name, size) for name, size in units if seconds >= 3 * size), ("seconds", 1))
