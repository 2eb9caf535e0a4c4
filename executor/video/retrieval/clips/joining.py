"""Makes an event's clip from its segments. What cannot share one file starts another."""

import secrets
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from pathlib import Path

import av
from attrs import define

from executor.protocol.video_work import WorkError
from executor.video.demux.recording import Recording
from executor.video.output.reading import Snapshot
from executor.video.retrieval.clips.cutting import Group, by_scanning, by_seeking
from executor.video.retrieval.clips.events import Event, Segment
from executor.video.retrieval.clips.muxing import ClipFile, kind_of, suffix_for
from executor.video.retrieval.original import Original, UnavailableError
from executor.video.retrieval.seeking import NotFoundError
from executor.video.sources.storage import cause

# Names give whole seconds, so a segment this near the end of the last one follows it directly.
_MOST_EARLY, _MOST_LATE = 2.0, 1.0


@define
class Clip:
    path: Path
    start: float  # the moments of its first frame, and of the end of its last
    end: float
    recordings: list[str]


def cut(
    snapshot: Snapshot, event: Event, folder: Path, on_missing: Callable[[WorkError], None]
) -> list[Clip]:
    """Into new files of `folder`. A recording that is gone or has changed is left out."""
    segments, scanned = list(event.segments), set[Segment]()
    while True:
        joiner = _Joiner(event, folder)
        try:
            with closing(joiner):
                for segment in segments:
                    try:
                        original = Original(snapshot, segment.recording)
                    except UnavailableError as error:
                        on_missing(error)
                    else:
                        joiner.add(original, segment, scanned)
            return joiner.clips
        except NotFoundError:  # those that follow are likely alike, and each would start it again
            scanned.update(segments[segments.index(segment) :])
        except UnavailableError as error:
            on_missing(error)
            segments.remove(segment)
        for each in joiner.clips:
            each.path.unlink(missing_ok=True)


class _Joiner:
    def __init__(self, event: Event, folder: Path) -> None:
        self._event, self._folder = event, folder
        self.clips: list[Clip] = []
        self._closing = ExitStack()
        self._open: tuple[ClipFile, object] | None = None  # with its kind of recording

    def add(self, original: Original, segment: Segment, scanned: Collection[Segment]) -> None:
        start, end = self._event.start - segment.zero, self._event.end - segment.zero
        with original.opened() as recording:
            kind = kind_of(recording)
            pick = by_scanning if segment in scanned else by_seeking
            groups = pick(original, recording, start, end)
            if (first := next(groups, None)) is None:
                return
            seconds = min(each.seconds for each in first if not each.coded.hidden)
            with self._writing():
                file, place = self._place(recording, kind, first, segment.zero + seconds)
            for group in chain([first], groups):
                with self._writing():
                    file.write(recording, group, place - seconds)
        self.clips[-1].end = segment.zero + file.seconds - place + seconds
        self.clips[-1].recordings.append(segment.recording)

    def _place(
        self, recording: Recording, kind: object, first: Group, moment: float
    ) -> tuple[ClipFile, float]:
        """The file for a frame of this moment, and its seconds in that."""
        # Frames that an edit list hides can be hidden again only at the start of a file.
        if self._open and self._open[1] == kind and not first[0].coded.hidden:
            file, place = self._open[0], moment - self.clips[-1].start
            if (late := place - file.seconds) > -_MOST_EARLY:
                file.join()
                return file, file.seconds if late < _MOST_LATE else place
        self._closing.close()
        path = self._folder / (secrets.token_hex(8) + suffix_for(recording))
        self.clips.append(Clip(path, moment, moment, []))
        self._open = self._closing.enter_context(closing(ClipFile(path, recording))), kind
        return self._open[0], 0.0

    def close(self) -> None:
        with self._writing():
            self._closing.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError, ValueError) as error:
            raise WorkError(f"cannot write a clip in {self._folder}: {cause(error)}") from error
