"""Where RGB images go: tensor files, thumbnails, and the tiles of a contact sheet."""

import io
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from executor.protocol import output_layout
from executor.video.demux.timeline import Frame
from executor.video.output.catalog import Unit
from executor.video.output.folder import Draft, Output

TENSOR_FILE_BYTES = 1 << 30
_MOST_TILES = 96
_WRITERS = 8


def jpeg(image: NDArray[np.uint8], quality: int) -> bytes:
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    return file.getvalue()


class TensorFiles:
    """Streams to .npy files, each named for its first frame."""

    def __init__(self, output: Output, stem: str) -> None:
        self._output, self._stem = output, stem
        self._draft: Draft | None = None
        self._rows = 0
        self._header: dict[str, Any] = {}

    def add(self, first_frame: int, images: NDArray[Any]) -> dict[str, NDArray[Any]]:
        if self._rows * images[0].nbytes >= TENSOR_FILE_BYTES:
            self.publish()
        with self._output.writing():
            if self._draft is None:
                self._draft = self._output.draft(output_layout.tensor_file(self._stem, first_frame))
                self._header = dict(np.lib.format.header_data_from_array_1_0(images))
                self._write_header(self._draft)
        self._output.append(self._draft, np.ascontiguousarray(images).data.cast("B"))
        rows = np.arange(self._rows, self._rows + len(images), dtype=np.int64)
        self._rows += len(images)
        return {"tensor_file": np.full(len(images), self._draft.path), "tensor_row": rows}

    def _write_header(self, draft: Draft) -> None:
        """NumPy pads it so that the number of rows can grow in place."""
        shape = (self._rows, *self._header["shape"][1:])
        draft.file.seek(0)
        np.lib.format.write_array_header_1_0(draft.file, {**self._header, "shape": shape})

    def publish(self) -> None:
        if self._draft is not None:
            with self._output.writing():
                self._write_header(self._draft)
            self._output.publish(self._draft)
            self._draft, self._rows = None, 0

    def discard(self) -> None:
        if self._draft is not None:
            self._output.discard(self._draft)


class ThumbnailFiles:
    def __init__(self, output: Output, stem: str, quality: int) -> None:
        self._output, self._stem, self._quality = output, stem, quality

    def add(self, frames: Sequence[Frame], images: NDArray[np.uint8]) -> dict[str, NDArray[Any]]:
        self._output.make_folder(output_layout.thumbnail_folder(self._stem))
        paths = [output_layout.thumbnail_file(self._stem, frame.number) for frame in frames]
        contents = (jpeg(image, self._quality) for image in images)
        with ThreadPoolExecutor(_WRITERS) as pool:  # each write waits for a disk or a server
            list(pool.map(self._output.write, paths, contents))
        return {"thumbnail": np.array(paths)}


class Tiles:
    """Evenly spaced pictures of a piece whose length is not known in advance."""

    def __init__(self) -> None:
        self._tiles: list[tuple[int, bytes]] = []
        self._seen, self._every = 0, 1

    def add(self, frames: Sequence[Frame], images: NDArray[np.uint8]) -> None:
        for frame, image in zip(frames, images, strict=True):
            if self._seen % self._every == 0:
                self._tiles.append((frame.number, jpeg(image, 90)))
                if len(self._tiles) == _MOST_TILES:
                    self._tiles, self._every = self._tiles[::2], 2 * self._every
            self._seen += 1

    def write(self, output: Output, unit: Unit) -> None:
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for number, content in self._tiles:
                archive.writestr(str(number), content)
        output.write(output_layout.tiles_file(unit.name), file.getvalue())
