"""The stage of one plugin. It gathers the frames that the plugin is to see, and queues its calls.

It fills one batch while the plugin has the one before, and then waits. So a plugin that is slower
than decoding always has a batch ready, and memory does not grow.
"""

from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from attrs import Factory, define, evolve, frozen

from executor.video.engines.contract import ImageBuffer, Request
from executor.video.engines.rendering import Rendering
from executor.video.formats import Layout
from executor.video.output import tables
from executor.video.output.model.settings import PLUGIN
from executor.video.output.tables import Columns, Table
from executor.video.output.widening import joined
from executor.video.stages.change import Change
from executor.video.stages.images import ImageStage, tensor_rendering
from executor.video.stages.plugins.gate import Gate
from executor.video.stages.plugins.loading import LoadedPlugin
from executor.video.stages.stage import Batch, Pending, Piece, Stage


@define(eq=False)
class _Call:
    """One call of the plugin, whose frames are still being gathered."""

    images: ImageBuffer
    shape: tuple[int, ...]  # of each
    result: Future[Columns] = Factory(Future)
    rows: list[Table] = Factory(list)
    count: int = 0


@frozen
class _Awaited(Pending):
    """For each row of a batch, the call that has its values, and their place in it."""

    places: Sequence[tuple[Future[Columns], int]]
    more: Columns

    def done(self) -> bool:
        return self.places[-1][0].done()

    def result(self) -> Columns:
        indexes: dict[Future[Columns], list[int]] = {}
        for call, index in self.places:
            indexes.setdefault(call, []).append(index)
        parts = [(call.result(), each) for call, each in indexes.items()]
        return {
            name: joined([_taken(columns[name], each) for columns, each in parts])
            for name in parts[0][0]
        } | dict(self.more)


class PluginColumns(ImageStage):
    part = PLUGIN

    @classmethod
    def for_piece(cls, piece: Piece) -> Sequence[Stage]:
        return [cls(piece, part) for part in piece.unit.input.parts if part.startswith(PLUGIN)]

    def __init__(self, piece: Piece, part: str) -> None:
        super().__init__(piece)
        self.part, self._plugin = part, piece.plugins[part]
        self._gate = Gate() if self._plugin.ran_column else None
        self._open: _Call | None = None
        self._queued: Future[Columns] | None = None
        self._last: tuple[Future[Columns], int]  # the place of the last frame that it was given

    def plan(self, layout: Layout) -> Rendering:
        piece = self.piece
        tensors = self._plugin.settings.tensors or piece.spec.tensors
        is_sized = piece.unit.input.parts[self.part]["tensors"]
        return tensor_rendering(piece, layout, tensors if is_sized else None)

    def request(self, layout: Layout) -> Request:
        request = Request(on_device=(self.rendering(layout),), cells=bool(self._gate))
        size = self._plugin.settings.batch_size
        return evolve(request, wanted_every=size) if size and not self._gate else request

    def add(self, batch: Batch) -> Pending:
        passed = self._passed(batch)
        given = iter(self._gather(batch, [at for at, is_given in enumerate(passed) if is_given]))
        places = []
        for is_given in passed:
            if is_given:
                self._last = next(given)
            places.append(self._last)
        ran = self._plugin.ran_column
        return _Awaited(places, {ran: np.array(passed)} if ran else {})

    def flush(self) -> None:
        if call := self._open:
            before, self._queued, self._open = self._queued, call.result, None
            call.images.close()
            self.piece.calls.submit(partial(_make, self._plugin, call), call.result)
            if before:
                before.result()

    def discard(self) -> None:
        if self._queued:
            self._queued.cancel()

    def _passed(self, batch: Batch) -> list[bool]:
        if not self._gate:
            return [True] * len(batch.frames)
        change = Change.of(batch.layout, self.piece.view, self.piece.spec.mask)
        times = np.asarray(batch.columns["position"]).tolist()
        return self._gate.passes(batch.layout, change, batch.results.cells, times)

    def _gather(self, batch: Batch, indexes: list[int]) -> list[tuple[Future[Columns], int]]:
        """Copies, so the plugin may write to its frames, and the engine may reuse its own."""
        rendering = self.rendering(batch.layout)
        if self._open and self._open.shape != rendering.shape:
            self.flush()
        rows = tables.arrow_table([batch.columns]) if indexes and self._plugin.takes_rows else None
        places: list[tuple[Future[Columns], int]] = []
        while indexes:
            call = self._open = self._open or self._new_call(batch.layout, rendering)
            room = call.images.capacity - call.count
            taken, indexes = indexes[:room], indexes[room:]
            call.images.extend(batch.results.on_device[rendering], taken)
            if rows is not None:
                call.rows.append(_taken(rows, taken))
            places += [(call.result, call.count + at) for at in range(len(taken))]
            call.count += len(taken)
            if len(taken) == room:
                self.flush()
        return places

    def _new_call(self, layout: Layout, rendering: Rendering) -> _Call:
        engine = self.piece.engine
        size = self._plugin.settings.batch_size or engine.batch_size(layout, self.request(layout))
        return _Call(engine.image_buffer(rendering, size), rendering.shape)


def _make(plugin: LoadedPlugin, call: _Call) -> Columns:
    rows = pa.concat_tables(call.rows).combine_chunks() if call.rows else None
    return plugin.returned.columns(call.images.lend(partial(plugin, rows=rows)), call.count)


def _taken(values: Any, indexes: Sequence[int]) -> Any:
    """Of an Arrow array or table."""
    if list(indexes) == list(range(indexes[0], indexes[-1] + 1)):  # which needs no Arrow compute
        return values.slice(indexes[0], len(indexes))
    return values.take(tables.arrow_array(np.array(indexes)))
