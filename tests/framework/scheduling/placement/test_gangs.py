"""Gangs: placed whole, given room whole, and ended together."""

from random import Random

import pytest
from attrs import evolve

from framework.clusters.launching import OurExecutor, describe
from framework.model.job import Job, Restart, RestartPolicy
from framework.model.task import TaskState
from framework.model.teams import TeamQuota
from framework.scheduling import actions, events
from framework.scheduling.reports.dry_run import preview_run
from framework.scheduling.reports.explain import explain
from tests.support.world import AT_ONCE, PREEMPTIBLE, World, app, run, why

RETRIED = Restart(RestartPolicy.ON_FAILURE)


def job(id="g", size=2, gpus=1, cpus=1, labels=None, **fields):
    labels = {**({"GANG_SIZE": str(size)} if size else {}), **(labels or {})}
    return Job(id, app(f"/{id}", cpus, gpus=gpus, labels=labels), **fields)


def start(world, *arguments, **options):
    """Returns the run's key."""
    made = job(*arguments, **options)
    world.send(events.SetJob(made), events.StartRun(made.id))
    return world.done(actions.RunStarted)[-1].run.key


def cluster(*gpus, **settings):
    world = World(**settings)
    for number, count in enumerate(gpus):
        world.add_node(f"n{number}", gpus=count)
    world.settle(rounds=2)
    return world


def finish(world, *owners):
    for task in [task for owner in owners for task in world.alive(owner)]:
        world.tell(task.id, TaskState.FINISHED)
    world.settle(rounds=4)


def counts(world, id="g"):
    history = world.state.histories[id]
    return history.successes, history.failures


def held(world):
    return {id: hold.owner for id, hold in world.state.holds.by_node.items()}


def test_every_member_is_told_its_rank_and_where_the_others_are():
    world = cluster(2, 1)
    gang = start(world, size=3)
    world.settle()
    assert world.hosts(gang) == ["n0", "n0", "n1"]
    told = []
    for placement in world.launched:
        without_cards = evolve(placement.task, resources=app().resources)
        info = describe(evolve(placement, task=without_cards), OurExecutor())
        told.append({e["name"]: e["value"] for e in info["command"]["environment"]["variables"]})
    told.sort(key=lambda each: each["NODE_RANK"])
    addresses = [f"{each['HOST']}:{each['PORT0']}" for each in told]
    assert [each["NODE_RANK"] for each in told] == ["0", "1", "2"] and len(set(addresses)) == 3
    for each in told:
        assert (each["NNODES"], each["PEERS"].split(",")) == ("3", addresses)
        assert f"{each['MASTER_ADDR']}:{each['MASTER_PORT']}" == addresses[0]


def test_it_succeeds_when_its_last_member_has_even_across_a_restart():
    world = cluster(1, 1)
    gang = start(world)
    world.settle()
    world.tell(world.alive(gang)[0].id, TaskState.FINISHED)
    world.crash()
    world.connect()
    world.settle()
    assert len(world.alive(gang)) == 1 and counts(world) == (0, 0)
    finish(world, gang)
    assert counts(world) == (1, 0) and len(world.launched) == 2


def test_a_gang_that_does_not_fit_takes_nothing_and_keeps_out_nobody():
    world = cluster(1, 1)
    run(world, app("/service", gpus=1))
    gang = start(world)
    world.settle()
    assert not world.alive(gang)
    assert "there is room for 1. The end of other runs will not make enough" in why(world, gang)
    for _ in range(2):
        small = start(world, "small", size=None)
        world.settle()
        assert world.alive(small)
        finish(world, small)


@pytest.mark.parametrize("ending", [TaskState.FAILED, TaskState.KILLED, TaskState.UNREACHABLE])
def test_the_loss_of_one_member_fails_all(ending):
    world = cluster(1, 1, 1)
    gang = start(world, size=3)
    world.settle()
    lost = next(task for task in world.alive(gang) if task.rank == 1)
    world.tell(lost.id, ending)
    world.settle()
    assert set(world.tasks) <= {lost.id} and counts(world) == (0, 1)
    assert world.state.histories["g"].failed[0].error.startswith("Rank 1: ")


def test_a_retry_is_of_all_members_and_waits_for_the_last_of_the_old():
    world = cluster(2, 2)
    gang = start(world, size=3, restart=RETRIED)
    world.settle()
    done, failed, slow = world.alive(gang)
    world.tell(done.id, TaskState.FINISHED)
    world.tell(failed.id, TaskState.FAILED)
    world.wait(20)
    assert slow.id in world.doomed and not world.state.queue
    world.settle()
    assert len(world.alive(gang)) == 3 and world.state.work[gang].failures == 1
    for task in world.alive(gang)[:2]:
        world.tell(task.id, TaskState.FINISHED)
    assert counts(world) == (0, 0), "a member of the first attempt was counted"
    finish(world, gang)
    assert counts(world) == (1, 0)


def test_a_launch_that_one_agent_drops_is_undone_and_is_no_failure():
    world = cluster(1, 1)
    gang = start(world)
    world.allocate()
    offered = world.in_flight.pop()
    world.rescind(offered.offers[0].id)
    world.send(offered)
    (alone,) = world.alive(gang)
    world.deliver()
    assert alone.id in world.doomed
    world.tell(alone.id, TaskState.FAILED)  # as it may, for want of its peer
    world.settle()
    assert world.hosts(gang) == ["n0", "n1"] and world.state.work[gang].failures == 0


@pytest.mark.parametrize("is_listed", [True, False])
def test_offers_that_come_one_by_one_are_gathered(is_listed):
    world = cluster(1, 1)
    if not is_listed:
        world.list_nodes = lambda: None
        world.crash()
        world.connect()
    gang = start(world)
    world.allocate(order=lambda nodes: ["n0"])  # another framework has the other's offer
    world.deliver()
    world.wait(5)
    assert "n0" in world.declined
    for _ in range(2):
        world.allocate()
        world.deliver()
        world.wait(2)
    assert world.hosts(gang) == ["n0", "n1"]


@pytest.mark.parametrize(("small_gpus", "gpus"), [(1, 2), (2, 2), (0, 0)])
def test_a_stream_of_smaller_runs_does_not_starve_it(small_gpus, gpus):
    world = cluster(gpus, gpus)
    cpus = 1 if gpus else 5
    for _ in range(4):
        start(world, "small", size=None, gpus=small_gpus, cpus=cpus - 1 or 1)
    world.settle()
    gang = start(world, gpus=gpus, cpus=cpus)
    for _ in range(8):
        for _ in range(2):
            start(world, "small", size=None, gpus=small_gpus, cpus=cpus - 1 or 1)
        finish(world, next(iter(world.tasks.values()))[0].task.owner)
        if world.alive(gang):
            return
    pytest.fail(why(world, gang))


def test_two_gangs_never_share_out_the_nodes_that_each_needs():
    world = cluster(1, 1, 1)
    small = [start(world, "small", size=None) for _ in range(3)]
    world.settle()
    first, second = start(world, "first", size=3), start(world, "second", size=2)
    for each in small[:2]:
        finish(world, each)
        assert held(world) == dict.fromkeys(["n0", "n1", "n2"], first)
    assert "room for 2: n0, n1, n2 are kept for it until other tasks end" in why(world, first)
    finish(world, small[2])
    assert len(world.alive(first)) == 3
    finish(world, first)
    assert len(world.alive(second)) == 2 and not held(world)


def test_its_holds_lapse_together_and_are_taken_again():
    world = cluster(1, 1)
    short, long = start(world, "small", size=None), start(world, "small", size=None)
    world.settle()
    gang = start(world)
    finish(world, short)
    assert len(held(world)) == 2
    world.wait(61)
    assert not held(world) and not world.state.holds.withheld
    finish(world, long)
    assert len(world.alive(gang)) == 2


def lent(id="/lent", **fields):
    return app(id, gpus=1, labels=PREEMPTIBLE, **{"upgrade": AT_ONCE, **fields})


@pytest.mark.parametrize(("nodes", "size", "evicted"), [((2, 2), 3, 2), ((4,), 2, 1), ((4,), 4, 3)])
def test_it_evicts_just_enough_for_all_members(nodes, size, evicted):
    world = cluster(*nodes)
    run(world, lent(instances=3))
    gang = start(world, size=size)
    world.settle()
    assert len(world.alive(gang)) == size and len(world.done(actions.KillDecided)) == evicted


@pytest.mark.parametrize("other", [app("/firm", gpus=1), lent("/needed", upgrade=app().upgrade)])
def test_it_evicts_nobody_unless_all_members_would_start(other):
    world = cluster(1, 1)
    run(world, lent(), other)
    start(world)
    world.settle(rounds=20)
    assert not world.doomed and not held(world)


def test_it_evicts_nobody_for_more_than_its_roles_quota():
    world = cluster(1, 1)
    run(world, lent())
    world.gpu_limit = 1
    gang = start(world)
    world.settle()
    assert not world.doomed and explain(world.state, gang).never
    assert "needs 2 GPUs, and Mesos's quota limits" in why(world, gang)


def test_it_is_evicted_whole_and_starts_again_whole():
    world = cluster(1, 1)
    gang = start(world, labels=PREEMPTIBLE)
    world.settle()
    members = world.alive(gang)
    urgent = start(world, "urgent", size=None)
    while not world.doomed:
        world.settle(rounds=1) if not world.state.queue else world.wait(1)
    assert world.doomed == {task.id for task in members}
    for task in members:
        world.tell(task.id, TaskState.FAILED)
    world.settle()
    finish(world, urgent)
    world.settle(rounds=12)
    assert len(world.alive(gang)) == 2 and world.state.work[gang].failures == 0


def test_a_single_task_is_evicted_before_a_gang():
    world = cluster(1, 1, 1)
    gang = start(world, labels=PREEMPTIBLE)
    world.settle()
    run(world, lent())
    run(world, app("/urgent", gpus=1))
    assert len(world.alive(gang)) == 2 and world.alive("/urgent") and not world.alive("/lent")


def test_one_that_can_never_fit_says_so_and_its_cure_works():
    world = cluster(2, 1)
    gang = start(world, size=4)
    world.settle()
    said = explain(world.state, gang)
    assert said.never and not world.state.queue.active
    assert said.reason.endswith("the cluster is too small for more than 3")
    assert said.cure.startswith("lower GANG_SIZE to 3; or add nodes")
    assert preview_run(world.state, job(size=4)).explanation.reason == said.reason
    assert len(preview_run(world.state, job(size=3)).nodes) == 3
    world.add_node("more", gpus=1)
    world.settle()
    assert len(world.alive(gang)) == 4


def test_a_dry_run_places_all_members_or_none():
    world = cluster(2, 1)
    start(world, "small", size=None)
    world.settle()
    foreseen = preview_run(world.state, job(size=3))
    assert (foreseen.nodes, foreseen.waiting) == ((), 3)
    assert str(foreseen.explanation).endswith("room for 2: it starts when other tasks end")


@pytest.mark.parametrize("quota", [TeamQuota(limit=3), TeamQuota(guarantee=3)])
def test_it_counts_whole_against_its_teams_quota(quota):
    world = cluster(2, 2, 2)
    world.send(events.SetQuota("vision", quota))
    small = start(world, "vision.small", size=None)
    gang = start(world, "vision.g", size=3)
    world.settle()
    assert not world.alive(gang) and not held(world)
    assert "vision holds 1 of its 3 GPUs" in why(world, gang) and "needs 3" in why(world, gang)
    finish(world, small)
    assert len(world.alive(gang)) == 3


@pytest.mark.parametrize(("theirs", "evicted"), [(None, 3), (1, 3), (2, 0)])
def test_it_takes_back_its_teams_guarantee_whole_and_leaves_others_theirs(theirs, evicted):
    world = cluster(2, 1, 1)
    borrowed = {**PREEMPTIBLE, "PRIORITY": "9"}
    run(world, app("/audio/a", gpus=1, instances=4, labels=borrowed))
    world.send(events.SetQuota("vision", TeamQuota(guarantee=3)))
    world.send(events.SetQuota("audio", TeamQuota(guarantee=theirs)))
    gang = start(world, "vision.g", size=3)
    world.settle(rounds=20)
    assert len(world.alive(gang)) == len(world.done(actions.KillDecided)) == evicted


def test_a_gang_that_borrows_gives_way_whole_and_spares_the_rest_of_its_team():
    world = cluster(1, 1, 1, 1)
    world.send(events.SetQuota("audio", TeamQuota(guarantee=1)))
    gang = start(world, "audio.g", size=4, labels=PREEMPTIBLE)
    world.settle()
    world.send(events.SetQuota("vision", TeamQuota(guarantee=3)))
    ours = start(world, "vision.g", size=3)
    world.settle(rounds=20)
    assert len(world.alive(ours)) == 3 and not world.alive(gang)
    assert world.state.work[gang].failures == 0


@pytest.mark.parametrize("quota", [TeamQuota(limit=3), TeamQuota(guarantee=3)])
def test_its_teams_later_runs_do_not_keep_it_out_of_the_quota(quota):
    world = cluster(4, 4)
    world.send(events.SetQuota("vision", quota))
    early = [start(world, "vision.small", size=None) for _ in range(3)]
    world.settle()
    gang = start(world, "vision.g", size=3)
    late = [start(world, "vision.small", size=None) for _ in range(3)]
    finish(world, early[0])
    assert f"3 GPUs of vision's quota are kept for {gang}" in why(world, late[0])
    for each in early[1:]:
        finish(world, each)
    assert len(world.alive(gang)) == 3
    finish(world, gang)
    assert all(map(world.alive, late))


@pytest.mark.parametrize(("service", "limit"), [("/vision/a", 3), ("/audio/a", 4)])
def test_no_quota_is_kept_for_one_that_services_keep_out(service, limit):
    world = cluster(2, 2)
    world.send(events.SetQuota("vision", TeamQuota(limit=limit)))
    run(world, app(service, gpus=1))
    start(world, "vision.g", size=limit)
    small = start(world, "vision.small", size=None)
    world.settle()
    assert world.alive(small)


@pytest.mark.parametrize("obstacle", ["drain", "deactivation", "pool"])
def test_no_quota_is_kept_for_one_that_may_not_use_the_nodes_with_room(obstacle):
    world = World()
    for name, pool in (("a", "x"), ("b", "x"), ("c", "y" if obstacle == "pool" else "x")):
        world.add_node(name, gpus=2, pool=pool)
    world.inactive |= {"c"} if obstacle == "deactivation" else set()
    world.settle(rounds=2)
    world.send(*[events.DrainNode("c", None)] * (obstacle == "drain"))
    world.send(events.SetQuota("vision", TeamQuota(limit=4)))
    run(world, app("/audio/a", gpus=1, labels={"POOL": "x"}))
    start(world, "vision.g", gpus=2, labels={"POOL": "x"})
    small = start(world, "vision.small", size=None)
    world.settle()
    assert world.alive(small)


@pytest.mark.parametrize(("limit", "starts"), [(4, False), (5, True)])
def test_a_run_evicts_only_if_the_gang_ahead_leaves_it_part_of_the_quota(limit, starts):
    world = cluster(2, 2)
    world.send(events.SetQuota("vision", TeamQuota(limit=limit)))
    start(world, "speech.early", size=None)
    world.settle()
    run(world, app("/audio/lent", gpus=1, instances=3, labels=PREEMPTIBLE, upgrade=AT_ONCE))
    start(world, "vision.g", gpus=2)
    late = start(world, "vision.late", size=None)
    world.settle(rounds=16)
    assert len(world.alive(late)) == len(world.doomed) == starts


def test_it_keeps_no_quota_from_the_run_that_it_was_evicted_for():
    world = cluster(2)
    world.send(events.SetQuota("vision", TeamQuota(limit=2)))
    start(world, "vision.g", labels=PREEMPTIBLE | {"PRIORITY": "5"})
    world.settle()
    lasting = start(world, "vision.small", size=None)
    world.settle()
    assert world.alive(lasting)


def test_a_team_with_a_smaller_share_keeps_it_out_for_an_hour_and_no_longer():
    world = cluster(2, 2, 2)
    run(world, app("/vision/api", gpus=2))
    world.send(events.SetJob(sweep := job("audio.sweep", size=None)))
    world.send(events.StartArray(sweep, {}, "0-99", 2))
    world.settle()
    gang, began = start(world, "vision.g", gpus=2), world.now
    for _ in range(12):
        world.wait(600)
        finish(world, next(t.owner for t in world.state.tasks.values() if "audio" in t.owner))
        if world.alive(gang):
            break
    assert world.alive(gang) and world.now - began > 3600
    second = start(world, "vision.g", gpus=2)
    world.wait(7200)
    finish(world, gang)
    assert not world.alive(second) and world.state.team_gpus.held["audio"] == 2


def test_it_keeps_its_place_in_the_queue_through_a_restart():
    world = cluster(2)
    run(world, app("/blocker", gpus=2))
    gang = start(world, "z")
    world.wait(1)
    run(world, app("/later", gpus=1))
    world.stored = dict(sorted(world.stored.items()))  # a store keeps no order
    world.crash()
    world.connect()
    run(world, remove=["/blocker"])
    assert world.alive(gang)


def test_a_time_limit_ends_all_members():
    world = cluster(1, 1)
    gang = start(world, labels={"MAX_RUNTIME_SECONDS": "100"})
    world.settle()
    world.wait(101)
    world.settle()
    assert not world.alive(gang) and counts(world) == (0, 1)


def test_a_drains_deadline_moves_it_whole():
    world = cluster(1, 1, 1)
    gang = start(world)
    world.settle()
    drained = world.hosts(gang)[0]
    world.send(events.DrainNode(drained, 100))
    world.settle()
    assert len(world.launched) == len(world.alive(gang)) == 2
    world.wait(101)
    world.settle()
    assert len(world.launched) == 4 and len(world.alive(gang)) == 2
    assert drained not in world.hosts(gang) and world.state.work[gang].failures == 0


@pytest.mark.parametrize("seed", range(4))
def test_among_teams_with_quotas_every_gang_is_whole_and_gets_its_turn(seed):
    random, world = Random(seed), cluster(2, 2, 4)
    quotas = {
        "a": TeamQuota(guarantee=4, limit=6),
        "b": TeamQuota(guarantee=4),
        "c": TeamQuota(limit=4),
    }
    world.send(*(events.SetQuota(*each) for each in quotas.items()))
    for step in range(200):
        if step < 20:
            team, (size, gpus) = (
                random.choice("abc"),
                random.choice([(2, 2), (3, 1), (None, 1), (None, 2)]),
            )
            labels = PREEMPTIBLE if team == "c" or random.random() < 0.5 else {}
            labels = {**labels, "PRIORITY": random.choice("001")}
            start(world, f"{team}.j", size, gpus, labels=labels)
        elif not world.state.runs:
            break
        world.settle(rounds=4)
        state = world.state
        for key, each in state.runs.items():
            live = sum(task.counts for task in state.tasks.of(key))
            assert live in (0, state.release(key, each.version).app.instances)
        assert state.team_gpus.held["a"] <= 6 and state.team_gpus.held["c"] <= 4
        if world.tasks and (step >= 20 or random.random() < 0.5):
            finish(world, random.choice(list(world.tasks.values()))[0].task.owner)
        world.wait(random.choice([1, 30]))
    assert sum(each.successes for each in world.state.histories.values()) == 20
