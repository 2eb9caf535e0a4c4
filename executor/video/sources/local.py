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
            status, is_link = os.stat(location), os.path.islink(location)  # noqa: PTH114, PTH116
            return _entry(location, status, is_link, disk_of(location.rpartition("/")[0] or "/"))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def entries(self, folder: str) -> list[Entry]:
        found = []
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as listing:
            disk = disk_of(folder)
            for each in listing:
                try:  # noqa: SIM105
                    found.append(_entry(each.path, each.stat(), each.is_symlink(), disk))
                except OSError:  # a loop of links, or one into a forbidden place
                    pass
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

    def publish(self, draft: IO[bytes], staged: str, location: str, *, is_durable: bool) -> None:
        with draft:
            draft.flush()
            if is_durable:  # or a power cut could leave the name without the content
                os.fsync(draft.fileno())
        self.move(staged, location)

    def move(self, source: str, target: str) -> None:
        try:
            Path(source).replace(target)
        except FileNotFoundError:
            Path(target).parent.mkdir(parents=True, exist_ok=True)
            Path(source).replace(target)

    def copy(self, source: str, target: str) -> None:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        self.remove([partial := f"{target}.partial"])
        (shutil.copytree if Path(source).is_dir() else shutil.copyfile)(source, partial)
        self.move(partial, target)

    def remove(self, locations: Sequence[str]) -> None:
        for path in map(Path, locations):
            with suppress(FileNotFoundError):
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def disk_of(folder: str) -> str:
    """Unlike a device's number, this stays with most disks when they are plugged in again."""
    return f"{os.statvfs(folder).f_fsid:x}"


def _entry(location: str, status: os.stat_result, is_link: bool, disk: str) -> Entry | None:
    if stat.S_ISDIR(status.st_mode):
        return Entry(location, is_folder=True, is_link=is_link)
    if not stat.S_ISREG(status.st_mode):
        return None  # a pipe or a device cannot be read again, and may never end
    size, version = status.st_size, str(status.st_mtime_ns)
    return Entry(location, False, size, version, status.st_ino, status.st_mtime, is_link, disk)
