"""Faults at any moment, judged afterwards by a checker that shares no code with the scheduler."""

import ast
from collections import Counter
from pathlib import Path

import pytest
from attrs import evolve

from framework.model.task import TaskState
from framework.scheduling import accounts, core, status_updates
from framework.scheduling.placement import backfill, filters, idle, maintenance, node_holds, room
from framework.scheduling.placement.draft import Draft
from framework.scheduling.tasks import lifecycle, reconciliation, time_limits
from framework.scheduling.workloads import jobs, services, trial
from framework.scheduling.workloads.gang_runs import GangRun
from framework.service.service import Service
from framework.store import rows
from framework.store.sqlite import SqliteStore
from tests.support.faults import (
    checker,
    operated,
    real,
    simulated,
    with_accounts,
    with_drains,
    with_gangs,
    with_limits,
    with_loans,
)
from tests.support.faults.checker import violations

FAULTS = {
    "kill -9 in a write",
    "kill -9 after a write",
    "kill -9 among the calls",
    "full disk",
    "broken stream",
    "late update",
    "master restart",
    "registered agent back",
    "unreachable agent back",
}


def test_hundreds_of_schedules_keep_every_promise(tmp_path):
    faults = Counter()
    for seed, run in simulated.play(range(50, 300), tmp_path):
        assert not violations(run.history), (
            f"python -m tests.support.faults simulated 1 --seed {seed}"
        )
        faults += run.faults
    assert not [fault for fault in FAULTS if faults[fault] < 20]


def test_a_seed_gives_the_same_history_again(tmp_path):
    first, again = (run.history for _, run in simulated.play([7, 7], tmp_path))
    assert first == again and any(each["is"] == "started" for each in first)


def test_the_checker_imports_nothing_of_the_product():
    nodes = ast.walk(ast.parse(Path(checker.__file__).read_text()))
    found = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    assert found == ["from collections import Counter, defaultdict"]


def is_broken(promise, runs):
    return any(line.startswith(promise) for _, run in runs for line in violations(run.history))


def writes_behind(plant):
    write = SqliteStore.write

    def late(store, changes):
        earlier, store.pending = getattr(store, "pending", ()), list(changes)
        write(store, earlier)

    plant(SqliteStore, "write", late)


def launches_before_storing(plant):
    conclude, start = core.conclude, Service.start
    running = []

    def hasty(state, now):
        step = conclude(state, now)
        for action in step.actions:
            running[-1].cluster.act(action)
        return evolve(step, actions=[])

    plant(Service, "start", lambda service: running.append(service) or start(service))
    plant(core, "conclude", hasty)


def does_not_store(table):
    def bug(plant):
        dump = rows.dump
        plant(rows, "dump", lambda changes: (row for row in dump(changes) if row[0] != table))

    return bug


def takes_unreachable_for_dead(plant):
    plant(
        lifecycle,
        "is_lost",
        lambda state, id, is_lost=lifecycle.is_lost: (
            is_lost(state, id) or state.tasks[id].state is TaskState.UNREACHABLE
        ),
    )


def never_reconciles(plant):
    plant(reconciliation, "begin", lambda state: None)


@pytest.mark.parametrize(
    ("bug", "promise"),
    [
        (writes_behind, "change lost"),
        (launches_before_storing, "killed"),
        (does_not_store("facts"), "new id"),
        (takes_unreachable_for_dead, "doubled"),
        (never_reconciles, "diverged"),
    ],
)
def test_the_checker_catches_a_planted_bug(bug, promise, monkeypatch, tmp_path):
    bug(monkeypatch.setattr)
    assert is_broken(promise, simulated.play(range(1000), tmp_path))


@pytest.mark.slow
def test_an_operators_doings_keep_every_promise(tmp_path):
    faults, causes = Counter(), set()
    for seed, run in operated.play(range(40), tmp_path):
        again = f"python -m tests.support.faults operated 1 --seed {seed}"
        assert not violations(run.history), again
        faults += run.faults
        causes |= {each["cause"][:10] for each in run.history if each["is"] == "killing"}
    kinds = ("drain", "quota", "crashing version", "clock jump", "restore")
    assert min(map(faults.get, kinds)) >= 8
    assert causes >= {"It is evic", "Another ve", "Its app ha", "It is not "}


def test_no_gpu_second_is_counted_twice_or_lost(tmp_path):
    faults = Counter()
    for seed, run in with_accounts.play(range(30, 55), tmp_path):
        again = f"python -m tests.support.faults with_accounts 1 --seed {seed}"
        assert not violations(run.history), again
        faults += run.faults
    assert all(faults[fault] for fault in (*FAULTS, "clock jump"))


@pytest.mark.parametrize(
    ("bug", "promise"),
    [
        (does_not_store("counted_until"), "counted twice"),
        (lambda plant: plant(accounts, "follow_clock", lambda *_: None), "counted twice"),
        (does_not_store("usage"), "not counted"),
    ],
)
def test_the_checker_catches_a_miscount(bug, promise, monkeypatch, tmp_path):
    bug(monkeypatch.setattr)
    assert is_broken(promise, with_accounts.play(range(200), tmp_path))


def test_no_limit_is_passed(tmp_path):
    faults = Counter()
    for seed, run in with_limits.play(range(15), tmp_path):
        again = f"python -m tests.support.faults with_limits 1 --seed {seed}"
        assert not violations(run.history), again
        faults += run.faults
    assert faults["at a limit"] >= 4 and faults["kill -9 after a write"]


def forgets_its_own_round(plant):
    plant(Draft, "gpus_of", lambda draft, team: draft.state.team_gpus.held[team])


@pytest.mark.parametrize("bug", [does_not_store("quotas"), forgets_its_own_round])
def test_the_checker_catches_a_limit_that_is_passed(bug, monkeypatch, tmp_path):
    bug(monkeypatch.setattr)
    assert is_broken("limit passed", with_limits.play(range(100), tmp_path))


def overlooks(field):
    def bug(plant):
        end = status_updates._end
        plant(
            status_updates, "_end", lambda s, task, up: end(s, task, evolve(up, **{field: False}))
        )

    return bug


def replaced(module, name, result):
    return lambda plant: plant(module, name, lambda *_: result)


def trusts_any_running_task(plant):
    plant(trial, "has_lasted", lambda state, task: task.serving)


def keeps_what_was_planned(plant):
    plant(jobs, "SMALL_CORRECTION", 10**6)


def kills_in_silence(plant):
    plant(lifecycle, "KillDecided", lambda *_: None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bug", "promise"),
    [
        (overlooks("drained"), "never ran"),
        (replaced(room, "quotas_of", []), "in vain"),
        (replaced(node_holds, "is_withheld", False), "in vain"),
        (trusts_any_running_task, "false cause"),
        (keeps_what_was_planned, "stalled"),
        (overlooks("is_end_unknown"), "doubled"),
        (kills_in_silence, "unexplained"),
    ],
)
def test_the_checker_catches_a_bug_that_only_an_operator_meets(bug, promise, monkeypatch, tmp_path):
    bug(monkeypatch.setattr)
    assert is_broken(promise, operated.play(range(200), tmp_path))


@pytest.mark.slow
def test_no_fault_leaves_part_of_a_gang_running(tmp_path):
    ends = Counter()
    for seed, run in with_gangs.play(range(60), tmp_path):
        again = f"python -m tests.support.faults with_gangs 1 --seed {seed}"
        assert not violations(run.history), again
        ends.update(each["how"] for each in run.history if each["is"] == "left")
    assert ends["finished"] > 100 and ends["killed"] > 10 and ends["died"] > 3, ends


def test_the_checker_catches_a_gang_that_goes_on_without_a_member(monkeypatch, tmp_path):
    monkeypatch.setattr(GangRun, "_break", lambda *_: None)
    assert is_broken("part of a gang", with_gangs.play(range(200), tmp_path))


@pytest.mark.slow
def test_drains_and_time_limits_keep_every_promise(tmp_path):
    causes = set()
    for seed, run in with_drains.play(range(10), tmp_path):
        again = f"python -m tests.support.faults with_drains 1 --seed {seed}"
        assert not violations(run.history), again
        causes |= {each["cause"][:8] for each in run.history if each["is"] == "killing"}
    assert causes >= {"Its node", "The drai", "It has r"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bug", "promise"),
    [
        (does_not_store("drains"), "not drained"),
        (replaced(filters.Maintenance, "refusal", None), "not drained"),
        (replaced(maintenance, "deadline_of", None), "overran"),
        (replaced(maintenance, "deadline_of", 0), "false cause"),
        (replaced(services, "upgrade_limits", (0, 9)), "false cause"),
        (replaced(time_limits, "deadline", None), "overran"),
    ],
)
def test_the_checker_catches_a_bug_in_drains_or_time_limits(bug, promise, monkeypatch, tmp_path):
    bug(monkeypatch.setattr)
    assert is_broken(promise, with_drains.play(range(100), tmp_path))


@pytest.mark.slow
def test_backfill_delays_nothing_and_only_idle_gpus_are_reclaimed(tmp_path):
    kinds = Counter()
    for seed, run in with_loans.play(range(6), tmp_path):
        again = f"python -m tests.support.faults with_loans 1 --seed {seed}"
        assert not violations(run.history), again
        kinds.update(each["is"] for each in run.history)
    assert kinds["queued"] and kinds["reclaimed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bug", "promise"),
    [
        (replaced(backfill, "window", 10**6), "delayed"),
        (replaced(idle, "_has_idled", True), "false cause"),
    ],
)
def test_the_checker_catches_a_bug_in_backfill_or_idle_reclaim(bug, promise, monkeypatch, tmp_path):
    bug(monkeypatch.setattr)
    assert is_broken(promise, with_loans.play(range(100), tmp_path))


def test_the_checker_catches_a_run_that_was_only_said_to_have_happened():
    history = [
        {"is": "asked", "name": "job", "value": ["job", 1], "impatient": True},
        {"is": "answered", "outcome": "ok"},
        {"is": "settled", "tasks": [], "deployments": 0, "successes": {"job": 1}},
    ]
    assert [line.partition(":")[0] for line in violations(history)] == ["miscounted", "never ran"]


@pytest.mark.parametrize(
    ("tag", "others", "is_excused"), [("new", 1, True), ("new", 0, False), ("served", 1, False)]
)
def test_the_checker_excuses_a_young_tasks_kill_only_if_nothing_known_is_lost(
    tag, others, is_excused
):
    def started(task, tag, at):
        return {"is": "started", "task": task, "name": "/a", "tag": tag, "framework": "f", "at": at}

    history = [
        started("first", "served", 0),
        {"is": "asked", "name": "/a", "value": ["latest", 1], "impatient": False},
        {"is": "answered", "outcome": "ok"},
        {"is": "ended", "task": "first", "how": "died", "at": 60},
        started("young", tag, 60),
        *[started("other", "bad", 60)] * others,
        {"is": "killing", "task": "young", "cause": "Another version replaces it", "at": 61},
    ]
    assert any(line.startswith("false cause") for line in violations(history)) != is_excused


@pytest.mark.parametrize("store", ["ZooKeeper", "SQLite"])
def test_real_kills_keep_every_promise(store, start_mesos, tmp_path):
    faults = real.WITH_ZOOKEEPER if store == "ZooKeeper" else ["kill_leader"] * 3
    with real.Run(1, tmp_path, shared=store == "ZooKeeper") as run:
        run.play(faults)
    logs = "".join(instance.log.read_text() for instance in run.instances)
    print(logs, *run.history, run.takeovers, sep="\n")
    assert not violations(run.history) and "Traceback" not in logs
    assert sum(each["is"] == "started" for each in run.history) > 3
    assert all(seconds < real.SESSION_TIMEOUT + 5 for seconds in run.takeovers)
