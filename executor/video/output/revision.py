"""Turns edits of an output into one transaction, which also mends whatever was found broken."""

import heapq
import json
import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa
from attrs import evolve

from executor.protocol import output_layout as layout
from executor.protocol.video_work import WorkError
from executor.video.output import shard_writer, tables
from executor.video.output.catalog import Catalog, Page
from executor.video.output.model import format_1, records
from executor.video.output.model.edits import Edit
from executor.video.output.model.records import Record, Shard, page_of
from executor.video.output.model.settings import ROWS, TENSORS, THUMBNAILS, TIMES, called
from executor.video.output.piece_writer import read_piece
from executor.video.output.shard_writer import FramesWriter
from executor.video.output.storage.journal import JournalPhase, Transaction
from executor.video.output.tensor_files import Gatherer, with_unused_rows
from executor.video.output.widening import wider

# A shard takes new recordings until it has reached one of these. It is written again each time.
SHARD_RECORDS, SHARD_ROWS, SHARD_BYTES = 2000, 128 << 10, 16 << 20
STAMP = "%Y%m%dT%H%M%SZ"
_NOT_PARQUET = b"The frames table is half replaced. `framework output verify` finishes it.\n"

Contents = list[Edit | Record]


class Revision:
    """`stale` are parts whose settings are replaced. Every record that has one must be edited."""

    def __init__(self, transaction: Transaction, catalog: Catalog, stale: Collection[str]) -> None:
        self._transaction, self._output = transaction, transaction.output
        self._catalog, self._stale = catalog, stale
        self.aside = (
            f"{layout.REPLACED}/{time.strftime(STAMP, time.gmtime())}-{secrets.token_hex(2)}"
        )
        self._shards = dict(catalog.shards)
        # Of the recordings table's files, as those of format 1 have fewer columns.
        self._rewrites_all = layout.RECORDINGS_SCHEMA in catalog.lacking
        self._dropped = {
            name
            for shard in catalog.shards.values()
            for part in shard.columns.keys() & stale
            for name in shard.columns[part]
        }

    def stage(
        self, edits: Iterable[Edit], first_schema: Any = None, compacted: Collection[str] = ()
    ) -> dict[str, Page]:
        """Gives the new pages. The shards `compacted` lose the tensors that no row names."""
        catalog = self._catalog
        by_shard = self._by_shard(edits)
        contents = {
            name: self._contents(name, by_shard.get(name, []))
            for name in {*by_shard, *catalog.unsaved, *compacted}
        }
        for name in contents:
            contents[name] = self._with_records(name, contents[name], name in compacted)
        schema = self._schema(by_shard.values(), first_schema)
        reshaped = catalog.schema is not None and not schema.equals(catalog.schema)
        reshaped |= bool(catalog.renamed)
        for name in catalog.shards if reshaped or self._rewrites_all else catalog.deviant:
            contents.setdefault(name, list(catalog.shards[name].records))
        for name, each in contents.items():
            self._write_tables(name, each, schema, reshaped or name in catalog.deviant)
        self._write_schemas(schema, reshaped)
        if self._mixes_rows():
            self._transaction.write(JournalPhase.NARROW, layout.SWAPPING, _NOT_PARQUET)
            self._transaction.remove([layout.SWAPPING], JournalPhase.WIDEN)
        self._release_files([e for each in contents.values() for e in each if isinstance(e, Edit)])
        return self._write_pages({page_of(name) for name in contents})

    def _mixes_rows(self) -> bool:
        """Whether rows or their times are replaced in several files, which no one step can do."""
        shards = [*self._catalog.shards.values(), *self._shards.values()]
        files = {path for shard in shards for path in shard.frames_files}
        return len(files) > 1 and not {ROWS, TIMES}.isdisjoint(self._stale)

    def _by_shard(self, edits: Iterable[Edit]) -> dict[str, list[Edit]]:
        """A recording stays in its shard. New ones fill the last, and then start another."""
        catalog, added = self._catalog, []
        by_shard = defaultdict(list)
        for edit in edits:
            if edit.old:
                by_shard[catalog.homes[edit.old.recording]].append(edit)
            else:
                added.append(edit)
        for name in catalog.unsaved:  # format 1 let two runs at once double a recording
            for record in catalog.shards[name].records:
                if catalog.homes[record.recording] != name:
                    by_shard[name].append(Edit(record, None, sets_aside=True))
        number = max((layout.shard_number(name) or 0 for name in catalog.shards), default=0) or 1
        last = catalog.shards.get(layout.shard_name(number), Shard(""))
        count, rows = len(last.records), last.rows
        size = sum(last.sizes[path] for path in last.frames_files)
        for edit in sorted(added, key=_title):
            assert edit.new is not None
            if (
                count >= SHARD_RECORDS
                or size >= SHARD_BYTES
                or (count and rows + edit.new.rows > SHARD_ROWS)
            ):
                number, count, rows, size = number + 1, 0, 0, 0
            by_shard[layout.shard_name(number)].append(edit)
            count, rows = count + 1, rows + edit.new.rows
            size += sum(piece.size for piece in edit.pieces) // 2  # as Parquet
        return by_shard

    def _contents(self, name: str, edits: Sequence[Edit]) -> Contents:
        old = self._shards.setdefault(name, Shard(name)).records
        edited = {edit.old.recording: edit for edit in edits if edit.old}
        added = [edit for edit in edits if not edit.old]
        kept: Contents = [edited.get(record.recording, record) for record in old]
        return list(heapq.merge(kept, added, key=_title))

    def _with_records(self, name: str, contents: Contents, is_compacted: bool) -> Contents:
        """Settles the shard's records, and for that gathers their tensors."""
        shard, there = self._shards[name], self._catalog.sizes
        edits = [each for each in contents if isinstance(each, Edit)]
        made = {each.path: each.size for edit in edits for each in edit.files}
        sound = {path: size for path, size in shard.sizes.items() if there.get(path) == size} | made
        after = [each.new if isinstance(each, Edit) else each for each in contents]
        live = [record for record in after if record]
        emptied = with_unused_rows(self._output, live, sound) if is_compacted else ()
        known = (path for record in shard.records if record.tensors for path in record.files)
        gathered = Gatherer(self._transaction, name, sound, known).gather(live, emptied)
        changed = {
            old.recording: new for old, new in zip(live, gathered, strict=True) if old is not new
        }

        def regathered(each: Edit | Record, record: Record | None) -> Edit | Record:
            if not record or not (new := changed.get(record.recording)):
                return each
            return evolve(each, new=new) if isinstance(each, Edit) else Edit.of_record(each, new)

        named = {
            path for record in gathered if record.tensors or record.images for path in record.files
        }
        named |= {*shard.frames_files, layout.recordings_file(name)}
        self._shards[name] = evolve(
            shard,
            settings={k: v for k, v in shard.settings.items() if k not in self._stale},
            columns={k: v for k, v in shard.columns.items() if k not in self._stale},
            sizes={k: v for k, v in {**shard.sizes, **sound}.items() if k in named},
        ).holding(
            gathered,
            {part: values for edit in edits for part, values in edit.settings.items()},
            {part: names for edit in edits for part, names in edit.columns.items()},
        )
        return list(map(regathered, contents, after))

    def _schema(self, edits: Iterable[Iterable[Edit]], first_schema: Any) -> Any:
        """Of the parts that some row has, in their order. With no rows, it stays as it is."""
        current, owners = self._catalog.schema, self._owners()
        if not owners:
            return first_schema if current is None else current
        had_rows = any(shard.frames_files for shard in self._catalog.shards.values())
        fields = {f.name: f for f in current if f.name not in self._dropped} if had_rows else {}
        for edit in (edit for each in edits for edit in each if edit.pieces):
            own = {name for names in edit.columns.values() for name in names}
            for piece in edit.pieces:
                with closing(read_piece(self._output, piece)) as rows:
                    schema = next(rows).schema
                for field in (field for field in schema if field.name in own):
                    stored = fields.get(field.name, field)
                    if (kind := wider(stored.type, field.type)) is None:
                        raise WorkError(
                            f"{called(owners[field.name])} gave the column {field.name} as"
                            f" {field.type}, and its other rows have {stored.type}"
                        )
                    fields[field.name] = stored.with_type(kind)
        fields.setdefault("camera", pa.field("camera", pa.string()))  # it may come with no piece
        rank = {ROWS: 0, TENSORS: 1, THUMBNAILS: 2}
        kept = (field for field in fields.values() if field.name in owners)
        return pa.schema(sorted(kept, key=lambda field: rank.get(owners[field.name], 3)))

    def _owners(self) -> dict[str, str]:
        """The part that each column belongs to."""
        owners: dict[str, str] = {}
        folded: dict[str, str] = {}  # as DuckDB compares names
        for shard in self._shards.values():
            for part, names in shard.columns.items():
                for name in names:
                    other = folded.setdefault(name.lower(), part)
                    if other != part and other != ROWS != part:
                        raise WorkError(f"{called(other)} and {called(part)} both give {name}")
                    owners[name] = part
        return owners

    def _write_tables(self, name: str, contents: Contents, schema: Any, is_reshaped: bool) -> None:
        transaction, shard = self._transaction, self._shards[name]
        edits = [each for each in contents if isinstance(each, Edit)]
        if is_reshaped or any(edit.changes_rows or edit.sets_aside for edit in edits):
            shard = self._write_frames(shard, contents, schema)
        for path in self._catalog.unreadable:
            if layout.shard_of(path) == name:
                if self._catalog.sizes[path]:
                    transaction.copy(path, f"{self.aside}/{path}")
                if path not in shard.frames_files:
                    transaction.remove([path], JournalPhase.ROWS)
        if aside := [edit.old for edit in edits if edit.sets_aside and edit.old]:
            content = tables.parquet_file(tables.recordings_table(aside))
            transaction.write(
                JournalPhase.FIRST, f"{self.aside}/{layout.recordings_file(name)}", content
            )
        path = layout.recordings_file(name)
        if not shard.records:
            transaction.remove([path], JournalPhase.CATALOG)
            del self._shards[name]
            return
        is_stale = self._rewrites_all or self._has_stale_table(shard)
        if is_stale or any(edit.changes_rows for edit in edits):
            copy = {tables.SHARD_KEY: records.dumps([shard])}
            content = tables.parquet_file(tables.recordings_table(shard.records), copy)
            size = transaction.write(JournalPhase.CATALOG, path, content)
            shard = evolve(shard, sizes={**shard.sizes, path: size})
        self._shards[name] = shard

    def _has_stale_table(self, shard: Shard) -> bool:
        """Format 1's files are so many that each stays as it is for as long as its rows do."""
        path, before = layout.recordings_file(shard.name), self._catalog.shards.get(shard.name)
        is_whole = self._catalog.sizes.get(path, -1) == shard.sizes.get(path)
        if not (before and is_whole and layout.is_stem(shard.name)):
            return True
        is_failed = any(record.cause for each in (before, shard) for record in each.records)
        return is_failed or before.sizes != shard.sizes

    def _write_frames(self, shard: Shard, contents: Contents, schema: Any) -> Shard:
        transaction, usual = self._transaction, layout.frames_file(shard.name)
        files = shard.frames_files or {usual: 0}
        writer = FramesWriter(transaction, JournalPhase.ROWS, files, schema)
        aside = FramesWriter(
            transaction, JournalPhase.FIRST, {f"{self.aside}/{usual}": 0}, self._catalog.schema
        )
        old = shard_writer.read_rows(self._output, {p: shard.sizes[p] for p in shard.frames_files})
        old = (tables.as_named_now(each, self._catalog.format) for each in old)
        shard_writer.write_rows(self._output, old, contents, self._dropped, writer, aside)
        aside.close()
        written = writer.close()
        transaction.remove(shard.frames_files.keys() - written, JournalPhase.ROWS)
        sizes = {k: v for k, v in shard.sizes.items() if k not in files} | written
        return evolve(shard, frames_files={path: files[path] for path in written}, sizes=sizes)

    def _write_schemas(self, schema: Any, is_reshaped: bool) -> None:
        transaction, catalog = self._transaction, self._catalog

        def write(phase: JournalPhase, path: str, table: Any) -> None:
            transaction.write(phase, path, tables.parquet_file(table))

        if catalog.format != layout.FORMAT:
            content = json.dumps({"format": layout.FORMAT}).encode()
            transaction.write(JournalPhase.FIRST, layout.FORMAT_FILE, content)
            transaction.remove(format_1.LEFTOVERS)
        if layout.RECORDINGS_SCHEMA in catalog.lacking:
            table = tables.recordings_table([])
            write(JournalPhase.FIRST, layout.RECORDINGS_SCHEMA, table.drop_columns("rotation"))
            write(JournalPhase.LAST, layout.RECORDINGS_SCHEMA, table)
        if schema is None:
            return
        hidden = set() if ROWS in self._stale else self._dropped  # while their values are mixed
        hidden = hidden | catalog.renamed
        if is_reshaped or hidden:
            shared = [each for each in catalog.schema if each in schema and each.name not in hidden]
            write(JournalPhase.NARROW, layout.FRAMES_SCHEMA, tables.empty_table(pa.schema(shared)))
        if is_reshaped or hidden or layout.FRAMES_SCHEMA in catalog.lacking:
            write(JournalPhase.WIDEN, layout.FRAMES_SCHEMA, tables.empty_table(schema))
        if format_1.PLACEHOLDER in catalog.sizes:
            transaction.remove([format_1.PLACEHOLDER], JournalPhase.WIDEN)

    def _release_files(self, edits: Sequence[Edit]) -> None:
        """Images that a record has lost are set aside with its rows, or else removed."""
        lost: dict[str, bool] = {}
        for edit in edits:
            for path in (edit.old.files if edit.old else set()) - (
                edit.new.files if edit.new else set()
            ):
                lost[path] = lost.get(path, False) or edit.sets_aside
        named = {path for shard in self._shards.values() for path in shard.sizes} if lost else ()
        for path, is_set_aside in lost.items():
            if is_set_aside:
                keep = self._transaction.copy if path in named else self._transaction.move
                keep(path, f"{self.aside}/{path}")
            elif path not in named:
                self._transaction.remove([path])

    def _write_pages(self, names: Collection[str]) -> dict[str, Page]:
        pages: Mapping[str, list[Shard]] = {name: [] for name in names}
        for shard in self._shards.values() if names else ():
            pages.get(shard.page, []).append(shard)
        written = {}
        for name, shards in pages.items():
            if shards:
                path = f"{layout.CATALOG}/{name}.{secrets.token_hex(4)}.json"
                self._transaction.write(JournalPhase.CATALOG, path, records.dumps(shards))
                written[path] = Page(shards)
        old = self._catalog.pages
        outdated = (p for p in old if not old[p].shards or old[p].shards[0].page in names)
        self._transaction.remove(outdated, JournalPhase.CATALOG)
        return written


def _title(each: Edit | Record) -> str:
    record = each if isinstance(each, Record) else each.old or each.new
    assert record is not None
    return record.title
