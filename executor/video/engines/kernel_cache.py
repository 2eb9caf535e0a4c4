"""Keeps compiled kernels, so that Numba is imported only once on each machine.

Importing it and filling its registries takes about a second, even with its own cache warm. That is
as long as decoding half a minute of 540p on a core, or three minutes of 1080p on a large card.
"""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from executor.video.engines.terms import Pixel, Term

_SHARED_SOURCES = ("grid.py", "pixels.py", "rendering.py", "terms.py")


def key(name: str, parameters: Iterable[int | Term], sources: Iterable[str], target: str) -> str:
    """Names what `sources`, which are files of this package, compile to for `target`."""
    parts = [(Path(__file__).parent / each).read_bytes() for each in (*_SHARED_SOURCES, *sources)]
    parts += [_traced(each) if isinstance(each, Term) else b"%d," % each for each in parameters]
    return f"{name}-{hashlib.sha256(b''.join(parts) + target.encode()).hexdigest()[:24]}"


def _traced(term: Term) -> bytes:
    """Its source alone lacks the constants that it takes from a closure or another module."""
    return term.source + repr(term.function(Pixel._make(map(_Formula, Pixel._fields)))).encode()


class _Formula(NDArrayOperatorsMixin):
    """Writes down the arithmetic that is done with it."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text

    def __array_ufunc__(self, ufunc: np.ufunc, _: str, *operands: object, **__: object) -> object:
        return _Formula(f"{ufunc.__name__}{operands}")


def cached(name: str, make: Callable[[], bytes]) -> bytes:
    folder = next(_private_folders(), None)
    if folder is None:
        return make()
    if stored := _read(folder / name):
        return stored
    with ExitStack() as stack:
        with suppress(OSError):  # of processes that start together, one compiles
            fcntl.flock(stack.enter_context((folder / f"{name}.lock").open("w")), fcntl.LOCK_EX)
        return _read(folder / name) or _write(folder / name, make())


def _read(path: Path) -> bytes | None:
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    return None


def _write(path: Path, code: bytes) -> bytes:
    with suppress(OSError):
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(hashlib.sha256(code).digest() + code)
        Path(file.name).replace(path)
    return code


def _private_folders() -> Iterator[Path]:
    """What is kept there gets run, so nobody else may be able to write to it."""
    home = os.environ.get("HOME")
    parents = [os.environ.get(name) for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")]
    for parent in (*parents, home and f"{home}/.cache", os.environ.get("TMPDIR"), "/tmp"):
        if not parent:
            continue
        folder = Path(parent, f"framework-kernels-{os.getuid()}")
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = folder.lstat()
        except OSError:
            continue
        private = status.st_uid == os.getuid() and not status.st_mode & 0o022
        if private and os.access(folder, os.W_OK):
            yield folder
