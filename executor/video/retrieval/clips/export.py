"""What `framework clips` does: a folder with a file for each event, or for each row."""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from attrs import frozen

from executor.protocol import output_layout as layout
from executor.protocol.locations import is_url
from executor.protocol.video_work import WorkError
from executor.video.output.reading import OutputReader, Snapshot
from executor.video.retrieval.clips.events import Event, Match, Query, events, matches
from executor.video.retrieval.clips.folder import ClipFolder, Draft, Entry, clip_folder
from executor.video.retrieval.clips.joining import cut
from executor.video.retrieval.original import is_available
from executor.video.retrieval.pictures import Image, fetch
from executor.video.sources.inputs import output_name
from executor.video.stages.images import jpeg

_QUALITY = 92


@frozen
class Exported:
    entries: Sequence[Entry]
    missing: Sequence[str]  # a line for each recording that was left out
    unlisted: Sequence[Path]  # earlier files that stay, as they could not be made again
    loss: str  # if the query could not see all the rows


def export(
    output: str, query: Query, directory: str, *, pad: float, merge: float, as_pictures: bool
) -> Exported:
    if is_url(directory):
        raise WorkError(f"clips are written to a folder of this machine, not to {directory}")
    reader = OutputReader(output)
    for table in layout.TOP_FOLDERS:
        if Path(directory).resolve().is_relative_to(Path(reader.location, table).resolve()):
            raise WorkError(f"{directory} belongs to the output itself: use another folder")
    snapshot, rows, found = reader.read(
        lambda now: (
            now,
            matches(now, query) if as_pictures else [],
            [] if as_pictures else events(now, query, pad=pad, merge=merge),
        )
    )
    with clip_folder(Path(directory)) as folder:
        maker = _Maker(snapshot, folder)
        drafts = maker.pictures(rows)
        for number, event in enumerate(found, 1):
            drafts += maker.clips(event, number)
        entries = folder.replace(drafts, maker.last_copies, output_name(output))
        listed = {folder.path / each["file"] for each in entries}
        unlisted = [path for path in maker.last_copies - listed if path.exists()]
        return Exported(entries, list(maker.missing), sorted(unlisted), snapshot.loss)


class _Maker:
    """An earlier file whose recording is gone is a last copy. It serves again where it fits."""

    def __init__(self, snapshot: Snapshot, folder: ClipFolder) -> None:
        self._snapshot, self._folder = snapshot, folder
        self.missing: dict[str, None] = {}
        names = {name for entry in folder.earlier.values() for name in entry["recordings"]}
        gone = {name for name in names if not is_available(snapshot, name)}
        self.last_copies = {p for p, e in folder.earlier.items() if gone & {*e["recordings"]}}
        self._copies_of = defaultdict(list)
        for path, entry in folder.earlier.items():
            for name in entry["recordings"]:
                self._copies_of[name, *_subject(entry)].append(path)

    def _note(self, error: WorkError) -> None:
        self.missing[str(error)] = None

    def _kept(self, recordings: Sequence[str], facts: Entry) -> list[Draft]:
        paths = {p: None for name in recordings for p in self._copies_of[name, *_subject(facts)]}
        if self.last_copies.isdisjoint(paths):
            return []
        return [Draft(path, (), self._folder.earlier[path] | facts) for path in paths]

    def clips(self, event: Event, number: int) -> list[Draft]:
        facts = {
            "event": number,
            "first_match": _shown(event, event.first),
            "last_match": _shown(event, event.last),
            "rows": event.rows,
        }
        return self._kept([each.recording for each in event.segments], facts) or [
            Draft(
                clip.path,
                _words(event, clip.recordings[0], clip.start),
                _facts(event, clip.start, clip.end, clip.recordings) | facts,
            )
            for clip in cut(self._snapshot, event, self._folder.drafts, self._note)
        ]

    def pictures(self, rows: Sequence[Match]) -> list[Draft]:
        drafts = {row: self._kept([row.recording], {"frame": row.frame}) for row in rows}
        wanted: dict[str, dict[int, Match]] = defaultdict(dict)
        for row in rows:
            if not drafts[row]:
                wanted[row.recording][row.frame] = row

        def take(name: str, frame: int, image: Image) -> None:
            row, path = wanted[name][frame], self._folder.drafts / f"{secrets.token_hex(8)}.jpg"
            try:
                path.write_bytes(jpeg(image, _QUALITY))
            except OSError as error:
                raise WorkError(f"cannot write in {self._folder.path}: {error.strerror}") from error
            facts = _facts(row, row.moment, row.moment, [name]) | {"frame": frame}
            drafts[row] = [Draft(path, [*_words(row, name, row.moment), str(frame)], facts)]

        fetch(self._snapshot, wanted, None, take, self._note)
        return [draft for each in drafts.values() for draft in each]


def _subject(entry: Entry) -> list[object]:
    """What tells a recording's pictures and events apart."""
    return [entry.get(key) for key in ("frame", "first_match", "last_match")]


def _facts(of: Event | Match, start: float, end: float, recordings: Sequence[str]) -> Entry:
    times = {"start": _shown(of, start), "end": _shown(of, end)}
    return {"camera": of.camera, **times, "recordings": recordings}


def _shown(of: Event | Match, moment: float) -> str | float:
    if not of.has_clock:
        return round(moment, 3)
    return datetime.fromtimestamp(round(moment, 3), UTC).isoformat(timespec="milliseconds")


def _words(of: Event | Match, recording: str, moment: float) -> list[str]:
    stem = PurePosixPath(recording.partition("?")[0] if is_url(recording) else recording).stem
    if not of.has_clock:
        return [*filter(None, [of.camera]), stem, f"{int(moment):05}s"]
    when = datetime.fromtimestamp(round(moment, 3), UTC)
    return [of.camera or stem, f"{when:%Y-%m-%dT%H-%M-%S}Z"]
