"""The stages that store RGB images: tensor files, thumbnails, and the tiles of a contact sheet."""

import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from executor.protocol import output_layout
from executor.protocol.video_spec import Tensors, VideoSpec
from executor.video.engines.contract import Request
from executor.video.engines.rendering import Rendering, plan_rendering
from executor.video.formats import Layout, View
from executor.video.output.folder import Draft
from executor.video.output.tables import Columns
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


def tensor_rendering(piece: Piece, layout: Layout) -> Rendering:
    """The tensors of the settings, or else the whole picture."""
    if piece.spec.tensors:
        return plan_rendering(layout, piece.view, piece.spec.tensors)
    return _scaled(piece.view, layout, 1)


def _scaled(view: View, layout: Layout, factor: float) -> Rendering:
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
    """Streams to .npy files, each named for its first frame."""

    COLUMNS: ClassVar = {"tensor_file": str, "tensor_row": np.int64}

    @staticmethod
    def is_wanted(spec: VideoSpec) -> bool:
        return bool(spec.tensors and spec.tensors.store)

    def __init__(self, piece: Piece) -> None:
        super().__init__(piece)
        self._draft: Draft | None = None
        self._rows = 0
        self._header: dict[str, Any] = {}

    def plan(self, layout: Layout) -> Rendering:
        return tensor_rendering(self.piece, layout)

    def add(self, batch: Batch) -> Columns:
        frames, images = batch.frames, self.images(batch)
        if self._rows * images[0].nbytes >= TENSOR_FILE_BYTES:
            self.commit()
        with self._output.writing():
            if self._draft is None:
                path = output_layout.tensor_file(self._stem, frames[0].number)
                self._draft = self._output.draft(path)
                self._header = dict(np.lib.format.header_data_from_array_1_0(images))
                self._write_header(self._draft)
        self._output.append(self._draft, np.ascontiguousarray(images).data.cast("B"))
        rows = np.arange(self._rows, self._rows + len(images), dtype=np.int64)
        self._rows += len(images)
        return {"tensor_file": [self._draft.path] * len(images), "tensor_row": rows}

    def _write_header(self, draft: Draft) -> None:
        """NumPy pads it so that the number of rows can grow in place."""
        shape = (self._rows, *self._header["shape"][1:])
        draft.file.seek(0)
        np.lib.format.write_array_header_1_0(draft.file, {**self._header, "shape": shape})

    def commit(self) -> None:
        if self._draft is not None:
            with self._output.writing():
                self._write_header(self._draft)
            self._output.publish(self._draft)
            self._draft, self._rows = None, 0

    def discard(self) -> None:
        if self._draft is not None:
            self._output.discard(self._draft)


class ThumbnailFiles(ImageStage):
    COLUMNS: ClassVar = {"thumbnail": str}

    @staticmethod
    def is_wanted(spec: VideoSpec) -> bool:
        return spec.thumbnails is not None

    def __init__(self, piece: Piece) -> None:
        super().__init__(piece)
        assert piece.spec.thumbnails is not None
        self._settings = piece.spec.thumbnails

    def plan(self, layout: Layout) -> Rendering:
        view = self.piece.view
        return _scaled(view, layout, self._settings.width / view.shown_size(layout)[0])

    def add(self, batch: Batch) -> Columns:
        frames, images = batch.frames, self.images(batch)
        self._output.make_folder(output_layout.thumbnail_folder(self._stem))
        paths = [output_layout.thumbnail_file(self._stem, frame.number) for frame in frames]
        contents = (jpeg(image, self._settings.quality) for image in images)
        with ThreadPoolExecutor(_WRITERS) as pool:  # each write waits for a disk or a server
            list(pool.map(self._output.write, paths, contents))
        return {"thumbnail": paths}


class Tiles(ImageStage):
    """Evenly spaced pictures of a piece whose length is not known in advance."""

    @staticmethod
    def is_wanted(spec: VideoSpec) -> bool:
        return spec.contact_sheet

    def __init__(self, piece: Piece) -> None:
        super().__init__(piece)
        self._tiles: list[tuple[int, bytes]] = []
        self._seen, self._every = 0, 1

    def plan(self, layout: Layout) -> Rendering:
        view = self.piece.view
        return _scaled(view, layout, _TILE_SIDE / max(view.shown_size(layout)))

    def add(self, batch: Batch) -> Columns:
        frames, images = batch.frames, self.images(batch)
        for frame, image in zip(frames, images, strict=True):
            if self._seen % self._every == 0:
                self._tiles.append((frame.number, jpeg(image, 90)))
                if len(self._tiles) == _MOST_TILES:
                    self._tiles, self._every = self._tiles[::2], 2 * self._every
            self._seen += 1
        return {}

    def commit(self) -> None:
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for number, content in self._tiles:
                archive.writestr(str(number), content)
        self._output.write(output_layout.tiles_file(self.piece.unit.name), file.getvalue())
