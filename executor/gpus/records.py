"""What all the executors of a node share, whoever they run as: locks on cards, and sick notes.

The files lie in the folder itself, which like /tmp must be open to all. One made inside it would
belong to whichever user came first.
"""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

FOLDER_VARIABLE = "FRAMEWORK_GPU_LOCK_DIR"
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_LONGEST_NOTE = 300


def folder() -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE) or "/tmp")  # not TMPDIR, which differs by user


def _path(uuid: str, suffix: str) -> Path:
    return folder() / f"framework-{uuid.replace('/', '_')}.{suffix}"


def _create(path: Path, mode: int) -> int:
    descriptor = os.open(path, mode | os.O_CREAT | os.O_EXCL)
    os.fchmod(descriptor, 0o644)  # whatever the umask
    return descriptor


def lock(uuid: str) -> int | None:
    """A descriptor that holds the card until every copy of it is closed. None if it is taken."""
    path = _path(uuid, "lock")
    try:
        descriptor = _create(path, _READ)
    except FileExistsError:
        descriptor = os.open(path, _READ)  # Linux refuses O_CREAT on another user's file in /tmp
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    with suppress(PermissionError):
        os.utime(descriptor)  # old files in /tmp are swept away
    return descriptor


def note_path(uuid: str) -> Path:
    """A note lasts until the machine starts again, which resets its cards."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
    return _path(uuid, f"{boot}.unwell")


def write_note(uuid: str, cause: str) -> None:
    with suppress(FileExistsError), os.fdopen(_create(note_path(uuid), os.O_WRONLY), "w") as note:
        note.write(cause)


def read_note(uuid: str) -> str | None:
    try:
        with os.fdopen(os.open(note_path(uuid), _READ), errors="replace") as note:
            return note.read(_LONGEST_NOTE).strip() or "was marked unwell"
    except OSError:
        return None
