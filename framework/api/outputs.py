"""Reading what video work has written. It all blocks, so none of it is for the loop's thread.

Whoever defines the work can put anything in its output. So only names of the layout are read,
and a thumbnail must be a JPEG file.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from executor.protocol import output_layout as layout
from framework.api.output_files import opened
from framework.api.replies import Json

NEW_AT_ONCE = 500  # files of recordings that one request reads; the next goes on
MOST_POINTS, MOST_CUTS, MOST_SHOTS = 600, 600, 24
COLUMNS = [
    "recording",
    "status",
    "cause",
    "frames",
    "rows",
    "duration",
    "codec",
    "decoder",
    "bytes",
]


def _table(content: bytes, columns: Sequence[str]) -> Any:
    import pyarrow.parquet as pq

    return pq.ParquetFile(io.BytesIO(content)).read(columns, use_threads=False)


@lru_cache(maxsize=8)
def _known(output: str) -> dict[tuple[str, object], Json]:
    """The rows that have been read of one output, by file name and version."""
    return {}


def _row(stem: str, content: bytes | None) -> Json:
    with suppress(Exception):  # one damaged file must not hide the others
        row = _table(content or b"", COLUMNS).to_pylist()[0]
        if isinstance(row["recording"], str):
            return {"key": stem, **{name: _plain(row[name]) for name in COLUMNS}}
    return {"key": stem, "recording": stem, "status": "failed", "cause": "its row cannot be read"}


def _plain(value: object) -> object:
    is_number = isinstance(value, int | float) and abs(value) < 1e18
    return value if is_number or isinstance(value, str) else None


def recordings(output: str) -> tuple[list[Json], int]:
    """The rows of the recordings table, and how many more are still to be read."""
    with opened(output) as files:
        listed = [
            (stem, version)
            for name, version in files.listing(layout.RECORDINGS).items()
            if (stem := layout.stem_of_recordings_file(name))
        ]
        known = _known(output)
        rows = {key: row for key in listed if (row := known.get(key))}
        new = sorted((key for key in listed if key not in rows), key=str)[:NEW_AT_ONCE]
        contents = files.read([layout.recordings_file(stem) for stem, _ in new])
        rows |= {key: _row(key[0], content) for key, content in zip(new, contents, strict=True)}
        known.clear()
        known.update(rows)
    return sorted(rows.values(), key=lambda row: row["recording"]), len(listed) - len(rows)


def recording(output: str, stem: str) -> Json | None:
    """Its row, with as much of its motion as a plot can show."""
    if not layout.is_stem(stem):
        return None
    with opened(output) as files:
        [content] = files.read([layout.recordings_file(stem)])
        if content is None:
            return None
        names = sorted(n for n in files.listing(layout.FRAMES) if layout.is_frames_file(n, stem))
        columns = ["frame", "time", "motion", "scene_cut", "width", "height", "thumbnail"]
        contents = (files.read([f"{layout.FRAMES}/{name}"])[0] for name in names)
        return _row(stem, content) | _plot(_table(each, columns) for each in contents if each)


def _plot(tables: Iterator[Any]) -> Json:
    import numpy as np

    columns: dict[str, list[Any]] = {"frame": [], "time": [], "motion": [], "scene_cut": []}
    facts: Json = {}
    for table in filter(len, tables):
        for name, pieces in columns.items():
            # `to_numpy` would import pandas wherever that is installed.
            pieces.append(np.from_dlpack(table[name].cast("float64").combine_chunks()))
        facts = facts or {
            "size": [int(table[side][0].as_py()) for side in ("width", "height")],
            "thumbnails": "thumbnail" in table.column_names,
        }
    if not facts:
        return {"points": [], "cuts": [], "cutCount": 0, "shots": [], "thumbnails": False}
    frame, time, motion, is_cut = (np.nan_to_num(np.concatenate(c)) for c in columns.values())

    def points(rows: Any) -> list[list[float]]:
        return [[int(frame[r]), round(float(time[r]), 3), round(float(motion[r]), 3)] for r in rows]

    def spread(rows: Any, most: int) -> Any:
        return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).round().astype(int)]

    every, cuts = np.arange(len(frame)), np.flatnonzero(is_cut)
    # The peak of each stretch, since a mean would hide the very moments that are looked for.
    stretches = np.array_split(every, min(len(every), MOST_POINTS))
    starts = np.union1d([0], cuts)
    return facts | {
        "points": points(rows[motion[rows].argmax()] for rows in stretches),
        "cuts": points(spread(cuts, MOST_CUTS)),
        "cutCount": len(cuts),
        "shots": points(spread(starts, MOST_SHOTS) if len(starts) > 1 else spread(every, 6)),
    }


def thumbnail(output: str, stem: str, frame: int) -> bytes | None:
    if not layout.is_stem(stem):
        return None
    with opened(output) as files:
        [content] = files.read([layout.thumbnail_file(stem, frame)])
    return content if content and content.startswith(b"\xff\xd8\xff") else None
