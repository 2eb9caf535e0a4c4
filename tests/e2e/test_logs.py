"""The log of a real `framework run`."""

import json
import re
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from tests.support.api.served import job
from tests.support.running import run, write


def test_json_is_one_object_a_line_and_debug_says_more(serve):
    framework = serve("--log-format", "json", "--log-level", "DEBUG")
    framework.add("/a", **{"mis\nspelt": 1})
    [task] = framework.await_running("/a")
    framework.stop()
    entries = [json.loads(line) for line in framework.log.read_text().splitlines()]
    assert {entry["level"] for entry in entries} == {"debug", "info", "warning"}
    assert {datetime.fromisoformat(entry["time"]).tzinfo for entry in entries} == {UTC}
    assert any(entry["logger"] == "framework.audit" for entry in entries)
    about_task = [entry for entry in entries if entry.get("task") == task["id"]]
    assert ("/a", "TASK_RUNNING") in {(entry["owner"], entry["state"]) for entry in about_task}


@pytest.mark.parametrize(
    ("definition", "arguments", "expected"),
    [
        ({"id": "a", "cmd": "true", "gpus": 0.5}, (), "a.json: /gpus: must be a whole number"),
        (job("bad", "exit 9"), (), "bad: Command exited with status 9"),
        ({"id": "a", "cmd": "true", "misspelt": 1}, ("--state", "."), "state"),
    ],
    ids=["a fault in a file", "work that fails", "an error that ends it"],
)
def test_json_holds_from_the_first_line_to_the_last(tmp_path, definition, arguments, expected):
    write(tmp_path / "a.json", definition)
    (tmp_path / "users").write_text(f"me admin {'x' * 16}")
    (tmp_path / "users").chmod(0o644)
    options = ("--log-format", "json", "--credentials", "users", "--listen", "127.0.0.1:0")
    done = run("run", "a.json", *options, *arguments, cwd=tmp_path)
    entries = [json.loads(line) for line in done.stderr.splitlines()]
    said = {
        level: "\n".join(entry["message"] for entry in entries if entry["level"] == level)
        for level in ("warning", "error")
    }
    assert done.returncode == 1 and expected in said["error"]
    assert "chmod 600" in said["warning"]
    assert ("/misspelt: unknown key" in said["warning"]) == ("misspelt" in definition)


def test_finite_work_says_little_unless_asked(tmp_path):
    file = write(tmp_path / "job.json", job("once", "true"))
    listen = ("--listen", "127.0.0.1:0")
    assert "info:" not in run("run", file, *listen).stderr
    asked = run("run", file, *listen, environment={"FRAMEWORK_LOG_LEVEL": "info"})
    assert re.search(r"^info: run once/\w+ has begun$", asked.stderr, re.MULTILINE)


def test_a_traceback_stays_in_its_object_and_secrets_stay_out():
    script = """
import logging
from framework.cli.logbook import set_up_logging
set_up_logging("json", "error", brief=False)
logging.getLogger("framework").warning("left out")
try:
    raise OSError("s3://me:hunter2@bucket")
except OSError:
    logging.getLogger("framework").exception("at %s", "s3://me:hunter2@bucket")
raise KeyError("a bug")
"""
    log = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    caught, uncaught = (json.loads(line)["exception"] for line in log.splitlines())
    assert "OSError: s3://" in caught and "KeyError: 'a bug'" in uncaught
    assert "hunter2" not in log
