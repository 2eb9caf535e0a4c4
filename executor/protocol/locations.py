"""Paths and URLs, as inputs and outputs are named."""

import re

# By their schemes. They have no real folders, and an upload to one appears whole or not at all.
OBJECT_STORES = frozenset({"s3", "s3a", "gs", "gcs", "az", "abfs", "oss"})


def is_url(location: str) -> bool:
    return re.match(r"([A-Za-z][\w+.-]*::)*[A-Za-z][\w+.-]*://", location) is not None
