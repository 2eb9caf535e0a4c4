"""Paths and URLs, as inputs and outputs are named."""

import re
from urllib.parse import unquote

# By their schemes. They have no real folders, and an upload to one appears whole or not at all.
OBJECT_STORES = frozenset({"s3", "s3a", "gs", "gcs", "az", "abfs", "oss"})


def is_url(location: str) -> bool:
    return re.match(r"([A-Za-z][\w+.-]*::)*[A-Za-z][\w+.-]*://", location) is not None


def is_stored(location: str) -> bool:
    """Whether it is in a folder or an object store, and not behind any other kind of URL."""
    path = location.removeprefix("file://")
    return not is_url(path) or (path.partition("://")[0] in OBJECT_STORES and "::" not in path)


def is_below(location: str, top: str) -> bool:
    """Or the same. `::` chains one URL to another."""
    if "::" in location or ".." in unquote(location).split("/"):
        return False
    return f"{location}/".startswith(f"{top.rstrip('/')}/")
