"""One chain of filters decides everywhere, and the equivalence classes follow from it."""

import copy
from collections import Counter

import pytest
from attrs import field, frozen

from executor.protocol.video_spec import VideoSpec
from framework.model import ids
from framework.model.task import TaskState
from framework.scheduling import actions
from framework.scheduling.placement import filters, rounds
from framework.scheduling.placement.chain import NodeFilter, OwnerFilter, UsageFilter
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.plan import Hasten
from framework.scheduling.refusals import Reason, Refusal
from framework.scheduling.reports.dry_run import preview
from framework.scheduling.reports.explain import explain
from tests.support.scenarios import crowded_day
from tests.support.world import AT_ONCE, PREEMPTIBLE, app, run, why


@frozen
class NoAudio(NodeFilter):
    team: str

    cure = "move it to another group"

    @classmethod
    def of(cls, release, requirements):
        return cls(ids.top_group(release.app.id))

    def refusal(self, draft, node):
        return Refusal(Reason.CONSTRAINT, "audio is not let in") if self.team == "audio" else None


@frozen
class NoAudioCarelessly(NoAudio):
    team: str = field(eq=False)  # tasks with no GPU are not classed by team otherwise

    never = None


@frozen
class TwoGpusATeam(OwnerFilter):
    team: str
    gpus: int

    @classmethod
    def of(cls, release, requirements):
        return cls(ids.top_group(release.app.id), requirements.resources.gpus)

    def refusal(self, draft):
        owners = draft.state.directory.within(f"/{self.team}")
        held = sum(task.resources.gpus for owner in owners for task in draft.tasks_of(owner))
        if held + self.gpus > 2:
            return Refusal(Reason.GPUS, f"{self.team} holds {held} of its 2")
        return None


@pytest.fixture
def add_rule(monkeypatch):
    return lambda rule: monkeypatch.setattr(filters, "FILTERS", (*filters.FILTERS, rule))


@pytest.fixture
def compared(monkeypatch):
    """Plans every round a second time, with each owner in a class of its own. Counts the rounds."""
    plan, counts = rounds.plan, Counter()

    def both(draft, classes, random):
        singly = [[pending] for members in classes for pending in members]
        ungrouped = plan(Draft(draft.state), singly, copy.copy(random))
        grouped = plan(draft, classes, random)
        one, other = (
            [each for each in decided.decisions if not isinstance(each, Hasten)]
            for decided in (grouped, ungrouped)
        )
        assert one == other, "grouping changed a decision"
        if len(singly) > len(classes):
            counts.update({type(each).__name__ for each in one})
        return grouped

    monkeypatch.setattr(rounds, "plan", both)
    return counts


def play(seeds):
    for seed in seeds:
        list(crowded_day(seed))


@pytest.mark.parametrize(
    ("rule", "seeds"), [(None, range(15, 30)), (NoAudio, range(8)), (TwoGpusATeam, range(8))]
)
@pytest.mark.slow
def test_grouping_never_changes_a_placement_a_hold_or_an_eviction(compared, add_rule, rule, seeds):
    if rule:
        add_rule(rule)
    play(seeds)
    assert compared["Placement"] > 2 * len(seeds) and compared["Hold"] and compared["Evict"]


def test_the_comparison_catches_a_rule_that_hides_a_field_from_the_classes(compared, add_rule):
    add_rule(NoAudioCarelessly)
    with pytest.raises(AssertionError, match="grouping changed a decision"):
        play(range(15))


def test_a_class_is_not_passed_over_because_its_first_may_not_evict_its_own(world, compared):
    world.add_node("gpu", gpus=1)
    run(world, app("/first", gpus=1, labels=PREEMPTIBLE))
    run(world, app("/first", gpus=1))
    run(world, app("/second", gpus=1))
    assert "1 preemptible task must leave gpu" in why(world, "/second")


def test_a_class_that_finds_no_room_takes_one_turn(world, monkeypatch):
    world.add_node("gpu", gpus=1)
    run(world, app("/holder", gpus=1))
    run(world, *(app(f"/a{number}", gpus=1) for number in range(50)))
    turns, turn = [], rounds.Turn
    monkeypatch.setattr(rounds, "Turn", lambda *given: turns.append(given[1].owner) or turn(*given))
    world.wait(121)
    world.allocate()
    world.deliver()
    assert turns == ["/a0"]


def test_a_rule_that_refuses_one_team_starves_no_other(world, add_rule):
    add_rule(NoAudio)
    world.add_node("gpu", gpus=4)
    run(world, app("/audio/train", gpus=1), app("/vision/train", gpus=1, instances=4))
    assert (world.hosts("/audio/train"), world.hosts("/vision/train")) == ([], ["gpu"] * 4)


def test_a_new_rule_shows_in_the_refusals_in_why_and_in_a_dry_run(world, add_rule):
    add_rule(NoAudio)
    world.add_node("gpu", gpus=4)
    run(world, app("/audio/train", gpus=1))
    (refusal,) = world.state.queue["/audio/train"].latest["gpu"].refusals
    assert refusal == Refusal(Reason.CONSTRAINT, "audio is not let in")
    said = explain(world.state, "/audio/train")
    assert str(said) == "no node may take it. On gpu, audio is not let in: move it to another group"
    audio, vision = preview(world.state, [app("/audio/b", gpus=1), app("/vision/b", gpus=1)])
    assert said.never and (audio.explanation, len(vision.nodes)) == (said, 1)


@pytest.mark.parametrize("rule", [NoAudio, TwoGpusATeam])
def test_no_node_is_held_or_cleared_for_a_task_that_a_new_rule_refuses(world, add_rule, rule):
    add_rule(rule)
    world.add_node("gpu", gpus=4)
    run(world, app("/vision/a", gpus=1, instances=2, upgrade=AT_ONCE, labels=PREEMPTIBLE))
    run(world, app("/audio/train", gpus=4))
    world.tell(world.alive("/vision/a")[0].id, TaskState.KILLED)
    world.settle(rounds=2)
    assert not world.done(actions.Kill) and not world.state.holds.by_node


def test_a_rule_on_owners_sees_the_launches_of_its_own_round(world, add_rule):
    add_rule(TwoGpusATeam)
    world.add_node("gpu", gpus=8)
    run(world, *(app(id, gpus=1, instances=3) for id in ("/audio/a", "/audio/b", "/vision/a")))
    assert Counter(each.task.owner for each in world.launched) == {"/audio/a": 2, "/vision/a": 2}
    assert why(world, "/audio/b") == "audio holds 2 of its 2"


def test_video_falls_back_to_the_cpu_where_a_new_rule_refuses_every_gpu_node(world, add_rule):
    class NoAudioOnGpus(NoAudio):
        def refusal(self, draft, node):
            return super().refusal(draft, node) if node.id == "gpu" else None

    add_rule(NoAudioOnGpus)
    world.add_node("gpu", gpus=2)
    world.add_node("cpu")
    video = VideoSpec(("/in",), "/out", cpu_fallback=True)
    run(world, *(app(id, gpus=1, video=video) for id in ("/audio/a", "/vision/a")))
    assert (world.hosts("/audio/a"), world.hosts("/vision/a")) == (["cpu"], ["gpu"])


@pytest.mark.parametrize("reason", [Reason.CONSTRAINT, Reason.GPUS, Reason.SCARCE])
def test_why_gives_the_cure_of_a_rule_on_usage(world, add_rule, reason):
    @frozen
    class NotTheLastGpu(UsageFilter):
        cure = "wait for a second GPU"

        @classmethod
        def of(cls, release, requirements):
            return cls()

        def refusal(self, draft, node, free):
            return Refusal(reason, "would take the last GPU", 1, 0) if free.gpus < 2 else None

    add_rule(NotTheLastGpu)
    world.add_node("gpu", gpus=1)
    run(world, app(gpus=1))
    assert why(world, "/a").endswith("would take the last GPU: wait for a second GPU")
