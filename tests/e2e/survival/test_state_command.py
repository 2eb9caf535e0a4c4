"""`framework state`: backups, and moves between stores."""

import json
import re
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

from framework.cli import main
from framework.store import sqlite
from framework.store.sqlite import SqliteStore
from tests.support.formats import FOLDER

BACKUP = FOLDER / "1.json"


def state(*arguments, **options):
    return CliRunner().invoke(
        main, ["state", *map(str, arguments)], catch_exceptions=False, **options
    )


def test_a_state_moves_from_a_file_to_zookeeper_and_back_unchanged(zk_url, tmp_path):
    backup = BACKUP.read_text()
    for place in (tmp_path / "first.db", zk_url, tmp_path / "last.db"):
        assert "Imported" in state("import", "-", "--state", place, input=backup).stdout
        backup = state("export", "--state", place).stdout
        assert backup == BACKUP.read_text()


def test_a_state_in_use_can_be_exported_but_not_imported_into(tmp_path):
    path, backup = tmp_path / "state.db", tmp_path / "backup.json"
    with closing(SqliteStore(path)) as store:
        store.write([("facts", "framework id", '"ours"')])
        assert state("export", backup, "--state", path).exit_code == 0
        assert "another framework is running" in state("import", BACKUP, "--state", path).stderr
    assert json.loads(backup.read_text())["rows"] == [["facts", "framework id", "ours"]]
    assert backup.stat().st_mode & 0o777 == 0o600


def test_an_import_replaces_a_state_only_if_told_to_and_then_all_of_it(tmp_path):
    path, small = tmp_path / "state.db", '{"format": 1, "rows": [["facts", "a", "b"]]}'
    state("import", BACKUP, "--state", path)
    assert "add --replace" in state("import", "-", "--state", path, input=small).stderr
    assert state("export", "--state", path).stdout == BACKUP.read_text()
    state("import", "-", "--state", path, "--replace", input=small)
    assert sqlite.peek(path) == [("facts", "a", '"b"')]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "in format 2.*upgrade"),
        (lambda text: '{"id": "/app"}', "not written by"),
        (lambda text: '{"format": 1, "rows": [["facts", 1, "a"]]}', "not written by"),
        (lambda text: '{"format": 1, "rows": [["apps", "/a", 5]]}', "lacks version 5 of /a"),
        (lambda text: re.sub(r'"cpus": [\d.]+', '"cpus": NaN', text), "not written by"),
        (lambda text: text.replace("TASK_RUNNING", "TASK_DANCING"), "damaged at tasks"),
        (lambda text: text.replace('["work", ', '["other", '), "damaged at other"),
    ],
)
def test_a_bad_backup_is_refused_in_one_line_before_anything_is_touched(spoil, cause, tmp_path):
    done = state("import", "-", "--state", tmp_path / "new.db", input=spoil(BACKUP.read_text()))
    assert done.exit_code == 1 and re.fullmatch(f"error: .*{cause}.*\n", done.stderr)
    assert not (tmp_path / "new.db").exists()


def test_an_export_names_its_source_and_never_replaces_a_database(tmp_path):
    path = tmp_path / "state.db"
    state("import", BACKUP, "--state", path)
    assert "would be lost" in state("export", path, "--state", path).stderr
    done = state("export", "--state", path)
    assert done.stdout == BACKUP.read_text() and f"rows from {path}" in done.stderr


def test_a_failed_export_leaves_the_older_backup(zk_url, tmp_path):
    (backup := tmp_path / "backup.json").write_text("older")
    for place in (tmp_path / "absent.db", zk_url):
        assert "there is no state at" in state("export", backup, "--state", place).stderr
    assert backup.read_text() == "older" and not (tmp_path / "absent.db").exists()


def test_a_newer_file_is_refused_untouched(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "state.db")) as database:
        database.executescript((FOLDER / "1.sql").read_text() + "PRAGMA user_version = 99;")
    before = path.read_bytes()
    for command in (["export"], ["import", BACKUP, "--replace"]):
        assert "in format 99" in state(*command, "--state", path).stderr
    assert path.read_bytes() == before


def test_a_state_that_was_not_named_is_used_with_a_warning_if_there_are_others(tmp_path):
    folder = tmp_path / "home" / "framework"
    master = folder / "m_5050.db"
    assert "warning: with" not in state("import", BACKUP).stderr
    assert "warning" not in state("export").stderr
    state("import", BACKUP, "--state", master)
    (folder / "alias.db").symlink_to(master.name)
    exported = state("export")
    assert (exported.exit_code, exported.stdout) == (0, BACKUP.read_text())
    for done in (exported, state("import", BACKUP, "--replace")):
        assert f"uses {folder}/embedded.db, " in done.stderr
        assert f"There are other states: {master}. " in done.stderr
    for named in (("--state", master), ("--master", "m:5050")):
        assert "warning" not in state("export", *named).stderr
