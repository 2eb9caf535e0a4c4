"""Reading what video work has written. It all blocks, so none of it is for the loop's thread.

Whoever defines the work can put anything in its output. So only names of the layout are read,
and a thumbnail must be a JPEG file.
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
            {"key": _key(shard, row["recording"]), **{name: _plain(row[name]) for name in COLUMNS}}
            for row in _table(content or b"", COLUMNS).to_pylist()
        ]
    return [
        {"key": shard, "recording": shard, "status": "failed", "cause": "its row cannot be read"}
    ]


def _key(shard: str, recording: str) -> str:
    return f"{shard}.{hashlib.sha256(recording.encode()).hexdigest()[:16]}"


def _plain(value: object) -> object:
    is_number = isinstance(value, int | float) and abs(value) < 1e18
    return value if is_number or isinstance(value, str) else None


def recordings(output: str) -> tuple[list[Json], int]:
    """The rows of the recordings table, and how many more files are still to be read."""
    with opened(output) as files:
        listed = [
            (shard, version)
            for name, version in files.listing(layout.RECORDINGS).items()
            if (shard := layout.shard_of(f"{layout.RECORDINGS}/{name}"))
        ]
        known = _known(output)
        read = {key: known[key] for key in listed if key in known}
        new = sorted((key for key in listed if key not in read), key=str)
        is_large = [layout.shard_number(shard) is not None for shard, _ in new]
        new = new[: LARGE_AT_ONCE if any(is_large[:NEW_AT_ONCE]) else NEW_AT_ONCE]
        contents = files.read([layout.recordings_file(shard) for shard, _ in new])
        read |= {key: _rows(key[0], content) for key, content in zip(new, contents, strict=True)}
        known.clear()
        known.update(read)
    rows = (row for rows in read.values() for row in rows)
    return sorted(rows, key=lambda row: row["recording"]), len(listed) - len(read)


def _find(files: Files, key: str, columns: Sequence[str]) -> tuple[Json, Iterator[Any]] | None:
    """A recording's row, and its rows of the frames table."""
    shard = key.partition(".")[0]
    [content] = files.read([layout.recordings_file(shard)]) if layout.is_shard(shard) else [None]
    row = content and next((row for row in _rows(shard, content) if row["key"] == key), None)
    if not row:
        return None

    def tables() -> Iterator[Any]:
        import pyarrow.compute as pc

        paths = (f"{layout.FRAMES}/{name}" for name in sorted(files.listing(layout.FRAMES)))
        for path in (path for path in paths if layout.shard_of(path) == shard):
            if content := files.read([path])[0]:
                table = _table(content, ["recording", *columns])
                yield table.filter(pc.field("recording") == row["recording"])

    return row, tables()


def recording(output: str, key: str) -> Json | None:
    """Its row, with as much of its motion as a plot can show."""
    columns = ["frame", "time", "motion", "scene_cut", "width", "height", "thumbnail"]
    with opened(output) as files:
        found = _find(files, key, columns)
        return found and found[0] | _plot(found[1])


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
    stretches = np.array_split(every, min(len(every), MOST_POINTS))
    starts = np.union1d([0], cuts)
    return facts | {
        "points": points(rows[motion[rows].argmax()] for rows in stretches),
        "cuts": points(spread(cuts, MOST_CUTS)),
        "cutCount": len(cuts),
        "shots": points(spread(starts, MOST_SHOTS) if len(starts) > 1 else spread(every, 6)),
    }


def thumbnail(output: str, key: str, frame: int) -> bytes | None:
    with opened(output) as files:
        _, tables = _find(files, key, ["frame", "thumbnail"]) or (None, ())
        for table in (each for each in tables if "thumbnail" in each.column_names):
            index = table["frame"].index(frame).as_py() if 0 <= frame < 2**63 else -1
            path = table["thumbnail"][index].as_py() if index >= 0 else None
            if isinstance(path, str) and layout.is_thumbnail_file(path):
                [content] = files.read([path])
                return content if content and content.startswith(b"\xff\xd8\xff") else None
    return None
