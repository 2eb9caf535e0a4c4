"""Writes one piece's files as its batches come. Its rows appear last, and only on `commit`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from executor.protocol.video_spec import VideoSpec
from executor.video.demux.timeline import Frame
from executor.video.engines.contract import SUMS, Layout
from executor.video.output.catalog import Unit
from executor.video.output.folder import Draft, Output
from executor.video.output.tables import Column, arrow_table, parquet_writer
from executor.video.stages.images import TensorFiles, ThumbnailFiles, Tiles
from executor.video.stages.measures import HISTORY, figures

_ROW_GROUP = 8192


@frozen
class Batch:
    frames: Sequence[Frame]  # all warm-up frames, or none
    layout: Layout
    sums: NDArray[np.int64]
    images: Mapping[str, Any]  # by use, as in `pipeline.plan_images`


class Part:
    def __init__(
        self, output: Output, spec: VideoSpec, unit: Unit, time_base: Fraction, decoder: str
    ) -> None:
        self.spec, self.decoder, self.rows = spec, decoder, 0
        self._output, self._unit, self._time_base = output, unit, time_base
        stem = unit.input.stem
        self._tensors = TensorFiles(output, stem) if spec.tensors and spec.tensors.store else None
        self._thumbnails = spec.thumbnails and ThumbnailFiles(output, stem, spec.thumbnails.quality)
        self._tiles = Tiles() if spec.contact_sheet else None
        self._draft: Draft | None = None
        self._writer: Any = None
        self._frames: list[Frame] = []  # of the row group being gathered
        self._columns: dict[str, list[NDArray[Any]]] = {}
        # These two start with the pictures that the row group's first rows depend on.
        self._sums = [np.empty((0, SUMS), np.int64)]
        self._sizes = [np.empty((0, 3), np.int64)]

    def add(self, batch: Batch) -> None:
        if len(self._frames) >= _ROW_GROUP:
            self._write_row_group()
        frames, layout = batch.frames, batch.layout
        self._sums.append(batch.sums.copy())
        self._sizes.append(np.full((len(frames), 3), layout.luma_format))
        if frames[0].warm_up:
            return
        self._frames.extend(frames)
        self.rows += len(frames)
        if self._tensors:
            self.add_columns(self._tensors.add(frames[0].number, batch.images["tensors"]))
        if self._thumbnails:
            self.add_columns(self._thumbnails.add(frames, batch.images["thumbnails"]))
        if self._tiles:
            self._tiles.add(frames, batch.images["tiles"])

    def add_columns(self, columns: Mapping[str, NDArray[Any]]) -> None:
        """More columns for the batch just added."""
        for name, values in columns.items():
            self._columns.setdefault(name, []).append(values)

    def _write_row_group(self) -> None:
        frames, count = self._frames, len(self._frames)
        sums, sizes = np.concatenate(self._sums), np.concatenate(self._sizes)
        ticks = np.array([frame.ticks for frame in frames], np.float64)
        columns: dict[str, Column] = {
            "recording": [self._unit.input.entry.public] * count,
            "frame": np.array([frame.number for frame in frames], np.int64),
            "time": ticks * self._time_base.numerator / self._time_base.denominator,
            "keyframe": np.array([frame.keyframe for frame in frames], bool),
            "width": sizes[-count:, 0].astype(np.int32),
            "height": sizes[-count:, 1].astype(np.int32),
            **{name: values[-count:] for name, values in figures(sums, sizes).items()},
            "decoder": [self.decoder] * count,
            **{name: np.concatenate(values) for name, values in self._columns.items()},
        }
        table = arrow_table(columns)
        with self._output.writing():
            if self._draft is None:
                self._draft = self._output.draft(self._unit.path)
                self._writer = parquet_writer(self._draft.file, table.schema)
            self._writer.write_table(table)
        self._frames, self._columns = [], {}
        self._sums, self._sizes = [sums[-HISTORY:]], [sizes[-HISTORY:]]

    def finish(self) -> None:
        """There must be rows."""
        self._write_row_group()
        with self._output.writing():
            self._writer.close()

    def commit(self) -> None:
        """After `finish`, from any thread."""
        assert self._draft is not None
        if self._tensors:
            self._tensors.publish()
        if self._tiles:
            self._tiles.write(self._output, self._unit)
        self._output.publish(self._draft)
        self._draft = None

    def close(self) -> None:
        """Drop whatever was not committed."""
        if self._tensors:
            self._tensors.discard()
        if self._draft:
            with suppress(Exception):
                self._writer.close()
            self._output.discard(self._draft)
