"""The state as metrics. No label names a node or a task, so series stay few."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric

from executor.protocol.gpus import MIB
from framework.api.replies import Json
from framework.api.views.apps import counts
from framework.api.views.nodes import nodes_json
from framework.model.task import TaskState
from framework.scheduling.refusals import Reason
from framework.scheduling.reports.teams import standings
from framework.scheduling.state.metrics import WAIT_LIMITS
from framework.scheduling.state.view import View

KINDS = {True: "gpu", False: "cpu"}  # by whether the work needs GPUs
DECODERS = ("cpu", "nvdec")
BY_POOL = {
    "nodes": "Nodes that the cluster knows",
    "gpus": "GPUs in all",
    "gpus_allocated": "GPUs that a task of any framework holds",
    "gpus_stranded": "Free GPUs whose node lacks the cpus or memory to use them",
    "gpus_idle": "Allocated GPUs that have long done nothing",
    "gpus_generic": "GPUs that are counted, with no hardware behind them",
    "gpus_unwell": "GPUs that cannot be used",
    "gpus_offline": "Unallocated GPUs on a node that takes no task",
    "cpus": "Cpus in all",
    "cpus_allocated": "Cpus that tasks of any framework hold",
    "memory_bytes": "Memory in all",
    "memory_allocated_bytes": "Memory that tasks of any framework hold",
}


def families(state: View, now: float) -> Iterator[Metric]:
    yield from _cluster(state)
    yield from _queue(state, now)
    yield from _teams(state)
    yield from _accounts(state)
    yield from _work(state, now)


def _gauge(name: str, help: str, value: float) -> Metric:
    return GaugeMetricFamily(f"framework_{name}", help, value)


def _labelled(name: str, help: str, label: str, values: Mapping[str, float]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"framework_{name}", help, labels=[label])
    for key, value in sorted(values.items()):
        family.add_metric([key], value)
    return family


def _zeros(keys: Iterable[str]) -> dict[str, float]:
    """A series that appears only with its first event would hide that event from `rate`."""
    return dict.fromkeys(keys, 0)


def _cluster(state: View) -> Iterator[Metric]:
    yield _gauge("connected", "1 while connected to the cluster", state.connection is not None)
    pools: dict[str, Counter[str]] = {}
    for node in nodes_json(state):
        sums = pools.setdefault(node["pool"] or "", Counter())
        sums.update(f"gpus_{gpu['state']}" for gpu in node["gpus"])
        sums.update({"nodes": 1})
        for infix, amounts in (("", node["total"]), ("_allocated", node["used"])):
            sums[f"gpus{infix}"] += amounts["gpus"]
            sums[f"cpus{infix}"] += amounts["cpus"]
            sums[f"memory{infix}_bytes"] += amounts["mem"] * MIB
    for name, help in BY_POOL.items():
        values = {pool: round(sums[name], 3) for pool, sums in pools.items()}
        yield _labelled(name, help, "pool", values)


def _queue(state: View, now: float) -> Iterator[Metric]:
    tasks, gpus, longest = _zeros(KINDS.values()), 0, _zeros(KINDS.values())
    for pending in state.queue.values():
        kind = KINDS[pending.requirements.resources.gpus > 0]
        tasks[kind] += pending.count
        gpus += pending.count * pending.requirements.resources.gpus
        longest[kind] = max(longest[kind], now - pending.since)
    yield _labelled("queue_tasks", "Tasks that wait to be launched", "kind", tasks)
    yield _gauge("queue_gpus", "GPUs that waiting tasks ask for", gpus)
    yield _labelled("queue_oldest_seconds", "The longest wait that is still on", "kind", longest)

    help = "How long launched tasks had waited"
    histogram = HistogramMetricFamily("framework_queue_wait_seconds", help, labels=["kind"])
    limits = [*(str(float(limit)) for limit in WAIT_LIMITS), "+Inf"]
    for needs_gpus, waits in state.metrics.waits.items():
        below = accumulate(waits.counts[index] for index in range(len(limits)))
        buckets = list(zip(limits, below, strict=True))
        histogram.add_metric([KINDS[needs_gpus]], buckets, waits.seconds)
    yield histogram

    refused = {reason.value: state.metrics.refused[reason] for reason in Reason}
    yield _labelled("offers_refused_total", "Offers that waiting work refused", "reason", refused)


def _teams(state: View) -> Iterator[Metric]:
    teams, quotas = standings(state).values(), state.quotas.items()
    for name, help, values in (
        ("held", "GPUs that a team holds", {each.team: each.held for each in teams}),
        ("waiting", "GPUs that a team waits for", {each.team: each.waiting for each in teams}),
        ("guaranteed", "The guarantee of a team", {team: q.guarantee for team, q in quotas}),
        ("limit", "The most GPUs that a team may hold", {team: q.limit for team, q in quotas}),
    ):
        known = {team: value for team, value in values.items() if value is not None}
        yield _labelled(f"team_gpus_{name}", help, "team", known)


def _accounts(state: View) -> Iterator[Metric]:
    family = partial(CounterMetricFamily, labels=["team", "app", "user"])
    held = family("framework_gpu_seconds_total", "GPU-seconds that tasks have held")
    idle = family("framework_gpu_idle_seconds_total", "Those of them in which the GPU did nothing")
    unmeasured = family("framework_gpu_unmeasured_seconds_total", "Those with no usage readings")
    for _, total in sorted(state.usage_totals.items()):
        labels = [total.account.team, total.account.app, total.account.user or ""]
        held.add_metric(labels, total.held)
        idle.add_metric(labels, total.idle)
        unmeasured.add_metric(labels, total.unmeasured)
    yield from (held, idle, unmeasured)


def _work(state: View, now: float) -> Iterator[Metric]:
    tasks, metrics = list(state.tasks.values()), state.metrics
    live = _zeros(each.value for each in TaskState if not each.ended)
    live.update(Counter(task.state.value for task in tasks))
    ended = {each.value: metrics.ended[each] for each in TaskState if each.ended}
    ages = (now - each.version / 1000 for each in state.deployments.values())
    frames = _zeros(DECODERS) | dict(metrics.frames)
    yield _gauge("apps", "Apps that are defined", len(state.apps))
    yield _gauge("jobs", "Jobs that are defined", len(state.jobs))
    yield _gauge("job_runs", "Runs of jobs that are active", len(state.runs))
    yield _gauge("deployments", "Deployments under way", len(state.deployments))
    yield _gauge("deployment_oldest_seconds", "The age of the oldest of them", max([0, *ages]))
    yield _labelled("tasks", "Tasks that have not ended", "state", live)
    yield _gauge("tasks_unhealthy", "Tasks that fail a health check", counts(tasks)["unhealthy"])
    yield _labelled("tasks_ended_total", "Tasks that have ended", "state", ended)
    yield _labelled("video_frames_total", "Rows that video workers have made", "decoder", frames)


def marathon_json(state: View) -> Json:
    """In Dropwizard's format, those of Marathon's gauges that have a counterpart here."""
    tasks = counts([task for task in state.tasks.values() if task.owner not in state.runs])
    gauges = {
        "apps.active": len(state.apps),
        "deployments.active": len(state.deployments),
        "groups.active": len(state.folders.keys() | {"/"}),
        "instances.running": tasks["running"],
        "instances.staged": tasks["staged"],
    }
    return {
        "version": "4.0.0",
        "gauges": {f"marathon.{name}.gauge": {"value": value} for name, value in gauges.items()},
        **{kind: {} for kind in ("counters", "histograms", "meters", "timers")},
    }
