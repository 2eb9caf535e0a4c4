"""Decodes chosen frames of the recordings again.

A frame is sought by its row's position, and its picture must give that row's figures. Where it
does not, the recording is read from its start.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from operator import index
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from executor.protocol.video_spec import Tensors
from executor.protocol.video_work import WorkError
from executor.video.cores import cores
from executor.video.demux.timeline import MisplannedError
from executor.video.engines.contract import Picture, Request
from executor.video.engines.cpu.engine import CpuEngine
from executor.video.engines.rendering import plan_rendering
from executor.video.formats import Orientation, Source
from executor.video.output.reading import Snapshot
from executor.video.retrieval.original import Original, UnavailableError
from executor.video.retrieval.scanning import scan
from executor.video.retrieval.seeking import NotFoundError, Run, runs
from executor.video.stages.images import scaled

Image = NDArray[np.uint8]
Take = Callable[[str, int, Image], None]  # a recording's name, a frame's number, and its picture

_READERS = 8  # recordings at once, as each may wait for a server
_MOST_DECODERS = 16


def frames_of(rows: Any) -> list[tuple[str, int]]:
    """Of anything with these two columns: a table, a query's result, a dict, or single rows."""
    try:
        names, frames = _columns(rows)
        return [(str(name), _whole(frame)) for name, frame in zip(names, frames, strict=True)]
    except Exception as error:
        raise WorkError(
            "rows must be a table with the columns recording and frame, of text and whole numbers"
        ) from error


def _columns(rows: Any) -> list[Any]:
    names = "recording", "frame"
    if isinstance(rows, list | tuple):
        each_row = [row._asdict() if hasattr(row, "_asdict") else row for row in rows]
        return [[row[name] for row in each_row] for name in names]
    if hasattr(rows, "__arrow_c_stream__") and not hasattr(rows, "iloc"):
        rows = pa.table(rows)  # not pandas's, whose other columns may hold anything
    columns = [rows[name] for name in names]
    if isinstance(columns[0], str):  # one row
        return [[each] for each in columns]
    return [each.to_pylist() if hasattr(each, "to_pylist") else each for each in columns]


def _whole(number: Any) -> int:
    """A join in pandas leaves whole numbers as floats."""
    return int(number) if isinstance(number, float) and number.is_integer() else index(number)


def pictures(
    snapshot: Snapshot, frames: Iterable[tuple[str, int]], target: Tensors | None = None
) -> Image:
    """[n, height, width, 3], in the order of `frames`. With no `target`, at their own size."""
    places: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    count = 0
    for count, (name, frame) in enumerate(frames, 1):
        places[name][frame].append(count - 1)
    lock, images = threading.Lock(), None

    def take(name: str, frame: int, image: Image) -> None:
        nonlocal images
        with lock:
            if images is None:
                images = np.empty((count, *image.shape), np.uint8)
        if image.shape != images.shape[1:]:
            sizes = sorted(f"{each[-2]}x{each[-3]}" for each in (image.shape, images.shape))
            raise WorkError(f"the pictures differ in size ({' and '.join(sizes)}): give a size")
        images[places[name][frame]] = image

    fetch(snapshot, places, target, take)
    width, height = target.size if target else (0, 0)
    return np.empty((0, height, width, 3), np.uint8) if images is None else images


def fetch(
    snapshot: Snapshot,
    frames: Mapping[str, Collection[int]],
    target: Tensors | None,
    take: Take,
    on_missing: Callable[[WorkError], None] | None = None,
) -> None:
    """Calls `take` once for each frame, in any order, from several threads.

    A recording that is gone or has changed raises, unless there is `on_missing` to tell.
    """
    for name, numbers in frames.items():
        count = snapshot.record(name).frames
        if beyond := [number for number in numbers if not 0 <= number < count]:
            raise WorkError(f"{name} has no frame {beyond[0]} among the {count} that were read")

    def read(name: str) -> None:
        decoders.check()
        try:
            _Fetch(Original(snapshot, name), frames[name], target, take, decoders).run()
        except UnavailableError as error:
            if on_missing is None:
                raise
            on_missing(error)

    decoders = _Decoders(sum(map(len, frames.values())))
    with decoders.pool, ThreadPoolExecutor(_READERS) as readers:
        try:
            for _ in readers.map(read, frames):
                pass
        finally:
            decoders.is_cancelled = True


class _Decoders:
    """The threads that all recordings share."""

    is_cancelled = False

    def __init__(self, frames: int) -> None:
        count = min(cores(), _MOST_DECODERS)
        self.pool = ThreadPoolExecutor(count)
        self.threads = max(count // max(frames, 1), 1)  # of each decoder
        self._room = threading.Semaphore(2 * count)

    def submit(self, work: Callable[..., None], *arguments: object) -> Future[None]:
        """It waits while many are queued, as each holds its packets."""
        self._room.acquire()
        future = self.pool.submit(work, *arguments)
        future.add_done_callback(lambda _: self._room.release())
        return future

    def check(self) -> None:
        if self.is_cancelled:
            raise CancelledError


class _Fetch:
    """Of one recording's frames."""

    def __init__(
        self,
        original: Original,
        frames: Collection[int],
        target: Tensors | None,
        take: Take,
        decoders: _Decoders,
    ) -> None:
        self._original, self._left = original, set(frames)
        self._target, self._take, self._decoders = target, take, decoders
        self._view = Orientation()

    def run(self) -> None:
        self._seek()
        if self._left:
            with suppress(MisplannedError):
                self._scan(skips=True)
        if self._left:
            self._scan(skips=False)
        if self._left:
            self._original.confirm_content()
            raise UnavailableError(
                f"frame {min(self._left)} of {self._original.name} cannot be decoded"
            )

    def _seek(self) -> None:
        decoding = []
        with self._original.opened(quick=True) as recording:
            self._view = recording.view()
            with suppress(NotFoundError):
                for run in runs(recording, self._original.by_pts(recording, self._left)):
                    self._decoders.check()
                    decoding.append(self._decoders.submit(self._decode, recording.source, run))
            for each in decoding:
                each.result()

    def _decode(self, source: Source, run: Run) -> None:
        self._decoders.check()
        engine = CpuEngine()
        engine.open(source, self._decoders.threads)
        for packet in [*(each.packet for each in run.packets), None]:
            for picture in engine.decode(packet):
                if (frame := run.frames.get(picture.stamp)) is not None:
                    is_right = self._original.matches(frame, picture)
                    if is_right or (is_right is None and not engine.damage):
                        self._give(engine, picture, frame)

    def _scan(self, *, skips: bool) -> None:
        original, engine = self._original, CpuEngine()
        # A frame with no row is counted from the row before it, which can be checked.
        wanted = self._left | {original.rows.frame_before(each) for each in self._left}
        with original.opened() as recording:
            engine.open(recording.source, self._decoders.threads)
            choose = (lambda group: [f for f in group if f.number in wanted]) if skips else None
            for picture, frame in scan(recording, engine, choose):
                self._decoders.check()
                if frame.number not in wanted:
                    continue
                is_right = original.matches(frame.number, picture)
                if skips and not is_right and (is_right is False or engine.damage):
                    return
                if is_right is False:  # decoders may hide damage each in its own way
                    original.confirm_content()
                self._give(engine, picture, frame.number)
                if not self._left:
                    return

    def _give(self, engine: CpuEngine, picture: Picture, frame: int) -> None:
        if frame in self._left:
            if self._target:
                rendering = plan_rendering(picture.layout, self._view, self._target)
            else:
                rendering = scaled(self._view, picture.layout, 1)
            engine.add(picture, Request(on_host=(rendering,), batch_bytes=1))
            self._take(self._original.name, frame, engine.submit()().on_host[rendering][0])
            self._left.discard(frame)
