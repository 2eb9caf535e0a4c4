"""A stored state of each format, as the release that introduced it wrote it. Never edit these.

N.json is an export, N.sql a dump of the SQLite file, and N.zookeeper the head node followed by
the unpacked log. `python -m tests.support.formats` makes them for a new format.
"""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

from framework.store.session import Address

FOLDER = Path(__file__).parent


def as_file(number, path):
    with closing(sqlite3.connect(path)) as database:
        database.executescript((FOLDER / f"{number}.sql").read_text())
    return path


def as_nodes(number, zookeeper, url):
    head, first, rest = (FOLDER / f"{number}.zookeeper").read_bytes().split(b"\n", 2)
    address = Address.of(url)
    with zookeeper.client() as client:
        client.create(f"{address.path}/state", head, makepath=True)
        for index, text in enumerate((first + b"\n", rest)):
            client.create(f"{address.path}/state/{index}", gzip.compress(text))
    return address
