"""Expands the files, folders, globs and URLs of `inputs` into recordings."""

import json
import os
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from operator import attrgetter
from pathlib import Path

from attrs import frozen

from executor.protocol.locations import is_url
from executor.protocol.output_layout import CLIPS_LISTING, TOP_FOLDERS
from executor.protocol.video_work import WorkError
from executor.video.sources.backends import storage_for
from executor.video.sources.live import why_not_a_recording
from executor.video.sources.naming import public_name
from executor.video.sources.storage import Entry, Storage, cause, normal

VIDEO_SUFFIXES = frozenset(
    """
    264 265 26l 3g2 3gp asf av1 avc avi dav dv f4v flv h264 h265 hevc ismv ivf jsv jvt lrv m2t m2ts
    m2v m4v mjpeg mjpg mkv mov mp4 mpeg mpg mts mxf nut obu ogv qt ts vob webm wmv y4m
    """.split()  # noqa: SIM905
)
# Bins, snapshots and previews, as file systems and storage appliances keep them.
_SYSTEM_FOLDERS = frozenset(
    (
        *("lost+found", "#recycle", "#snapshot", "@eadir", "@recycle", "@recently-snapshot"),
        *("$recycle.bin", "system volume information"),
    )
)
_ESCAPE = r"\[([*?\[])\]"  # as `glob.escape` writes them


@frozen
class Inputs:
    entries: Sequence[Entry]  # in order of location
    passed_over: Collection[str]  # the files and folders that a search met, and did not take


def expand(
    patterns: Sequence[str],
    output: str,
    exclude: Sequence[str] = (),
    *,
    may_be_empty: bool = False,
    may_be_gone: bool = False,
) -> Inputs:
    """Each recording once, however many links lead to it. What is in `output` is never one."""
    ours = {f"{_real(normal(output)).rstrip('/')}/{name}" for name in TOP_FOLDERS}
    found: dict[str, Entry] = {}  # by the name that has no link in it
    met: set[str] = set()
    cut_from: dict[str, str] = {}  # the output of each that is a clip
    for pattern in map(normal, patterns):
        if why := why_not_a_recording(pattern):
            raise WorkError(f"the input {public_name(pattern)} {why}")
        try:
            search = _Search(storage_for(pattern), ours, exclude, met)
            matches = list(search.matches(pattern))
            recordings = [each for match in matches for each in search.recordings(match)]
        except OSError as error:
            raise WorkError(f"cannot read the input {pattern}: {cause(error)}") from error
        shown = re.sub(_ESCAPE, r"\1", pattern)
        if not matches and not _is_glob(re.sub(_ESCAPE, "", pattern)):
            if not may_be_gone:
                raise WorkError(f"the input {shown} does not exist")
        elif not recordings and not may_be_empty and not search.has_excluded:
            problem = "holds no video files" if matches else "matches nothing"
            raise WorkError(f"the input {shown} {problem}")
        for entry in recordings:
            real = search.real(entry)
            if (origin := search.cut_from(entry)) is not None:
                cut_from[real] = origin
            if (other := found.setdefault(real, entry)).public != entry.public:
                found[real], lesser = sorted(
                    (other, entry), key=lambda e: (e.public != real, e.public)
                )
                met.add(lesser.public)
    if not found and not may_be_empty:
        raise WorkError("exclude leaves none of the recordings")
    # Beside recordings, or in their own output, clips would show each event a second time.
    has_recordings, own = len(found) > len(cut_from), output_name(output)
    for real, origin in cut_from.items():
        if has_recordings or origin == own:
            met.add(found.pop(real).public)
    if not found and not may_be_empty:
        raise WorkError(
            f"the inputs are only clips that were cut from {own}: use another output for them"
        )
    entries = sorted(found.values(), key=attrgetter("public"))
    return Inputs(entries, met.difference(each.public for each in entries) if met else ())


def output_name(output: str) -> str:
    """What a listing of clips calls the output that they were cut from."""
    return public_name(_real(normal(output))).rstrip("/")


def _real(location: str) -> str:
    return location if is_url(location) else os.path.realpath(location)


def _fits(name: str, pattern: str) -> bool:
    """A hidden name needs a pattern with its dot."""
    return _is_like(name, pattern) and (pattern[:1] == "." or not _is_hidden(name))


def _is_like(name: str, pattern: str) -> bool:
    """Suffixes match in any letter case."""

    def folded(text: str) -> str:
        stem, dot, suffix = text.rpartition(".")
        return stem + dot + suffix.lower() if dot else text

    return fnmatchcase(name, pattern) or fnmatchcase(folded(name), folded(pattern))


def _ends_with(names: Sequence[str], globs: Sequence[str]) -> bool:
    """Whether the last names of a path fit those of a pattern, in which ** is any number."""
    places = {len(names)}  # where what has been matched so far may begin
    for glob in reversed(globs):
        if glob == "**":
            places = set(range(max(places, default=-1) + 1))
        else:
            places = {at - 1 for at in places if at and _is_like(names[at - 1], glob)}
    return bool(places)


def _is_hidden(name: str) -> bool:
    return name[:1] == "." or name.lower() in _SYSTEM_FOLDERS


def _is_glob(text: str) -> bool:
    has_query = text.startswith(("http://", "https://")) and "?" in text
    return not has_query and re.search(r"[*?]|\[.+\]", text) is not None


class _Search:
    """It adds what it passes over to `met`."""

    def __init__(
        self, storage: Storage, ours: Collection[str], exclude: Sequence[str], met: set[str]
    ) -> None:
        self._storage, self._ours, self._met = storage, ours, met
        self._exclude = [glob.removeprefix("./").rstrip("/").split("/") for glob in exclude]
        self.has_excluded = False
        self._listed: dict[str, list[Entry]] = {}
        self._real_folder = cache(_real)
        self._clips_in = cache(self._read_clips)

    def real(self, entry: Entry) -> str:
        if entry.location[0] != "/":
            return entry.public
        if entry.is_link:
            return _real(entry.location)
        folder, _, name = entry.location.rpartition("/")
        real = self._real_folder(folder or "/")
        return entry.location if real == folder else f"{real.rstrip('/')}/{name}"

    def cut_from(self, entry: Entry) -> str | None:
        """The output that it is a clip of, if it is one."""
        return self._clips_in(entry.location.rpartition("/")[0] or "/").get(entry.title)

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
        chosen = [each for each in entries if each.name == part]
        chosen = chosen or [each for each in entries if _fits(each.name, part)]
        if not rest:
            self._met.update(each.public for each in {*entries} - {*chosen} if not each.is_folder)
            yield from chosen
        for entry in chosen if rest else ():
            is_named = not _is_glob(re.sub(_ESCAPE, "", part))
            if entry.is_folder and (is_named or not self._is_excluded(entry)):
                yield from self._glob(entry.location, rest)

    def recordings(self, match: Entry) -> Iterator[Entry]:
        """A file is taken at its word. In a folder, only what is named like a video counts."""
        if self._is_excluded(match):
            return
        if not match.is_folder:
            yield match
            return
        for folder in self._folders(match.location):
            for entry in (each for each in self._entries(folder) if not each.is_folder):
                stem, _, suffix = entry.name.rpartition(".")
                is_video = suffix.lower() in VIDEO_SUFFIXES and stem[:1] not in ("", ".")
                if is_video and not self._is_excluded(entry):
                    yield entry
                else:
                    self._met.add(entry.public)

    def _folders(self, top: str) -> Iterator[str]:
        """It and those under it, each once. Links come last, so a folder keeps its own name."""
        waiting, seen = deque([top]), set()
        while waiting:
            folder = waiting.popleft()
            if (real := self._real_folder(folder)) in seen:
                continue
            seen.add(real)
            if folder != top:
                self._pass_over_clips(folder)
            yield folder
            for entry in (each for each in self._entries(folder) if each.is_folder):
                if _is_hidden(entry.name) or self._is_excluded(entry):
                    self._met.add(entry.public)
                elif not entry.is_link:
                    waiting.appendleft(entry.location)
                elif not Path(real).is_relative_to(self.real(entry)):  # which would lead back up
                    waiting.append(entry.location)

    def _pass_over_clips(self, folder: str) -> None:
        """As recordings, they would show each event a second time."""
        entries = self._entries(folder)
        if names := self._clips_in(folder):
            self._met.update(each.public for each in entries if each.title in names)
            self._listed[folder] = [each for each in entries if each.title not in names]

    def _read_clips(self, folder: str) -> dict[str, str]:
        """By name, each with its output. A URL is not asked for a listing that it did not show."""
        listings = [
            each.location for each in self._listed.get(folder, ()) if each.name == CLIPS_LISTING
        ]
        if folder not in self._listed and not is_url(folder):
            listings = [f"{folder.rstrip('/')}/{CLIPS_LISTING}"]
        with suppress(OSError, ValueError, TypeError, KeyError):  # none, or someone else's
            listed = json.loads(self._storage.read(listings)[0]) if listings else []
            return {
                e["file"]: e.get("output", "") for e in listed if e["sha256"] and e["recordings"]
            }
        return {}

    def _entries(self, folder: str) -> list[Entry]:
        if folder not in self._listed:
            entries = sorted(self._storage.entries(folder), key=attrgetter("location"))
            if not is_url(folder):  # links that lead nowhere, and pipes
                names = (f"{folder.rstrip('/')}/{name}" for name in self._storage.names(folder))
                self._met |= {*names} - {each.location for each in entries}
            self._listed[folder] = [
                each for each in entries if not (each.is_folder and self.real(each) in self._ours)
            ]
        return self._listed[folder]

    def _is_excluded(self, entry: Entry) -> bool:
        if not self._exclude:
            return False
        names = [*entry.public.rstrip("/").split("/")[:-1], entry.title]
        if is_excluded := any(
            _ends_with(names, globs) or names[-len(globs) :] == globs for globs in self._exclude
        ):
            self.has_excluded = True
            self._met.add(entry.public)
        return is_excluded
