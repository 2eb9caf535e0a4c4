"""Whatever is wrong gets one line that names the cause."""

import socket
import sqlite3
from contextlib import closing

import pytest

from tests.support import clips
from tests.support.running import run, write
from tests.support.waiting import free_port

JOB = {"id": "j", "run": {"cmd": "true", "cpus": 0.1, "mem": 32, "disk": 0}}


@pytest.fixture
def fails(tmp_path):
    def check(cause, definition, *options, status=1):
        done = run("run", write(tmp_path / "file.json", definition), *options, cwd=tmp_path)
        assert done.returncode == status and cause in done.stderr, done.stderr
        assert status == 2 or len(done.stderr.splitlines()) == 1, done.stderr

    return check


def video(inputs="a.mp4", output="out", **fields):
    return {"id": "/v", "mem": 1024, "video": {"inputs": [inputs], "output": output}, **fields}


def test_a_broken_file(tmp_path):
    (tmp_path / "file.json").write_text('{"id": "/a",\n "cmd": }')
    done = run(
        "run", "file.json", cwd=tmp_path, environment={"XDG_STATE_HOME": str(tmp_path / "s")}
    )
    assert done.returncode == 1 and "line 2" in done.stderr and len(done.stderr.splitlines()) == 1
    assert not (tmp_path / "s").exists()


def test_half_a_gpu(fails):
    fails("TASK_ERROR", {"id": "/a", "cmd": "nvidia-smi", "gpus": 0.5})


def test_a_missing_input(fails, tmp_path):
    fails(str(tmp_path / "a.mp4"), video())


def test_an_unwritable_output(fails, tmp_path):
    clips.clip(tmp_path / "a.mp4")
    fails("Not a directory", video(output="a.mp4/out"))


def test_a_file_that_is_no_video_is_named_and_the_others_finish(tmp_path):
    clips.clip(tmp_path / "a.mp4")
    (tmp_path / "b.mp4").write_text("not a video")
    done = run("run", write(tmp_path / "file.json", video("*.mp4")), cwd=tmp_path)
    assert done.returncode == 1
    assert f"failed: {tmp_path}/b.mp4: " in done.stdout and "frames      30\n" in done.stdout


def test_an_unreachable_master(fails):
    address = f"127.0.0.1:{free_port()}"
    fails(f"the Mesos master at {address}: Connection refused", JOB, "--master", address)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"gpus": 1}, 'needs 1 GPU on one node; the most that any has is 0: set "cpuFallback"'),
        ({"cpus": 9999}, "no node could ever hold it: needs 9999 cpus"),
        ({"constraints": [["rack", "IS", "a"]]}, "no node meets its constraints (rack IS a)"),
        ({"instances": 0}, "instances is 0"),
    ],
)
def test_work_that_could_never_start(fails, fields, cause):
    fails(cause, video(**fields))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--no-gpu-scarce", "--gpu-scheduling-behavior", "restricted"], "means unrestricted"),
        (["--listen", "8080"], "not HOST:PORT"),
        (["--master", "ftp://x"], "give HOST:PORT"),
        (["--master", "127.0.0.1:port"], "--master"),
    ],
)
def test_usage_errors(fails, options, cause):
    fails(cause, JOB, *options, status=2)


def test_a_port_that_was_asked_for_and_is_taken(fails):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        fails(f"cannot listen on {address}: Address already in use", JOB, "--listen", address)


def test_a_state_that_cannot_be_used_is_left_as_it_is(fails, tmp_path):
    state = tmp_path / "state.db"

    def refused(cause, *options):
        before = state.read_bytes()
        fails(cause, JOB, "--state", state, *options)
        assert state.read_bytes() == before

    assert run("run", write(tmp_path / "job", JOB), "--state", state).returncode == 0
    refused("of the embedded back end", "--master", f"127.0.0.1:{free_port()}")
    for pragma, cause in (("user_version = 99", "format 99"), ("application_id = 1", "another")):
        with closing(sqlite3.connect(state)) as database:
            database.execute(f"PRAGMA {pragma}")
        refused(cause)
    state.write_text("these are my notes, not a database")
    refused("not a database")
