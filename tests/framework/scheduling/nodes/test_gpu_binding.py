"""What the scheduler makes of its executors' findings, and what it shows of them."""

from base64 import b64decode

import pytest
from attrs import evolve

from executor.protocol import messages
from executor.protocol.gpus import Binding, Card, Devices, Finding, GpuRequest, Inventory, Reading
from executor.protocol.video_json import read_spec
from framework.api.views.nodes import devices_json, nodes_json, pools_json
from framework.clusters.launching import FIND_INSTALLED, OurExecutor, describe
from framework.model.app import Backoff, Fetch
from framework.model.app_parts.container import Container, Containerizer, Image
from framework.model.task import Task, TaskState
from framework.scheduling import events
from framework.scheduling.reports.explain import explain
from framework.store import rows
from tests.support.world import World, app, why

A, B = Card("GPU-a", "T4", 2**34), Card("GPU-b", "T4", 2**34)
BOTH = Inventory((A, B))
SICK = Inventory((A, B), {A.uuid: "is lost"})
IN_IMAGE = {"container": Container(Containerizer.MESOS, image=Image("cuda"))}
REFUSED = {"executor_died": True, "message": "Failed to chown directory to 'x': No such user 'x'"}
VIDEO = {"video": read_spec({"inputs": ["/in"], "output": "/out"})[0]}


def world_with(*apps, gpus=2, **settings):
    world = World(**settings)
    world.add_node("n", gpus=gpus)
    world.deploy(*apps)
    world.settle(start=False)
    return world


def report(world, task, devices, inventory=BOTH, state=TaskState.RUNNING):
    world.tell(task.id, state, finding=Finding(devices, inventory))


def states(world):
    return [gpu["state"] for node in nodes_json(world.state) for gpu in node["gpus"]]


def test_an_unwell_card_is_left_alone_for_a_while_and_then_tried_again():
    world = world_with(app(gpus=1, instances=2))
    first, second = world.alive()
    report(world, second, Devices(Binding.BOUND, (B,)))
    report(world, first, None, SICK, TaskState.FAILED)
    assert world.state.failures["/a"].task.state is TaskState.DROPPED
    world.wait(200)
    world.settle(start=False)
    assert len(world.launched) == 2 and states(world) == ["used", "unwell"]
    assert "GPU-a is lost" in explain(world.state, "/a").reason
    world.wait(100)
    world.settle(start=False)
    report(world, world.launched[2].task, Devices(Binding.BOUND, (A,)))
    assert states(world) == ["used", "used"]


def test_a_spare_card_makes_up_for_an_unwell_one():
    world = world_with(app(gpus=1), gpus=1)
    report(world, world.alive()[0], Devices(Binding.BOUND, (A,)), SICK, TaskState.FAILED)
    world.settle(start=False)
    assert len(world.alive()) == 1


def test_video_that_may_fall_back_does_so_when_the_only_card_is_unwell():
    world = world_with(app(gpus=1, video=evolve(VIDEO["video"], cpu_fallback=True)), gpus=1)
    world.add_node("cpu")
    report(world, world.alive()[0], None, Inventory((A,), SICK.unwell), TaskState.FAILED)
    world.settle()
    assert [(task.node.id, task.resources.gpus) for task in world.alive()] == [("cpu", 0)]


def test_under_the_isolator_one_unwell_card_closes_the_node_to_gpu_tasks():
    world = World()
    world.add_node("n", gpus=4)
    (listed,) = world.in_flight
    world.in_flight.clear()
    world.list_nodes = lambda: None
    world.send(events.NodesListed((evolve(listed.capacities[0], isolated=True),)))
    world.deploy(app(gpus=1, **VIDEO))
    world.settle(start=False)
    assert world.launched[0].gpus == GpuRequest(1, 4, Devices(Binding.ISOLATED))
    report(world, world.alive()[0], None, Inventory((A,), SICK.unwell), TaskState.FAILED)
    world.settle()
    assert explain(world.state, "/a").never
    assert not world.alive() and states(world) == ["unwell", "free", "free", "free"]


def test_required_binding_uses_only_the_real_gpus_of_a_node_that_counts_more():
    world = world_with(app(gpus=1), require_binding=True)
    report(world, world.alive()[0], Devices(Binding.BOUND, (A,)), Inventory((A,)))
    world.deploy(app("/b", gpus=1), app("/c", gpus=2))
    world.settle()
    assert len(world.launched) == 1 and states(world) == ["used", "generic"]
    one, two = explain(world.state, "/b"), explain(world.state, "/c")
    assert "counts 2 GPUs, and has 1" in one.reason and not one.never and two.never


def test_a_task_that_is_starting_on_a_node_with_no_cards_holds_a_generic_gpu():
    world = world_with(app(gpus=1))
    report(world, world.alive()[0], Devices(Binding.GENERIC, cause="no driver"), Inventory(()))
    world.deploy(app("/b", gpus=1))
    world.settle(start=False)
    assert world.alive("/b")[0].devices is None and states(world) == ["generic", "generic"]


def test_required_binding_keeps_an_image_off_a_node_with_no_isolator_but_not_its_like():
    world = world_with(app("/image", gpus=1, **IN_IMAGE), app("/z", gpus=1), require_binding=True)
    assert [each.task.owner for each in world.launched] == ["/z"]
    assert "isolator can give cards to an image" in explain(world.state, "/image").reason


def test_an_executor_that_was_absent_is_looked_for_again_but_one_that_died_was_not_absent():
    world = world_with(app(gpus=1))
    world.tell(world.alive()[0].id, TaskState.FAILED, executor_died=True)
    world.settle()
    assert world.alive()[0].devices.binding is Binding.GENERIC and not world.state.failures
    world.wait(300)
    world.deploy(app("/b", gpus=1))
    world.settle(start=False)
    (task,) = world.alive("/b")
    assert task.devices is None
    world.tell(task.id, TaskState.STARTING)
    world.tell(task.id, TaskState.FAILED, executor_died=True)
    assert world.state.failures["/b"].task.state is TaskState.FAILED


@pytest.mark.parametrize("gpus", [0, 1])
def test_a_launch_that_the_agent_refuses_is_delayed_and_explained_and_marks_no_node(gpus):
    world = world_with(app(gpus=gpus, backoff=Backoff(seconds=60)), gpus=gpus)
    world.tell(world.alive()[0].id, TaskState.DROPPED, **REFUSED)
    world.settle(start=False)
    assert len(world.launched) == 1 and not world.state.nodes.findings
    assert "No such user 'x'" in why(world, "/a")
    world.wait(60)
    assert "No such user 'x'" in why(world, "/a")
    world.settle(start=False)
    assert len(world.launched) == 2 and "No such user 'x'" in why(world, "/a")


def test_video_work_that_agents_keep_refusing_ends_with_their_cause():
    world = world_with(app(gpus=1, **VIDEO))
    for _ in range(3):
        world.tell(world.alive()[0].id, TaskState.DROPPED, **REFUSED)
        world.settle(start=False)
    assert world.state.work["/a"].error == REFUSED["message"]


@pytest.mark.parametrize("required", [False, True])
@pytest.mark.parametrize(
    "own",
    [
        {"user": "x"},
        {"fetch": (Fetch("http://a/b"),)},
        {"container": Container(Containerizer.MESOS)},
    ],
)
def test_an_app_whose_own_settings_may_stop_our_executor_does_not_mark_the_node(own, required):
    world = world_with(app(gpus=1, backoff=Backoff(seconds=60), **own), require_binding=required)
    world.tell(world.alive()[0].id, TaskState.FAILED, executor_died=True)
    world.deploy(app("/b", gpus=1))
    world.settle(start=False)
    assert world.alive("/b")[0].devices is None
    assert [task.devices.binding for task in world.alive()] == [Binding.GENERIC] * (not required)
    assert ("/a" in world.state.failures) == required
    world.wait(300)
    world.deploy(app("/c", gpus=1, **own), remove=["/b"], force=True)
    world.settle()
    assert world.alive("/c")[0].devices is None


def test_a_card_is_idle_after_five_minutes_and_use_is_not_stored():
    world = world_with(app(gpus=2))
    (task,) = world.alive()
    report(world, task, Devices(Binding.BOUND, (A, B)))
    stored = dict(world.stored)
    readings = (Reading(A.uuid, 0, 0, 0, idle_seconds=299), Reading(B.uuid, idle_seconds=300))
    world.send(events.WorkerSaid(messages.Usage(task.id, readings)))
    assert states(world) == ["used", "idle"] and world.stored == stored
    assert devices_json(world.state, world.state.tasks[task.id])["idle"]
    world.tell(task.id, TaskState.FINISHED)
    world.send(events.WorkerSaid(messages.Usage(task.id, readings)))
    assert not world.state.task_notes.usage


def test_free_gpus_with_too_little_beside_them_are_stranded():
    world = world_with(app(cpus=3, gpus=1), gpus=4)
    assert states(world) == ["used", "free", "stranded", "stranded"]
    world.deploy(app("/too-large", gpus=9, cpus=0.1))  # what can never run makes no GPU usable
    assert states(world) == ["used", "free", "stranded", "stranded"]


def test_a_task_that_was_stored_with_no_devices_still_loads():
    world = world_with(app(gpus=1))
    ((key, text),) = ((key, text) for key, text in world.stored.items() if key[0] == "tasks")
    assert ', "devices": null' in text
    rows.load([(*key, text.replace(', "devices": null', ""))], world.state)
    assert isinstance(world.state.tasks[key[1]], Task)


def test_pools_that_stand_empty_while_work_waits_say_why():
    world = World()
    world.add_node("g", gpus=2, pool="gpu", gpu_model="T4")
    world.add_node("c", pool="cpu")
    wanted = {"/a": ("gpu", 0), "/b": ("cpu", 1), "/c": ("typo", 0)}
    world.deploy(*(app(id, gpus=n, labels={"POOL": pool}) for id, (pool, n) in wanted.items()))
    world.settle()
    cpu, gpu, typo = pools_json(world.state)
    assert "while GPU work waits" in cpu["note"] and "while CPU work waits" in gpu["note"]
    assert "no nodes" in typo["note"] and "no nodes" in typo["waiting"][0]["reason"]
    assert (gpu["gpuModels"], gpu["gpus"]["free"], gpu["waiting"][0]["id"]) == (["T4"], 2, "/a")


@pytest.mark.parametrize(
    ("fields", "command", "uris"),
    [
        ({}, "env/run", ["http://a/env.tgz"]),
        (VIDEO, "env/run", ["http://a/env.tgz"]),
        (VIDEO | IN_IMAGE, FIND_INSTALLED, []),
        (IN_IMAGE, None, []),
        ({"executor": "/opt/own"}, "[ -x /opt/own ]", []),
    ],
)
def test_which_executor_a_gpu_task_gets_with_no_isolator(fields, command, uris):
    (placement,) = world_with(app(gpus=1, **fields)).launched
    info = describe(placement, OurExecutor("env/run", "http://a/env.tgz"))
    started = info.get("executor", {}).get("command", {})
    assert started["value"].startswith(command) if command else info["command"]["value"] == "work"
    assert [each["value"] for each in started.get("uris", [])] == uris
    assert (placement.task.devices is None) == bool(uris)
    if "video" in fields:
        assert messages.decode(b64decode(info["data"]), messages.Orders).gpus == placement.gpus
        assert ("container" in info["executor"]) == ("container" in fields)
