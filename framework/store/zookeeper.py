"""The state in ZooKeeper, as a log that is cut into nodes of a safe size.

`PATH/state` holds the format, and the range of its numbered children that count. Joined, those
are a gzip stream of lines: table, key and row, between tabs. A later line replaces an earlier one,
and one with no row removes it. A step adds children and, with the last of them, moves the end of
the range: so it counts whole or not at all, whatever its size. When the log has grown long, a step
writes every row instead, and moves the start too.
"""

import gzip
import io
import json
import time
import zlib
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from kazoo.client import TransactionRequest

from framework.store.election import POLL, Election
from framework.store.migrations import check_format, latest_format, migrate
from framework.store.rows import Change, Row, StoreError
from framework.store.session import Session

PIECE = 512 * 1024  # bytes; by default ZooKeeper takes no request over 1 MiB
MOST_PIECES = 2000  # beyond what the rows themselves need: a new leader must read them all
SPARE_BYTES = 4 * 2**20  # of old lines that even a small state may have
DELETED_AT_ONCE = 500

Lines = dict[bytes, bytes]  # table and key: row


class Head(NamedTuple):
    format: int
    pieces: range  # those that count


class ZooKeeperStore:
    def __init__(self, election: Election) -> None:
        """For the instance that leads."""
        self.election = election
        session = election.session
        self._head = head = _head_path(session)
        if read_head(session) is None:
            election.commit(lambda t: t.create(head, _describe(range(0))))
        (found, self._range), log = _read_log(session)
        self._lines = _replay(log)
        self._logged = len(log)
        self._live = sum(map(len, (*self._lines, *self._lines.values())))
        present = session.ask(lambda zk: zk.get_children_async(head))
        self._delete([int(n) for n in present if n.isdecimal() and int(n) not in self._range])
        if found < latest_format():
            self._lines = dict(_as_lines(migrate(self.read(), found, session.address)))
            self._rewrite()

    def read(self) -> Iterable[Row]:
        return _rows(self._lines)

    def write(self, changes: Iterable[Change]) -> None:
        lines = _as_lines(changes)
        if not lines:
            return self.election.confirm()
        _apply(lines, self._lines)
        is_long = len(self._range) > MOST_PIECES + self._live // PIECE
        if is_long or self._logged > 3 * self._live + SPARE_BYTES:
            self._rewrite()
        else:
            self._logged += self._append(lines, self._range.start)
        return None

    def _rewrite(self) -> None:
        old = self._range
        self._logged = self._live = self._append(self._lines.items(), old.stop)
        self._delete(list(old))

    def _append(self, lines: Iterable[tuple[bytes, bytes]], start: int) -> int:
        """Returns the length of the text."""
        text = b"".join(b"%s\t%s\n" % line for line in lines)
        packed = gzip.compress(text, compresslevel=1, mtime=0)
        pieces = [packed[at : at + PIECE] for at in range(0, len(packed), PIECE)]
        after = range(start, self._range.stop + len(pieces))

        def add(number: int, piece: bytes, transaction: TransactionRequest) -> None:
            transaction.create(f"{self._head}/{number}", piece)
            if number == after[-1]:
                transaction.set_data(self._head, _describe(after))

        for number, piece in enumerate(pieces, self._range.stop):
            self.election.commit(partial(add, number, piece))
        self._range = after
        return len(text)

    def _delete(self, numbers: list[int]) -> None:
        def remove(batch: list[int], transaction: TransactionRequest) -> None:
            for number in batch:
                transaction.delete(f"{self._head}/{number}")

        for at in range(0, len(numbers), DELETED_AT_ONCE):
            self.election.commit(partial(remove, numbers[at : at + DELETED_AT_ONCE]))


def take(election: Election) -> ZooKeeperStore:
    """For a command that will not stand by. It waits only for a dead leader's session to end."""
    session = election.session
    read_head(session)
    deadline = time.monotonic() + 1.5 * session.timeout
    while not election.poll():
        if time.monotonic() > deadline:
            raise StoreError(f"another framework is running on the state {session.address}")
        time.sleep(POLL)
    return ZooKeeperStore(election)


def peek(session: Session) -> list[Row]:
    """The rows as of one moment, whether or not a leader is writing."""
    head, log = _read_log(session)
    return migrate(_rows(_replay(log)), head.format, session.address)


def read_head(session: Session) -> Head | None:
    """None if there is no state. Refuses one that it cannot read."""
    found = session.ask(lambda zk: zk.get_async(_head_path(session)))
    if found is None:
        return None
    try:
        head = json.loads(found[0])
        check_format(head["format"], session.address)
        return Head(head["format"], range(head["start"], head["end"]))
    except (ValueError, TypeError, KeyError):
        raise StoreError(f"{session.address} holds another program's data") from None


def _head_path(session: Session) -> str:
    return f"{session.address.path}/state"


def _describe(pieces: range) -> bytes:
    return json.dumps(
        {"format": latest_format(), "start": pieces.start, "end": pieces.stop}
    ).encode()


def _read_log(session: Session) -> tuple[Head, bytes]:
    head = read_head(session)
    if head is None:
        raise StoreError(f"there is no state at {session.address}")
    path, numbers = _head_path(session), head.pieces
    pieces = session.ask_all(lambda zk: [zk.get_async(f"{path}/{n}") for n in numbers])
    if None in pieces and read_head(session) != head:  # the leader has just shortened the log
        return _read_log(session)
    damaged = f"the state {session.address} is damaged"
    if None in pieces:
        raise StoreError(f"{damaged}: {path}/{numbers[pieces.index(None)]} is missing")
    try:
        packed = b"".join(data or b"" for data, _ in pieces)
        return head, gzip.GzipFile(fileobj=io.BytesIO(packed)).read()
    except (OSError, EOFError, zlib.error) as error:
        raise StoreError(f"{damaged}: {error}") from error


def _as_lines(changes: Iterable[Change]) -> list[tuple[bytes, bytes]]:
    return [
        (f"{name}\t{json.dumps(key)}".encode(), (row or "").encode()) for name, key, row in changes
    ]


def _replay(log: bytes) -> Lines:
    lines: Lines = {}
    _apply((line.rpartition(b"\t")[::2] for line in log.splitlines()), lines)
    return lines


def _apply(changes: Iterable[tuple[bytes, bytes]], lines: Lines) -> None:
    for place, row in changes:
        if row:
            lines[place] = row
        else:
            lines.pop(place, None)


def _rows(lines: Lines) -> list[Row]:
    rows = []
    for place, row in lines.items():
        name, key = place.decode().split("\t")
        rows.append((name, json.loads(key), row.decode()))
    return rows
