"""MIG slices, which go only to the tasks that name their profile."""

import pytest

from executor.protocol.gpus import Card, Finding, Inventory
from executor.protocol.video_spec import VideoSpec
from framework.model.app_parts.container import Container, Containerizer, Image
from framework.model.task import TaskState
from framework.scheduling.nodes.gpu_binding import LOOK_AGAIN_AFTER
from framework.scheduling.reports.dry_run import preview
from framework.scheduling.reports.explain import explain
from tests.support.world import AT_ONCE, PREEMPTIBLE, app, run, start_run, why

MIXED = {"gpus": 4, "gpu_profiles": "2x1g.10gb/1x3g.40gb"}
SMALL, LARGE = {"GPU_PROFILE": "1g.10gb"}, {"GPU_PROFILE": "3G.40GB"}
SLICE = Card("MIG-a", "NVIDIA A100 MIG 1g.10gb", 2**33)


def test_each_kind_gets_its_own_and_no_more(world):
    world.add_node("mig", cpus=16, **MIXED)
    world.add_node("plain", gpus=1)
    world.deliver()
    kinds = {"/whole": {}, "/small": SMALL, "/large": LARGE}
    apps = [app(id, gpus=1, instances=3, labels=labels) for id, labels in kinds.items()]
    assert [len(each.nodes) for each in preview(world.state, apps)] == [2, 2, 1]
    run(world, *apps)
    world.crash()
    world.connect()
    world.settle()
    assert list(map(world.hosts, kinds)) == [["mig", "plain"], ["mig", "mig"], ["mig"]]
    asked = {(p.task.owner, p.gpus.profile, p.gpus.must_bind) for p in world.launched}
    assert asked == {
        ("/whole", "", False),
        ("/small", "1g.10gb", True),
        ("/large", "3g.40gb", True),
    }
    assert "needs 1 MIG slice of 1g.10gb on one node; the most free is 0" in why(world, "/small")


@pytest.mark.parametrize(("wanted", "victim"), [({}, "/whole"), (LARGE, "/large")])
def test_the_victim_is_the_one_that_has_its_kind(world, wanted, victim):
    world.add_node("mig", **MIXED)
    kinds = {"/whole": {}, "/large": LARGE, "/small": SMALL}
    for id, labels in kinds.items():
        run(world, app(id, gpus=1, labels=labels | PREEMPTIBLE, upgrade=AT_ONCE))
    run(world, app(gpus=1, labels=wanted))
    assert world.alive() and [id for id in kinds if not world.alive(id)] == [victim]
    assert len(world.doomed) == 1


def test_a_free_slice_is_not_held_for_a_task_that_wants_a_card(world):
    world.add_node("mig", **MIXED)
    run(world, app("/holder", gpus=1), app("/waiter", gpus=1))
    world.tell(world.alive(start_run(world, gpus=1, labels=SMALL))[0].id, TaskState.FINISHED)
    assert world.alive(start_run(world, "next", gpus=1, labels=SMALL))


@pytest.mark.parametrize(("cpus", "starts"), [(2, True), (3, False)])
def test_slices_stay_in_use_while_cards_are_held_if_that_costs_the_holder_nothing(
    world, cpus, starts
):
    world.add_node("mig", cpus=8, gpus=3, gpu_profiles="1x1g.10gb")
    first, _ = start_run(world, gpus=1), start_run(world, "second", gpus=1)
    run(world, app(cpus=6, gpus=2))
    world.tell(world.alive(first)[0].id, TaskState.FINISHED)
    world.settle()
    run(world, app("/small", cpus=cpus, gpus=1, labels=SMALL))
    assert world.state.holds.by_node and bool(world.alive("/small")) == starts


def test_a_gang_counts_only_its_kind(world):
    world.add_node("mig", **MIXED)
    owner = start_run(world, gpus=1, labels=SMALL | {"GANG_SIZE": "3"})
    assert not world.tasks and "too small for more than 2" in why(world, owner)


def test_slices_are_learned_where_the_agent_does_not_state_them(world):
    world.add_node("n", gpus=1)
    world.deploy(app(gpus=1), app("/small", gpus=1, labels=SMALL))
    world.settle(start=False)
    world.tell(world.alive()[0].id, TaskState.FAILED, finding=Finding(None, Inventory((SLICE,))))
    world.settle()
    assert world.alive("/small") and len(world.launched) == 2
    assert "set the label GPU_PROFILE to one of 1g.10gb" in why(world, "/a")


def test_a_wrong_attribute_costs_one_launch_in_a_while(world):
    world.add_node("n", gpus=1, gpu_profiles="1x3g.40gb")
    world.deploy(app(gpus=1, labels=LARGE))
    world.settle(start=False)
    world.tell(world.alive()[0].id, TaskState.FAILED, finding=Finding(None, Inventory((SLICE,))))
    world.settle()
    assert len(world.launched) == 1
    world.wait(LOOK_AGAIN_AFTER)
    world.settle()
    assert world.alive()


def test_a_task_that_cannot_be_bound_gets_no_slice(world):
    world.add_node("mig", **MIXED)
    image = Container(Containerizer.MESOS, image=Image("cuda"))
    run(world, app(gpus=1, labels=SMALL, container=image))
    assert not world.tasks and explain(world.state, "/a").never


def test_video_falls_back_to_the_cpu_where_there_are_only_slices(world):
    world.add_node("mig", gpus=1, gpu_profiles="1x1g.10gb")
    world.add_node("cpu")
    world.deliver()
    run(world, app(gpus=1, video=VideoSpec(("/in",), "/out", cpu_fallback=True)))
    assert world.hosts() == ["cpu"]
