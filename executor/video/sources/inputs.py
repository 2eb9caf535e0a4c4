"""Expands the files, folders, globs and URLs of `inputs` into recordings."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from executor.protocol.output_layout import TOP_FOLDERS
from executor.protocol.video_work import WorkError
from executor.video.sources.backends import storage_for
from executor.video.sources.storage import Entry, Storage, cause, normal

VIDEO_SUFFIXES = frozenset(
    """
    264 265 26l 3g2 3gp asf av1 avc avi dav dv f4v flv h264 h265 hevc ismv ivf jsv jvt lrv m2t m2ts
    m2v m4v mjpeg mjpg mkv mov mp4 mpeg mpg mts mxf nut obu ogv qt ts vob webm wmv y4m
    """.split()  # noqa: SIM905
)
_ESCAPE = r"\[([*?\[])\]"  # as `glob.escape` writes them


def expand(
    patterns: Sequence[str], output: str, *, may_be_empty: bool = False, may_be_gone: bool = False
) -> list[Entry]:
    """Each recording once, in order of location. What we write to `output` is never one."""
    ours = tuple(f"{normal(output).rstrip('/')}/{name}" for name in TOP_FOLDERS)
    found: dict[str, Entry] = {}
    for pattern in map(normal, patterns):
        try:
            search = _Search(storage_for(pattern), ours)
            matches = list(search.matches(pattern))
            recordings = [each for match in matches for each in search.recordings(match)]
        except OSError as error:
            raise WorkError(f"cannot read the input {pattern}: {cause(error)}") from error
        shown = re.sub(_ESCAPE, r"\1", pattern)
        if not matches and not _is_glob(re.sub(_ESCAPE, "", pattern)):
            if not may_be_gone:
                raise WorkError(f"the input {shown} does not exist")
        elif not recordings and not may_be_empty:
            problem = "holds no video files" if matches else "matches nothing"
            raise WorkError(f"the input {shown} {problem}")
        found.update((each.public, each) for each in recordings)
    return [found[location] for location in sorted(found)]


def _is_glob(text: str) -> bool:
    has_query = text.startswith(("http://", "https://")) and "?" in text
    return not has_query and re.search(r"[*?]|\[.+\]", text) is not None


class _Search:
    def __init__(self, storage: Storage, excluded: Sequence[str]) -> None:
        self._storage, self._excluded = storage, excluded
        self._listed: dict[str, list[Entry]] = {}

    def matches(self, pattern: str) -> Iterable[Entry]:
        if not _is_glob(pattern):
            entry = self._storage.find(pattern)
            return [entry] if entry else []
        parts = pattern.rstrip("/").split("/")
        first = next(at for at, part in enumerate(parts) if _is_glob(part) or at == len(parts) - 1)
        return self._glob("/".join(parts[:first]) or "/", parts[first:])

    def _glob(self, folder: str, parts: Sequence[str]) -> Iterator[Entry]:
        part, rest = parts[0], parts[1:]
        if part == "**":
            for each in self._folders(folder):
                yield from self._glob(each, rest or ["*"])
            return
        entries = self._entries(folder)
        # A name such as clip[1].mp4 means itself, if there is such a file.
        for entry in [each for each in entries if each.name == part] or [
            each
            for each in entries
            if fnmatchcase(each.name, part) and (part[:1] == "." or each.name[:1] != ".")
        ]:
            if not rest:
                yield entry
            elif entry.is_folder:
                yield from self._glob(entry.location, rest)

    def recordings(self, match: Entry) -> Iterator[Entry]:
        """A file is taken at its word. In a folder, only what is named like a video counts."""
        if not match.is_folder:
            yield match
            return
        for folder in self._folders(match.location):
            for entry in self._entries(folder):
                stem, _, suffix = entry.name.rpartition(".")
                named_so = suffix.lower() in VIDEO_SUFFIXES and stem[:1] not in ("", ".")
                if named_so and not entry.is_folder:
                    yield entry

    def _folders(self, folder: str) -> Iterator[str]:
        """It and those under it. Links are not followed, as they can loop."""
        yield folder
        for entry in self._entries(folder):
            passed_over = entry.name[:1] == "." or entry.name == "lost+found"
            if entry.is_folder and not passed_over and not os.path.islink(entry.location):  # noqa: PTH114
                yield from self._folders(entry.location)

    def _entries(self, folder: str) -> list[Entry]:
        if folder not in self._listed:
            entries = self._storage.entries(folder)
            self._listed[folder] = [each for each in entries if each.location not in self._excluded]
        return self._listed[folder]
