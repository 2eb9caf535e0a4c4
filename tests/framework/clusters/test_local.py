"""The embedded back end's processes and sandboxes."""

import os

import pytest

from framework.clusters.local import array_logs, process, sandboxes
from framework.clusters.local.process import ExecutorProcess
from tests.support.running import is_alive, lines_of


def test_an_executor_that_stays_stuck_is_killed_with_its_task(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "KILL_PATIENCE", 0.2)
    cmd = "trap '' TERM; echo $$ > pid; while :; do kill -STOP $PPID; sleep 0.01; done"
    task = {"task_id": {"value": "t"}, "command": {"value": cmd}}
    executor = ExecutorProcess(tmp_path / "t", task, os.environ)
    with (tmp_path / "lock").open("w") as held:
        executor.start(held.fileno())
    (pid,) = lines_of(tmp_path / "t" / "pid")
    for _ in range(10):  # more than its socket holds
        executor.tell({"type": "MESSAGE", "data": "AAAA" * 2**16})
    executor.kill(0.1)
    assert executor.wait() == -9 and executor.was_forced and not is_alive(int(pid))


def test_a_crash_loop_loses_its_own_oldest_sandboxes_and_no_others(tmp_path):
    folder = sandboxes.Sandboxes(tmp_path)
    ids = ["job.instance-0", "loop.instance-live", *(f"loop.instance-{n}" for n in range(120))]
    for age, id in enumerate(ids):
        folder.of(id).mkdir()
        os.utime(folder.of(id), (age, age))
    folder.drop_old(lambda: ["loop.instance-live"])
    assert {each.name for each in tmp_path.iterdir()} == {*ids[:2], *ids[1 - sandboxes.KEPT :]}


def test_every_run_of_an_array_keeps_its_logs_and_the_noisiest_array_pays(tmp_path, monkeypatch):
    monkeypatch.setattr(sandboxes, "KEPT", 2)
    monkeypatch.setattr(array_logs, "MOST_BYTES", 2**20)
    quiet, noisy = (
        [f"j_20260101000000aB3d{name}-{n}.instance-1._app.1" for n in range(20)] for name in "qn"
    )
    for ids, repeats in ((quiet, 1), (noisy, 2000)):
        folders = sandboxes.Sandboxes(tmp_path)  # as after a restart
        for age, id in enumerate(ids):
            (folders.of(id) / "checkpoints").mkdir(parents=True)
            (folders.of(id) / "stderr").write_text(id * repeats)
            os.utime(folders.of(id), (age, age))
            folders.drop_old(list)
    assert [folders.read(id, "stderr", 0, 99)[0].decode() for id in quiet] == quiet
    assert folders.read(noisy[-5], "stderr", 0, 1)[0]
    with pytest.raises(FileNotFoundError):
        folders.read(noisy[0], "stderr", 0, 1)
    assert len(list(tmp_path.rglob("checkpoints"))) == 2
    assert sum(each.stat().st_size for each in tmp_path.rglob(".array-logs/*/*")) <= 2**20


@pytest.mark.parametrize("name", ["j_20260101000000aB3de-{}", "a.exec-{:012x}_20260101000000aB3de"])
def test_a_stream_of_runs_costs_no_app_its_log(tmp_path, name):
    folders = sandboxes.Sandboxes(tmp_path)
    (oldest := folders.of("web.instance-1._app.1")).mkdir()
    os.utime(oldest, (0, 0))
    for number in range(110):
        folders.of(f"{name.format(number)}.instance-1._app.1").mkdir()
    folders.drop_old(list)
    assert oldest.exists() and len(list(tmp_path.glob("*.1"))) == 100
