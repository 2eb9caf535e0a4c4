"""The output's files. Each appears whole or not at all, and any failure dooms the work."""

import json
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import IO, cast

from attrs import asdict, frozen

from executor.protocol import output_layout as layout
from executor.protocol.video_work import WorkError
from executor.video.output.model.units import Made, Receipt, Unit
from executor.video.sources.backends import storage_for
from executor.video.sources.storage import Entry, cause, normal

_WRITE_BEHIND = 8 << 20


class MissingFileError(WorkError):
    """Another worker may have finished with it."""


@frozen
class DraftFile:
    file: IO[bytes]
    staged: str


class Output:
    """Paths are relative to the folder."""

    def __init__(self, location: str, run_id: str = "") -> None:
        self.location = normal(location).rstrip("/")
        self.run_id = run_id
        with self.writing():
            self._storage = storage_for(self.location, is_output=True)

    def writing(self) -> AbstractContextManager[None]:
        return self._trying_to("write")

    def reading(self) -> AbstractContextManager[None]:
        return self._trying_to("read")

    @contextmanager
    def _trying_to(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kind = MissingFileError if isinstance(error, FileNotFoundError) else WorkError
            raise kind(f"cannot {verb} the output {self.location}: {cause(error)}") from error

    def at(self, path: str) -> str:
        """Paths come from the output's own files too, and must not lead out of it."""
        folder, *rest = path.split("/")
        if folder not in layout.TOP_FOLDERS or ".." in rest:
            raise WorkError(f"the output {self.location} names a file outside it: {path}")
        return f"{self.location}/{path}"

    def format(self) -> int | None:
        """None if it does not say. Raises if it is one that this release does not know."""
        if not self.has(layout.FORMAT_FILE):
            return None
        try:
            found = int(json.loads(self.read([layout.FORMAT_FILE])[0])["format"])
        except (ValueError, KeyError, TypeError):
            return None
        if found > layout.FORMAT:
            raise WorkError(
                f"the output {self.location} has format {found}, from a newer release;"
                f" this one knows format {layout.FORMAT}"
            )
        return found

    def prepare(self) -> None:
        for folder in (layout.DRAFTS, layout.PENDING, layout.LOCKS, layout.MARKERS, layout.PIECES):
            self.make_folder(folder)

    def marker(self) -> str:
        """A name found in this folder alone. None is ever removed: any worker may be told it."""
        if markers := self.names(layout.MARKERS):
            return min(markers)
        marker = secrets.token_hex(8)
        self.write(f"{layout.MARKERS}/{marker}", b"")
        return marker

    def check_marker(self, first: str) -> None:
        if not self.has(f"{layout.MARKERS}/{first}"):
            raise WorkError(
                f"the output {self.location} is not shared: the first worker's marker is not there."
                " Use a URL, or a path that means the same on every agent"
            )

    def settled(self, unit: Unit) -> str | None:
        """The receipt that settles it for this run."""
        return next(filter(self.has, unit.receipts(self.run_id)), None)

    def settle(self, unit: Unit, receipt: Receipt) -> None:
        path = unit.receipts(self.run_id)[receipt.cause is not None]
        self.write(path, json.dumps(receipt, default=lambda r: asdict(r, recurse=False)).encode())

    def receipts(self, paths: Sequence[str]) -> list[Receipt | None]:
        """None for one that a power cut has damaged."""
        return list(map(_receipt, self.read(paths)))

    def draft(self) -> DraftFile:
        staged = self.at(f"{layout.DRAFTS}/{secrets.token_hex(8)}")
        with self.writing():
            return DraftFile(self._storage.draft(staged), staged)

    def append(self, draft: DraftFile, content: memoryview) -> None:
        """For a draft that grows large."""
        with self.writing():
            before = draft.file.tell()
            draft.file.write(content)
            if draft.file.tell() // _WRITE_BEHIND > before // _WRITE_BEHIND:
                self._storage.write_behind(draft.file)

    def publish(self, draft: DraftFile, path: str) -> int:
        """Returns its size. A piece need not outlast a power cut, as its size is checked."""
        is_durable = not path.startswith((layout.PIECES, layout.LOCKS))
        with self.writing():
            size = draft.file.seek(0, 2)
            self._storage.publish(draft.file, draft.staged, self.at(path), is_durable=is_durable)
        return size

    def discard(self, draft: DraftFile) -> None:
        with suppress(OSError):
            draft.file.close()
        with suppress(OSError):
            self._storage.remove([draft.staged])

    def write(self, path: str, content: bytes) -> Made:
        draft = self.draft()
        with self.writing():
            draft.file.write(content)
        return Made(path, self.publish(draft, path))

    def read(self, paths: Sequence[str]) -> list[bytes]:
        with self.reading():
            return self._storage.read(list(map(self.at, paths)))

    def open(self, path: str, size: int) -> closing[IO[bytes]]:
        """Any OSError in reading it is the reader's own, and so tells of what the file holds."""
        with self.reading():
            opened = self._storage.open(Entry(self.at(path), size=size))
            file = Path(opened).open("rb") if isinstance(opened, str) else opened  # noqa: SIM115
        return closing(cast(IO[bytes], _Reading(self, file)))

    def has(self, path: str) -> bool:
        with self.reading():
            return self._storage.find(self.at(path)) is not None

    def names(self, folder: str) -> list[str]:
        with self.reading():
            return self._storage.names(self.at(folder))

    def entries(self, folder: str) -> dict[str, Entry]:
        with self.reading():
            return {
                f"{folder}/{each.name}": each for each in self._storage.entries(self.at(folder))
            }

    def sizes(self, folder: str) -> dict[str, int]:
        """Of the files in it, by path."""
        return {path: e.size for path, e in self.entries(folder).items() if not e.is_folder}

    def make_folder(self, folder: str) -> None:
        with self.writing():
            self._storage.make_folder(self.at(folder))

    def move(self, source: str, target: str) -> None:
        with self.writing():
            self._storage.move(self.at(source), self.at(target))

    def copy(self, source: str, target: str) -> None:
        with self.writing():
            self._storage.copy(self.at(source), self.at(target))

    def remove(self, paths: Iterable[str]) -> None:
        with self.writing():
            self._storage.remove(list(map(self.at, paths)))


class _Reading:
    closed = False

    def __init__(self, output: Output, file: IO[bytes]) -> None:
        self._output, self._file = output, file
        self.seek, self.tell, self.close = file.seek, file.tell, file.close

    def read(self, size: int) -> bytes:
        with self._output.reading():
            return self._file.read(size)


def _receipt(content: bytes) -> Receipt | None:
    try:
        stored = json.loads(content)
        return Receipt(**stored | {"files": [Made(**each) for each in stored["files"]]})
    except (ValueError, TypeError, KeyError):
        return None
