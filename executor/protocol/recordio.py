"""RecordIO, the framing of Mesos's event streams: a length in digits, a newline, then JSON."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

Json = dict[str, Any]

LARGEST_RECORD = 256 * 2**20
LONGEST_HEADER = len(str(LARGEST_RECORD))


class GarbledError(Exception):
    """The peer sent something that is not RecordIO."""


def encode(record: Json) -> bytes:
    body = json.dumps(record).encode()
    return b"%d\n%s" % (len(body), body)


def decode(chunks: Iterable[bytes]) -> Iterator[Json]:
    """The records in a stream that may be cut into chunks anywhere."""
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
        while buffer:
            header, newline, _ = buffer[: LONGEST_HEADER + 1].partition(b"\n")
            if not header.isdigit() or int(header) > LARGEST_RECORD or len(header) > LONGEST_HEADER:
                raise GarbledError(f"expected a record's length, found {bytes(header)!r}")
            start = len(header) + 1
            end = start + int(header)
            if not newline or len(buffer) < end:
                break
            yield _parse(buffer[start:end])
            del buffer[:end]


def _parse(body: bytearray) -> Json:
    try:
        record = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise GarbledError(f"a record is not JSON: {error}") from error
    if not isinstance(record, dict):
        raise GarbledError("a record is not a JSON object")
    return record
