"""`framework simulate`, on traces small enough to work out by hand."""

import csv
import json
import sys
from collections import Counter
from random import Random

import pytest
from click.testing import CliRunner

from framework.cli import main

NODES = "sn,cpu_milli,memory_mib,gpu,model\ncpu,4000,8192,0,\ngpu,16000,65536,2,T4\n"
TASKS = "name,cpu_milli,memory_mib,num_gpu\n"
BURST = TASKS + "g1,4000,1024,1\n" + "c,4000,1024,0\n" * 4 + "g2,4000,1024,1\n"


@pytest.fixture
def simulate(tmp_path):
    def call(tasks, *options, nodes=NODES, status=0, encoding="utf-8"):
        (tmp_path / "tasks.csv").write_text(tasks, encoding)
        files = ["--tasks", tmp_path / "tasks.csv"]
        if nodes:
            (tmp_path / "nodes.csv").write_text(nodes, encoding)
            files += ["--nodes", tmp_path / "nodes.csv"]
        arguments = map(str, ["simulate", "--json", *files, *options])
        result = CliRunner().invoke(main, list(arguments), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stderr if status else {r["behavior"]: r for r in json.loads(result.stdout)}

    return call


def test_only_headroom_wastes_neither_gpus_nor_cpus(simulate):
    figures = {
        name: (row["gpusAllocatedPercent"], row["gpusStranded"], row["cpuWorkPlacedPercent"])
        for name, row in simulate(BURST).items()
    }
    assert figures == {
        "restricted": (100, 0, 25),
        "unrestricted": (50, 1, 100),
        "headroom": (100, 0, 75),
    }


def test_placements_name_each_row_and_leave_the_unplaced_empty(simulate, tmp_path):
    simulate(BURST, "--gpu-scheduling-behavior", "headroom", "--placements", tmp_path / "p.csv")
    assert (
        tmp_path / "p.csv"
    ).read_text() == "name,node\ng1,gpu\nc,cpu\nc,gpu\nc,gpu\nc,\ng2,gpu\n"


@pytest.mark.parametrize("behavior", ["restricted", "unrestricted", "headroom"])
def test_a_random_trace_overfills_no_node_and_leaves_out_no_task_that_had_room(
    simulate, tmp_path, behavior
):
    random = Random(1)
    free = {
        f"n{i}": Counter(c=random.choice([16, 64]), m=256, g=random.choice([0, 2, 8]))
        for i in range(30)
    }
    tasks = [
        Counter(c=random.randint(1, 12), m=random.randint(1, 64), g=random.choice([0, 0, 1, 1, 4]))
        for _ in range(300)
    ]

    def table(header, rows):
        return header + "".join(f"{name},{r['c'] * 1000},{r['m']},{r['g']}\n" for name, r in rows)

    nodes = table("sn,cpu_milli,memory_mib,gpu\n", free.items())
    options = ["--gpu-scheduling-behavior", behavior, "--placements", tmp_path / "p.csv"]
    simulate(table(TASKS, enumerate(tasks)), *options, nodes=nodes)
    rows = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    for task, row in zip(tasks, rows, strict=True):
        fitting = [name for name, room in free.items() if task <= room]
        certain = [
            n for n in fitting if task["g"] or behavior == "unrestricted" or not free[n]["g"]
        ]
        if row["node"]:
            assert row["node"] in (certain if behavior == "restricted" else fitting)
            free[row["node"]] -= task
        else:
            assert not certain
    assert 0 < sum(not row["node"] for row in rows) < len(rows)


TIMED = """name,cpu_milli,memory_mib,num_gpu,qos,creation_time,deletion_time,scheduled_time
late,1000,64,2,LS,100,350,150
early,1000,64,1,BE,0,400,0
"""


def test_with_times_tasks_wait_and_leave(simulate):
    row = simulate(TIMED)["restricted"]
    assert (row["meanWaitSeconds"], row["longestWaitSeconds"], row["evictions"]) == (150, 300, 0)
    assert row["gpusAllocatedPercent"] == pytest.approx(100 * (400 * 1 + 200 * 2) / (600 * 2))


def test_preemptible_tasks_are_evicted_and_run_again(simulate):
    row = simulate(TIMED, "--preemptible-qos", "BE")["restricted"]
    assert (row["longestWaitSeconds"], row["evictions"], row["gpuTasksPlacedPercent"]) == (
        0,
        1,
        100,
    )


def test_the_mean_runs_to_the_last_departure_even_of_a_cpu_task(simulate):
    tasks = TIMED.splitlines()[0] + "\ncpu,1000,64,0,LS,0,400,0\ngpu,1000,64,2,LS,100,,100\n"
    assert simulate(tasks)["restricted"]["gpusAllocatedPercent"] == 75


def test_a_task_may_be_called_sum(simulate):
    assert simulate(BURST.replace("g2", "sum")) == simulate(BURST)


def test_a_qos_that_no_task_has_is_refused(simulate):
    assert "has the qos 'be'" in simulate(TIMED, "--preemptible-qos", "be", status=2)


@pytest.mark.parametrize("text", ["x", '{"uid": "", "login_endpoint": "x", "private_key": "x"}'])
def test_a_bad_service_account_is_named(simulate, tmp_path, text):
    (account := tmp_path / "account.json").write_text(text)
    options = ["--master", "127.0.0.1:1", "--service-account", account]
    assert "account.json must be JSON" in simulate(BURST, *options, nodes=None, status=1)


def test_a_task_gets_only_the_models_that_it_names(simulate):
    tasks = "name,cpu_milli,memory_mib,num_gpu,gpu_spec\na,1,1,1,V100|T4\nb,1,1,1,V100\n"
    assert simulate(tasks)["headroom"]["gpuTasksPlacedPercent"] == 50


@pytest.mark.parametrize(("name", "start"), [("p.png", b"\x89PNG"), ("p.svg", b"<?xml")])
def test_a_plot_is_written_in_the_format_of_its_name(simulate, tmp_path, name, start):
    simulate(TIMED, "--plot", tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_only_a_plot_needs_matplotlib_and_says_so_first(simulate, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert simulate(BURST)
    refused = simulate("not even read", "--plot", tmp_path / "p.png", status=1)
    assert refused == "error: --plot needs matplotlib: pip install 'mesos-gpu-framework[plot]'\n"


def test_a_spreadsheets_file_reads_the_same(simulate):
    saved = "My trace\r\n\r\n" + BURST.upper().replace(",", "; ").replace("\n", ";\r\n;;;\r\n")
    assert simulate(saved, encoding="utf-8-sig") == simulate(BURST)


@pytest.mark.parametrize(
    ("plain", "saved"),
    [
        (",", "\t"),
        (",qos,creation_time,deletion_time", ',"qos",Creation Time, "deletion-time" '),
        (",1000,", ",1e+03,"),
        (",1000,", ",1000.0,"),
        (",100,", ",1.0E+02,"),
    ],
)
def test_other_spellings_read_the_same(simulate, plain, saved):
    assert plain in TIMED and simulate(TIMED.replace(plain, saved)) == simulate(TIMED)


@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("cp1252", 3)])
def test_a_file_that_is_not_utf_8_is_told_so(simulate, encoding, line):
    refused = simulate(TASKS + "a,1,1,1\ncafé,1,1,1\n", encoding=encoding, status=1)
    assert refused.endswith(f"tasks.csv: line {line} is not UTF-8 text: save the file as UTF-8\n")


@pytest.mark.parametrize(
    ("tasks", "cause"),
    [
        (TASKS + "a,1,1,0.5\n", "line 2: num_gpu must be a whole number"),
        (TASKS + "a,1,1,1\nb,4.000,1,1\n", "line 3: cpu_milli must be a whole number"),
        (TASKS + "a,4,000,1,1\n", "line 2: has 5 cells"),
        (TASKS + "a,nan,1,1\n", "line 2: cpu_milli must be a whole number"),
        (TIMED + 'x,1,1,1,LS,9,"10,5",\n', "deletion_time must be a time in seconds, like 3600.5"),
        (TASKS[:-1] + ',qos\na,1,1,1,"LS\nb,1,1,1,BE\n', "line 2: unexpected end of data; check"),
        (TASKS, "has no rows"),
        ("\n", "is empty"),
        (TASKS + "a,1,2,0\nb,3,4,1\nTotal,4,6,1\n", "line 4: is the total of the rows above"),
        (TIMED.replace("scheduled", "deletion"), "line 1: the column deletion_time is there twice"),
        ("name,cpu_milli,num_gpu\n", "has no column memory_mib"),
        ((TASKS + "a,1,2,0\n").replace(",", "|"), "parted by commas, semicolons or tabs"),
        (TIMED + "x,1,1,1,LS,9,5,\n", "line 4: deletion_time is before"),
    ],
)
def test_a_bad_trace_is_refused_with_its_line(simulate, tasks, cause):
    assert cause in simulate(tasks, status=1)


def test_the_nodes_may_come_from_a_live_cluster(simulate, mesos):
    mesos.add_agent("cpu", "cpus:4;mem:8192")
    mesos.add_agent("gpu", "cpus:16;mem:65536;gpus:2")
    assert simulate(BURST, "--master", mesos.address, nodes=None) == simulate(BURST)


HEADER = "name,cpu_milli,memory_mib,num_gpu,qos,creation_time,deletion_time,team,gang\n"
FLOOD = HEADER + "f,1000,64,1,BE,0,100,Big Lab,\n" * 6 + "s,1000,64,1,LS,10,110,small,\n"


def by_team(rows, *keys):
    return {each["team"]: [each[key] for key in keys] for each in rows["restricted"]["teams"]}


def test_the_team_that_holds_least_goes_first(simulate):
    rows = simulate(FLOOD)
    assert by_team(rows, "p99WaitSeconds") == {"Big Lab": [300], "small": [90]}
    assert by_team(rows, "gpusHeld") == {"Big Lab": [600 / 400], "small": [100 / 400]}


@pytest.mark.parametrize(
    ("quotas", "wait", "evictions"),
    [("team,gpus\nsmall,1\n", 5, 1), ("Team;GPUs;Limit;Weight\r\nBig Lab;;1;0.5\r\n", 0, 0)],
)
def test_quotas_are_kept(simulate, tmp_path, quotas, wait, evictions):
    (tmp_path / "q.csv").write_text(quotas)
    options = ["--quotas", tmp_path / "q.csv", "--eviction-grace", 5, "--preemptible-qos", "BE"]
    rows = simulate(FLOOD.replace("LS", "BE"), *options)
    assert by_team(rows, "meanWaitSeconds")["small"] == [wait]
    assert by_team(rows, "evictions", "tasksPlacedPercent")["Big Lab"] == [evictions, 100]


@pytest.mark.parametrize(
    ("quotas", "cause"),
    [
        ("team,gpus,limit\nsmall,2,1\n", "line 2: the guarantee of 2 is above the limit of 1"),
        ("team,weight\nsmall,0\n", "line 2: weight: must be a number of at least"),
        ("team,gpus\nsmall,1\nsmall,2\n", "line 3: the team 'small' is listed twice"),
        ("team,guarantee\nsmall,1\n", "the column guarantee is none of gpus"),
    ],
)
def test_bad_quotas_are_refused(simulate, tmp_path, quotas, cause):
    (tmp_path / "q.csv").write_text(quotas)
    assert cause in simulate(FLOOD, "--quotas", tmp_path / "q.csv", status=1)


def test_a_gang_starts_whole_and_is_evicted_whole(simulate, tmp_path):
    tasks = HEADER + "one,1000,64,2,LS,0,50,,\nall,1000,64,2,BE,1,101,,2\nlate,1,1,1,LS,60,70,,\n"
    nodes, placements = NODES + "other,16000,65536,2,T4\n", tmp_path / "p.csv"
    row = simulate(tasks, "--placements", placements, nodes=nodes)["restricted"]
    assert (row["meanWaitSeconds"], row["evictions"]) == ((0 + 49 + 90) / 3, 0)
    assert placements.read_text().splitlines()[2] in ("all,gpu|other", "all,other|gpu")
    row = simulate(tasks, "--preemptible-qos", "BE", nodes=nodes)["restricted"]
    assert (row["evictions"], row["gpuTasksPlacedPercent"]) == (2, 100)
    assert "line 2: gang must be" in simulate(HEADER + "a,1,1,1,,0,1,,0\n", status=1)
