"""The metrics, read by Prometheus's own parser and judged by its own tool."""

import json
import re
import subprocess

from attrs import evolve
from prometheus_client.parser import text_string_to_metric_families

from executor.protocol.messages import Ending
from executor.protocol.video_work import Outcome, Progress
from framework.model.task import TaskState
from tests.support.dashboard.staging import (
    bind,
    leave_unbound,
    node,
    report_progress,
    tasks_of,
    video_app,
)
from tests.support.needs import ROOT, program
from tests.support.waiting import until

ALERTS = ROOT / "examples" / "alerts.yml"


def scrape(api):
    """Each value by its name, less the prefix, and its labels' values."""
    families = text_string_to_metric_families(api.call("GET", "/metrics/prometheus").text)
    return {
        (sample.name.removeprefix("framework_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def promtool(*arguments, **options):
    command = [program("promtool"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_gpus_are_counted_by_pool_and_state(start_api):
    odd = 'a "pool"\n\\'
    api = start_api(nodes=[node("a", 8, 32, 4, pool="big"), node("b", 8, 32, 2, pool=odd)])
    api.deployed("/busy", gpus=1, cpus=4, labels={"POOL": "big"})
    api.deployed("/lazy", gpus=2, cpus=4, labels={"POOL": "big"})
    api.deployed("/trial", gpus=1, cpus=1)
    bind(api, "/busy")
    bind(api, "/lazy", idle=True)
    leave_unbound(api, "/trial")
    values = scrape(api)
    names = ("gpus", "gpus_allocated", "gpus_idle", "gpus_stranded", "gpus_generic")
    assert [values[name, "big"] for name in names] == [4, 3, 2, 1, 0]
    assert [values[name, odd] for name in names] == [2, 1, 0, 0, 2]
    assert (values["cpus_allocated", "big"], values["memory_bytes", "big"]) == (8, 32 * 2**30)
    promtool("check", "metrics", input=api.call("GET", "/metrics/prometheus").text)


def test_the_queue_its_waits_and_its_refusals(api):
    api.add("/train", gpus=1, instances=3)
    api.add("/web")
    api.await_running("/web")
    values = until(lambda: (v := scrape(api))["offers_refused_total", "InsufficientGpus"] and v)
    assert [values["queue_tasks", kind] for kind in ("gpu", "cpu")] == [2, 0]
    assert values["queue_gpus",] == 2
    assert values["queue_oldest_seconds", "gpu"] > values["queue_oldest_seconds", "cpu"] == 0
    assert values["offers_refused_total", "InsufficientPorts"] == 0
    assert values["tasks", "TASK_RUNNING"] == values["apps",] == 2

    queue = api.service.state.queue
    api.on_loop(queue._update, evolve(queue["/train"], since=queue["/train"].since - 1000))
    api.report(tasks_of(api, "/train")[0].id, TaskState.KILLED)
    values = until(lambda: (v := scrape(api))["queue_wait_seconds_count", "gpu"] == 2 and v)
    assert [values["queue_wait_seconds_bucket", "gpu", le] for le in ("900.0", "3600.0")] == [1, 2]
    assert values["queue_wait_seconds_sum", "gpu"] > 1000
    assert values["tasks_ended_total", "TASK_KILLED"] == 1


def test_each_frame_is_counted_once_under_its_decoder(api):
    api.post("/v2/apps", video_app("/frames", "/out", instances=2))
    api.await_running("/frames", 2)
    first, second = tasks_of(api, "/frames")
    for frames in (100, 250, 250, 200):  # repeated, and out of order
        report_progress(api, first, frames=frames, decoders=("nvdec",))
    report_progress(api, second, frames=40, decoders=("cpu",))
    outcome = Outcome(Progress(recordings=4, frames=300, decoders=("nvdec",)))
    api.report(first.id, TaskState.FINISHED, ending=Ending(outcome))
    api.delete("/v2/apps/frames")
    api.await_deployments()
    values = scrape(api)
    assert [values["video_frames_total", each] for each in ("nvdec", "cpu")] == [300, 40]
    assert not api.service.state.metrics.paces


def test_marathons_gauges(api):
    api.deployed("/group/a", instances=2)
    gauges = {name: each["value"] for name, each in api.get("/metrics")["gauges"].items()}
    assert gauges["marathon.instances.running.gauge"] == gauges["marathon.groups.active.gauge"] == 2
    assert gauges["marathon.apps.active.gauge"] == 1


def test_the_manual_and_the_alerts_name_real_metrics(api):
    text = api.call("GET", "/metrics/prometheus").text
    real = set(re.findall(r"# TYPE (framework_\w+)", text))
    assert set(re.findall(r"framework_\w+", ALERTS.read_text())) <= real
    assert set(re.findall(r"framework_\w+", (ROOT / "docs" / "monitoring.md").read_text())) == real


def test_each_alert_fires_in_trouble_and_only_then(tmp_path):
    series = {  # when all is well, and in trouble
        'up{job="framework"}': ("1", "0"),
        "framework_connected": ("1", "0"),
        'framework_gpus{pool="a"}': ("8", "8"),
        'framework_gpus_stranded{pool="a"}': ("2", "2"),
        "framework_queue_gpus": ("0", "1"),
        'framework_gpus_idle{pool="a"}': ("0", "1"),
        'framework_gpus_unwell{pool="a"}': ("0", "1"),
        'framework_queue_oldest_seconds{kind="gpu"}': ("60", "2000"),
        "framework_deployment_oldest_seconds": ("60", "4000"),
        'framework_tasks_ended_total{state="TASK_FAILED"}': ("5+0", "0+1"),
        'framework_video_frames_total{decoder="cpu"}': ("5+0", "0+100"),
    }
    alerts = ALERTS.read_text().count("- alert:")
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": k, "values": f"{v[case]}x70"} for k, v in series.items()],
            "promql_expr_test": [
                {
                    "expr": 'count(ALERTS{alertstate="firing"}) or vector(0)',
                    "eval_time": "65m",
                    "exp_samples": [{"labels": "{}", "value": firing}],
                }
            ],
        }
        for case, firing in enumerate((0, alerts))
    ]
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    promtool("test", "rules", tmp_path / "tests.yml")
