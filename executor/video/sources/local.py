"""`Storage` for this machine's files."""

import os
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from executor.video.sources.storage import Entry


class LocalStorage:
    def find(self, location: str) -> Entry | None:
        try:
            status = Path(location).stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISDIR(status.st_mode):
            return Entry(location, is_folder=True)
        if not stat.S_ISREG(status.st_mode):
            return None  # a pipe or a device cannot be read again, and may never end
        return Entry(location, size=status.st_size, version=str(status.st_mtime_ns))

    def entries(self, folder: str) -> list[Entry]:
        found = []
        for name in self.names(folder):
            with suppress(OSError):  # a loop of links, or one into a forbidden place
                found.append(self.find(f"{folder.rstrip('/')}/{name}"))
        return [entry for entry in found if entry]

    def names(self, folder: str) -> list[str]:
        try:
            return os.listdir(folder)  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []

    def read(self, locations: Sequence[str]) -> list[bytes]:
        return [Path(location).read_bytes() for location in locations]

    def open(self, entry: Entry) -> str:
        return entry.location

    def make_folder(self, folder: str) -> None:
        Path(folder).mkdir(parents=True, exist_ok=True)

    def draft(self, staged: str) -> IO[bytes]:
        return Path(staged).open("x+b")

    def write_behind(self, draft: IO[bytes]) -> None:
        # Linux starts writing the dirty pages, and frees the rest for the next writes to reuse.
        if hasattr(os, "posix_fadvise"):
            with suppress(OSError):
                os.posix_fadvise(draft.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def publish(self, draft: IO[bytes], staged: str, location: str) -> None:
        with draft:
            draft.flush()
            os.fsync(draft.fileno())  # or a power cut could leave the name without the content
        Path(staged).replace(location)

    def remove(self, location: str) -> None:
        path = Path(location)
        with suppress(FileNotFoundError):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
