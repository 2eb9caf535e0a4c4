"""Packets in, rows and files out: the loop that every engine and every stage shares."""

from collections import deque
from collections.abc import Callable, Collection
from typing import Any

import av
import numpy as np

from executor.video.demux.frame_matcher import FrameMatcher
from executor.video.demux.timeline import Clock, Feed, Frame
from executor.video.engines.contract import Engine, Picture, Request, Results
from executor.video.formats import Layout
from executor.video.output.model.settings import ROWS
from executor.video.output.model.units import Made
from executor.video.output.piece_writer import PieceWriter
from executor.video.output.tables import Column, Columns
from executor.video.stages.columns import DecoderName, FrameFacts, Measures
from executor.video.stages.images import TensorFiles, ThumbnailFiles, Tiles
from executor.video.stages.plugin_columns import PluginColumns
from executor.video.stages.stage import Batch, Pending, Piece, Stage

# In the order of their columns.
STAGES = (FrameFacts, Measures, DecoderName, TensorFiles, ThumbnailFiles, Tiles, PluginColumns)


_UNSETTLED = 32  # frames at a recording's end, which may get other numbers if it grows


def columns_of(parts: Collection[str] | None = None) -> dict[str, str]:
    """Those that are known before any stage has run, with their types. By default, every part's."""
    stages = (stage for stage in STAGES if parts is None or stage.part in parts)
    return {name: np.dtype(kind).name for stage in stages for name, kind in stage.COLUMNS.items()}


class Pipeline:
    """Makes one piece. A batch is being filled while the engine finishes the one before it."""

    def __init__(self, engine: Engine, clock: Clock, piece: Piece, batch_bytes: int) -> None:
        self._engine, self._batch_bytes = engine, batch_bytes
        self._matcher = FrameMatcher(clock)
        self._stages = [each for stage in STAGES for each in stage.for_piece(piece)]
        self._writer = PieceWriter(piece.output, piece.unit)
        self._first_frame = piece.unit.input.first_frame
        self._last_rows: list[Frame] = []
        self.columns: dict[str, list[str]] = {}  # by part
        self._submitted: tuple[Callable[[], Results], list[Frame], Layout] | None = None
        self._unwritten: deque[tuple[list[tuple[str, Columns | Pending]], int]] = deque()
        self.rows = 0
        self._sound_rows = 0  # before any sign of damage
        # The open batch:
        self._frames: list[Frame] = []
        self._layout: Layout | None = None
        self._warming_up = False
        self._request = Request()
        self._batch_size = 0

    @property
    def surprises(self) -> int:
        return self._matcher.surprises

    def expect(self, feed: Feed) -> None:
        self._matcher.expect(feed)

    def decode(self, packet: "av.Packet[Any] | None") -> None:
        for picture in self._engine.decode(packet):
            frame = self._matcher.identify(picture.stamp)
            if frame is not None and frame.kept:
                self._add(picture, frame)

    def finish(self) -> None:
        """On the CPU it does not wait for plugins, so that the thread can decode the next piece.

        A card has threads to spare, and a piece for which a plugin found it full is decoded again.
        """
        self.decode(None)
        self._submit()
        self._collect()
        for stage in self._stages:
            stage.flush()
        if self._engine.is_asynchronous or not self._unwritten:
            self._write_rest()

    def _write_rest(self) -> None:
        while self._unwritten:
            self._write()
        self._writer.finish()

    def settled(self, frames: int) -> tuple[int, int] | None:
        """The last frame from which a recording of so many could go on, and its row's number."""
        for back, frame in enumerate(reversed(self._last_rows), 1):
            is_final = frame.keyframe or frame.number <= frames - _UNSETTLED
            if is_final and self.rows - back <= self._sound_rows:
                return frame.number, self.rows - back
        return None

    def commit(self) -> list[Made]:
        """After `finish`, from any thread. There must be rows. Raises what a plugin did."""
        self._write_rest()
        return [
            *(made for stage in self._stages for made in stage.commit()),
            *self._writer.commit(),
        ]

    def close(self) -> None:
        """Drop whatever was not committed."""
        for stage in self._stages:
            stage.discard()
        self._writer.discard()

    def _stages_of(self, frame: Frame) -> list[Stage]:
        return [stage for stage in self._stages if stage.WARMS_UP or not frame.warm_up]

    def _add(self, picture: Picture, frame: Frame) -> None:
        layout = picture.layout
        frame.warm_up |= frame.number < self._first_frame
        same_layout = layout is self._layout or layout == self._layout
        if not same_layout or frame.warm_up != self._warming_up:
            self._submit()
            self._layout, self._warming_up = layout, frame.warm_up
            requests = [stage.request(layout) for stage in self._stages_of(frame)]
            self._request = Request.union(requests, self._batch_bytes)
            self._batch_size = self._engine.batch_size(layout, self._request)
        self._engine.add(picture, self._request)
        self._frames.append(frame)
        self.rows += not frame.warm_up
        if self._sound_rows + 1 == self.rows and not (self._engine.damage or self._matcher.missed):
            self._sound_rows = self.rows
        if len(self._frames) >= self._batch_size:
            self._submit()

    def _submit(self) -> None:
        if self._frames and self._layout:
            collect = self._engine.submit()
            self._collect()
            self._submitted = (collect, self._frames, self._layout)
            self._frames = []
            if not self._engine.is_asynchronous:
                self._collect()

    def _collect(self) -> None:
        if self._submitted is None:
            return
        (collect, frames, layout), self._submitted = self._submitted, None
        rows: dict[str, Column] = {}
        batch, made = Batch(frames, layout, collect(), rows), []
        for stage in self._stages_of(frames[0]):
            made.append((stage.part, columns := stage.add(batch)))
            if stage.part == ROWS and not isinstance(columns, Pending):
                rows |= columns
        if not frames[0].warm_up:
            self._last_rows = [*self._last_rows, *frames][-_UNSETTLED - 1 :]
            self._unwritten.append((made, len(frames)))
        while self._unwritten and all(_is_done(each) for _, each in self._unwritten[0][0]):
            self._write()

    def _write(self) -> None:
        awaited, count = self._unwritten.popleft()
        made = [
            (part, each.result() if isinstance(each, Pending) else each) for part, each in awaited
        ]
        if not self.columns:
            for part, columns in made:
                self.columns.setdefault(part, []).extend(columns)
        self._writer.add({k: v for _, columns in made for k, v in columns.items()}, count)


def _is_done(columns: Columns | Pending) -> bool:
    return not isinstance(columns, Pending) or columns.done()
