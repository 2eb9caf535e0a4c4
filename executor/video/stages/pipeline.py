"""Packets in, batches of results out: the loop that every engine shares."""

from collections.abc import Callable
from typing import Any

import av

from executor.protocol.video_spec import Tensors, VideoSpec
from executor.video.demux.frame_matcher import FrameMatcher
from executor.video.demux.timeline import Clock, Feed, Frame
from executor.video.engines.contract import Engine, Layout, Picture, Results
from executor.video.engines.rendering import Rendering, View, plan_rendering
from executor.video.output.piece_writer import Batch, Part
from executor.video.stages.plugin import Plugin

_TILE_SIDE = 240
_LONGEST_JPEG_SIDE = 16384


def plan_images(spec: VideoSpec, layout: Layout, view: View) -> dict[str, Rendering]:
    """The RGB images that the settings ask for, by what they are for."""
    width, height = view.shown_size(layout)

    def scaled(factor: float) -> Tensors:
        sides = (min(max(1, round(side * factor)), _LONGEST_JPEG_SIDE) for side in (width, height))
        return Tensors((next(sides), next(sides)))

    images = {}
    if spec.tensors or spec.plugin:
        images["tensors"] = plan_rendering(
            layout,
            view,
            spec.tensors or scaled(1),
            to_host=bool(spec.tensors and spec.tensors.store),
            to_plugin=bool(spec.plugin),
        )
    if spec.thumbnails:
        images["thumbnails"] = plan_rendering(layout, view, scaled(spec.thumbnails.width / width))
    if spec.contact_sheet:
        images["tiles"] = plan_rendering(layout, view, scaled(_TILE_SIDE / max(width, height)))
    return images


class Pipeline:
    """One batch is being filled while the engine finishes the one before it."""

    def __init__(
        self, engine: Engine, clock: Clock, view: View, part: Part, plugin: Plugin | None
    ) -> None:
        self._engine, self._view, self._part, self._plugin = engine, view, part, plugin
        self._matcher = FrameMatcher(clock)
        self._frames: list[Frame] = []
        self._layout: Layout | None = None
        self._warming_up = False
        self._images: dict[str, Rendering] = {}
        self._renderings: tuple[Rendering, ...] = ()
        self._batch_size = 0
        self._submitted: tuple[Callable[[], Results], list[Frame], Layout, list[str]] | None = None
        self.kept = 0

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
        self.decode(None)
        self._submit()
        self._collect()

    def _add(self, picture: Picture, frame: Frame) -> None:
        layout = picture.layout
        same_layout = layout is self._layout or layout == self._layout
        if not same_layout or frame.warm_up != self._warming_up:
            self._submit()
            self._layout, self._warming_up = layout, frame.warm_up
            self._images = {} if frame.warm_up else plan_images(self._part.spec, layout, self._view)
            self._renderings = tuple(self._images.values())
            self._batch_size = self._engine.batch_size(layout, self._renderings)
        self._engine.add(picture, self._renderings)
        self._frames.append(frame)
        self.kept += not frame.warm_up
        if len(self._frames) >= self._batch_size:
            self._submit()

    def _submit(self) -> None:
        if self._frames and self._layout:
            collect = self._engine.submit()
            self._collect()
            self._submitted = (collect, self._frames, self._layout, list(self._images))
            self._frames = []

    def _collect(self) -> None:
        if self._submitted is None:
            return
        (collect, frames, layout, uses), self._submitted = self._submitted, None
        results = collect()
        images = dict(zip(uses, results.on_host, strict=True))
        self._part.add(Batch(frames, layout, results.sums, images))
        if self._plugin and uses:  # last, as it may write to the images
            self._part.add_columns(self._plugin.call(results.on_device[0], len(frames)))
