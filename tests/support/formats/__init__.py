"""A stored state of each format, as the release that introduced it wrote it. Never edit these.

N.json is an export, N.sql a dump of the SQLite file, and N.zookeeper the head node followed by
the unpacked log. `python -m tests.support.formats` makes them for a new format.
"""

from pathlib import Path

FOLDER = Path(__file__).parent
