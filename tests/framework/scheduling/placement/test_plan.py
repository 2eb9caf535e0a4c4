"""A round is planned without a change to the state, and its commit does just what it foresaw."""

from random import Random

import pytest
from attrs import evolve

from framework.model.app_parts.constraint import Constraint, Operator
from framework.model.app_parts.container import Container, PersistentVolume
from framework.model.task import Move
from framework.scheduling import core, events
from framework.scheduling.placement import eviction, rounds
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.filters import chain_for
from framework.scheduling.placement.plan import Evict, Plan, commit
from framework.scheduling.placement.turn import Turn
from framework.scheduling.reports import gpu_status
from framework.scheduling.reports.dry_run import preview
from framework.scheduling.reports.explain import explain
from framework.scheduling.workloads import deployments
from tests.support import invariants
from tests.support.invariants import snapshot
from tests.support.scenarios import APP_IDS, crowded_day
from tests.support.world import AT_ONCE, PREEMPTIBLE, app, run

EMPTY = Plan((), ())


def outlook(draft):
    """All that a draft can be asked."""
    state = draft.state
    nodes, index = list(state.nodes.capacities), draft.offers("*")
    return {
        "capacities": draft.capacities(),
        "offers": [index.get(id) for id in nodes],
        "order": {free: index.node_ids[free].copy() for e in index.amounts.values() for free in e},
        "holds": [draft.hold_on(id) for id in nodes],
        "preemptible": [draft.preemptible_on(id) for id in nodes],
        "cleared": sorted(draft.nodes_with_preemptible()),
        "tasks": [draft.tasks_of(owner) for owner in (*state.apps, *state.runs)],
        "reservations": [draft.reservations_of(owner) for owner in state.apps],
    }


@pytest.mark.slow
def test_planning_changes_nothing_and_a_commit_makes_the_draft_true(monkeypatch):
    plan, commits = rounds.plan, []

    def checked_plan(draft, classes, random):
        before = snapshot(draft.state)
        decided = plan(draft, classes, Random(len(commits)))
        assert snapshot(draft.state) == before
        commits.append((outlook(draft), decided))
        return decided

    def checked_commit(state, decided):
        commit(state, decided)
        assert outlook(Draft(state)) == commits[-1][0]

    monkeypatch.setattr(rounds, "plan", checked_plan)
    monkeypatch.setattr(rounds, "commit", checked_commit)
    for seed in range(3):
        list(crowded_day(seed, moves=30))
    kinds = {type(each).__name__ for _, decided in commits for each in decided.decisions}
    assert kinds == {"Placement", "Hold", "EndHold", "Evict", "Hasten"}


@pytest.mark.parametrize("seed", range(4))
def test_a_query_changes_nothing(seed):
    new = [app(APP_IDS[0], gpus=1, instances=3), app("/new", instances=9, labels=PREEMPTIBLE)]
    for world in crowded_day(seed, moves=25):
        state = world.state
        before = snapshot(state)
        answers = [explain(state, owner) for owner in (*state.apps, *state.runs)]
        answers += [preview(state, new), gpu_status.take(state)]
        deployments.preview(state, events.Deploy("d", {each.id: each for each in new}))
        assert snapshot(state) == before
    assert len(list(filter(None, answers))) > 2


def test_a_snapshot_sees_a_change_in_any_part(world):
    world.add_node("gpu", gpus=1)
    run(world, app(gpus=1, instances=2))
    state, (task,) = world.state, world.alive()
    for change in (
        state.random.random,
        state.offers.look_again,
        lambda: state.gpu_demand.note(task.resources),
        lambda: state.holds.note_vacated("gpu", of_gpus=True),
        lambda: state.queue.note_eviction("/a", "gpu"),
        lambda: state.nodes.free("gpu", task.resources),
        lambda: state.tasks.amend(task.id, evolve(task, ready=False)),
        lambda: state.timers.set(events.TaskDue("other"), 1),
    ):
        before = snapshot(state)
        change()
        assert snapshot(state) != before


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda state, task: state.task_notes.forget(task), "index of preemptible tasks"),
        (lambda state, task: state.tasks.pop(task.id), "index of preemptible tasks"),
        (lambda state, task: state.task_notes.doubt(["gone"]), "outlived its task"),
        (lambda state, task: state.directory.remove(state.app_of(task)), "stale directory"),
        (lambda state, task: state.deployments.mark("/other", settled=True), "no deployment"),
        (lambda s, task: s.tasks.set(task.id, evolve(task, moving=Move.EVICTED)), "for nobody"),
        (lambda state, task: state.queue._classes.clear(), "are not the queue"),
    ],
)
def test_the_invariants_catch_damage(world, damage, complaint):
    world.add_node("gpu", gpus=1)
    run(world, app(gpus=1, instances=2, labels=PREEMPTIBLE))
    damage(world.state, world.state.tasks[world.alive()[0].id])
    with pytest.raises(AssertionError, match=complaint):
        invariants.check(world.state)


def with_offers_in_hand(world, *apps):
    """A draft, at the moment when a round would begin."""
    world.deliver()
    world.deploy(*apps)
    world.allocate()
    core.handle(world.state, world.in_flight.pop(), world.now)
    return Draft(world.state)


def all_of(draft, owner):
    pending = draft.waiting(owner)
    turn = Turn(draft, pending, Random(owner))
    return draft.all_or_nothing(lambda: turn.place(pending.count) == pending.count)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"labels": PREEMPTIBLE},
        {"constraints": (Constraint("hostname", Operator.UNIQUE),)},
        {"container": Container(volumes=(PersistentVolume("data", 10),))},
    ],
)
def test_tasks_that_do_not_all_fit_leave_no_trace(world, fields):
    for name in "ab":
        world.add_node(name, gpus=2)
    sizes = {"/three": 3, "/two": 2}
    draft = with_offers_in_hand(
        world, *(app(id, gpus=2, instances=count, **fields) for id, count in sizes.items())
    )
    before = outlook(draft)
    assert not all_of(draft, "/three")
    assert (outlook(draft), draft.plan()) == (before, EMPTY)
    assert Turn(draft, draft.waiting("/three"), Random(0)).chain.could_use(draft.capacity("a"))
    assert all_of(draft, "/two")
    commit(world.state, draft.plan())
    placed = sorted((task.owner, task.node.id) for task in world.state.tasks.values())
    assert placed == [("/two", "a"), ("/two", "b")]
    core._record_waits(world.state)  # as the rest of a step would
    invariants.check(world.state)


def test_an_attempt_that_fails_takes_those_within_it_along_and_leaves_earlier_ones(world):
    world.add_node("gpu", gpus=3)
    draft = with_offers_in_hand(world, app("/a", gpus=1), app("/b", gpus=1), app("/c", gpus=2))
    assert all_of(draft, "/a")
    before = outlook(draft), draft.plan()
    assert not draft.all_or_nothing(lambda: all_of(draft, "/b") and all_of(draft, "/c"))
    assert (outlook(draft), draft.plan()) == before
    assert all_of(draft, "/c")


@pytest.mark.parametrize(("instances", "evictions"), [(2, 2), (3, 0)])
def test_evictions_on_several_nodes_can_be_all_or_nothing(world, instances, evictions):
    for name in "ab":
        world.add_node(name, gpus=1)
    run(world, app("/borrower", gpus=1, instances=2, upgrade=AT_ONCE, labels=PREEMPTIBLE))
    world.deploy(app("/train", gpus=1, instances=instances))
    state = world.state
    state.now += eviction.TIME_TO_LOOK
    draft, pending = Draft(state), state.queue["/train"]
    before = outlook(draft)

    def clear_a_node_for_each():
        eviction.make_room(draft, pending, chain_for(draft, pending))
        return len(draft.held_for(pending)) == pending.count

    assert draft.all_or_nothing(clear_a_node_for_each) == (outlook(draft) != before)
    assert sum(isinstance(each, Evict) for each in draft.plan().decisions) == evictions
    commit(state, draft.plan())
    assert sum(len(hold.victims) for hold in state.holds.by_node.values()) == evictions
    assert len(state.holds.by_node) == len(draft.held_for(pending)) == evictions
