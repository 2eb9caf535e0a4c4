"""scripts/check-card, with the stand-in driver in the place of a card."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from executor.gpus.discovery import take_inventory
from tests.support import driver
from tests.support.gpu.equipment import require_gpu_extra
from tests.support.needs import ROOT

A_FEW = "-k 'do_not_overflow or refused_stream_fails_alone'"


def check(tmp_path, environment):
    command = [sys.executable, ROOT / "scripts/check-card", "--report", tmp_path / "report"]
    inherited = {name: value for name, value in environment.items() if "PYTEST" not in name}
    inherited["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    done = subprocess.run(
        [*command, "--size", "96x64", "--seconds", "2", "--rounds", "1", "--kernel-seconds", "0"],
        env=inherited | {"PYTEST_ADDOPTS": f"{A_FEW} --basetemp {tmp_path / 'tests'}"},
    )
    report = (tmp_path / "report").read_text()
    return done.returncode, dict(re.findall(r"^(\S.*): (\w+)$", report, re.M)), report


def test_it_reports_the_card_the_driver_the_tests_and_the_figures(whole_driver, tmp_path):
    status, verdicts, report = check(tmp_path, whole_driver(engines=1))
    assert verdicts == dict.fromkeys(["Doctor", "Tests on the card", "Kernels", "Decoding"], "ok")
    assert status == 0
    for part in ("NVML: driver ", "card 0: Stand-in", "2 passed, 0 failed", "bare, 2 to an engine"):
        assert part in report


def test_with_no_nvdec_the_kernels_are_still_tested_and_timed(whole_driver, tmp_path):
    environment = whole_driver()
    libraries = Path(environment["LD_LIBRARY_PATH"].split(os.pathsep)[0])
    shutil.copytree(libraries, tmp_path / "driver", symlinks=True)
    (tmp_path / "driver" / driver.CUVID).write_bytes(b"")
    environment["LD_LIBRARY_PATH"] = str(tmp_path / "driver")

    status, verdicts, report = check(tmp_path, environment)

    assert status == 1
    assert [name for name in verdicts if verdicts[name] == "ok"] == ["Tests on the card", "Kernels"]
    assert "1 passed, 0 failed, 1 skipped" in report
    assert "1 skipped: this card cannot decode: cannot load libnvcuvid.so.1" in report


def test_with_no_card_it_fails(tmp_path):
    require_gpu_extra()
    if take_inventory(os.environ).cards:
        pytest.skip("this machine has an NVIDIA card")
    status, verdicts, _ = check(tmp_path, os.environ)
    assert (status, verdicts["Nothing was checked"]) == (1, "FAILED")
