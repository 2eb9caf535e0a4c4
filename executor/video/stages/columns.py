"""The stages that every frames table has: which frame a row is, its measures, and its decoder."""

from collections.abc import Sequence
from fractions import Fraction
from typing import ClassVar

import numpy as np

from executor.video.engines.contract import Request
from executor.video.engines.grid import Cells
from executor.video.formats import Layout
from executor.video.output.model.labels import Labels
from executor.video.output.tables import MOMENT, Columns, timestamps
from executor.video.stages.change import Change
from executor.video.stages.measure import Comparison, Pairs, Pictures, Values
from executor.video.stages.measures import COMPARISONS, MEASURES, TERMS
from executor.video.stages.stage import Batch, Stage

_MEASURED = [column for measure in MEASURES for column in measure.columns]


def _seconds(ticks: Sequence[int], time_base: Fraction) -> Values:
    return np.array(ticks, np.float64) * time_base.numerator / time_base.denominator


def position_columns(ticks: Sequence[int], time_base: Fraction, labels: Labels) -> Columns:
    positions = _seconds(ticks, time_base)
    return {
        "position": positions,
        "timestamp": timestamps(labels.start, positions),
        "camera": [labels.camera] * len(ticks),
    }


class FrameFacts(Stage):
    COLUMNS: ClassVar = {
        "recording": str,
        "frame": np.int64,
        "time": np.float64,
        "position": np.float64,
        "timestamp": MOMENT,
        "camera": str,
        "keyframe": np.bool_,
        "width": np.int32,
        "height": np.int32,
    }

    def add(self, batch: Batch) -> Columns:
        frames, time_base = batch.frames, self.piece.time_base
        return {
            "recording": [self.piece.unit.input.entry.public] * len(frames),
            "frame": np.array([frame.number for frame in frames], np.int64),
            "time": _seconds([frame.ticks for frame in frames], time_base),
            **position_columns([frame.position for frame in frames], time_base, self.piece.labels),
            "keyframe": np.array([frame.keyframe for frame in frames], np.bool_),
            "width": np.full(len(frames), batch.layout.width, np.int32),
            "height": np.full(len(frames), batch.layout.height, np.int32),
        }


class Measures(Stage):
    COLUMNS: ClassVar = {column.name: column.kind for column in _MEASURED}
    WARMS_UP = True
    _earlier: Pictures | None = None
    _last: tuple[Layout, Cells] | None = None

    def request(self, layout: Layout) -> Request:
        return Request(terms=TERMS, cells=True)

    def add(self, batch: Batch) -> Columns:
        count = len(batch.frames)
        pictures = Pictures.of(batch.layout, count, batch.results.sums, self._compared(batch))
        pictures = self._earlier = (
            self._earlier.followed_by(pictures) if self._earlier else pictures
        )
        return {each.name: each.compute(pictures)[-count:].astype(each.kind) for each in _MEASURED}

    def _compared(self, batch: Batch) -> dict[Comparison, Values]:
        layout, cells, last = batch.layout, batch.results.cells, self._last
        self._last = layout, cells[-1:].copy()
        previous = last[1] if last and last[0].luma_format == layout.luma_format else None
        cells = np.concatenate([cells[:1] if previous is None else previous, cells])
        pairs = Pairs(cells, Change.of(layout, self.piece.view, self.piece.spec.mask))
        compared = {each: each(pairs) for each in COMPARISONS}
        if previous is None:
            for values in compared.values():
                values[0] = np.nan
        return compared


class DecoderName(Stage):
    COLUMNS: ClassVar = {"decoder": str}

    def add(self, batch: Batch) -> Columns:
        return {"decoder": [self.piece.decoder] * len(batch.frames)}
