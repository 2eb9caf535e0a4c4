"""An MP4 file with its index in memory, so that it can be demuxed without reading its media."""

import struct
from typing import IO

from attrs import frozen

from executor.video.seekable import Seekable

_MOST_BOXES = 16
_LARGEST_HEADER = 256 << 20


@frozen
class Boxes:
    """All of a file but its `media`."""

    head: bytes
    media: range
    tail: bytes

    @property
    def size(self) -> int:
        return self.media.stop + len(self.tail)


def read_at(file: IO[bytes], position: int, size: int) -> bytes:
    file.seek(position)
    return file.read(size)


def boxes_of(file: IO[bytes], size: int) -> Boxes | None:
    """None unless it is a whole MP4 file with one index. A fragmented one has many."""
    at, media, has_index = 0, range(0), False
    for _ in range(_MOST_BOXES):
        if at + 8 > size:
            break
        length, kind, long = struct.unpack(">I4sQ", read_at(file, at, 16).ljust(16, b"\0"))
        start, length = (at + 16, long) if length == 1 else (at + 8, length or size - at)
        if length < 8 or kind == b"moof" or not kind.isalnum():
            return None
        at, has_index = at + length, has_index or kind == b"moov"
        if kind == b"mdat":
            media = max(media, range(start, at), key=len)
    if at != size or not has_index or size - len(media) > min(_LARGEST_HEADER, size // 2):
        return None
    return Boxes(read_at(file, 0, media.start), media, read_at(file, media.stop, size - media.stop))


class Mp4File(Seekable):
    """Its media come from `file`, or are zeros if there is none."""

    def __init__(self, boxes: Boxes, file: IO[bytes] | None = None) -> None:
        super().__init__(boxes.size)
        self._boxes, self._file = boxes, file
        self._zeros = b""

    def read(self, size: int = -1) -> bytes:
        """It stops short at either end of the media."""
        boxes, at = self._boxes, self._at
        size = boxes.size if size < 0 else size
        if at < boxes.media.start:
            data = boxes.head[at : at + size]
        elif at >= boxes.media.stop:
            data = boxes.tail[at - boxes.media.stop : at - boxes.media.stop + size]
        elif self._file:
            data = read_at(self._file, at, min(size, boxes.media.stop - at))
        else:
            size = min(size, boxes.media.stop - at)
            data = self._zeros = self._zeros if len(self._zeros) == size else bytes(size)
        self._at += len(data)
        return data
