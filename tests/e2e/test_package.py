"""The package as users get it: built, installed outside the checkout, with no compiler."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import clips, oracle
from tests.support.needs import ROOT, program

pytestmark = pytest.mark.timeout(900)


def call(*command, **options):
    environment = {**os.environ, "CC": "false", "CXX": "false", "CUDA_VISIBLE_DEVICES": ""}
    environment.pop("PYTHONPATH", None)
    done = subprocess.run(
        list(map(str, command)), env=environment, capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """The files that git knows or would add, as a repository of their own."""
    git, copy = program("git"), tmp_path / "repository"
    listed = call(git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, listed.split("\0")):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    call(git, "init", "--quiet", cwd=copy)
    call(git, "add", ".", cwd=copy)
    call(
        git, "-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "-qm", ".", cwd=copy
    )
    return copy


def test_a_wheel_runs_the_video_example_on_real_mesos(repository, start_mesos, tmp_path):
    call(sys.executable, "-m", "build", "--outdir", tmp_path, repository)
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if not name.startswith("mesos_gpu")} == {
        "executor",
        "framework",
    }
    for part in ("_bundled/pymesos/scheduler.py", "licenses/pymesos.txt", "ui/index.html"):
        assert any(name.endswith(part) for name in names), part

    # A newer Python is given newer releases of the requirements, which the other tests never meet.
    call(newest_python(), "-m", "venv", "--without-pip", tmp_path / "venv")
    scripts = tmp_path / "venv" / "bin"
    call(
        sys.executable,
        "-m",
        "pip",
        "--python",
        scripts / "python",
        "install",
        "--no-compile",
        wheel,
    )
    examples = tmp_path / "venv" / "share" / "mesos-gpu-framework" / "examples"
    call("diff", "--recursive", "--exclude=Dockerfile", repository / "examples", examples)
    mesos = start_mesos(scripts=scripts)
    mesos.add_agent("cpu", "cpus:2;mem:2048")
    path = clips.clip(tmp_path / "recordings" / "a.mp4")
    run = ["run", "--gpu-scarce", "--master", mesos.address, examples / "video.json"]
    call(scripts / "framework", *run, cwd=tmp_path)
    oracle.assert_matches_ffmpeg(oracle.read_frames(tmp_path / "out"), path)


def newest_python():
    """Or the one that runs the tests, where there is no other."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for version in ("3.13", "3.12"):
        for found in (
            *pyenv.glob(f"versions/{version}.*/bin/python"),
            shutil.which(f"python{version}"),
        ):
            if found and subprocess.run([found, "-c", ""], capture_output=True).returncode == 0:
                return found
    return sys.executable


def test_a_git_url_brings_a_working_pymesos_on_the_newest_python(repository, tmp_path):
    call(newest_python(), "-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv" / "bin" / "python"
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-compile"]
    call(*pip, "--no-deps", f"git+{repository.as_uri()}")
    call(*pip, "addict", "attrs", "requests", "six")
    where = (
        "import executor.protocol.mesos.agent as m;"
        " print(m.AgentLink.__mro__[2].__module__, m.__file__)"
    )
    module, file = call(python, "-c", where, cwd=tmp_path).split()
    assert module.endswith("pymesos.executor") and file.startswith(str(tmp_path / "venv"))
