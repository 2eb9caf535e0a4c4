"""DC/OS's own command line, which needs an old Python and so an environment of its own."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.needs import unavailable

# Their own requirements name releases that no longer build, so every package is listed.
PACKAGES = """
    dcoscli==0.6.1 dcos==0.6.1 docopt==0.6.2 jsonschema==2.6.0 pager==3.3 prettytable==0.7.2
    PyJWT==1.7.1 Pygments==2.14.0 requests==2.27.1 urllib3==1.26.20 idna==3.10
    charset-normalizer==2.0.12 certifi==2024.8.30 six==1.17.0 toml==0.10.2 sseclient==0.0.19
    retrying==1.3.3 pkginfo==1.2.1 setuptools==58.1.0 cryptography==41.0.7 cffi==1.17.1
    pycparser==2.22
"""


def installed():
    """The path of `dcos`. Its environment is built once, in the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "framework-tests"
    cache.mkdir(parents=True, exist_ok=True)
    home = cache / f"dcoscli-{hashlib.sha256(PACKAGES.encode()).hexdigest()[:8]}"
    program = home / "bin" / "dcos"
    with (cache / "dcoscli.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not ((home / "complete").exists() and (home / "bin" / "python").exists()):
            _build(_old_python(cache), "-m", "venv", "--clear", home)
            _build(home / "bin" / "python", "-m", "pip", "install", "--no-deps", *PACKAGES.split())
            (home / "complete").touch()
    return program


def _build(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        unavailable(f"cannot build dcoscli's environment: {done.stderr[-1000:]}")


def _old_python(cache):
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    conda = cache / "python-3.9"
    known = [*pyenv.glob("versions/3.9.*/bin/python"), *conda.glob("bin/python")]
    for python in filter(None, [shutil.which("python3.9"), *known]):
        # pyenv puts a python3.9 on PATH that fails unless that version is selected.
        if not subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode:
            return python
    if not shutil.which("micromamba"):
        unavailable("dcoscli needs Python 3.9: put python3.9 or micromamba on PATH")
    _build("micromamba", "create", "-y", "-p", conda, "-c", "conda-forge", "python=3.9")
    return conda / "bin" / "python"


class Dcos:
    """Attached to one framework, which serves as both Marathon and Metronome."""

    def __init__(self, folder, url, token=None):
        self._program = installed()
        self._environment = {**os.environ, "DCOS_DIR": str(folder)}
        cluster = folder / "clusters" / "test"
        cluster.mkdir(parents=True)
        (cluster / "attached").touch()
        sections = "".join(
            f'[{name}]\nurl = "{url}/"\n' for name in ("marathon", "metronome", "job")
        )
        (cluster / "dcos.toml").touch(0o600)
        login = f'dcos_acs_token = "{token}"\n' if token else ""
        (cluster / "dcos.toml").write_text(f'[core]\ndcos_url = "{url}"\n{login}{sections}')

    def __call__(self, *arguments, status=0):
        """What it printed, on both streams."""
        done = subprocess.run(
            [self._program, *arguments],
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        assert done.returncode == status and "Traceback" not in done.stdout, done.stdout
        return done.stdout
