"""Video work through the scheduler and the executor."""

import shutil
import signal
import sys
from pathlib import Path

from tests.support import clips, oracle
from tests.support.needs import ROOT, samples
from tests.support.running import run, write
from tests.support.waiting import until

SIZE = "cpus:1;mem:2048"


def work(inputs, output, **fields):
    video = {"inputs": [str(inputs)], "output": str(output), **fields.pop("video", {})}
    return {"id": "/frames", "cpus": 1, "video": video, **fields}


def rows_of(rows, path):
    return [row for row in rows if row["recording"] == str(path)]


def test_the_example_gives_ffmpegs_figures_and_the_same_table_on_both_back_ends(mesos, tmp_path):
    mesos.add_agent("cpu", SIZE)
    mesos.add_agent("counts-a-gpu", f"{SIZE};gpus:1")
    recordings = [clips.clip(tmp_path / "recordings" / name) for name in ("a.mp4", "day 2/b.mp4")]
    for real in (path for path in samples("video") if path.name.startswith("dashcam")):
        recordings.append(Path(shutil.copy(real, tmp_path / "recordings")))
    tables = []
    for back_end in ([], ["--master", mesos.address]):
        done = run("run", "--gpu-scarce", *back_end, ROOT / "examples/video.json", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        tables.append(oracle.read_frames(tmp_path / "out"))
        for fact in (f"frames      {len(tables[0])}\n", "frames/s", "cpu", str(tmp_path / "out")):
            assert fact in done.stdout
        shutil.rmtree(tmp_path / "out")
    assert tables[0] == tables[1]
    for path in recordings:
        oracle.assert_matches_ffmpeg(rows_of(tables[0], path), path)
    assert "warning:" in done.stdout  # the agent's GPU is only counted
    assert not mesos.frameworks()


def test_a_worker_that_cannot_use_its_gpu_fails_with_the_cause(mesos, tmp_path):
    mesos.add_agent("gpu", f"{SIZE};gpus:1", environment={"CUDA_VISIBLE_DEVICES": ""})
    definition = work(clips.clip(tmp_path / "a.mp4"), tmp_path / "out", gpus=1, backoffSeconds=0)
    done = run("run", "--master", mesos.address, write(tmp_path / "app", definition))
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1
    assert "libcuda.so.1" in done.stderr or "CUDA_VISIBLE_DEVICES" in done.stderr


def test_an_agent_without_the_executor_is_named_as_the_cause(mesos, tmp_path):
    mesos.add_agent("a", SIZE)
    app = write(tmp_path / "app", work(clips.clip(tmp_path / "a.mp4"), tmp_path / "out"))
    done = run("run", "--master", mesos.address, "--executor-command", "not-installed", app)
    assert done.returncode == 1 and "not-installed" in done.stderr


IN_A_HURRY = """
import sys
from framework.cli import main
from framework.clusters import launching, taskinfo
from framework.scheduling.tasks import lifecycle
launching.KILL_PATIENCE, lifecycle.KILL_AGAIN_AFTER, taskinfo.SHUTDOWN_MARGIN = 0, 0.5, 0.5
main(sys.argv[2:])
"""


def test_a_kill_ends_a_stopped_worker_on_mesos(mesos, serve, tmp_path):
    mesos.add_agent("a", SIZE)
    framework = serve("--master", mesos.address, under=[sys.executable, "-c", IN_A_HURRY])
    inputs = clips.clip(tmp_path / "in/a.mp4").parent
    definition = work(inputs, tmp_path / "out", video={"watch": True}, taskKillGracePeriodSeconds=0)
    framework.post("/v2/apps", definition)
    (first,) = framework.await_running("/frames")
    until(lambda: framework.get("/v2/work")["work"][0]["progress"]["recordings"])
    for each in mesos.processes(first["id"]):
        each.suspend()
    framework.delete("/v2/apps/frames/tasks")
    until(lambda: [each for each in framework.running("/frames") if each["id"] != first["id"]])
    assert not mesos.processes(first["id"])


def test_a_rerun_with_a_state_does_only_what_is_new(tmp_path):
    clips.clip(tmp_path / "in/a.mp4")
    app = write(tmp_path / "app", work("in", "out"))
    assert run("run", "--state", "state.db", app, cwd=tmp_path).returncode == 0
    clips.clip(tmp_path / "in/b.mp4", frames=12)
    again = run("run", "--state", "state.db", app, cwd=tmp_path)
    assert "frames      42 (30 from an earlier run)" in again.stdout


def test_a_job_may_hold_video_with_a_plugin_from_the_current_directory(tmp_path):
    path = clips.clip(tmp_path / "a.mp4")
    (tmp_path / "mine.py").write_text("def seven(frames): return {'seven': [7] * len(frames)}")
    video = {"inputs": ["a.mp4"], "output": "out", "plugin": "mine:seven"}
    job = {"id": "nightly", "run": {"cpus": 1, "mem": 512, "disk": 0, "video": video}}
    assert run("run", write(tmp_path / "job", job), cwd=tmp_path).returncode == 0
    oracle.assert_matches_ffmpeg(rows := oracle.read_frames(tmp_path / "out"), path)
    assert {row["seven"] for row in rows} == {7}


def test_a_watching_app_picks_up_a_new_recording_and_warns_as_it_goes(serve, tmp_path):
    clips.clip(tmp_path / "in/a.mp4")
    app = write(tmp_path / "app", work(tmp_path / "in", tmp_path / "out", video={"watch": True}))
    framework = serve(app)
    until(lambda: committed(tmp_path / "out") == 1)
    clips.clip(tmp_path / "a.mp4", frames=12).rename(tmp_path / "in/a.mp4")
    clips.clip(tmp_path / "b.mp4", frames=5).rename(tmp_path / "in/b.mp4")
    until(lambda: committed(tmp_path / "out") == 2)
    warning = "redoing 1 recording(s) whose content has changed"
    assert until(lambda: framework.get("/v2/work")["work"][0]["warnings"]) == [warning]
    assert framework.log.read_text().count(warning) == 1


def committed(output):
    """How many recordings have rows."""
    try:
        return len({row["recording"] for row in oracle.read_frames(output)})
    except (OSError, ValueError):
        return 0


SLOW_PLUGIN = """
import os, pathlib, time

def note(frames):
    while not pathlib.Path(os.environ["GATE"]).exists():
        time.sleep(0.05)
    time.sleep(0.25)
    return {"task": [os.environ["MESOS_TASK_ID"]] * len(frames)}
"""


def test_kills_of_a_worker_an_agent_and_the_scheduler_lose_and_double_nothing(
    mesos, serve, tmp_path
):
    for name in "abc":
        mesos.add_agent(name, SIZE)
    model = clips.clip(tmp_path / "model.mp4", frames=20)
    (tmp_path / "in").mkdir()
    paths = [shutil.copy(model, tmp_path / f"in/{number:02}.mp4") for number in range(36)]
    (tmp_path / "slow.py").write_text(SLOW_PLUGIN)
    output, gate = tmp_path / "out", tmp_path / "gate"
    env = {"PYTHONPATH": str(tmp_path), "GATE": str(gate)}
    framework = serve("--master", mesos.address)
    framework.post(
        "/v2/apps",
        work(tmp_path / "in", output, instances=3, env=env, video={"plugin": "slow:note"}),
    )
    workers = framework.await_running("/frames", 3)

    def let_through(count):
        gate.touch()
        until(lambda: committed(output) >= count)
        gate.unlink()

    let_through(6)
    for process in mesos.processes(workers[0]["id"]):
        process.kill()
    let_through(12)
    early = {row["recording"]: row["task"] for row in oracle.read_frames(output)}
    victim = next(name for name in "abc" if mesos.agent_ids(name) == [workers[1]["slaveId"]])
    mesos.agents[victim].kill()
    framework.stop(signal.SIGKILL)
    mesos.agents[victim].start()
    framework.start()
    gate.touch()
    until(lambda: "/frames is done" in framework.log.read_text(), 120)

    rows = oracle.read_frames(output)
    assert [
        (row["recording"], row["frame"]) for row in sorted(rows, key=lambda r: r["recording"])
    ] == [(str(path), frame) for path in paths for frame in range(20)]
    oracle.assert_matches_ffmpeg(rows_of(rows, paths[-1]), model)
    made_by = {row["recording"]: row["task"] for row in rows}
    assert early.items() <= made_by.items(), "committed work was done again"
    assert len(set(made_by.values())) >= 3
