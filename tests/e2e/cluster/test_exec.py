"""`framework exec`, `job run --wait` and arrays, with real processes on both back ends."""

import json
import signal
import subprocess
import time
from contextlib import contextmanager
from itertools import groupby

import pytest

from executor.protocol.task_logs import LARGEST_FILE, READER_PATIENCE
from tests.support.api.served import command, job
from tests.support.running import FRAMEWORK, TIED_TO_US, is_alive, run, write
from tests.support.waiting import until

SMALL = ("--cpus", "0.1", "--mem", "64")


@pytest.fixture(params=["embedded", pytest.param("mesos", marks=pytest.mark.slow)])
def framework(request, serve):
    if request.param == "embedded":
        return serve()
    mesos = request.getfixturevalue("mesos")
    mesos.add_agent("a", "cpus:2;mem:2048")
    return serve("--master", mesos.address)


@contextmanager
def client_of(framework, words, *arguments):
    line = [*TIED_TO_US, FRAMEWORK, *words.split(), "--url", framework.url, *arguments]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as client:
        try:
            yield client
        finally:
            client.kill()


def executing(framework, script):
    return client_of(framework, "exec", *SMALL, "sh", "-c", script)


def test_commands_runs_and_arrays(framework, tmp_path, monkeypatch):
    def cli(*arguments, status=0):
        return command(*arguments, url=framework.url, status=status)

    (here := tmp_path / "it's $HERE").mkdir()
    monkeypatch.chdir(here)
    words = ["a b", "$HOME", "`id`; *", "", "it's\n", "--gpus", "é"]
    script = 'printf "<%s>" "$PWD" "$K" "$@"; echo oh >&2; exit 7'
    done = cli("exec", *SMALL, "--env", "K=a=b", "--", "sh", "-c", script, "sh", *words, status=7)
    assert done.stdout == "".join(f"<{each}>" for each in (here, "a=b", *words))
    assert [line for line in done.stderr.splitlines() if not line.startswith("waiting")] == ["oh"]
    cli("exec", *SMALL, "sh", "-c", "kill -9 $$", status=137)
    assert "it can never start: needs 9 GPUs" in cli("exec", "--gpus", 9, "true", status=1).stderr

    with executing(framework, 'trap "echo bye; exit" TERM; echo $$; sleep 600 & wait') as client:
        pid = int(client.stdout.readline())
        client.send_signal(signal.SIGINT)
        assert (client.stdout.read(), client.wait(30)) == (b"bye\n", 130)
    assert not is_alive(pid) and framework.get("/v1/jobs") == []
    assert framework.get("/v2/tasks", embed="runs")["tasks"] == []

    script = 'printf "index %s, $K" "$ARRAY_INDEX"; [ "$ARRAY_INDEX" != "$BAD" ]'
    framework.post("/v1/jobs", job("j", script))
    assert (
        "\nindex , one\n" in cli("job", "run", "j", "--env=K=one", "--env=BAD=x", "--wait").stdout
    )
    first = cli("job", "run", "j", "--array=0-2", "--env=K=two", "--env=BAD=1", "--wait", status=1)
    assert "2 succeeded, 1 failed (1)" in first.stderr
    framework.stop(signal.SIGKILL)
    framework.start()
    assert "3 succeeded" in cli("job", "run", "j", "--retry-failed", "--env=BAD=", "--wait").stdout
    (array,) = framework.get("/v1/jobs/j/arrays")
    for each in json.loads(cli("job", "runs", f"j/{array['id']}", "--json").stdout):
        assert cli("task", "log", f"j/{each['id']}").stdout == f"index {each['index']}, two"


def test_output_beyond_what_a_sandbox_keeps_arrives_whole(serve):
    framework, size = serve(), 3 * LARGEST_FILE
    framework.post("/v1/jobs", job("j", script := f"head -c {size} /dev/zero"))
    for following in (executing(framework, script), client_of(framework, "job run", "j", "--wait")):
        with following as client:
            while (first := client.stdout.read(1)) not in b"\0":
                pass
            time.sleep(0.5)  # the reader falls behind, as a pager does
            assert ((first + client.stdout.read()).count(0), client.wait(30)) == (size, 0)


def test_a_job_given_to_run_has_all_its_output_printed(tmp_path):
    file = write(tmp_path / "j", job("j", f"head -c {3 * LARGEST_FILE} /dev/zero"))
    line = [*TIED_TO_US, FRAMEWORK, "run", "--listen", "127.0.0.1:0", file]
    done = subprocess.run(line, capture_output=True, check=True)
    assert done.stdout.count(0) == 3 * LARGEST_FILE and done.stdout.endswith(b"j: succeeded\n")


def test_the_tries_of_a_job_given_to_run_are_printed_one_after_the_other(tmp_path):
    lines = 250_000  # too many to wait for the end
    script = (
        f"cd {tmp_path}; [ -e tried ] && n=second || n=first; touch tried;"
        f" yes $n | head -n {lines}; sleep 0.3; [ $n = second ]"
    )
    retried = job("j", script)
    retried["run"]["restart"] = {"policy": "ON_FAILURE"}
    printed = run("run", "--listen", "127.0.0.1:0", write(tmp_path / "j", retried)).stdout
    alike = [(line, len(list(same))) for line, same in groupby(printed.splitlines())]
    assert alike == [("first", lines), ("second", lines), ("j: succeeded", 1)]


def test_a_run_does_not_wait_for_a_client_that_has_left(serve):
    framework = serve()
    framework.post("/v1/jobs", job("j", f"head -c {3 * LARGEST_FILE} /dev/zero"))
    with client_of(framework, "job run", "j", "--wait") as client:
        while client.stdout.read(1) not in b"\0":
            pass
        client.stdout.close()
        assert client.wait(30) == 1
    until(lambda: not framework.get("/v1/jobs/j/runs"), READER_PATIENCE / 2)
