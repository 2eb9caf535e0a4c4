"""The output folder. Files appear in it whole or not at all, and any failure dooms the work."""

import json
import secrets
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from attrs import asdict, frozen

from executor.protocol import output_layout
from executor.protocol.output_layout import FORMAT_FILE, MARKERS, RECEIPTS, STAGING
from executor.protocol.video_spec import VideoSpec
from executor.protocol.video_work import WorkError
from executor.video.output import catalog
from executor.video.output.catalog import Receipt, Unit
from executor.video.sources.backends import storage_for
from executor.video.sources.storage import cause, normal

_WRITE_BEHIND = 8 << 20


@frozen
class Draft:
    file: IO[bytes]
    staged: str
    path: str


class Output:
    """Paths are relative to the folder."""

    def __init__(self, location: str, run_id: str) -> None:
        self.location = normal(location).rstrip("/")
        self._run_id = run_id
        with self.writing():
            self._storage = storage_for(self.location)

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise WorkError(f"cannot write the output {self.location}: {cause(error)}") from error

    def _at(self, path: str) -> str:
        return f"{self.location}/{path}"

    def prepare(self, spec: VideoSpec) -> None:
        is_new = not self.has(FORMAT_FILE)
        if not is_new:
            self._check_format()
        optional = {
            output_layout.TENSORS: spec.tensors and spec.tensors.store,
            output_layout.THUMBNAILS: spec.thumbnails,
            output_layout.SHEETS: spec.contact_sheet,
            output_layout.TILES: spec.contact_sheet,
        }
        for folder in (STAGING, MARKERS, *output_layout.RECORDING_FOLDERS):
            if optional.get(folder, True):
                self.make_folder(folder)
        if is_new:
            self.write(FORMAT_FILE, json.dumps({"format": output_layout.FORMAT}).encode())

    def _check_format(self) -> None:
        try:
            found = int(json.loads(self.read([FORMAT_FILE])[0])["format"])
        except (ValueError, KeyError, TypeError) as error:
            raise WorkError(f"{self._at(FORMAT_FILE)} is damaged") from error
        if found > output_layout.FORMAT:
            raise WorkError(
                f"the output {self.location} has format {found}, from a newer release;"
                f" this one knows format {output_layout.FORMAT}"
            )

    def marker(self) -> str:
        """A name found in this folder alone. None is ever removed: any worker may be told it."""
        if markers := self.names(MARKERS):
            return min(markers)
        marker = secrets.token_hex(8)
        self.write(f"{MARKERS}/{marker}", b"")
        return marker

    def check_marker(self, first: str) -> None:
        if not self.has(f"{MARKERS}/{first}"):
            raise WorkError(
                f"the output {self.location} is not shared: the first worker's marker is not there."
                " Use a URL, or a path that means the same on every agent"
            )

    def tidy(self, receipts: Collection[str]) -> None:
        """Remove abandoned drafts and past failures of the recordings that these receipts finish.

        Those of other recordings may belong to work that is still going on.
        """
        places = {catalog.place_of(name) for name in receipts}
        for name in self.names(STAGING):
            if name.partition("-")[0] in places:
                self.remove(f"{STAGING}/{name}")
        for name in self.names(RECEIPTS):
            if catalog.is_past_failure(name, self._run_id) and catalog.place_of(name) in places:
                self.remove(f"{RECEIPTS}/{name}")

    def listing(self) -> dict[str, set[str]]:
        return {folder: set(self.names(folder)) for folder in output_layout.RECORDING_FOLDERS}

    def settled(self, unit: Unit) -> str | None:
        """The name of the receipt that settles it for this run."""
        receipts = unit.receipts(self._run_id)
        return next((name for name in receipts if self.has(f"{RECEIPTS}/{name}")), None)

    def settle(self, unit: Unit, receipt: Receipt) -> None:
        empty = unit.piece is not None and not receipt.rows
        name = unit.receipt(self._run_id, failed=receipt.cause is not None, empty=empty)
        if empty:
            self.remove(unit.path)  # from an earlier attempt
        self.write(f"{RECEIPTS}/{name}", json.dumps(asdict(receipt)).encode())

    def receipts(self, names: Iterable[str]) -> list[Receipt]:
        contents = self.read([f"{RECEIPTS}/{name}" for name in names])
        try:
            return [Receipt(**json.loads(content)) for content in contents]
        except (ValueError, TypeError) as error:
            raise WorkError(f"a receipt in {self._at(RECEIPTS)} is damaged: {error}") from error

    def draft(self, path: str) -> Draft:
        staged = self._at(f"{STAGING}/{catalog.place_of(path) or 'file'}-{secrets.token_hex(8)}")
        with self.writing():
            return Draft(self._storage.draft(staged), staged, path)

    def append(self, draft: Draft, content: memoryview) -> None:
        """For a draft that grows large."""
        with self.writing():
            before = draft.file.tell()
            draft.file.write(content)
            if draft.file.tell() // _WRITE_BEHIND > before // _WRITE_BEHIND:
                self._storage.write_behind(draft.file)

    def publish(self, draft: Draft) -> None:
        with self.writing():
            try:
                self._storage.publish(draft.file, draft.staged, self._at(draft.path))
            except FileNotFoundError:
                if not self.has(draft.path):  # else a worker that was ahead of us has tidied up
                    raise

    def discard(self, draft: Draft) -> None:
        with suppress(OSError):
            draft.file.close()
        with suppress(OSError):
            self._storage.remove(draft.staged)

    def write(self, path: str, content: bytes) -> None:
        draft = self.draft(path)
        with self.writing():
            draft.file.write(content)
        self.publish(draft)

    def read(self, paths: Sequence[str]) -> list[bytes]:
        with self.writing():
            return self._storage.read([self._at(path) for path in paths])

    def has(self, path: str) -> bool:
        with self.writing():
            return self._storage.find(self._at(path)) is not None

    def names(self, folder: str) -> list[str]:
        with self.writing():
            return self._storage.names(self._at(folder))

    def make_folder(self, folder: str) -> None:
        with self.writing():
            self._storage.make_folder(self._at(folder))

    def remove(self, path: str) -> None:
        with self.writing():
            self._storage.remove(self._at(path))
