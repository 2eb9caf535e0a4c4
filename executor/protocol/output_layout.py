"""Where each file of a video output lies. Workers write these, and the dashboard reads them.

Every file of a recording starts with its stem, NAME-PLACE-SETTINGS-VERSION: three digests after
a readable name. So a name is enough to tell that a file is out of date, and redoing a piece
replaces its files instead of adding to them. Users keep outputs for years: none of this may change.
"""

import re

FORMAT = 1

FRAMES = "frames"
RECORDINGS = "recordings"
TENSORS = "tensors"
THUMBNAILS = "thumbnails"
SHEETS = "sheets"
WORK = "_work"
TOP_FOLDERS = (FRAMES, RECORDINGS, TENSORS, THUMBNAILS, SHEETS, WORK)

RECEIPTS = f"{WORK}/receipts"
TILES = f"{WORK}/tiles"
MARKERS = f"{WORK}/markers"
STAGING = f"{WORK}/staging"
FORMAT_FILE = f"{WORK}/format.json"
EMPTY_FRAMES_FILE = f"{FRAMES}/~empty.parquet"  # sorts last, so never gives a data set its schema

# In the order of removal: a receipt must never outlive what it vouches for.
RECORDING_FOLDERS = (RECEIPTS, RECORDINGS, FRAMES, TENSORS, THUMBNAILS, SHEETS, TILES)

_LETTERS = "A-Za-z0-9_-"
STEM = re.compile(
    rf"[{_LETTERS}]*-(?P<place>[0-9a-f]{{12}})-(?P<settings>[0-9a-f]{{8}})-[0-9a-f]{{8}}(?=\.|\Z)"
)


def stem_for(file_name: str, place: str, settings: str, version: str) -> str:
    name = re.sub(f"[^{_LETTERS}]+", "_", file_name.rsplit(".", 1)[0])
    # Readers of Parquet data sets pass over names that start with _ or a dot.
    return f"{name.lstrip('_-')[:80] or 'recording'}-{place}-{settings}-{version}"


def is_stem(text: str) -> bool:
    """One that is cannot lead out of its folder, and is short enough for any file system."""
    return len(text) <= 200 and STEM.fullmatch(text) is not None


def unit_name(stem: str, piece: int | None) -> str:
    """Of one piece of a recording, or (with None) of summing it up."""
    return f"{stem}.{'all' if piece is None else f'{piece:06}'}"


def recordings_file(stem: str) -> str:
    return f"{RECORDINGS}/{stem}.parquet"


def stem_of_recordings_file(name: str) -> str | None:
    stem = name.removesuffix(".parquet")
    return stem if stem != name and is_stem(stem) else None


def frames_file(stem: str, piece: int) -> str:
    return f"{FRAMES}/{unit_name(stem, piece)}.parquet"


def is_frames_file(name: str, stem: str) -> bool:
    return re.fullmatch(rf"{re.escape(stem)}\.[0-9]+\.parquet", name) is not None


def tensor_file(stem: str, first_frame: int) -> str:
    return f"{TENSORS}/{stem}.{first_frame:09}.npy"


def thumbnail_folder(stem: str) -> str:
    return f"{THUMBNAILS}/{stem}"


def thumbnail_file(stem: str, frame: int) -> str:
    return f"{thumbnail_folder(stem)}/{frame:09}.jpg"


def sheet_file(stem: str) -> str:
    return f"{SHEETS}/{stem}.jpg"


def tiles_file(unit: str) -> str:
    return f"{TILES}/{unit}.zip"
