"""Bundles pymesos, which pip cannot install the usual way on Python 3.11 and later.

pymesos requires `http-parser`, which no longer builds. pymesos itself is pure Python, so the build
puts it in a private folder, and `executor.protocol.mesos` replaces what used that parser.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

PYMESOS = "pymesos==0.3.15"
PYMESOS_SHA256 = "ee8d5ac0664467fcc70bb5a639d1520547523c80f0e83e73f689778f46a846de"
BUNDLED = Path("executor", "protocol", "mesos", "_bundled")


class BuildWithPymesos(build_py):
    def run(self) -> None:
        super().run()
        root = Path(__file__).parent if self.editable_mode else Path(self.build_lib)
        bundle_pymesos(root / BUNDLED)


def bundle_pymesos(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        requirements = Path(scratch, "requirements.txt")
        requirements.write_text(f"{PYMESOS} --hash=sha256:{PYMESOS_SHA256}\n")
        target = Path(scratch, "target")
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
        options = ["--no-deps", "--no-build-isolation", "--require-hashes", "--target", str(target)]
        subprocess.run([*install, *options, "--requirement", str(requirements)], check=True)
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(target / "pymesos", folder / "pymesos")
    (folder / "__init__.py").touch()


setup(cmdclass={"build_py": BuildWithPymesos})
