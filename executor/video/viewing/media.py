"""One moment's picture and clip, from the recordings themselves."""

import io
import tempfile
from collections.abc import Callable
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from executor.protocol.video_work import WorkError
from executor.protocol.wall_time import MICROSECONDS
from executor.video.demux.recording import Recording
from executor.video.output.model.records import Record
from executor.video.output.reading import Snapshot
from executor.video.retrieval.clips.events import Event, Segment
from executor.video.retrieval.clips.joining import cut
from executor.video.retrieval.pictures import pictures
from executor.video.viewing.days import Placed, has_clock

_LONGEST_SIDE = 960
_BEFORE, _AFTER, _LONGEST_EVENT = 2, 8, 50  # seconds
_LARGEST_CLIP = 128 * 2**20
_MILLISECOND = Fraction(1, 1000)


def picture(snapshot: Snapshot, name: str, frame: int) -> bytes:
    image, file = Image.fromarray(pictures(snapshot, [(name, frame)])[0]), io.BytesIO()
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    image.save(file, "JPEG", quality=85)
    return file.getvalue()


def clip(
    snapshot: Snapshot,
    name: str,
    frame: int,
    seconds: int,
    check: Callable[[Record], None],
    *,
    convert: bool,
) -> tuple[dict[str, Any], bytes]:
    """Around what lasts `seconds` from this frame. `check` may refuse a recording."""
    record = snapshot.record(name)
    rows = snapshot.rows(record)
    if (row := rows.index(frame)) is None:
        raise WorkError(f"{name} has no row for frame {frame}")
    own = _placed(record)
    moment = own.zero + float(rows.seconds[row])
    start, end = moment - _BEFORE, moment + min(max(seconds, 0), _LONGEST_EVENT) + _AFTER
    track = [(name, own)]
    if record.camera and has_clock(record):
        others = snapshot.records.items()
        track = [(n, _placed(r)) for n, r in others if r.camera == record.camera and has_clock(r)]
    segments = []
    for each, placed in sorted(track, key=lambda each: each[1].zero):
        if each == name or (placed.record.rows and placed.zero < end and placed.end > start):
            check(placed.record)
            segments.append(Segment(each, placed.zero, placed.zero, placed.end))
    event = Event(record.camera, has_clock(record), moment, moment, 1, start, end, segments)
    missing: list[WorkError] = []
    with tempfile.TemporaryDirectory() as folder:
        clips = cut(snapshot, event, Path(folder), missing.append)
        if (found := next((each for each in clips if name in each.recordings), None)) is None:
            causes = [each for each in missing if name in str(each)] or missing
            raise causes[0] if causes else WorkError(f"{name} has no clip at frame {frame}")
        path = _as_h264(found.path) if convert else found.path
        if path.stat().st_size > _LARGEST_CLIP:
            raise WorkError(f"the clip is over {_LARGEST_CLIP >> 20} MiB: use `framework clips`")
        return {"suffix": path.suffix, "lead": max(start - found.start, 0)}, path.read_bytes()


def _placed(record: Record) -> Placed:
    return Placed(record, (record.start or 0) / MICROSECONDS if has_clock(record) else 0.0)


def _as_h264(path: Path) -> Path:
    """Small and upright, for a browser that cannot play the recording's own codec."""
    converted = path.with_name("converted.mp4")
    with closing(Recording(str(path))) as recording:
        view = recording.view()
    with av.open(str(path)) as source, av.open(str(converted), "w") as target:
        given = source.streams.video[0]
        given.thread_type = "AUTO"
        stream = target.add_stream("libx264", options={"preset": "ultrafast"})
        stream.codec_context.time_base = _MILLISECOND
        wide = given.width * view.sample_aspect
        scale = min(_LONGEST_SIDE / max(wide, given.height), 1)
        width, height = (2 * max(round(side * scale / 2), 1) for side in (wide, given.height))
        last = -1
        for frame in source.decode(given):
            pixels = frame.to_ndarray(width=width, height=height, format="rgb24")
            pixels = pixels[:: -1 if view.flip_rows else 1, :: -1 if view.flip_columns else 1]
            pixels = pixels.swapaxes(0, 1) if view.transposed else pixels
            upright = np.ascontiguousarray(pixels, np.uint8)
            if last < 0:
                stream.height, stream.width = upright.shape[:2]
            shown = av.VideoFrame.from_ndarray(upright, "rgb24")
            shown.pts = last = max(round((frame.time or 0) * 1000), last + 1)
            shown.time_base = _MILLISECOND
            target.mux(stream.encode(shown))
        target.mux(stream.encode())
    return converted
