"""A master and its agents, as processes that a test can start, kill and question."""

import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
import requests

from executor.protocol.mesos.tls import MesosAdapter
from tests.support.mesos import library
from tests.support.waiting import free_port, free_ports, until

HERE = Path(__file__).parent
SCRIPTS = Path(sys.executable).parent

# These differ from Mesos's defaults only to run on one machine, and to spare the tests waiting.
MASTER_FLAGS = {
    "hostname": "127.0.0.1",
    "registry": "replicated_log",
    "allocation_interval": "50ms",
}
AGENT_FLAGS = {
    "hostname": "127.0.0.1",
    "launcher": "posix",
    "isolation": "posix/cpu,posix/mem,filesystem/posix",
    "http_command_executor": "true",
    "systemd_enable_support": "false",
    "registration_backoff_factor": "10ms",
    # These keep the agent's private master, which is stopped at once, from doing anything.
    "registry": "replicated_log",
    "log_auto_initialize": "false",
    "registry_fetch_timeout": "520weeks",
}

installed_library = cache(library.install)


class Daemon:
    def __init__(self, role, folder, flags, *arguments, port=None, prefix=()):
        """`prefix` is a command that runs the rest of its arguments."""
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.folder = folder
        self.log = folder / "log"
        self.flags, self.environment = flags, {}
        self._command = [*prefix, *_daemon_command(), role, str(self.port), str(folder), *arguments]
        folder.mkdir(parents=True, exist_ok=True)
        self.process = None

    def start(self):
        flags = {f"MESOS_{name.upper()}": str(value) for name, value in self.flags.items()}
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self._command,
                env=os.environ | self.environment | flags,
                stderr=log,
                stdout=log,
                start_new_session=True,
            )

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def check(self):
        if self.process.poll() is not None:
            raise library.NoMesosError(f"Mesos exited:\n{self.log.read_text()[-2000:]}")


def script(name):
    return [sys.executable, "-I", str(HERE / name)]


def _daemon_command():
    return [*script("daemon.py"), str(installed_library())]


@contextmanager
def tethered(command, **options):
    """A process that cleans up when its stdin says so, or closes. No signal for us reaches it."""
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, start_new_session=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.communicate(b"\n")
    assert process.returncode == 0, f"{command} could not clean up"


class Cluster:
    agent_flags = AGENT_FLAGS
    scheme, ca_bundle = "http", None

    def __init__(self, folder, *, port=None, scripts=SCRIPTS, auth=None, **master_flags):
        """`scripts` is the folder on the agents' PATH that holds `framework-executor`."""
        self.folder = Path(folder).resolve()
        self.master = self._daemon(
            "master", self.folder / "master", MASTER_FLAGS | master_flags, port=port
        )
        self.address = self.master.address
        self.options = ["--master", self.address]  # of `framework run`
        self.agents = {}
        self._scripts = scripts
        self._auth = auth

    def __enter__(self):
        """The janitor waits on a pipe, so it also does its work if this process is killed."""
        janitor = ["sh", "-c", 'read _; exec "$@"', "sh", *script("janitor.py"), self.folder]
        self._cleanup = ExitStack()
        self._cleanup.enter_context(tethered(janitor))
        return self

    def __exit__(self, *_):
        with self._cleanup:
            for daemon in (*self.agents.values(), self.master):
                daemon.kill()

    def _daemon(self, *arguments, **options):
        return Daemon(*arguments, **options)

    def start_master(self):
        self.master.start()
        until(lambda: self.master.check() or self.ask("GET_AGENTS") is not None)
        for agent in self.agents.values():
            agent.process.send_signal(signal.SIGHUP)
        return self

    def add_agent(self, name, resources, *, count=1, environment=(), **flags):
        """Its attribute `name` tells it apart. Of `count` agents, only the first can run tasks."""
        folder, ports = self.folder / name, free_ports(50)
        if "ports" not in resources:
            resources += f";ports:[{ports[0]}-{ports[-1]}]"
        inherited = {k: os.environ[k] for k in ("HOME", "NUMBA_CACHE_DIR") if k in os.environ}
        path = f"{self._scripts}:{os.environ['PATH']}"
        flags = {
            **self.agent_flags,
            **flags,
            "resources": resources if "disk" in resources else f"{resources};disk:1024",
            "attributes": ";".join(filter(None, [f"name:{name}", flags.get("attributes")])),
            "launcher_dir": self._write_helpers(folder / "libexec"),
            "executor_environment_variables": json.dumps(
                {"PATH": path, **inherited, **dict(environment)}
            ),
        }
        agent = self.agents[name] = self._daemon("agent", folder, flags, self.address, str(count))
        agent.start()
        until(lambda: agent.check() or len(self.agent_ids(name)) == count)
        return agent

    def _write_helpers(self, folder):
        """The programs that an agent runs by name. Ours serves as Mesos's command executor."""
        folder.mkdir(parents=True, exist_ok=True)
        helpers = {
            "mesos-containerizer": shlex.join([*_daemon_command(), "containerizer"]) + ' "$@"',
            "mesos-executor": self._command_executor(),
            "mesos-fetcher": shlex.join(script("fetcher.py")),
        }
        for name, command in helpers.items():
            (folder / name).write_text(f"#!/bin/sh\nexec {command}\n")
            (folder / name).chmod(0o755)
        return folder

    def _command_executor(self):
        return shlex.quote(str(self._scripts / "framework-executor"))

    def ask(self, call, **details):
        """The master's answer to an operator call, or None while it has none."""
        url, body = f"{self.scheme}://{self.address}/api/v1", {"type": call, **details}
        with requests.Session() as session, suppress(requests.ConnectionError):
            session.mount("https://", MesosAdapter())
            reply = session.post(url, json=body, auth=self._auth, verify=self.ca_bundle, timeout=30)
            if reply.ok:
                return reply.json().get(call.lower(), {}) if reply.content else {}
        return None

    def agent_ids(self, name):
        infos = [each["agent_info"] for each in (self.ask("GET_AGENTS") or {}).get("agents", [])]
        named = {"name": "name", "type": "TEXT", "text": {"value": name}}
        return [info["id"]["value"] for info in infos if named in info["attributes"]]

    def frameworks(self):
        return (self.ask("GET_FRAMEWORKS") or {}).get("frameworks", [])

    def tasks(self, state="TASK_RUNNING"):
        everything = self.ask("GET_TASKS") or {}
        return [task for tasks in everything.values() for task in tasks if task["state"] == state]

    def processes(self, task_id=""):
        """Executors and tasks on these agents, known by their sandbox."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                sandbox = process.environ().get("MESOS_SANDBOX", "")
                if sandbox.startswith(f"{self.folder}/") and task_id in sandbox:
                    found.append(process)
        return found
