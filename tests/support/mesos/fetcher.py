"""Stands in for `mesos-fetcher`, a program that libmesos does not hold."""

import json
import os
from pathlib import Path

from executor.tasks.fetch import fetch


def as_mesos_names_it(item):
    """It keeps a URL's query in the name, and judges a cached archive by the cache's name."""
    uri = item["uri"]
    name = uri.get("output_file") or uri["value"].rpartition("/")[2]
    same_kind = Path(item.get("cache_filename", name)).suffix == Path(name).suffix
    return uri | {"output_file": name, "extract": uri.get("extract", True) and same_kind}


if __name__ == "__main__":
    info = json.loads(os.environ["MESOS_FETCHER_INFO"])
    fetch(map(as_mesos_names_it, info.get("items", [])), Path(info["sandbox_directory"]))
