"""Fair order, limits and guarantees."""

from collections import Counter

import pytest

from executor.protocol.video_spec import VideoSpec
from framework.model.app import Upgrade
from framework.model.job import Job
from framework.model.task import TaskState
from framework.model.teams import TeamQuota
from framework.scheduling import actions, events
from framework.scheduling.reports.dry_run import preview
from tests.support.world import AT_ONCE, PREEMPTIBLE, World, app, run, why


@pytest.fixture
def world():
    return World(keeps_accounts=False)


def quota(world, team, **fields):
    world.send(events.SetQuota(team, TeamQuota(**fields) if fields else None))


def borrower(id, gpus=1, priority=0, **fields):
    labels = {**PREEMPTIBLE, "PRIORITY": str(priority)}
    return app(id, gpus=gpus, labels=labels, **{"upgrade": AT_ONCE, **fields})


def start(world, job_id, runs=1, gpus=1, **fields):
    job = Job(job_id, app(f"/{job_id}", gpus=gpus, **fields))
    world.send(events.SetJob(job), *[events.StartRun(job_id)] * runs)


def held(world):
    """By Mesos's books, and by the first letter of each id."""
    gpus = Counter()
    for placement, amounts in world.tasks.values():
        gpus[placement.task.owner.lstrip("/")[0]] += amounts["gpus"] // 1000
    return dict(+gpus)


def evicted(world):
    return [each for each in world.done(actions.KillDecided) if "evicted" in each.cause]


def every_pause_passes(world):
    for seconds in (15, 70, 700):
        world.wait(seconds)
        world.settle(rounds=3)


@pytest.mark.parametrize(("weight", "shares"), [(1, (2, 2, 2)), (4, (4, 1, 1))])
def test_free_gpus_go_to_the_team_that_holds_fewest_for_its_weight(world, weight, shares):
    if weight != 1:
        quota(world, "a", weight=weight)
    start(world, "b.sweep", runs=9)
    world.deploy(app("/c/x", gpus=1, instances=9), *(app(f"/a/{n}", gpus=1) for n in range(9)))
    world.add_node("gpu", gpus=6)
    world.settle()
    assert held(world) == dict(zip("abc", shares, strict=True))


def test_a_late_team_gets_each_gpu_that_comes_free_until_it_has_its_share(world):
    world.add_node("gpu", gpus=6)
    start(world, "a.flood", runs=20)
    world.settle()
    start(world, "b.late", runs=5)
    seen = []
    for _ in range(5):
        world.tell(next(id for id in world.tasks if id[0] == "a"), TaskState.FINISHED)
        world.settle(rounds=3)
        seen.append(held(world)["b"])
    assert seen == [1, 2, 3, 3, 3] and not evicted(world)


@pytest.mark.parametrize(("most", "winner"), [(None, "a"), (0, "b")])
def test_priority_beats_fairness_up_to_the_teams_highest(world, most, winner):
    world.add_node("gpu", gpus=2)
    run(world, app("/a/first", gpus=1), app("/gone", gpus=1))
    run(world, app("/a/urgent", gpus=1, labels={"PRIORITY": "9"}), app("/b/x", gpus=1))
    quota(world, "a", max_priority=most)
    run(world, remove=["/gone"])
    assert held(world) == Counter("a" + winner)


@pytest.mark.parametrize(("other", "holds"), [("a", 2), ("b", 1)])
def test_beside_other_teams_a_team_has_one_node_held_for_each_size(world, other, holds):
    for name in "12":
        world.add_node(name, gpus=2)
        run(world, app(f"/{other}/stays{name}", gpus=1))
        run(world, app(f"/{other}/goes{name}", gpus=1))
    start(world, "a.large", runs=2, gpus=2)
    run(world, remove=[f"/{other}/goes1", f"/{other}/goes2"])
    assert len(world.state.holds.by_node) == holds


def test_a_capped_priority_evicts_nobody(world):
    world.add_node("gpu", gpus=1)
    quota(world, "a", max_priority=0)
    run(world, borrower("/b/x"))
    run(world, borrower("/a/x", priority=9))
    assert held(world) == {"b": 1}
    quota(world, "a")
    world.settle()
    assert held(world) == {"a": 1}


def test_a_limit_counts_apps_and_jobs_together_and_outlives_a_crash(world):
    world.add_node("gpu", gpus=8)
    quota(world, "vision", limit=4)
    run(world, app("/vision/api", gpus=2), app("/vision/web", labels=PREEMPTIBLE, upgrade=AT_ONCE))
    start(world, "vision.train", runs=3)
    world.settle()
    world.crash()
    world.connect()
    world.settle()
    [waiting] = world.state.queue
    assert held(world) == {"v": 4} and why(world, waiting).startswith("vision holds 4 of its 4")
    [foreseen] = preview(world.state, [app("/vision/more", gpus=1)])
    assert str(foreseen.explanation).startswith("vision holds 4 of its 4")
    quota(world, "vision", limit=1)
    world.settle()
    assert held(world) == {"v": 4}, "no task is ended for a limit"
    quota(world, "vision")
    world.settle()
    assert held(world) == {"v": 5}


def test_a_dry_run_counts_its_own_tasks_against_the_limit(world):
    world.add_node("gpu", gpus=8)
    quota(world, "vision", limit=4)
    world.deliver()
    [foreseen] = preview(world.state, [app("/vision/a", gpus=1, instances=6)])
    assert (len(foreseen.nodes), foreseen.waiting) == (4, 2)
    assert foreseen.explanation.reason == "vision holds 4 of its 4 GPUs (its limit)"
    assert foreseen.explanation.cure == "run `framework quota set vision --limit 6`"


def test_at_its_limit_a_team_evicts_only_its_own(world):
    world.add_node("gpu", gpus=4)
    quota(world, "a", limit=2)
    run(world, borrower("/a/spare", instances=2), borrower("/b/spare", instances=2))
    run(world, app("/a/api", gpus=1, instances=3))
    every_pause_passes(world)
    assert held(world) == {"a": 2, "b": 2}
    assert (len(world.alive("/a/api")), len(evicted(world))) == (2, 2)


@pytest.mark.parametrize(
    ("fields", "gpus"),
    [({}, 1), ({"labels": PREEMPTIBLE}, 3), ({"video": VideoSpec(("/in",), "/out")}, 3)],
)
def test_only_work_that_can_give_way_goes_above_a_guarantee(world, fields, gpus):
    world.add_node("gpu", gpus=4)
    quota(world, "a", guarantee=1)
    quota(world, "b", guarantee=3)
    run(world, app("/a/x", gpus=1, instances=3, **fields))
    assert held(world) == {"a": gpus}
    run(world, app("/b/x", gpus=1, instances=3))
    assert held(world) == {"a": 1, "b": 3}


def test_a_team_with_no_quota_cannot_keep_what_another_is_guaranteed(world):
    world.add_node("gpu", gpus=4)
    quota(world, "b", guarantee=3)
    run(world, app("/a/x", gpus=1, instances=4))
    assert held(world) == {"a": 1} and "guaranteed to no team" in why(world, "/a/x")


def test_a_guarantee_is_taken_back_within_the_grace_period_and_two_seconds(world):
    world.add_node("gpu", gpus=4)
    quota(world, "b", guarantee=3)
    run(world, borrower("/a/x", instances=4, priority=9, upgrade=Upgrade(1, 1)))
    start(world, "b.train", runs=3)
    world.wait(1)
    world.allocate()
    world.deliver()
    world.wait(1)
    assert len(world.doomed) == 3, "their grace periods run at the same time"
    assert all("must finish leaving gpu" in why(world, key) for key in world.state.runs)
    world.settle()
    every_pause_passes(world)
    assert held(world) == {"a": 1, "b": 3} and len(evicted(world)) == 3


def test_the_fewest_gpus_are_taken_back_and_from_no_team_within_its_guarantee(world):
    for name in "123":
        world.add_node(name, gpus=2)
    quota(world, "c", guarantee=2)
    quota(world, "d", guarantee=1)
    run(world, borrower("/c/small", instances=2))
    run(world, borrower("/a/large", gpus=2))
    run(world, borrower("/b/small", instances=2))
    run(world, borrower("/d/x"))
    every_pause_passes(world)
    assert held(world) == {"a": 2, "b": 1, "c": 2, "d": 1} and len(evicted(world)) == 1


def test_nobody_is_evicted_for_a_guarantee_unless_its_task_can_start(world):
    world.add_node("gpu", gpus=2)
    quota(world, "b", guarantee=1)
    run(world, borrower("/a/x"), borrower("/b/small"))
    quota(world, "c", guarantee=2)
    run(world, borrower("/c/large", gpus=2))
    every_pause_passes(world)
    assert not evicted(world)


@pytest.mark.parametrize("guarantees", [(2, 2), (3, 3), (4, 4), (1, None)])
@pytest.mark.parametrize("sizes", [(1, 1), (1, 3), (2, 3)])
@pytest.mark.parametrize("priority", [0, 5])
def test_two_greedy_teams_come_to_rest(world, guarantees, sizes, priority):
    world.add_node("gpu", gpus=4)
    for team, guarantee in zip("ab", guarantees, strict=True):
        quota(world, team, guarantee=guarantee)
    run(world, borrower("/b/x", sizes[1], priority, instances=4))
    run(world, borrower("/a/x", sizes[0], instances=4))
    every_pause_passes(world)
    at_first = len(evicted(world))
    every_pause_passes(world)
    assert len(evicted(world)) == at_first <= 3


def test_a_drain_takes_its_gpus_from_the_teams_with_no_guarantee(world):
    for name in "ab":
        world.add_node(name, gpus=3)
    world.send(events.SetQuota("vision", TeamQuota(guarantee=2)))
    run(world, app("/audio/a", gpus=1))
    world.send(events.DrainNode(drained := world.hosts("/audio/a")[0], None))
    run(world, app("/audio/b", gpus=1, instances=2))
    world.settle(rounds=12)
    assert drained not in world.hosts("/audio/a") and "3 are out of service" in why(
        world, "/audio/b"
    )
    run(world, app("/vision/a", gpus=2))
    assert world.alive("/vision/a")
    world.send(events.UndrainNode(drained))
    world.settle()
    assert len(world.alive("/audio/b")) == 2
