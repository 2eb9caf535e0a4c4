"""A folder of clips. Its `clips.json` lists all that is ours there, and nothing else is touched."""

import fcntl
import hashlib
import json
import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from attrs import frozen

from executor.protocol.output_layout import CLIPS_LISTING
from executor.protocol.video_work import WorkError
from executor.video.sources.storage import cause

_DRAFTS = ".clips-in-progress"
_KEYS = {"file", "camera", "start", "end", "recordings", "sha256"}
_LONGEST_WORD = 100  # bytes

Entry = dict[str, Any]  # of the listing


@frozen
class Draft:
    path: Path
    words: Sequence[str]  # of its name
    facts: Mapping[str, Any]


class ClipFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.drafts = path, path / _DRAFTS
        self.earlier = self._earlier()

    def _earlier(self) -> dict[Path, Entry]:
        """A file that is no longer as it was listed has become someone else's."""
        try:
            listed = json.loads((self.path / CLIPS_LISTING).read_bytes())
        except FileNotFoundError:
            return {}
        except ValueError:
            listed = None
        if not (isinstance(listed, list) and all(map(_is_an_entry, listed))):
            raise WorkError(
                f"{self.path / CLIPS_LISTING} was not written by this command:"
                " move it, or use another folder"
            )
        return {
            path: each
            for each in listed
            if (path := self.path / each["file"]).is_file()
            and not path.is_symlink()
            and _digest(path) == each["sha256"]
        }

    def replace(
        self, drafts: Sequence[Draft], spared: Collection[Path], output: str
    ) -> list[Entry]:
        """Wherever this is cut off, each file of ours is in the listing that is there.

        The earlier files that are `spared` stay unless they were made again. So do those
        that are among the drafts.
        """
        digests = {each.path: _digest(each.path) for each in drafts}
        made = {digest for path, digest in digests.items() if path not in self.earlier}
        stale = {
            path
            for path, entry in self.earlier.items()
            if path not in digests and (path not in spared or entry["sha256"] in made)
        }
        taken = {each.name.casefold() for each in self.path.iterdir() if each not in stale}
        entries = [
            {
                "file": each.path.name if each.path in self.earlier else _free_name(each, taken),
                **each.facts,
                "output": output,
                "sha256": digests[each.path],
            }
            for each in drafts
        ]
        (self.drafts / CLIPS_LISTING).write_text(json.dumps(entries, indent=2) + "\n")
        for path in stale:
            path.unlink()
        (self.drafts / CLIPS_LISTING).replace(self.path / CLIPS_LISTING)
        for draft, entry in zip(drafts, entries, strict=True):
            draft.path.replace(self.path / entry["file"])
        return entries


@contextmanager
def clip_folder(path: Path) -> Iterator[ClipFolder]:
    """For one run at a time."""
    try:
        with ExitStack() as stack:
            with suppress(FileExistsError):  # opening it says what it is
                path.mkdir(parents=True)
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise WorkError(f"another run is writing clips in {path}") from None
            except OSError:  # NFS cannot lock a folder
                pass
            folder = ClipFolder(path)
            shutil.rmtree(folder.drafts, ignore_errors=True)
            folder.drafts.mkdir()
            stack.callback(shutil.rmtree, folder.drafts, ignore_errors=True)
            yield folder
    except OSError as error:
        raise WorkError(f"cannot write clips in {path}: {cause(error)}") from error


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_an_entry(each: object) -> bool:
    name = isinstance(each, dict) and each.keys() >= _KEYS and each["file"]
    return isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name) is not None


def _free_name(draft: Draft, taken: set[str]) -> str:
    stem = "_".join(map(_plain, draft.words))
    names = (f"{stem}{f'-{n}' * (n > 1)}{draft.path.suffix}" for n in count(1))
    name = next(each for each in names if each.casefold() not in taken)
    taken.add(name.casefold())
    return name


def _plain(word: str) -> str:
    """Safe in a path and in a shell, and neither hidden nor like an option."""
    plain = re.sub(r"[^\w.-]|^[.-]", "_", word)
    return plain.encode()[:_LONGEST_WORD].decode(errors="ignore") or "_"
