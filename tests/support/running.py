"""`framework run` as a process, used as a user would: through files, signals and its API."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import requests

from tests.support.waiting import free_port, until

FRAMEWORK = str(Path(sys.executable).parent / "framework")
# A command that starts with this does not outlive a test run that is killed.
TIED_TO_US = (shutil.which("setpriv"), "--pdeathsig", "KILL")
# For the tests that replace tasks, and are not about these waits.
NO_WAITS = {"MIN_HEALTHY_SECONDS": "0", "SHUTDOWN_DELAY_SECONDS": "0"}


def write(path, definition):
    path.write_text(json.dumps(definition))
    return str(path)


def run(*arguments, cwd=None, environment=None):
    """A command to its end. Whatever goes wrong, it must not be a traceback."""
    done = subprocess.run(
        [*TIED_TO_US, FRAMEWORK, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "CUDA_VISIBLE_DEVICES": "", **(environment or {})},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def lines_of(path, count=1):
    """The lines of a file that a task writes, once there are so many."""
    return until(
        lambda: path.exists() and len(lines := path.read_text().splitlines()) >= count and lines
    )


class Framework:
    def __init__(self, folder, *arguments, environment=None, state=None, under=()):
        """`under` is a command that starts it. A `state` of False is the default one."""
        self.under = under
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = folder / "framework.log"
        named = [] if state is False else ["--state", str(state or folder / "state.db")]
        self.arguments = [*named, *map(str, arguments)]
        self.environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", **(environment or {})}
        self.session = requests.Session()
        self.process = None

    def start(self, wait=True):
        """Waits until it is connected to its cluster."""
        command = [FRAMEWORK, "run", "--listen", f"127.0.0.1:{self.port}", *self.arguments]
        with self.log.open("a") as log:
            begins = log.tell()
            self.process = subprocess.Popen(
                [*TIED_TO_US, *self.under, *command],
                cwd=self.folder,
                env=self.environment,
                stdout=log,
                stderr=log,
            )
        if wait:
            until(lambda: self._is_alive() and "connected to" in self.log.read_text()[begins:])
        return self

    def _is_alive(self):
        assert self.process.poll() is None, self.log.read_text()
        return True

    def stop(self, number=signal.SIGTERM):
        """Its exit status."""
        if self.process is None:
            return None
        self.process.send_signal(number)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def call(self, method, path, body=None, **parameters):
        return self.session.request(
            method, self.url + path, json=body, params=parameters, timeout=60
        )

    def get(self, path, **parameters):
        return self._ok(self.call("GET", path, **parameters))

    def post(self, path, body=None, **parameters):
        return self._ok(self.call("POST", path, body, **parameters))

    def put(self, path, body, **parameters):
        return self._ok(self.call("PUT", path, body, **parameters))

    def delete(self, path, **parameters):
        return self._ok(self.call("DELETE", path, **parameters))

    def _ok(self, reply):
        assert reply.ok, f"{reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def add(self, id, cmd="sleep 600", **fields):
        return self.post("/v2/apps", {"id": id, "cmd": cmd, "cpus": 0.1, "mem": 32, **fields})

    def app(self, id):
        return self.get(f"/v2/apps{id}")["app"]

    def running(self, id):
        return [task for task in self.app(id)["tasks"] if task["state"] == "TASK_RUNNING"]

    def output(self, task_id):
        return self.call("GET", f"/v2/tasks/{task_id}/logs/stdout").text

    def await_running(self, id, count=1):
        return until(lambda: len(tasks := self.running(id)) == count and tasks)

    def await_deployments(self):
        until(lambda: not self.get("/v2/deployments"))
