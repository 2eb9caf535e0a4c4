"""The stages that store RGB images: tensor files, thumbnails, and the tiles of a contact sheet."""

import io
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from executor.protocol import output_layout
from executor.protocol.video_spec import Tensors
from executor.video.engines.contract import Request
from executor.video.engines.rendering import Rendering, plan_rendering
from executor.video.formats import Layout, Orientation
from executor.video.output import tensor_files
from executor.video.output.model import settings
from executor.video.output.model.units import Made
from executor.video.output.tables import Columns
from executor.video.output.tensor_files import TensorWriter
from executor.video.stages.stage import Batch, Piece, Stage

TENSOR_FILE_BYTES = 1 << 30
_MOST_TILES = 96
_TILE_SIDE = 240
_LONGEST_JPEG_SIDE = 16384
_WRITERS = 8


def jpeg(image: NDArray[np.uint8], quality: int) -> bytes:
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    return file.getvalue()


def tensor_rendering(piece: Piece, layout: Layout, tensors: Tensors | None) -> Rendering:
    """With no settings for tensors, the whole picture."""
    if tensors:
        return plan_rendering(layout, piece.view, tensors)
    return scaled(piece.view, layout, 1)


def scaled(view: Orientation, layout: Layout, factor: float) -> Rendering:
    width, height = (
        min(max(1, round(side * factor)), _LONGEST_JPEG_SIDE) for side in view.shown_size(layout)
    )
    return plan_rendering(layout, view, Tensors((width, height)))


class ImageStage(Stage):
    """Has one image made of each frame, and by default brought to the host."""

    def __init__(self, piece: Piece) -> None:
        super().__init__(piece)
        self._output, self._stem = piece.output, piece.unit.input.stem
        self._renderings: dict[Layout, Rendering] = {}

    def plan(self, layout: Layout) -> Rendering:
        raise NotImplementedError

    def rendering(self, layout: Layout) -> Rendering:
        """The same object each time, as results are found by it."""
        return self._renderings.get(layout) or self._renderings.setdefault(
            layout, self.plan(layout)
        )

    def request(self, layout: Layout) -> Request:
        return Request(on_host=(self.rendering(layout),))

    def images(self, batch: Batch) -> NDArray[Any]:
        return batch.results.on_host[self.rendering(batch.layout)]


class TensorFiles(ImageStage):
    """Streams to .npy files, each named for its first frame. A small one waits to be gathered."""

    COLUMNS: ClassVar = {"tensor_file": str, "tensor_row": np.int64}
    part = settings.TENSORS

    def __init__(self, piece: Piece) -> None:
        super().__init__(piece)
        self._writer: TensorWriter | None = None
        self._path = ""
        self._made: list[Made] = []

    def plan(self, layout: Layout) -> Rendering:
        return tensor_rendering(self.piece, layout, self.piece.spec.tensors)

    def add(self, batch: Batch) -> Columns:
        images = self.images(batch)
        if self._writer and self._writer.bytes >= TENSOR_FILE_BYTES:
            self._publish(self._writer, self._path)
        if self._writer is None:
            self._writer = TensorWriter(self._output, images.shape[1:], images.dtype)
            self._path = output_layout.tensor_file(self._stem, batch.frames[0].number)
        rows = np.arange(self._writer.rows, self._writer.rows + len(images), dtype=np.int64)
        self._writer.append(np.ascontiguousarray(images).data.cast("B"))
        return {"tensor_file": [self._path] * len(images), "tensor_row": rows}

    def _publish(self, writer: TensorWriter, path: str) -> None:
        self._made.append(Made(path, self._output.publish(writer.finished(), path), writer.rows))
        self._writer = None

    def commit(self) -> Sequence[Made]:
        if writer := self._writer:
            is_small = writer.bytes < tensor_files.OWN_FILE_BYTES
            self._publish(writer, self.piece.unit.path("npy") if is_small else self._path)
        return self._made

    def discard(self) -> None:
        if self._writer:
            self._writer.discard()


class ThumbnailFiles(ImageStage):
    COLUMNS: ClassVar = {"thumbnail": str}
    part = settings.THUMBNAILS

    def __init__(self, piece: Piece) -> None:
        super().__init__(piece)
        assert piece.spec.thumbnails is not None
        self._settings, self._bytes = piece.spec.thumbnails, 0

    def plan(self, layout: Layout) -> Rendering:
        view = self.piece.view
        return scaled(view, layout, self._settings.width / view.shown_size(layout)[0])

    def add(self, batch: Batch) -> Columns:
        frames, images = batch.frames, self.images(batch)
        paths = [output_layout.thumbnail_file(self._stem, frame.number) for frame in frames]
        contents = (jpeg(image, self._settings.quality) for image in images)
        with ThreadPoolExecutor(_WRITERS) as pool:  # each write waits for a disk or a server
            self._bytes += sum(made.size for made in pool.map(self._output.write, paths, contents))
        return {"thumbnail": paths}

    def commit(self) -> Sequence[Made]:
        return [Made(output_layout.thumbnail_folder(self._stem), self._bytes)]


class Tiles(ImageStage):
    """Evenly spaced pictures of a piece whose length is not known in advance."""

    part = settings.SHEET

    def __init__(self, piece: Piece) -> None:
        super().__init__(piece)
        self._tiles: list[tuple[int, bytes]] = []
        self._seen, self._every = 0, 1

    def plan(self, layout: Layout) -> Rendering:
        view = self.piece.view
        return scaled(view, layout, _TILE_SIDE / max(view.shown_size(layout)))

    def add(self, batch: Batch) -> Columns:
        frames, images = batch.frames, self.images(batch)
        for frame, image in zip(frames, images, strict=True):
            if self._seen % self._every == 0:
                self._tiles.append((frame.number, jpeg(image, 90)))
                if len(self._tiles) == _MOST_TILES:
                    self._tiles, self._every = self._tiles[::2], 2 * self._every
            self._seen += 1
        return {}

    def commit(self) -> Sequence[Made]:
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for number, content in self._tiles:
                archive.writestr(str(number), content)
        return [self._output.write(self.piece.unit.path("zip"), file.getvalue())]
