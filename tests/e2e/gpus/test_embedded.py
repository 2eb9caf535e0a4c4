"""Cards, declarations and pools on the embedded back end, as users see them."""

import json

import pytest

from tests.support import clips, oracle
from tests.support.api.served import command
from tests.support.gpu.rig import uuid
from tests.support.running import lines_of, run, write
from tests.support.waiting import until

GENERIC = "generic: counted, not bound"
GIB = 2**30


def declared(count, memory=16 * GIB, **more):
    return {"FRAMEWORK_GPU_COUNT": str(count), "FRAMEWORK_GPU_MEMORY_BYTES": str(memory), **more}


def gpus_of(framework):
    return [gpu for node in framework.get("/v2/nodes")["nodes"] for gpu in node["gpus"]]


def shown(framework, *arguments):
    done = run(*arguments, "--url", framework.url)
    assert done.returncode == 0, done.stderr
    return " ".join(done.stdout.split())


def test_a_tasks_card_and_its_use_show_everywhere_and_a_sick_card_is_left(rig, serve, tmp_path):
    rig.use(0, gpu=80, decoder=40, memory=GIB)
    framework = serve("--pool", "lab", environment=rig.for_framework())
    labels = {"POOL": "lab", "GPU_MODEL": "stand-in gpu", "GPU_MEMORY_MIB": "16384"}
    cmd = f"echo $CUDA_VISIBLE_DEVICES >> {tmp_path}/seen; sleep 600"
    own_choice = {"CUDA_VISIBLE_DEVICES": "1"}
    framework.add("/a", cmd, gpus=1, labels=labels, env=own_choice, backoffSeconds=0)
    assert until(lambda: gpus_of(framework)[0]["usage"])["gpuPercent"] == 80
    assert "devices" not in framework.running("/a")[0]  # Marathon's clients reject unknown keys
    assert f"1 bound {uuid(0)[:12]}" in shown(framework, "task", "list")
    assert "MODEL GPU MEM BINDING" in shown(framework, "node", "list")
    assert "Stand-in_GPU 16384 bound 1 used, 1 free" in shown(framework, "node", "list")
    assert f"{uuid(0)[:12]} used /a 80% 40% 1024 MiB" in shown(framework, "pool", "show", "lab")

    rig.raise_xid(0, 79)
    assert lines_of(tmp_path / "seen", 2) == [uuid(0), uuid(1)]
    assert "Xid 79: it has fallen off the bus" in framework.app("/a")["lastTaskFailure"]["message"]
    framework.await_running("/a")
    assert [gpu["state"] for gpu in gpus_of(framework)] == ["used", "unwell"]
    framework.add("/b", gpus=1)
    assert f"needs a card that is well: {uuid(0)} raised Xid 79" in shown(framework, "why", "/b")
    assert "lastTaskFailure" not in framework.app("/b")


def test_slices_go_to_those_that_name_them_and_an_idle_card_to_a_run(rig, serve, tmp_path):
    framework, seen = serve(environment=rig.for_framework("gm")), tmp_path / "seen"
    cmd = f"echo $MARATHON_APP_ID $CUDA_VISIBLE_DEVICES >> {seen}; exec sleep 600"
    framework.add("/small", cmd, gpus=1, labels={"GPU_PROFILE": "1g.4gb"})
    framework.add("/notebook", cmd, gpus=1, labels={"IDLE_RECLAIM_SECONDS": "0.5"})
    assert sorted(lines_of(seen, 2)) == [f"/notebook {uuid(0)}", f"/small {uuid(1, 1)}"]
    size = {"cpus": 0.1, "mem": 32, "disk": 0, "gpus": 1}
    job = {"id": "j", "labels": {"MAX_RUNTIME_SECONDS": "1"}, "run": {"cmd": cmd, **size}}
    framework.post("/v1/jobs", job)
    done = run("job", "run", "j", "--wait", "--url", framework.url)
    assert done.returncode == 1 and "MAX_RUNTIME_SECONDS, 1 s" in done.stderr
    assert [line.split()[1] for line in lines_of(seen, 4)[2:]] == [uuid(0)] * 2
    assert "Its GPUs have idled" in framework.log.read_text()


def test_declared_gpus_with_no_hardware_are_scheduled_and_marked(serve):
    framework = serve(environment=declared(2, FRAMEWORK_GPU_MODEL="Tesla T4"))
    assert "warning: FRAMEWORK_GPU_COUNT is 2, but " in framework.log.read_text()
    framework.add("/a", gpus=1, labels={"GPU_MODEL": "t4"})
    framework.await_running("/a")
    assert [(g["state"], g["allocated"]) for g in gpus_of(framework)] == [
        ("generic", True),
        ("generic", False),
    ]
    until(lambda: "the GPUs of a.instance" in framework.log.read_text())
    for listing in ("task list", "node list", "node gpus", "pool list"):
        assert GENERIC in shown(framework, *listing.split())
    (pool,) = json.loads(shown(framework, "pool", "list", "--json"))
    assert (pool["name"], pool["running"], pool["gpus"]["generic"]) == (None, 1, 2)
    missing = run("pool", "show", "nowhere", "--url", framework.url)
    assert (missing.returncode, missing.stderr) == (1, "error: Pool 'nowhere' does not exist\n")


def test_work_that_must_be_bound_and_never_can_be_ends_with_the_cause(tmp_path):
    job = {"id": "j", "run": {"cmd": "true", "cpus": 0.1, "mem": 32, "disk": 0, "gpus": 1}}
    path = write(tmp_path / "job", job)
    done = run("run", "--require-gpu-binding", path, environment=declared(1))
    assert done.returncode == 1 and "no node has GPUs that it can use" in done.stderr
    done = run("run", path, environment=declared(1))
    assert done.returncode == 0 and f"are {GENERIC} (" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(("gpus", "mem", "share"), [(1, 750, 0.76), (0, 750, 0.24)])
def test_a_task_of_more_than_half_the_machine_is_told_a_share_that_fits(tmp_path, gpus, mem, share):
    job = {"id": "j", "run": {"cmd": "true", "cpus": 0.1, "mem": mem, "disk": 0, "gpus": gpus}}
    line = ("run", "--mem", 1000, write(tmp_path / "job", job))
    assert f"with --gpu-node-share {share} " in run(*line, environment=declared(1)).stderr
    done = run(*line, "--gpu-node-share", share, environment=declared(1))
    assert done.returncode == 0, done.stderr


def test_a_command_that_no_node_will_take_fails_with_what_would_help(serve):
    framework = serve("--cpus", 2, "--mem", 20000, "--gpu-node-share", 0.9, environment=declared(2))

    def execute(*options, status):
        return command("exec", *options, "true", url=framework.url, status=status).stderr

    said = execute(status=1)
    assert "it can never start: needs 1 cpu, and local-cpu has 0.2 cpus in all" in said
    assert ": use --cpus 0.2; or start the scheduler with --gpu-node-share 0.49; or " in said
    execute("--cpus", 0.2, status=0)
    command("quota", "set", "vision", "--gpus", 2, url=framework.url)
    command("quota", "set", "audio", "--gpus", 0, url=framework.url)
    said = execute("--gpus", 1, status=1)
    assert "every GPU is guaranteed to another team: use --team vision; or use the label" in said
    execute("--gpus", 1, "--team", "vision", status=0)
    command("node", "drain", "local-gpu", url=framework.url)
    framework.add("/vision/a", gpus=1)
    why = ("why", "/vision/a")
    until(lambda: "on local-gpu: the node is draining" in command(*why, url=framework.url).stdout)


def test_a_video_worker_decodes_on_the_card_that_it_locked(whole_driver, tmp_path):
    video = {"inputs": [str(clips.clip(tmp_path / "a.mp4"))], "output": str(tmp_path / "out")}
    app = write(tmp_path / "app", {"id": "/v", "cpus": 0.5, "gpus": 1, "video": video})
    node = whole_driver(cards="lg") | {"CUDA_VISIBLE_DEVICES": "0,1"}
    node["FRAMEWORK_GPU_LOCK_DIR"] = str(tmp_path)
    done = run("run", "--require-gpu-binding", app, environment=node)
    assert done.returncode == 0, done.stderr
    assert {row["decoder"] for row in oracle.read_frames(tmp_path / "out")} == {"nvdec"}
    assert [path.name for path in tmp_path.glob("*.lock")] == [f"framework-{uuid(1)}.lock"]


@pytest.mark.parametrize(
    ("arguments", "environment", "cause"),
    [
        ([], {"FRAMEWORK_GPU_COUNT": "2"}, "is set without FRAMEWORK_GPU_MEMORY_BYTES"),
        (["--pool", "a;b"], {}, "letters, digits"),
        (["--pool", "a", "--master", "127.0.0.1:1"], {}, "--pool is for this machine"),
        (["--gpu-node-share", "90"], {}, "above 0 and up to 1"),
        (["--gpu-node-share", "1", "--master", "127.0.0.1:1"], {}, "is for this machine"),
        (["--gpu-isolation", "on"], {}, "only Mesos isolates"),
    ],
)
def test_what_cannot_be_meant_does_not_start(arguments, environment, cause):
    done = run("run", *arguments, environment=environment)
    assert done.returncode == 2 and cause in done.stderr
