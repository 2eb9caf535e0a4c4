"""GPU-seconds: each is charged once, to the right account, in a store of a bounded size."""

import pytest
from attrs import evolve

from executor.protocol.gpus import Reading
from executor.protocol.messages import Usage
from framework.model.job import Job, Schedule
from framework.model.task import TaskState
from framework.model.usage import DAY, HOUR, Account, Period, Use, account_of
from framework.scheduling import accounts, events
from framework.scheduling.reports.usage import report
from framework.scheduling.state import usage
from framework.store import backup
from tests.support.world import START, app, run


@pytest.fixture
def world(world):
    world.add_node("gpu", cpus=64, gpus=8)
    return world


def sums(world, by="team", since=0, step=None, team=None):
    return report(world.state, world.now, by, since, step, team).sums


def held(world, by="team", **options):
    return {key.name: each.held for key, each in sums(world, by, **options).items()}


def training(world, id="/vision/a", gpus=2, **options):
    run(world, app(id, gpus=gpus), **options)
    return world.alive(id)[-1]


def test_each_grouping_has_every_gpu_second_up_to_now(world):
    tasks = [
        training(world, "/vision/a", 2, user="ada"),
        training(world, "/vision/b", 1, user="bo"),
        training(world, "/audio/a", 4, user="ada"),
    ]
    run(world, app("/audio/web"))
    world.wait(1007)
    a, b, c = (task.resources.gpus * (world.now - task.staged_at) for task in tasks)
    assert held(world) == pytest.approx({"vision": a + b, "audio": c})
    assert held(world, "user") == pytest.approx({"ada": a + c, "bo": b})
    assert held(world, "app", team="vision") == pytest.approx({"/vision/a": a, "/vision/b": b})
    run(world, remove=["/vision/a", "/vision/b", "/audio/a"])
    final = held(world)
    world.wait(500)
    assert held(world) == final and final["audio"] == pytest.approx(c + 4)


def test_scaling_or_restarting_an_app_leaves_it_in_its_authors_account(world):
    training(world, user="ada")
    run(world, app("/vision/a", gpus=2, instances=2), user="autoscaler")
    run(world, restart=frozenset({"/vision/a"}), user="operator")
    world.wait(60)
    assert set(held(world, "user")) == {"ada"}
    run(world, app("/vision/a", gpus=1), user="bo")
    assert set(held(world, "user")) == {"ada", "bo"}


def test_a_run_is_charged_to_who_started_it_or_else_to_who_set_its_job(world):
    job = Job("vision.j", app("/vision.j", gpus=1), schedules=(Schedule("s", "5 * * * *"),))
    world.send(events.SetJob(job, "ada"), events.StartRun(job.id, "bo"))
    world.settle()
    assert set(held(world, "user")) == {"bo"}
    world.crash()
    world.connect()
    world.wait(300)
    world.settle()
    assert (set(held(world, "user")), set(held(world, "app"))) == ({"ada", "bo"}, {"vision.j"})
    world.send(events.RemoveJob(job.id, stop_runs=True))
    assert not world.state.submitters


@pytest.mark.parametrize("how", ["crash", "cut off", "unreachable"])
@pytest.mark.parametrize("ends_meanwhile", [False, True])
def test_time_out_of_sight_counts_for_as_long_as_the_task_ran(world, how, ends_meanwhile):
    world.send(events.SetJob(Job("vision.j", app("/j", gpus=2))), events.StartRun("vision.j"))
    world.settle()
    [(placement, _)] = world.tasks.values()
    task = placement.task
    world.wait(111)
    if how == "unreachable":
        world.tell(task.id, TaskState.UNREACHABLE)
    else:
        world.hang_up()
        world.crash() if how == "crash" else world.send(events.Disconnected("cut"))
    world.wait(200)
    if ends_meanwhile:
        world.tell(task.id, TaskState.FINISHED)
    ended_at = world.now
    world.wait(3000)
    if how != "unreachable":
        world.connect()
    elif not ends_meanwhile:
        world.crash()
        world.connect()
        world.tell(task.id, TaskState.RUNNING)
    world.wait(60)
    if how == "unreachable" and not ends_meanwhile:  # it was given up, and is killed now
        ended_at = world.now
        world.tell(task.id, TaskState.KILLED)
    elif not ends_meanwhile:
        ended_at = world.now
    assert held(world) == pytest.approx({"vision": 2 * (ended_at - task.staged_at)})
    assert not world.state.ended_unseen


def test_the_end_of_a_task_that_was_given_up_is_not_awaited_for_ever(world):
    world.tell(training(world).id, TaskState.UNREACHABLE)
    world.deploy(remove=["/vision/a"], force=True)
    training(world, "/audio/a")
    assert world.state.ended_unseen
    world.now += 15 * DAY
    world.send()
    assert not world.state.ended_unseen


def test_a_task_whose_end_nobody_saw_is_charged_until_it_was_last_seen(world):
    task = training(world)
    world.wait(100)
    world.hang_up()
    last_seen = world.now
    del world.tasks[task.id]
    world.now += DAY
    world.boot()
    world.connect()
    assert 0 <= 2 * (last_seen - task.staged_at) - held(world)["vision"] <= 2 * 20


@pytest.mark.parametrize("seconds", [-400 * DAY, -HOUR, 5, DAY, 400 * DAY])
def test_a_jump_of_the_clock_is_not_time(world, seconds):
    task = training(world)
    world.wait(107)
    true = 2 * (world.now - task.staged_at)
    world.now += seconds
    assert abs(held(world)["vision"] - true) <= 2 * 20  # before the scheduler has noticed
    world.send(events.ClockJumped(seconds))
    world.wait(93)
    world.crash()
    world.connect()
    world.wait(100)
    assert held(world) == pytest.approx({"vision": true + 2 * 193})


def test_idle_time_is_counted_for_each_card_and_once(world):
    task = training(world)
    for second in range(5, 605, 5):  # one card idles throughout, and the other for the last 100 s
        world.wait(5)
        idle = (world.now - task.staged_at, max(second - 500, 0))
        readings = tuple(Reading(f"card-{n}", idle_seconds=each) for n, each in enumerate(idle))
        if not 200 < second < 260:  # Mesos may drop messages, and repeat them
            world.send(*[events.WorkerSaid(Usage(task.id, readings))] * 2)
        if second == 300:
            world.crash()
            world.connect()
    true = world.now - task.staged_at + 100
    world.tell(task.id, TaskState.KILLED)
    [total] = sums(world).values()
    assert true - 5 <= total.idle <= true + 1e-6
    assert total.unmeasured == 0


def read_for(world, seconds, task, readings):
    for _ in range(seconds // 5):
        world.send(events.WorkerSaid(Usage(task.id, readings)))
        world.wait(5)


@pytest.mark.parametrize(
    ("idle", "share"), [((), 1), ((None, None), 1), ((0, None), 0.5), ((0, 0), 0)]
)
def test_gpus_with_no_readings_are_unmeasured_and_not_busy(world, idle, share):
    task = training(world)
    readings = tuple(Reading(f"card-{n}", idle_seconds=each) for n, each in enumerate(idle))
    read_for(world, 110, task, readings)
    [running] = sums(world).values()
    world.tell(task.id, TaskState.KILLED)
    [ended] = sums(world).values()
    for total in (running, ended):
        assert total.held >= 220 and total.unmeasured == pytest.approx(share * total.held)


@pytest.mark.parametrize("idle", [0, 600])
def test_an_outage_is_unmeasured_but_for_what_the_next_reading_tells_of(world, idle):
    task, busy = training(world, gpus=1), (Reading("card", idle_seconds=0),)
    read_for(world, 100, task, busy)
    world.now += HOUR
    world.crash()
    world.connect()
    read_for(world, 5, task, (Reading("card", idle_seconds=idle),))
    read_for(world, 100, task, busy)
    [total] = world.state.usage_totals.values()
    assert total.idle == pytest.approx(idle)
    assert total.unmeasured == pytest.approx(HOUR - idle, abs=accounts.EVERY)


def test_a_series_splits_use_where_hours_end_and_since_keeps_whole_periods(world):
    task = training(world, gpus=1)
    world.wait(START + 2.5 * HOUR - world.now)
    series = {key.start: each.held for key, each in sums(world, step=Period.HOUR).items()}
    first = START + HOUR - task.staged_at
    assert series == pytest.approx({START: first, START + HOUR: HOUR, START + 2 * HOUR: HOUR / 2})
    assert held(world, since=world.now - HOUR) == pytest.approx({"vision": 1.5 * HOUR})
    assert held(world, since=world.now + HOUR) == {}


def test_old_use_takes_a_row_a_month_and_loses_nothing():
    table, account = usage.UseTable(), Account("vision", "/vision/a", None)
    for day in range(600):
        now = START + (day + 1) * DAY
        for use in usage.by_period(Use(account, held=DAY, idle=1), now - DAY, now, now):
            table.add(use)
        table.merge_old(now)
        assert len(table) <= 72 + 123 + day / 28
    assert sum(use.held for use in table.values()) == pytest.approx(600 * DAY)
    assert sum(use.idle for use in table.values()) == pytest.approx(600)
    months = [use for use in table.values() if use.period is Period.MONTH]
    assert {round(use.held / DAY) for use in months if use.start > START} == {28, 29, 30, 31}


def test_the_store_does_not_grow_with_runs_or_with_one_off_jobs(world):
    sizes = []
    for number in range(30):
        job = Job(f"vision.exec-{number:08x}", app("/j", gpus=1))
        world.send(events.SetJob(job, "ada"), events.StartRun(job.id, "ada"))
        world.settle(rounds=3)
        world.tell(*world.tasks, TaskState.FINISHED)
        world.send(events.RemoveJob(job.id, stop_runs=True))
        sizes.append(len(world.stored))
    assert len(set(sizes[10:])) == 1 and set(held(world, "app")) == {"vision.exec"}


@pytest.mark.parametrize(
    ("owner", "team", "name"),
    [
        ("exec-0123abcd/2027x", "default", "exec"),
        ("vision.exec-report/2027x", "vision", "vision.exec-report"),
        ("vision.noexec-0123abcd/2027x", "vision", "vision.noexec-0123abcd"),
        ("/vision/exec-0123abcd", "vision", "/vision/exec-0123abcd"),
    ],
)
def test_only_one_off_jobs_share_an_account(owner, team, name):
    assert account_of(owner, "ada") == Account(team, name, "ada")


def test_past_so_many_apps_the_smallest_share_a_row_and_the_teams_sum_stays(monkeypatch):
    monkeypatch.setattr(usage, "MOST_ACCOUNTS", 3)
    table = usage.UseTable()
    for hour in range(8):
        account = Account("vision", f"/vision/{hour}", "ada")
        table.add(Use(account, Period.HOUR, int(START) + hour * HOUR, held=hour + 1))
    table.merge_old(START + 5 * DAY)
    kept = {use.account.app: use.held for use in table.values()}
    assert kept == {"/vision/7": 8, "/vision/6": 7, "/vision/5": 6, "(other)": 15}


def test_a_restored_backup_has_the_accounts_and_catches_up_on_what_still_runs(world):
    ended, lasting = training(world, "/audio/a", 1), training(world)
    world.wait(100)
    world.deploy(evolve(world.state.app_of(ended), instances=0), force=True)
    world.settle()
    audio = held(world)["audio"]
    text = "".join(backup.export((*key, row) for key, row in world.stored.items()))
    world.wait(1000)
    world.stored = {row[:2]: row[2] for row in backup.parse(text.encode(), "it", world.now)}
    world.crash()
    world.connect()
    world.wait(60)
    vision = 2 * (world.now - lasting.staged_at)
    assert held(world) == pytest.approx({"audio": audio, "vision": vision})
