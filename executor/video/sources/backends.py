"""Which `Storage` serves a location. fsspec is imported only for a URL."""

from executor.protocol.locations import is_url
from executor.video.sources.local import LocalStorage
from executor.video.sources.storage import Storage


def storage_for(location: str) -> Storage:
    if not is_url(location):
        return LocalStorage()
    from executor.video.sources.remote import RemoteStorage

    return RemoteStorage(location)
