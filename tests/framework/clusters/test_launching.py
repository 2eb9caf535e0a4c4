"""What our executor is given beside its task, and what is made of Mesos's messages."""

import subprocess
from base64 import b64decode

import pytest

from executor.protocol import messages
from executor.runner import _take_variables
from framework.clusters.launching import FIND_INSTALLED, OurExecutor, describe
from framework.clusters.status import read_status
from framework.model.resources import Resources
from tests.support.world import World, app


def described(executor=None, **fields):
    world = World()
    world.add_node("n", gpus=1)
    world.deploy(app(gpus=1, **fields))
    world.settle(start=False)
    return describe(world.launched[0], executor or OurExecutor())


def test_a_secret_reaches_the_task_under_its_name_and_the_executor_under_another(monkeypatch):
    info = described(secret_env={"PATH": "s"}, secrets={"s": "/source"}, env={"A": "b"})
    variables = info["executor"]["command"]["environment"]["variables"]
    assert not {"A", "PATH"} & {each["name"] for each in variables}
    (secret,) = (each for each in variables if "secret" in each)
    assert secret["secret"]["reference"]["name"] == "/source"
    monkeypatch.setenv(secret["name"], "resolved")
    orders = messages.decode(b64decode(info["data"]), messages.Orders)
    assert _take_variables(orders) == {"A": "b", "PATH": "resolved"}


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ({}, {"mem": 160}),
        ({"mem": 512, "cpus": 2}, {"mem": 544, "cpus": 2}),
        ({"mem": None}, {"mem": "Infinity"}),
    ],
)
def test_the_executors_allowance_comes_on_top_of_an_apps_own_limits(own, expected):
    info = described(OurExecutor(allowance=Resources(mem=64)), limits=own)
    assert {name: limit["value"] for name, limit in info["limits"].items()} == expected


def test_the_executor_on_the_path_is_preferred_and_the_path_is_left_as_it_was(tmp_path):
    (program := tmp_path / "framework-executor").write_text("#!/bin/sh\necho $PATH\n")
    program.chmod(0o755)
    said = subprocess.check_output(["/bin/sh", "-c", FIND_INSTALLED], env={"PATH": tmp_path})
    assert said.decode() == f"{tmp_path}\n"


def test_a_registration_timeout_says_that_a_pull_counts():
    status = {"task_id": {"value": "t"}, "state": "TASK_FAILED", "message": "Executor did\nnot"}
    message = read_status(status | {"reason": "REASON_EXECUTOR_REGISTRATION_TIMEOUT"}).message
    assert message.startswith("Executor did not") and "--executor_registration_timeout" in message
