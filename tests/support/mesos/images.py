"""A tiny image made of this machine's shell, in the form that `docker save` once wrote."""

import hashlib
import io
import json
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

NAME = "nvidia/cuda:12.4.1-base-ubuntu22.04"  # as in examples/gpu-container.json, but not NVIDIA's
PROGRAMS = ("sh", "sleep")
ENVIRONMENT = (
    "PATH=/usr/local/bin:/usr/bin",
    "LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/nvidia/lib64",
    "NVIDIA_VISIBLE_DEVICES=all",
)
USERS = "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n"


def write_image(registry):
    """`registry` is the folder that agents have as their --docker_registry."""
    layer = _layer()
    id, (repository, tag) = hashlib.sha256(layer).hexdigest(), NAME.split(":")
    path = registry / f"{NAME}.tar"
    path.parent.mkdir(parents=True)
    with tarfile.open(path, "w") as tar:
        _add(tar, "repositories", json.dumps({repository: {tag: id}}).encode())
        _add(tar, f"{id}/json", json.dumps({"id": id, "config": {"Env": ENVIRONMENT}}).encode())
        _add(tar, f"{id}/layer.tar", layer)


def _layer():
    programs = [shutil.which(name) for name in PROGRAMS]
    linked = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=True).stdout
    files = {f"usr/bin/{Path(each).name}": each for each in programs}
    files |= {f"usr{each.removeprefix('/usr')}": each for each in re.findall(r"(/\S+) \(", linked)}
    with tarfile.open(fileobj=(layer := io.BytesIO()), mode="w") as tar:
        for name in ("bin", "lib", "lib64"):
            _add(tar, name, type=tarfile.SYMTYPE, linkname=f"usr/{name}")
        for name in ("dev", "proc", "sys", "tmp"):
            _add(tar, name, type=tarfile.DIRTYPE, mode=0o1777)
        for name, source in files.items():
            _add(tar, name, Path(source).read_bytes())
        _add(tar, "etc/passwd", USERS.encode())
        executor = Path(sys.executable).with_name("framework-executor")
        _add(tar, f"usr/local/bin/{executor.name}", type=tarfile.SYMTYPE, linkname=str(executor))
    return layer.getvalue()


def _add(tar, name, data=b"", mode=0o755, **details):
    member = tarfile.TarInfo(name)
    for key, value in {"size": len(data), "mode": mode, **details}.items():
        setattr(member, key, value)
    tar.addfile(member, io.BytesIO(data))
