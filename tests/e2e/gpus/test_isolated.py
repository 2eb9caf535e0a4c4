"""GPU work under Mesos's own isolator, with TLS, executors' tokens, quotas and memory limits."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import clips, oracle
from tests.support.gpu import equipment
from tests.support.gpu.rig import uuid
from tests.support.mesos import images
from tests.support.mesos.isolated import CARDS
from tests.support.mesos.library import NoMesosError
from tests.support.needs import ROOT, samples
from tests.support.running import FRAMEWORK, run, write
from tests.support.waiting import until

EXAMPLES = ROOT / "examples"


@pytest.fixture
def decoding(isolated, tmp_path_factory):
    equipment.require_gpu_extra()
    isolated.add_agent("gpu", environment=equipment.kernel_cache(tmp_path_factory))
    return isolated


def assert_decoded_on_cards(done, output, recordings):
    assert done.returncode == 0, done.stderr
    assert "warning" not in done.stdout
    rows = oracle.read_frames(output)
    assert {each["decoder"] for each in oracle.read_frames(output, "recordings")} == {"nvdec"}
    for path in recordings:
        oracle.assert_matches_ffmpeg([row for row in rows if row["recording"] == str(path)], path)


def test_the_video_example_gives_ffmpegs_figures_on_nvdec(decoding, tmp_path):
    recordings = [clips.clip(tmp_path / "recordings" / name) for name in ("a.mp4", "day 2/b.mp4")]
    for real in (path for path in samples("video") if path.name.startswith("dashcam")):
        recordings.append(Path(shutil.copy(real, tmp_path / "recordings")))
    done = run("run", "--gpu-scarce", *decoding.options, EXAMPLES / "video.json", cwd=tmp_path)
    assert_decoded_on_cards(done, tmp_path / "out", recordings)


def test_video_runs_in_an_image_as_another_user(decoding, tmp_path):
    path = clips.clip((data := tmp_path / "data") / "a.mp4")
    data.chmod(0o777)
    app = {"id": "/frames", "cpus": 2, "mem": 1024, "gpus": 1, "user": "nobody"}
    app["container"] = decoding.container(data)
    app["video"] = {"inputs": [str(path)], "output": str(data / "out")}
    done = run("run", *decoding.options, write(tmp_path / "app", app))
    assert_decoded_on_cards(done, data / "out", [path])
    assert {each.owner() for each in (data / "out").rglob("*")} == {"nobody"}


def test_both_examples_are_isolated_and_each_is_denied_the_others_card(isolated, serve):
    isolated.add_agent("gpu")
    files = [EXAMPLES / name for name in ("gpu-app.json", "gpu-container.json")]
    framework = serve(*isolated.options, *files)

    def cards_of(id):
        (task,) = framework.await_running(id)
        until(lambda: "nvidia1" in framework.output(task["id"]))
        return [line for line in framework.output(task["id"]).splitlines() if "/dev/" in line][:2]

    assert sorted(map(cards_of, ("/gpu/probe", "/gpu/container-probe"))) == [
        ["/dev/nvidia0 allowed", "/dev/nvidia1 denied"],
        ["/dev/nvidia0 denied", "/dev/nvidia1 allowed"],
    ]
    tasks = framework.get("/v2/tasks", embed="details")["tasks"]
    assert [task["devices"]["binding"] for task in tasks] == ["isolated"] * 2


def test_the_doctor_runs_as_a_task_on_each_card(decoding, serve):
    framework = serve(*decoding.options, EXAMPLES / "doctor.json")
    tasks = framework.await_running("/gpu/doctor", 2)
    until(lambda: all(" ok, " in framework.output(task["id"]) for task in tasks), 200)
    reports = [" ".join(framework.output(task["id"]).split()) for task in tasks]
    assert all("ok card 0: NVDEC and kernels" in report for report in reports), reports
    seen = [[board for board in (0, 1) if uuid(board) in report] for report in reports]
    assert sorted(seen) == [[0], [1]]
    until(lambda: framework.app("/gpu/doctor")["tasksHealthy"] == 2)


def doctors_flags(node):
    command = [*node.prefix, FRAMEWORK, "doctor", "--agent-flags"]
    done = subprocess.run(
        command, env={"PATH": "/usr/bin", **CARDS}, capture_output=True, text=True
    )
    return dict(each[2:].split("=") for each in shlex.split(done.stdout)), done.stderr


def test_an_agent_takes_the_doctors_flags_unless_it_says_that_clusterd_is_needed(isolated):
    flags, notes = doctors_flags(isolated.new_node())
    assert "gpu/nvidia" in flags["isolation"] and not notes
    good, plain = isolated.add_agent("good", **flags), isolated.add_agent("plain")
    done = run("doctor", *isolated.options, "--json")
    checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
    assert checks["version"]["detail"] == "needs 1.9 or later, and the master is 1.11.0"
    assert checks[f"localhost:{good.port}: isolator"]["status"] == "ok"
    pulls = [checks[f"localhost:{agent.port}: images"] for agent in (good, plain)]
    assert [each["status"] for each in pulls] == ["ok", "warning"] and "OCI" in pulls[0]["detail"]

    isolated.write_ld_cache(modern=True)
    assert "needs Clusterd" in doctors_flags(isolated.new_node())[1]
    with pytest.raises(NoMesosError, match="ldcache::parse"):
        isolated.add_agent("modern", **flags)


def test_the_doctor_names_the_folder_that_fails_every_task_in_an_image(isolated, tmp_path):
    node = isolated.add_agent("gpu").node
    job = {"cmd": "nvidia-smi", "cpus": 1, "mem": 64, "disk": 0, "gpus": 1}
    job = write(tmp_path / "job", {"id": "j", "run": job | {"ucr": {"image": {"id": images.NAME}}}})
    (node.root / "dev/nvidia-caps").mkdir()
    (node.root / "dev/nvidia-caps-imex-channels").mkdir()
    done = run("run", *isolated.options, job)
    assert done.returncode == 1 and "nvidia-caps-imex-channels" in done.stdout + done.stderr
    assert "`rm -r /dev/nvidia-caps-imex-channels`" in doctors_flags(node)[1]
    (node.root / "dev/nvidia-caps-imex-channels").rmdir()
    assert run("run", *isolated.options, job).returncode == 0
