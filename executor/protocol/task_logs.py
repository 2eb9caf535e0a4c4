"""A task's stdout and stderr on the embedded back end, which rotates them.

`stdout` has the latest output, and `stdout.from-N` what came before it, from byte N on. So an
offset counts from the first byte that was ever written, and a reader can follow a rotation.

A log that has a reader, as that of `framework exec` does, loses nothing: `stdout.read` says where
the reader is, and the task waits for it as it would at a full pipe. A reader that falls silent is
given up, since a job's run goes on without its client.
"""

import fcntl
import os
import shutil
import struct
import time
from contextlib import ExitStack, suppress
from pathlib import Path

STREAMS = ("stdout", "stderr")
LARGEST_FILE = 16 * 2**20
LITTLE_ROOM = 256 * 2**20  # with less free on the disk, logs must not take it from the state
LARGEST_WITH_LITTLE_ROOM = 2**20
CHUNK = 2**16  # all that a pipe usually holds
HAS_READER = "FRAMEWORK_LOGS_HAVE_READER"  # a task's variable
READER_PATIENCE = 60.0  # seconds
BEYOND_THE_END = 2**59  # the place of a reader that wants no more

# The reader's file has its place, and then one byte that says whether any output was lost. Both are
# overwritten where they are, which works on a full disk too.
_PLACE = struct.Struct("qd")  # an offset, and until when it is kept by the monotonic clock
_WHOLE, _LOST = b"+", b"-"


def await_reader(path: Path) -> None:
    """Before anything is written."""
    _mark(path).write_bytes(_place(0) + _WHOLE)


def keep(path: Path, offset: int) -> bool:
    """The reader still wants all from `offset` on. False if some could not be written at all."""
    with suppress(FileNotFoundError), _mark(path).open("r+b", buffering=0) as mark:
        mark.write(_place(offset))
        return mark.read() != _LOST
    return True


def is_full(path: Path) -> bool:
    """Whether the next `copy` should wait for the reader."""
    try:
        return _is_too_large(path, CHUNK) and _would_drop_unread(path)
    except OSError:
        return False


def copy(pipe: int, path: Path, most: int | None = None) -> bool:
    """Append what waits in a pipe that does not block. False once all its writers have gone."""
    try:
        data = os.read(pipe, most or CHUNK)
    except BlockingIOError:
        return True
    if data:
        try:
            _append(path, data)
        except OSError:  # on a full disk the output is lost, and the task goes on
            _note_loss(path)
    return bool(data)


def copy_the_rest(pipe: int, path: Path) -> None:
    """Once the task has ended. It may have enlarged the pipe."""
    copy(pipe, path, fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ))


def _append(path: Path, data: bytes) -> None:
    if _is_too_large(path, len(data)) and not _would_drop_unread(path):
        _rotate(path)
    with path.open("ab") as file:
        file.write(data)


def _is_too_large(path: Path, more: int) -> bool:
    size = more + (path.stat().st_size if path.exists() else 0)
    return size > LARGEST_WITH_LITTLE_ROOM and (
        size > LARGEST_FILE or shutil.disk_usage(path).free < LITTLE_ROOM
    )


def _mark(path: Path) -> Path:
    return path.with_suffix(".read")


def _place(offset: int) -> bytes:
    return _PLACE.pack(offset, time.monotonic() + READER_PATIENCE)


def _would_drop_unread(path: Path) -> bool:
    try:
        offset, until = _PLACE.unpack_from(_mark(path).read_bytes())
    except (FileNotFoundError, struct.error):
        return False
    start, older = _older(path)
    return time.monotonic() < until and older is not None and offset < start + older.stat().st_size


def _note_loss(path: Path) -> None:
    with suppress(OSError), _mark(path).open("r+b", buffering=0) as mark:
        os.pwrite(mark.fileno(), _LOST, _PLACE.size)


def _rotate(path: Path) -> None:
    start, older = _older(path)
    path.rename(f"{path}.from-{start + older.stat().st_size if older else 0}")
    if older:
        older.unlink()


def _older(path: Path) -> tuple[int, Path | None]:
    stem = f"{path.name}.from-"
    starts = ((each.name.removeprefix(stem), each) for each in path.parent.glob(f"{stem}*"))
    return max(((int(at), each) for at, each in starts if at.isdecimal()), default=(0, None))


def read(path: Path, offset: int, length: int) -> tuple[bytes, int, int]:
    """The data, where it starts and how much was ever written. Raises FileNotFoundError.

    A negative offset counts from the end. One that was rotated away gives the oldest that is left.
    """
    while True:
        first, older = _older(path)
        with ExitStack() as stack:
            files = []
            for each in filter(None, (older, path)):
                with suppress(FileNotFoundError):
                    files.append(stack.enter_context(each.open("rb")))
            if _older(path) != (first, older):
                continue  # it was rotated just now
            if not files:
                raise FileNotFoundError(path)
            sizes = [file.seek(0, os.SEEK_END) for file in files]
            end = first + sum(sizes)
            start = max(offset if offset >= 0 else end + offset, first)
            data, skip = b"", start - first
            for file, size in zip(files, sizes, strict=True):
                file.seek(min(skip, size))
                data += file.read(min(length - len(data), max(size - skip, 0)))
                skip = max(skip - size, 0)
            return data, start, end
