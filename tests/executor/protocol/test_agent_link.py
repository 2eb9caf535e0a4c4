"""The executor's driver, where pymesos alone would go wrong. Real agents are in tests/e2e."""

import os
import subprocess
import sys
import time
from unittest.mock import Mock

import pytest

from executor.protocol.mesos.agent import AgentLink
from tests.support.waiting import free_port


@pytest.fixture
def agent_is_down(monkeypatch):
    monkeypatch.setenv("MESOS_AGENT_ENDPOINT", f"127.0.0.1:{free_port()}")
    monkeypatch.setenv("MESOS_FRAMEWORK_ID", "f")
    monkeypatch.setenv("MESOS_EXECUTOR_ID", "e")
    monkeypatch.setenv("MESOS_CHECKPOINT", "1")
    monkeypatch.setenv("MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD", "5secs")


@pytest.fixture
def link(agent_is_down):
    link = AgentLink()
    link.open(Mock())
    yield link
    link.stop()


@pytest.mark.parametrize(("checkpoint", "recovery"), [("0", "15mins"), ("1", "300ms")])
def test_an_executor_that_its_agent_will_not_take_back_exits(agent_is_down, checkpoint, recovery):
    environment = {**os.environ, "MESOS_CHECKPOINT": checkpoint, "MESOS_RECOVERY_TIMEOUT": recovery}
    subprocess.run([sys.executable, "-m", "executor"], env=environment, check=True, timeout=60)


def test_tries_come_well_within_the_agents_window(agent_is_down, monkeypatch):
    monkeypatch.setenv("MESOS_SUBSCRIPTION_BACKOFF_MAX", "400ms")
    link, pauses = AgentLink(), []
    link._stopped = Mock(is_set=lambda: len(pauses) == 6, wait=pauses.append)
    link.open(Mock())
    link._thread.join()
    assert max(pauses) <= 0.1


def test_updates_are_kept_in_order_with_exact_times_until_acknowledged(link):
    before = time.time()
    for state in ("TASK_RUNNING", "TASK_FINISHED"):
        link.update({"task_id": {"value": "t"}, "state": state})
    first, second = (update["status"] for update in link.updates.values())
    assert before <= first["timestamp"] < second["timestamp"] <= time.time()
    acknowledged = {"task_id": {"value": "t"}, "uuid": first["uuid"]}
    link.process_event({"type": "ACKNOWLEDGED", "acknowledged": acknowledged})
    assert [update["status"] for update in link.updates.values()] == [second]


def test_a_kills_policy_and_the_agents_shutdown_limit_reach_the_task(link):
    policy = {"grace_period": {"nanoseconds": 1_500_000_000}}
    link.process_event({"type": "KILL", "kill": {"task_id": {"value": "t"}, "kill_policy": policy}})
    link.process_event({"type": "SHUTDOWN"})
    link._listener.kill.assert_called_once_with(1.5)
    link._listener.shut_down.assert_called_once_with(4)
