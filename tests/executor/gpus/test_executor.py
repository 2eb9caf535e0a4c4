"""Real executors locking and watching cards, through the real nvidia-ml-py."""

import os
import signal
import subprocess
import sys
from base64 import b64decode

import psutil
import pytest

from executor.gpus import records
from executor.protocol import messages
from executor.protocol.gpus import Binding, Devices, Reading
from framework.model.task import TaskState
from tests.support.gpu.rig import uuid
from tests.support.running import is_alive, lines_of
from tests.support.waiting import until

TELL = 'echo "${CUDA_VISIBLE_DEVICES-unset}" > seen; exec sleep 600'
STOPS_AFTER_LAST_UPDATE = """
import atexit, pathlib, time
from executor.protocol.pipe import PipeLink

def close(_):
    deadline = time.monotonic() + 60
    while not pathlib.Path("go-on").exists() and time.monotonic() < deadline:
        time.sleep(0.02)

PipeLink.close = close
atexit.register(pathlib.Path("left-slowly").touch)
"""


def seen_by(executor):
    return lines_of(executor.sandbox / "seen")[0]


def is_free(rig, card, monkeypatch):
    monkeypatch.setenv(records.FOLDER_VARIABLE, str(rig.folder))
    descriptor = records.lock(card)
    return descriptor is not None and not os.close(descriptor)


def test_executors_that_start_together_get_distinct_cards_among_those_permitted(rig):
    node = rig.environment("gfmg")
    wanted = ((1, "1g.4gb"), (2, ""), (1, "1g.4gb"))
    tasks = [rig.launch(TELL, n, counted=4, environment=node, profile=p) for n, p in wanted]
    statuses = [task.status() for task in tasks]
    assert {each.finding.devices.binding for each in statuses} == {Binding.BOUND}
    told = [",".join(card.uuid for card in each.finding.devices.cards) for each in statuses]
    assert told == list(map(seen_by, tasks))
    assert sorted(",".join(told).split(",")) == [uuid(0), uuid(3), uuid(2, 1), uuid(2, 3)]
    assert told[1] == f"{uuid(0)},{uuid(3)}"


@pytest.mark.parametrize(("cards", "profile"), [("m", ""), ("gm", "2g.8gb"), ("g", "1g.4gb")])
def test_no_card_of_another_kind_stands_in(rig, cards, profile):
    status = rig.launch(environment=rig.environment(cards), profile=profile).status()
    assert status.state is TaskState.FAILED and status.finding.devices is None
    assert "it has 0 " in status.message


def test_a_task_waits_for_the_last_holder_of_its_card(rig):
    node = rig.environment("g")
    first = rig.launch(counted=1, environment=node)
    assert first.cards() == [uuid(0)]
    second = rig.launch(TELL, counted=1, environment=node)
    assert next(second.calls)["status"]["state"] == "TASK_STARTING"
    first.process.tell({"type": "KILL"})
    assert second.cards() == [uuid(0)]
    assert first.status().state is TaskState.KILLED


def test_the_card_is_free_before_the_last_update_and_no_time_goes_in_leaving(rig, monkeypatch):
    """Under CFS quotas an executor hardly runs after that update. This one stops dead there."""
    (rig.folder / "sitecustomize.py").write_text(STOPS_AFTER_LAST_UPDATE)
    task = rig.launch("true", environment=rig.environment() | {"PYTHONPATH": str(rig.folder)})
    (card,) = task.cards()
    assert task.status().state is TaskState.FINISHED
    assert is_free(rig, card, monkeypatch)
    (task.sandbox / "go-on").touch()
    assert task.process.wait() == 0 and not (task.sandbox / "left-slowly").exists()


def test_a_task_never_shares_a_card_that_stays_held(rig):
    node = rig.environment("g")
    rig.launch(counted=1, environment=node).cards()
    code = """
import threading
from executor.gpus.binding import choice
from executor.protocol.gpus import GpuRequest
choice.PATIENCE = 0.2
grant = choice.bind(GpuRequest(1, 1), threading.Event())
print(grant.finding.devices, grant.obstacle)
"""
    told = subprocess.check_output([sys.executable, "-c", code], env=node, text=True)
    assert told == f"None Too few cards are free: {uuid(0)} is held by another task\n"


def test_after_kill_9_a_card_is_held_until_a_daemon_that_closed_everything_is_gone(
    rig, monkeypatch
):
    spawn = "import subprocess as s; print(s.Popen(['sleep', '600'], start_new_session=True).pid)"
    task = rig.launch(f'{sys.executable} -c "{spawn}" > pids; echo $$ >> pids; exec sleep 600')
    (card,) = task.cards()
    daemon, shell = map(int, lines_of(task.sandbox / "pids", 2))
    executor = psutil.Process(shell).parent()
    (warden,) = (each for each in executor.children() if each.pid not in (daemon, shell))
    warden.suspend()
    executor.kill()
    psutil.Process(shell).kill()  # an agent ends the executor's session
    until(lambda: not is_alive(shell))
    assert is_alive(daemon) and not is_free(rig, card, monkeypatch)
    warden.resume()
    until(lambda: is_free(rig, card, monkeypatch))
    assert not is_alive(daemon)


def test_with_its_warden_killed_too_the_task_itself_holds_the_card(rig, monkeypatch):
    task = rig.launch("echo $$ > pid; exec sleep 600")
    (card,) = task.cards()
    shell = int(lines_of(task.sandbox / "pid")[0])
    executor = psutil.Process(shell).parent()
    others = [*(each for each in executor.children() if each.pid != shell), executor]
    for process in others:
        process.kill()
    until(lambda: not any(is_alive(each.pid) for each in others))
    assert not is_free(rig, card, monkeypatch)
    os.kill(shell, signal.SIGKILL)
    until(lambda: is_free(rig, card, monkeypatch))


@pytest.mark.skipif(os.getuid() != 0, reason="only root can be two users")
def test_users_share_the_locks_and_notes_whatever_their_umask(tmp_path):
    code = """
import os, sys
from executor.gpus import records
os.chdir(sys.argv[1]); os.environ[records.FOLDER_VARIABLE] = "."; os.umask(0o077)
def become(user):
    os.seteuid(0); os.seteuid(user)
become(60001); held = records.lock("GPU-a"); records.write_note("GPU-b", "is sick")
become(60002); print(records.lock("GPU-a"), records.read_note("GPU-b"))
os.close(held); print(records.lock("GPU-a") is not None)
"""
    tmp_path.chmod(0o1777)
    told = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
    assert told == "None is sick\nTrue\n"


def test_a_gpu_that_the_node_only_counts_is_generic_and_sees_nobody_elses_card(rig):
    node = rig.environment("g")
    assert rig.launch(environment=node).cards() == [uuid(0)]
    extra = rig.launch(TELL, environment=node)
    note = "generic: counted, not bound (the node counts 2 GPUs, and has 1)"
    assert extra.status().finding.devices.note == note and seen_by(extra) == ""
    refused = rig.launch(TELL, environment=node, must_bind=True)
    status = refused.status()
    assert status.state is TaskState.FAILED and note in status.message
    assert not (refused.sandbox / "seen").exists()


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ({"nvml_error": 12}, "no NVIDIA driver is installed"),
        ({"nvml_error": 18}, "of different versions"),
        ({"cards": "ff"}, "forbidden every card"),
    ],
)
def test_with_no_card_to_see_a_task_runs_as_generic_with_the_cause(rig, node, cause):
    task = rig.launch(TELL, environment=rig.environment(**node))
    devices = task.status().finding.devices
    assert devices.binding is Binding.GENERIC and cause in devices.cause
    assert seen_by(task) == "unset"


def test_under_the_isolator_the_cards_are_only_named(rig):
    node = rig.environment("fgf") | {"CUDA_VISIBLE_DEVICES": "0"}
    task = rig.launch(TELL, counted=3, environment=node, settled=Devices(Binding.ISOLATED))
    devices = task.status().finding.devices
    assert (devices.binding, devices.cards[0].uuid) == (Binding.ISOLATED, uuid(1))
    assert seen_by(task) == "0"


def test_use_is_reported_for_each_card(rig):
    rig.use(0, gpu=70, decoder=35, memory=3 << 30)
    node, readings = rig.environment("ggm"), []
    for request in ({"count": 2}, {"profile": "1g.4gb"}):
        task = rig.launch(counted=4, environment=node, **request)
        task.status()
        readings += messages.decode_from_worker(b64decode(task.message())).readings
    busy, idle, instance = readings
    assert busy == Reading(uuid(0), 70, 35, 3 << 30, 0)
    assert (idle.gpu_percent, idle.memory_bytes) == (0, 0) and idle.idle_seconds >= 1
    assert instance == Reading(uuid(2, 1), memory_bytes=0)


def test_a_lost_card_fails_its_task_and_is_passed_over_until_it_is_back(rig):
    by_uuid = rig.environment() | {"CUDA_VISIBLE_DEVICES": f"{uuid(0)},{uuid(1)}"}
    task = rig.launch(environment=by_uuid)
    task.status()
    rig.lose(0)
    status = task.status()
    assert status.state is TaskState.FAILED
    assert status.message == f"{uuid(0)} is lost: the driver cannot reach it"
    assert [card.uuid for card in status.finding.inventory.well] == [uuid(1)]
    assert rig.launch(environment=by_uuid).cards() == [uuid(1)]
    (rig.folder / "0.lost").unlink()
    assert rig.launch(environment=by_uuid).cards() == [uuid(0)]


def test_a_fatal_xid_is_named_even_if_the_task_dies_first_and_bars_the_card(rig):
    task = rig.launch("until test -e die; do sleep 0.01; done; exit 1")
    task.status(), task.message()
    rig.raise_xid(0, 13)  # the program's fault
    rig.raise_xid(0, 48)
    (task.sandbox / "die").touch()
    assert task.status().message == f"{uuid(0)} raised Xid 48: a double-bit memory error"
    refused = rig.launch(count=2).status()
    assert refused.finding.devices is None and "Xid 48" in refused.message
    next(rig.folder.glob("*.unwell")).unlink()
    assert rig.launch(count=2).cards() == [uuid(0), uuid(1)]


def test_the_programs_own_xid_and_another_mig_instances_leave_a_card_well(rig):
    node = rig.environment("m")
    cmd = "until test -e die; do sleep 0.01; done; exit 1"
    task = rig.launch(cmd, environment=node, profile="1g.4gb")
    task.status(), task.message()
    rig.raise_xid(0, 31, instance=1)
    rig.raise_xid(0, 95, instance=3)
    (task.sandbox / "die").touch()
    assert task.status().message == "Command exited with status 1"
    again = rig.launch(environment=node, profile="1g.4gb")
    assert again.cards() == [uuid(0, 1)]
    again.message()
    rig.raise_xid(0, 95, instance=1)
    assert "Xid 95" in again.status().message
