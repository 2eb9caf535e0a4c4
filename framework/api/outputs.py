"""Reading what video work has written. It all blocks, so none of it is for the loop's thread.

Whoever defines the work can put anything in its output. So only names of the layout are read,
and a thumbnail must be a JPEG file.

`executor.video.viewing` is not asked for these. It answers nothing until it has the whole catalog,
and in format 1 that takes a scan of every frame's row. This lists recordings a few files at a time.
"""

import hashlib
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from executor.protocol import output_layout as layout
from framework.api.output_files import Files, opened
from framework.api.replies import Json

# Files of recordings that one request reads, in format 1 and later. The next request goes on.
NEW_AT_ONCE, LARGE_AT_ONCE = 500, 10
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
    "rotation",
]


def _table(content: bytes, columns: Sequence[str]) -> Any:
    import pyarrow.parquet as pq

    return pq.ParquetFile(io.BytesIO(content)).read(columns, use_threads=False)


@lru_cache(maxsize=8)
def _known(output: str) -> dict[tuple[str, object], list[Json]]:
    """The rows that have been read of one output, by shard and version."""
    return {}


def _rows(shard: str, content: bytes | None) -> list[Json]:
    with suppress(Exception):  # one damaged file must not hide the others
        return [
            {"key": layout.recording_key(row["recording"]), "shard": shard}
            | {name: _plain(row.get(name)) for name in COLUMNS}
            for row in _table(content or b"", COLUMNS).to_pylist()
        ]
    failure = {"status": "failed", "cause": "its row cannot be read"}
    return [{"key": shard, "shard": shard, "recording": shard, **failure}]


def _plain(value: object) -> object:
    is_number = isinstance(value, int | float) and abs(value) < 1e18
    return value if is_number or isinstance(value, str) else None


def versions(output: str) -> object:
    """It changes whenever a recording does."""
    with opened(output) as files:
        return files.listing(layout.RECORDINGS)


def recordings(output: str) -> tuple[list[Json], int]:
    """The rows of the recordings table, and how many more files are still to be read."""
    with opened(output) as files:
        rows, unread = _read_more(output, files)
    return sorted(rows, key=lambda row: row["recording"]), unread


def _read_more(output: str, files: Files) -> tuple[Iterator[Json], int]:
    listed = [
        (shard, version)
        for name, version in files.listing(layout.RECORDINGS).items()
        if (shard := layout.shard_of(f"{layout.RECORDINGS}/{name}"))
    ]
    known = _known(output)
    read = {key: rows for key in listed if (rows := known.get(key)) is not None}
    new = sorted((key for key in listed if key not in read), key=str)
    is_large = [layout.shard_number(shard) is not None for shard, _ in new]
    new = new[: LARGE_AT_ONCE if any(is_large[:NEW_AT_ONCE]) else NEW_AT_ONCE]
    contents = files.read([layout.recordings_file(shard) for shard, _ in new])
    read |= {key: _rows(key[0], content) for key, content in zip(new, contents, strict=True)}
    known.clear()
    known.update(read)
    return (row for rows in read.values() for row in rows), len(listed) - len(read)


def _find(output: str, files: Files, key: str) -> Json | None:
    """In whichever shard it is now: one that is redone may move."""
    while True:
        rows, unread = _read_more(output, files)
        if (row := next((row for row in rows if row["key"] == key), None)) or not unread:
            return row


def _frames_files(files: Files, shard: str) -> tuple[tuple[str, object], ...]:
    """Each with its version."""
    listed = ((f"{layout.FRAMES}/{n}", v) for n, v in sorted(files.listing(layout.FRAMES).items()))
    return tuple(each for each in listed if layout.shard_of(each[0]) == shard)


def _tables(
    files: Files, paths: Sequence[tuple[str, object]], name: str, columns: Sequence[str]
) -> Iterator[Any]:
    """One recording's rows."""
    import pyarrow.compute as pc

    for path, _ in paths:
        if content := files.read([path])[0]:
            yield _table(content, ["recording", *columns]).filter(pc.field("recording") == name)


def recording(output: str, key: str) -> Json | None:
    """Its row, with as much of its motion as a plot can show."""
    with opened(output) as files:
        row = _find(output, files, key)
        return row and row | _plot_of(output, row["recording"], _frames_files(files, row["shard"]))


@lru_cache(maxsize=16)
def _plot_of(output: str, name: str, paths: tuple[tuple[str, object], ...]) -> Json:
    """An open page asks again at each change of its work. `version` tells it of new pictures."""
    columns = ["frame", "time", "motion", "scene_cut", "width", "height", "thumbnail"]
    with opened(output) as files:
        plot = _plot(_tables(files, paths, name, columns))
    return plot | {"version": hashlib.sha256(str(plot).encode()).hexdigest()[:8]}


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
            "thumbnails": "thumbnail" in table.column_names and table["thumbnail"][0].is_valid,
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
    # A cut would too: it is many times any other motion, and has a mark of its own.
    stretches = np.array_split(every, min(len(every), MOST_POINTS))
    calm = np.where(is_cut, -1, motion)
    peaks = (rows[calm[rows].argmax()] for rows in stretches)
    starts = np.union1d([0], cuts)
    return facts | {
        "points": points(row for row in peaks if not is_cut[row]),
        "cuts": points(spread(cuts, MOST_CUTS)),
        "cutCount": len(cuts),
        "shots": points(spread(starts, MOST_SHOTS) if len(starts) > 1 else spread(every, 6)),
    }


def thumbnail(output: str, key: str, frame: int) -> bytes | None:
    with opened(output) as files:
        if (row := _find(output, files, key)) is None:
            return None
        paths = _frames_files(files, row["shard"])
        tables = _tables(files, paths, row["recording"], ["frame", "thumbnail"])
        for table in (each for each in tables if "thumbnail" in each.column_names):
            index = table["frame"].index(frame).as_py() if 0 <= frame < 2**63 else -1
            path = table["thumbnail"][index].as_py() if index >= 0 else None
            if isinstance(path, str) and layout.is_thumbnail_file(path):
                [content] = files.read([path])
                return content if content and content.startswith(b"\xff\xd8\xff") else None
    return None
