"""Pairs the inputs with the output's records: by location, or else by what the file is."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence

from attrs import Factory, define, frozen

from executor.protocol.video_spec import VideoSpec
from executor.video.output.model import format_1
from executor.video.output.model.edits import Edit, located
from executor.video.output.model.labels import labelled
from executor.video.output.model.records import Record
from executor.video.output.model.units import piece_count, version_of
from executor.video.sources.naming import has_hidden_secret, without_digests
from executor.video.sources.storage import Entry, cause


@frozen
class Probes:
    """All that is asked of the recordings themselves, and of their rows."""

    digest_of: Callable[[Entry, int], str]  # its first so many bytes; raises OSError
    excerpt_of: Callable[[Entry, int], str]  # likewise
    is_there: Callable[[str, int], bool]  # at this location, with this size
    real_name: Callable[[str], str]
    figures_of: Callable[[Record], Hashable]  # a digest of what its stored rows measured


@define
class Matches:
    same: list[tuple[Entry, Record]] = Factory(list)
    found: list[tuple[Entry, Record]] = Factory(list)  # by content, here or elsewhere
    renamed: list[tuple[Entry, Record]] = Factory(list)  # and has grown, or may have been edited
    other: list[tuple[Entry, Record | None]] = Factory(list)  # new, or with other content
    unknown: list[tuple[Entry, Record | None, str]] = Factory(list)  # as it cannot be read, and why
    displaced: list[Record] = Factory(list)  # another recording has been moved over theirs
    doubles: list[tuple[Record, Record]] = Factory(list)  # of one file; the first is an input's
    absent: list[Record] = Factory(list)  # from the inputs

    @property
    def inputs(self) -> list[tuple[Entry, Record | None]]:
        """With their records, once all have their inputs' names."""
        return [*self.same, *self.other, *((entry, record) for entry, record, _ in self.unknown)]

    def relocations(self, spec: VideoSpec) -> list[Edit]:
        """The next step towards each record having its input's name, and what that says."""
        moves = [(old, located(old, entry)._replace(failure=None)) for entry, old in self.found]
        moves += [(old, old._replace(recording=entry.public)) for entry, old in self.renamed]
        targets = {new.recording for old, new in moves if new.recording != old.recording}
        # A name is vacated before it is taken, or for a moment two recordings would have it.
        edits = [Edit(each, None, sets_aside=bool(each.rows)) for each in self.displaced]
        edits += [
            Edit.of_record(old, old._replace(recording=f"{old.recording}~{secrets.token_hex(4)}"))
            for old, _ in moves
            if old.recording in targets
        ]
        edits = edits or [Edit.of_record(old, labelled(new, spec)) for old, new in moves]
        for kept, double in self.doubles:  # the first edit fails if another run drops that one
            edits += [Edit.of_record(kept, kept), Edit(double, None, sets_aside=bool(double.rows))]
        return edits


def is_unchanged(entry: Entry, record: Record) -> bool:
    return entry.size == record.size and entry.version == record.version


class Matcher:
    """Nothing is read of a file that is unchanged, or has only been renamed on its disk."""

    def __init__(self, records: Mapping[str, Record], probes: Probes, smallest_piece: int) -> None:
        self._probes, self._smallest_piece = probes, smallest_piece
        self._matches = Matches()
        self._left = dict(records)  # by location
        self._waiting: list[Entry] = []
        self._taken: set[str] = set()  # locations that hold something else now

    def match(self, entries: Sequence[Entry], busy: Sequence[Entry]) -> Matches:
        """`busy` are further inputs, which are still being written."""
        matches, left = self._matches, self._left
        for entry in busy:
            record = left.get(entry.public)
            if record and record.inode == entry.inode and record.size <= entry.size:
                del left[entry.public]
        for entry in entries:
            if (record := left.get(entry.public)) and is_unchanged(entry, record):
                matches.same.append((entry, left.pop(entry.public)))
            else:
                self._waiting.append(entry)
        self._taken = {entry.public for entry in (*self._waiting, *busy)}
        if self._waiting and left:
            self._pair_all()
        matches.other += [(entry, left.pop(entry.public, None)) for entry in self._waiting]
        for entry in busy:
            left.pop(entry.public, None)
        self._find_doubles()
        self._find_decoded_again()
        for record in left.values():
            (matches.displaced if record.recording in self._taken else matches.absent).append(
                record
            )
        return matches

    def _pair_all(self) -> None:
        found, digest_of = self._matches.found, self._probes.digest_of
        self._pair(
            found,
            lambda e: format_1.VERSION + version_of(e, piece_count(e.size, self._smallest_piece)),
            lambda r: r.version.startswith(format_1.VERSION) and r.version,
        )
        self._pair(
            found,
            lambda e: (e.inode, e.size, e.version),
            lambda r: r.inode and (r.inode, r.size, r.version),
        )
        self._pair(  # format 1 knew no digest
            found,
            lambda e: (e.size, e.version),
            lambda r: r.rows and r.version and not _known_by(r) and (r.size, r.version),
        )
        sizes = {record.size for record in self._left.values() if record.content}
        self._pair(found, lambda e: e.size in sizes and (e.size, digest_of(e, e.size)), _content)
        self._pair_by_excerpts()
        # An inode is used again and again, and only its latest file can still be there.
        known = sorted(filter(_known_by, self._left.values()), key=lambda each: each.modified)
        earlier = {_lineage(each.recording, each.inode): each for each in known}

        def start(entry: Entry) -> Hashable:
            record = earlier.get(_lineage(entry.public, entry.inode) or None)
            if record and record.recording != entry.public and record.size < entry.size:
                probe = digest_of if record.content else self._probes.excerpt_of
                return record.size, probe(entry, record.size)
            return None

        self._pair(self._matches.renamed, start, _known_by)

    def _pair_by_excerpts(self) -> None:
        """Of recordings that were read in part. With another date, their rows are made again."""
        matches, excerpt_of = self._matches, self._probes.excerpt_of
        sizes = {record.size for record in self._left.values() if _excerpt(record)}
        pairs: list[tuple[Entry, Record]] = []
        self._pair(pairs, lambda e: e.size in sizes and (e.size, excerpt_of(e, e.size)), _excerpt)
        for entry, record in pairs:
            if is_unchanged(entry, record):
                matches.found.append((entry, record))
            elif entry.public == record.recording:
                matches.other.append((entry, record))
            else:
                matches.renamed.append((entry, record))

    def _pair(
        self,
        pairs: list[tuple[Entry, Record]],
        of_entry: Callable[[Entry], Hashable],
        of_record: Callable[[Record], Hashable],
    ) -> None:
        """Those that have equal keys."""
        left = self._left
        keyed = [(key, each) for each in left.values() if (key := of_record(each))]
        if not keyed:
            return
        unpaired = {}
        for entry in self._waiting:
            try:
                unpaired[entry] = of_entry(entry)
            except OSError as error:  # to take it for new could double its rows
                own = left.pop(entry.public, None)
                self._matches.unknown.append((entry, own, f"cannot be read: {cause(error)}"))
        keys, candidates = set(unpaired.values()), defaultdict(list)
        for key, record in reversed(keyed):
            for hint in self._hints(record) if key in keys else ():
                candidates[key, hint].append(record.recording)
        guesses: list[Callable[[Entry], Hashable]] = [
            lambda entry: ("own", entry.public),
            lambda entry: ("link", self._probes.real_name(entry.location)),
            lambda entry: ("name", entry.public.rpartition("/")[2]),
            lambda entry: "any",
        ]
        for guess in guesses if candidates else ():
            for entry, key in list(unpaired.items()):
                locations = candidates.get((key, guess(entry)), [])
                while locations and entry in unpaired:
                    if paired := left.pop(locations.pop(), None):
                        pairs.append((entry, paired))
                        del unpaired[entry]
        self._waiting = list(unpaired)

    def _hints(self, record: Record) -> list[Hashable]:
        """Where it may be found."""
        location = record.recording
        if location not in self._taken and self._probes.is_there(location, record.size):
            return [("link", self._probes.real_name(location))]  # any other is a copy
        return [("own", location), ("name", record.title), "any"]

    def _find_doubles(self) -> None:
        """Format 1, or two runs at once, may have taken a file both by a link and by its name."""
        real_name, left = self._probes.real_name, self._left
        sizes = {record.size for record in left.values()}
        sound = (each for _, each in self._matches.same if each.size in sizes and not each.cause)
        inputs = {real_name(each.recording): each for each in sound} if sizes else {}
        sizes &= {each.size for each in inputs.values()}
        for record in [each for each in left.values() if each.size in sizes]:
            if kept := inputs.pop(real_name(record.recording), None):
                self._matches.doubles.append((kept, left.pop(record.recording)))

    def _find_decoded_again(self) -> None:
        """Format 1 knew no digest. If a move has lost a file's date, its rows are all that tell."""
        left, figures_of = self._left, self._probes.figures_of
        unknown = [each for each in left.values() if each.rows and not _known_by(each)]
        shapes = set(map(_shape, unknown))
        decoded = [
            each for _, each in self._matches.same if each.content and _shape(each) in shapes
        ]
        shapes = set(map(_shape, decoded))
        by_figures = defaultdict(list)
        for record in unknown:
            if _shape(record) in shapes and not self._probes.is_there(
                record.recording, record.size
            ):
                by_figures[_shape(record), figures_of(record)].append(record)
        for kept in decoded if by_figures else ():
            if alike := by_figures.get((_shape(kept), figures_of(kept))):
                self._matches.doubles.append((kept, left.pop(alike.pop().recording)))


def _shape(record: Record) -> Hashable:
    return record.size, record.frames, record.rows


def _content(record: Record) -> Hashable:
    return record.content and (record.size, record.content)


def _excerpt(record: Record) -> Hashable:
    return not record.content and record.excerpt and (record.size, record.excerpt)


def _known_by(record: Record) -> Hashable:
    return _content(record) or _excerpt(record)


def _lineage(name: str, inode: int) -> Hashable:
    """What a file keeps when it both grows and gets another name."""
    return without_digests(name) if has_hidden_secret(name) else inode
