"""Where each file of a video output lies. Workers write these, and the dashboard reads them.

The two tables are kept in shards. A shard is one file of the recordings table, and the files of
the frames table that have its name. In format 1 each recording was a shard, named by its stem.

A recording's images start with its stem, NAME-PLACE-SETTINGS-VERSION: three digests after a
readable name. So redoing a piece replaces its files instead of adding to them.

Users keep outputs for years: none of this may change.
"""

import hashlib
import re

FORMAT = 2

FRAMES = "frames"
RECORDINGS = "recordings"
TENSORS = "tensors"
THUMBNAILS = "thumbnails"
SHEETS = "sheets"
REPLACED = "_replaced"  # a folder for each time that work was set aside
WORK = "_work"
TOP_FOLDERS = (FRAMES, RECORDINGS, TENSORS, THUMBNAILS, SHEETS, REPLACED, WORK)

FORMAT_FILE = f"{WORK}/format.json"
CATALOG = f"{WORK}/catalog"
PIECES = f"{WORK}/pieces"  # decoded, and not yet in the tables
DRAFTS = f"{WORK}/staging"
PENDING = f"{WORK}/pending"  # the files of a transaction
JOURNAL = f"{WORK}/journal.json"
LOCKS = f"{WORK}/locks"
MARKERS = f"{WORK}/markers"

# These have no rows. They sort first, so readers take the tables' schemas from them.
FRAMES_SCHEMA = f"{FRAMES}/-schema.parquet"
RECORDINGS_SCHEMA = f"{RECORDINGS}/-schema.parquet"
# It is there while the frames table has old rows among new. As it is no Parquet file, any reader
# fails on it, and shows its name.
SWAPPING = f"{FRAMES}/-unfinished-replace-run-framework-output-verify.parquet"

CLIPS_LISTING = "clips.json"  # in a folder of clips, which is no part of the output

_LETTERS = "A-Za-z0-9_-"
STEM = re.compile(
    rf"[{_LETTERS}]*-(?P<place>[0-9a-f]{{12}})-(?P<settings>[0-9a-f]{{8}})"
    r"-(?P<version>[0-9a-f]{8})(?=\.|\Z)"
)
_SHARD = re.compile(r"part-([0-9]{6,9})")
_TABLE_FILE = re.compile(rf"{FRAMES}/([^.]+)\.[0-9]+\.parquet|{RECORDINGS}/([^.]+)\.parquet")


def stem_for(file_name: str, place: str, settings: str, version: str) -> str:
    name = re.sub(f"[^{_LETTERS}]+", "_", file_name.rsplit(".", 1)[0])
    # Readers of Parquet data sets pass over names that start with _ or a dot.
    return f"{name.lstrip('_-')[:80] or 'recording'}-{place}-{settings}-{version}"


def is_stem(text: str) -> bool:
    """One that is cannot lead out of its folder, and is short enough for any file system."""
    return len(text) <= 200 and STEM.fullmatch(text) is not None


def recording_key(name: str) -> str:
    """What the dashboard's addresses call a recording. It outlasts a change of its content."""
    return hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:16]


def shard_name(number: int) -> str:
    return f"part-{number:06}"


def shard_number(name: str) -> int | None:
    """None for a shard of format 1."""
    found = _SHARD.fullmatch(name)
    return int(found[1]) if found else None


def is_shard(name: str) -> bool:
    return shard_number(name) is not None or is_stem(name)


def shard_of(path: str) -> str | None:
    """The shard that this is a file of, in either table."""
    found = _TABLE_FILE.fullmatch(path)
    name = found and (found[1] or found[2])
    return name if name and is_shard(name) else None


def recordings_file(shard: str) -> str:
    return f"{RECORDINGS}/{shard}.parquet"


def frames_file(shard: str) -> str:
    return f"{FRAMES}/{shard}.000000.parquet"


def tensor_file(stem: str, first_frame: int) -> str:
    return f"{TENSORS}/{stem}.{first_frame:09}.npy"


def gathered_tensor_file(shard: str, number: int) -> str:
    """It may hold the tensors of several recordings."""
    return f"{TENSORS}/{shard}.gathered-{number}.npy"


def gathered_number(path: str) -> int:
    """From 1, or 0 for any other file."""
    found = re.search(r"\.gathered-([0-9]{1,9})\.npy\Z", path)
    return int(found[1]) if found else 0


def thumbnail_folder(stem: str) -> str:
    return f"{THUMBNAILS}/{stem}"


def thumbnail_file(stem: str, frame: int) -> str:
    return f"{thumbnail_folder(stem)}/{frame:09}.jpg"


def is_thumbnail_file(path: str) -> bool:
    found = re.fullmatch(rf"{THUMBNAILS}/([^/]+)/[0-9]+\.jpg", path)
    return found is not None and is_stem(found[1])


def sheet_file(stem: str) -> str:
    return f"{SHEETS}/{stem}.jpg"
