"""Whether several workers can share a remote recording, and download little of it twice."""

from contextlib import suppress
from typing import IO, cast

from executor.protocol.video_spec import VideoSpec
from executor.video.demux.index import Index, index_of
from executor.video.demux.split import OVERLAP
from executor.video.output.model.units import Input
from executor.video.sources.backends import download_of
from executor.video.sources.download import BLOCK, RemoteFile

_MOST_EXTRA = 0.28  # of the file's size
_WORKERS = 8


def can_be_shared(recording: Input, spec: VideoSpec) -> bool:
    with suppress(OSError):  # which the worker that has it will report
        download = download_of(recording.entry)
        if not download.is_at_once:
            file = RemoteFile(download)
            file.wanted = []
            if index := index_of(cast(IO[bytes], file), download.size, spec.stream or 0):
                return _extra_bytes(index, recording.pieces, spec) <= _MOST_EXTRA * download.size
    return False


def _extra_bytes(index: Index, pieces: int, spec: VideoSpec) -> float:
    """A worker reads the index twice, and the first packets. A piece reads on into the next."""
    media = len(index.boxes.media)
    if spec.keyframes_only:
        overlap: float = OVERLAP * (index.keyframe_bytes + BLOCK)
    else:
        frames = index.packets / (index.seconds * spec.fps) if spec.fps and index.seconds else 1
        overlap = index.keyframe_bytes + (OVERLAP - 0.5) * frames * media / index.packets + BLOCK
    return _WORKERS * (2 * (index.boxes.size - media) + BLOCK) + (pieces - 1) * overlap
