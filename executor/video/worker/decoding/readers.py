"""Opens recordings for the threads of one process, which share each download."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, cast
from weakref import WeakValueDictionary

from executor.protocol.locations import is_url
from executor.protocol.video_spec import VideoSpec
from executor.video.demux.index import index_of
from executor.video.demux.recording import Recording
from executor.video.demux.split import Reader
from executor.video.output.model.units import Input
from executor.video.sources.backends import download_of, storage_for
from executor.video.sources.download import SMALL, Download, RemoteFile
from executor.video.sources.storage import Entry


class Downloads:
    """Each lasts for as long as a thread holds it."""

    def __init__(self, on_progress: Callable[[], None]) -> None:
        self._on_progress = on_progress
        self._held: WeakValueDictionary[Entry, Download] = WeakValueDictionary()
        self._lock = threading.Lock()

    def of(self, input: Input) -> Download | None:
        """None for a local file, or one whose server does not give its size."""
        entry = input.entry
        if not is_url(entry.location) or not entry.size:
            return None
        if held := self._held.get(entry):
            return held
        at_once = input.pieces == 1 and entry.size <= SMALL and not input.windows
        download = download_of(entry, at_once=at_once, on_progress=self._on_progress)
        with self._lock:
            return self._held.setdefault(entry, download)


class Opener:
    """Of one recording."""

    def __init__(self, input: Input, spec: VideoSpec, download: Download | None) -> None:
        self._input, self._spec, self.download = input, spec, download

    def file(self, wanted: list[range]) -> IO[bytes]:
        """A remote one fetches ahead only within `wanted`."""
        if self.download is None:
            return Path(self._input.entry.location).open("rb")
        file = RemoteFile(self.download)
        file.wanted = wanted
        return cast(IO[bytes], file)

    def reader(self, *, planned: bool) -> Reader:
        input, stream = self._input, self._spec.stream or 0
        entry, pieces = input.entry, input.pieces
        reader_of = partial(
            Reader,
            spec=self._spec,
            size=entry.size,
            pieces=pieces,
            first_frame=input.first_frame,
            windows=input.windows,
        )
        if planned and (pieces > 1 or input.windows):
            with self.file([]) as file:
                if index := index_of(file, entry.size, stream):
                    # It reads the first packets, and no more once the reader is made.
                    return reader_of(index.recording(file), index=index)
        whole = self.download and self.file([range(entry.size)])
        # Only a recording of one piece gets a second chance at no cost, if its header misleads.
        quick = planned and pieces == 1
        opened = whole or storage_for(entry.location).open(entry)
        return reader_of(Recording(opened, stream=stream, quick=quick), planned=planned)
