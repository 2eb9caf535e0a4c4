"""Which `Storage` serves a location. fsspec is imported only for a URL."""

from collections.abc import Callable

from executor.protocol.locations import is_url
from executor.video.sources.download import Download
from executor.video.sources.local import LocalStorage
from executor.video.sources.storage import Entry, Storage


def storage_for(location: str, *, is_output: bool = False) -> Storage:
    """A worker that is told to stop waits for no input's server, but leaves its output in order."""
    if not is_url(location):
        return LocalStorage()
    from executor.video.sources.remote import RemoteStorage

    return RemoteStorage(location, is_output=is_output)


def download_of(
    entry: Entry, *, at_once: bool = False, on_progress: Callable[[], None] = lambda: None
) -> Download:
    from executor.video.sources.remote import RemoteStorage

    ranges = RemoteStorage(entry.location).ranges(entry.location)
    return Download(ranges, entry.size, at_once=at_once, on_progress=on_progress)
