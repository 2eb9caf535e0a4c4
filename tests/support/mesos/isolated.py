"""Mesos as production runs it: cgroups, CFS quotas, images, the GPU isolator, TLS and tokens.

Each agent has a node of its own, made of namespaces, with two stand-in cards.
"""

import json
import os
import secrets
import shlex
import shutil
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from executor.gpus.doctor.agent_flags import ISOLATION
from executor.gpus.records import FOLDER_VARIABLE
from tests.support.mesos import images, library, namespaces
from tests.support.mesos.cluster import (
    AGENT_FLAGS,
    HERE,
    SCRIPTS,
    Cluster,
    Daemon,
    installed_library,
    script,
    tethered,
)

PACKAGES = [HERE.parents[2] / name for name in ("executor", "framework")]
PYTHON = [Path(sys.base_prefix), Path(sys.prefix)]
CARDS = {"STAND_IN_CARDS": "gg", "STAND_IN_DEVICE_FILES": "1"}
WITHOUT_GPU_ISOLATOR = ISOLATION.removesuffix(",gpu/nvidia")
# Mesos gives out an agent's address, and its certificate has only its name, as is common.
NAMES = {"master": "IP:127.0.0.1", "agent": "DNS:localhost"}


class NoIsolationError(Exception):
    """This host does not allow it."""


class Node:
    def __init__(self, keeper):
        told = json.loads(keeper.stdout.readline())
        if "obstacle" in told:
            raise NoIsolationError(told["obstacle"])
        assert "error" not in told, told["error"]
        self.pid, self.cgroups = told["pid"], list(map(Path, told["cgroups"]))
        self.root = Path(f"/proc/{self.pid}/root")
        joins = (f"echo 0 > {shlex.quote(f'{each}/cgroup.procs')}" for each in self.cgroups)
        enter = f'exec nsenter --target {self.pid} --mount --pid --ipc --uts --cgroup "$@"'
        self.prefix = ["sh", "-c", " && ".join([*joins, enter]), "sh"]


class DaemonOnNode(Daemon):
    def __init__(self, node, *arguments):
        super().__init__(*arguments, prefix=node.prefix)
        self.node = node

    def kill(self):
        """Our own child is nsenter, which waits for the daemon."""
        if self.process and self.process.poll() is None:
            with suppress(psutil.Error):
                for daemon in psutil.Process(self.process.pid).children():
                    daemon.kill()
                    self.process.wait()
        super().kill()


class IsolatedCluster(Cluster):
    scheme = "https"

    def __init__(self, folder, driver, *, visible=(), **options):
        """`driver` holds the stand-in's libraries. Nodes are sure to see the folders `visible`."""
        if cause := namespaces.obstacle():
            raise NoIsolationError(cause)
        folder, self.driver = Path(folder).resolve(), driver
        (files := folder / "files").mkdir(parents=True)
        self._files, self._openssl = files, library.install_openssl()
        self._visible = [folder, driver, HERE, installed_library().parent, *PACKAGES, *PYTHON]
        self._visible += visible
        self.ca_bundle = str(_write_certificates(files))
        self.write_ld_cache()
        images.write_image(files / "registry")
        self.agent_flags = AGENT_FLAGS | _write_secrets(files)
        self.agent_flags |= {
            "hostname": "localhost",
            "launcher": "linux",
            "isolation": ISOLATION,
            "cgroups_enable_cfs": "true",
            "image_providers": "docker",
            "docker_registry": files / "registry",
        }
        super().__init__(folder, **options)
        self.url = f"https://{self.address}"
        self.options = ["--master", self.url, "--ca-bundle", self.ca_bundle]

    def add_agent(self, name, resources="cpus:4;mem:8192;gpus:2", *, environment=(), **flags):
        """Its executors have DC/OS's PATH, and find this package where the docs install it."""
        own = {
            **CARDS,
            "PATH": f"/usr/bin:/bin:{HERE / 'bin'}",
            "PYTHONPATH": str(self.driver),
            FOLDER_VARIABLE: "/dev/shm",  # nodes share /tmp, and their cards have the same UUIDs
            "LIBPROCESS_SSL_ENABLED": "true",
            "LIBPROCESS_SSL_CA_FILE": self.ca_bundle,
        }
        if "gpu/nvidia" in flags.get("isolation", ISOLATION):
            flags["nvidia_gpu_devices"] = "0,1"
        flags["docker_store_dir"] = self.folder / name / "images"
        return super().add_agent(name, resources, environment=own | dict(environment), **flags)

    def new_node(self):
        paths = [*self._visible, *Path("/etc").glob("resolv.conf")]
        paths = {str(each) for path in paths for each in (path, path.resolve())}
        keeper = [*script("namespaces.py"), self._files / "ld.so.cache", *paths]
        node = Node(self._cleanup.enter_context(tethered(keeper, stdout=subprocess.PIPE)))
        (installed := node.root / "opt/framework/bin").mkdir(parents=True)
        for name in ("framework", "framework-executor"):
            (installed / name).symlink_to(SCRIPTS / name)
        return node

    def write_ld_cache(self, *, modern=False):
        """With the stand-in driver. Mesos 1.11.0 parses only the form of glibc before 2.32."""
        ldconfig, path = shutil.which("ldconfig") or "/sbin/ldconfig", self._files / "ld.so.cache"
        options = ["-X", "--ignore-aux-cache", "--format", "new" if modern else "compat"]
        subprocess.run(
            [ldconfig, *options, "-C", path, self.driver], capture_output=True, check=True
        )
        if not modern:
            path.write_bytes(_without_extension(bytearray(path.read_bytes())))

    def container(self, *writable):
        """For video work. The image borrows this machine's Python, and this package."""
        borrowed = [Path("/usr/lib"), Path("/usr/bin"), *PYTHON, *PACKAGES, Path(self.ca_bundle)]
        modes = {path: "RO" for path in (*borrowed, self.driver) if path != Path("/usr")}
        volumes = [
            {"hostPath": str(path), "containerPath": str(path), "mode": mode}
            for path, mode in (modes | dict.fromkeys(writable, "RW")).items()
        ]
        return {"type": "MESOS", "docker": {"image": images.NAME}, "volumes": volumes}

    def _daemon(self, role, *arguments, **options):
        if role == "master":
            daemon = Daemon(role, *arguments, **options)
        else:
            daemon = DaemonOnNode(self.new_node(), role, *arguments)
        daemon.environment = {
            **CARDS,
            "PATH": f"{HERE / 'bin'}:{os.environ['PATH']}",
            "TMPDIR": str(daemon.folder),  # where an image's layers are linked
            "OPENSSL_LIBRARIES": json.dumps(list(map(str, self._openssl))),
            "LIBPROCESS_SSL_ENABLED": "true",
            "LIBPROCESS_SSL_KEY_FILE": str(self._files / "key.pem"),
            "LIBPROCESS_SSL_CERT_FILE": str(self._files / f"{role}.pem"),
        }
        return daemon

    def _command_executor(self):
        return shlex.join(script("command_executor.py")) + ' "$@"'


def _write_certificates(folder):
    """Returns the bundle of them all."""
    key = ["-newkey", "rsa:2048", "-nodes", "-keyout", "key.pem"]
    for role, name in NAMES.items():
        request = ["openssl", "req", "-x509", *key, "-subj", f"/CN={role}", "-out", f"{role}.pem"]
        request += ["-addext", f"subjectAltName={name}"]
        subprocess.run(request, cwd=folder, capture_output=True, check=True)
        key = ["-key", "key.pem"]
    (folder / "ca.pem").write_text("".join((folder / f"{role}.pem").read_text() for role in NAMES))
    return folder / "ca.pem"


def _write_secrets(folder):
    """Returns the flags for executor authentication."""
    login = {"principal": "nobody", "secret": secrets.token_hex()}
    texts = {
        "jwt_secret_key": secrets.token_hex(),
        "http_credentials": json.dumps({"credentials": [login]}),
    }
    for name, text in texts.items():
        (folder / name).touch(0o600)
        (folder / name).write_text(text)
    return {name: folder / name for name in texts} | {"authenticate_http_executors": "true"}


def _without_extension(cache):
    header = cache.index(b"glibc-ld.so.cache1.1")
    entries, strings = struct.unpack_from("<II", cache, header + 20)
    struct.pack_into("<I", cache, header + 32, 0)  # the extension's offset
    return cache[: header + 48 + 24 * entries + strings]
