"""The same command, or nearly the same, after a stop."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from framework.daemon import state_files
from tests.support.api.served import app, job
from tests.support.relay import Relay
from tests.support.running import run, write
from tests.support.waiting import until


def test_stored_changes_stand_until_the_file_changes(serve, tmp_path):
    def instances_after_a_restart():
        framework.stop()
        return framework.start().app("/a")["instances"]

    file = tmp_path / "a.json"
    scheduled = job("j", schedules=[{"id": "s", "cron": "0 0 1 1 *"}])
    framework = serve(write(file, app("a", cpus=999)), write(tmp_path / "j.json", scheduled))
    framework.put("/v2/apps/a", {"instances": 3}, force=True)
    framework.delete("/v1/jobs/j")
    assert instances_after_a_restart() == 3 and framework.get("/v1/jobs") == []
    framework.stop()
    with closing(sqlite3.connect(framework.folder / "state.db")) as state, state:
        state.execute("DELETE FROM rows WHERE key = 'file of /a'")  # as earlier releases left it
    assert instances_after_a_restart() == 3
    write(file, app("a", cpus=999, instances=2))
    assert instances_after_a_restart() == 2


def test_a_changed_group_does_not_remove_an_app_that_another_file_puts_in_it(serve, tmp_path):
    def group(instances):
        members = [app("a", cpus=999, instances=instances)]
        return write(tmp_path / "g.json", {"id": "/g", "apps": members})

    framework = serve(group(1), write(tmp_path / "b.json", app("/g/b", cpus=999)))
    framework.stop()
    group(2)
    apps = framework.start().get("/v2/apps")["apps"]
    assert {each["id"]: each["instances"] for each in apps} == {"/g/a": 2, "/g/b": 1}


@pytest.mark.parametrize("back_end", ["embedded", pytest.param("mesos", marks=pytest.mark.mesos)])
def test_an_ended_runs_log_is_still_there(serve, request, back_end):
    arguments = []
    if back_end == "mesos":
        mesos = request.getfixturevalue("mesos")
        mesos.add_agent("a", "cpus:1;mem:512")
        arguments = ["--master", mesos.address]
    framework = serve(*arguments)
    framework.post("/v1/jobs", job("j", "echo its words"))
    framework.post("/v1/jobs/j/runs")
    until(lambda: not framework.get("/v1/jobs/j/runs"))
    framework.stop()
    assert "its words\n" in run("task", "log", "j", "--url", framework.start().url).stdout


def test_a_state_that_was_cut_to_nothing_is_refused_by_name(tmp_path):
    (state := tmp_path / "state.db").touch()
    for command in (["run", "--listen", "127.0.0.1:0"], ["state", "export"]):
        done = run(*command, "--state", state)
        assert done.returncode == 1 and f"{state} is an empty file" in done.stderr


def test_any_way_to_the_same_master_is_the_same_framework(mesos, serve):
    def id_at(master):
        framework = serve("--master", master, state=False)
        id = framework.get("/v2/info")["frameworkId"]
        framework.stop()
        return id

    with Relay(mesos.master.port) as elsewhere:
        spellings = mesos.address, f"localhost:{mesos.master.port}", elsewhere.address
        assert len(set(map(id_at, spellings))) == len(mesos.frameworks()) == 1


@pytest.mark.parametrize(
    ("stored", "master", "name", "is_found"),
    [
        ("127.0.0.1_5050.db", "localhost", "framework", True),
        ("localhost_7-gpu.db", "http://127.0.0.1:7/", "gpu", True),
        ("___1__7.db", "[0:0::1]:7", "framework", True),
        ("127.0.0.1_7.db", "localhost:8", "framework", False),
        ("127.0.0.1_7.db", "127.0.0.2:7", "framework", False),
        ("127.0.0.1_7.db", "localhost:7", "gpu", False),
        ("127.0.0.1_7-gpu.db", "localhost:7", "framework", False),
    ],
)
def test_with_the_master_away_its_address_finds_the_state(stored, master, name, is_found):
    file = Path(os.environ["XDG_STATE_HOME"], "framework", stored)
    file.parent.mkdir(parents=True)
    file.touch()
    assert [state_files.find(master, name, list) == file for _ in range(2)] == [is_found] * 2
