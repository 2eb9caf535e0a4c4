"""`framework simulate`"""

import csv
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from executor.protocol.text import camel_case, printable
from framework.cli.backend import access_options, access_to_master
from framework.cli.client.options import json_option
from framework.cli.client.output import Columns, Failure, say, show_listing
from framework.cli.options import BEHAVIORS, option, reserve_option

if TYPE_CHECKING:
    from framework.model.node import Capacity
    from framework.simulation.metrics import ReplayMetrics

A_PATH = click.Path(dir_okay=False, path_type=Path)
PLOT_FORMATS = (".png", ".svg", ".pdf")

COLUMNS: Columns = {
    "BEHAVIOR": lambda row: row["behavior"],
    "GPUS USED": lambda row: f"{row['gpusAllocatedPercent']:.1f}%",
    "PEAK": lambda row: f"{row['gpusAllocatedPeakPercent']:.1f}%",
    "STRANDED": lambda row: round(row["gpusStranded"], 1),
    "GPU TASKS": lambda row: f"{row['gpuTasksPlacedPercent']:.1f}%",
    "LARGEST": lambda row: f"{row['largestGpuTasksPlacedPercent']:.1f}%",
    "CPU WORK": lambda row: f"{row['cpuWorkPlacedPercent']:.1f}%",
    "MEAN WAIT": lambda row: _seconds(row["meanWaitSeconds"]),
    "LONGEST": lambda row: _seconds(row["longestWaitSeconds"]),
    "EVICTIONS": lambda row: row["evictions"],
}
TEAM_COLUMNS: Columns = {
    "BEHAVIOR": lambda row: row["behavior"],
    "TEAM": lambda row: row["team"],
    "GPUS HELD": lambda row: round(row["gpusHeld"], 1),
    "TASKS": lambda row: f"{row['tasksPlacedPercent']:.1f}%",
    "MEAN WAIT": lambda row: _seconds(row["meanWaitSeconds"]),
    "P99 WAIT": lambda row: _seconds(row["p99WaitSeconds"]),
    "EVICTIONS": lambda row: row["evictions"],
}


@click.command()
@option("--nodes", type=A_PATH, metavar="CSV", help="With sn,cpu_milli,memory_mib,gpu.")
@option(
    "--tasks",
    type=A_PATH,
    metavar="CSV",
    required=True,
    help="With name,cpu_milli,memory_mib,num_gpu.",
)
@option(
    "--gpu-scheduling-behavior",
    "behaviors",
    type=BEHAVIORS,
    multiple=True,
    help="Repeatable. Default: all.",
)
@reserve_option
@option(
    "--preemptible-qos", multiple=True, metavar="QOS", help="Make tasks of this qos preemptible."
)
@option("--quotas", type=A_PATH, metavar="CSV", help="With team and any of gpus,limit,weight.")
@option(
    "--eviction-grace",
    type=click.IntRange(0, 86400),
    default=0,
    metavar="SECONDS",
    help="How long an evicted task takes to end.",
)
@option("--placements", type=A_PATH, metavar="CSV", help="Write name,node for the first behavior.")
@option(
    "--plot", type=A_PATH, metavar="FILE", help="Draw the course of the replay: PNG, SVG or PDF."
)
@json_option
@option("--master", metavar="HOST:PORT|URL|zk://...", help="Take the nodes from this cluster.")
@access_options
def simulate(
    nodes: Path | None,
    tasks: Path,
    behaviors: tuple[str, ...],
    gpu_reserve: tuple[float, float] | None,
    preemptible_qos: tuple[str, ...],
    quotas: Path | None,
    eviction_grace: int,
    placements: Path | None,
    plot: Path | None,
    as_json: bool,
    **master: Any,
) -> None:
    """Replay a trace, to compare behaviors or try quotas.

    The nodes come from --nodes or, empty of their tasks, from the live cluster at --master. With
    creation_time and deletion_time columns, tasks wait and leave. Without, they arrive in order,
    each is tried once, and none leaves.
    """
    from framework.model.behavior import Behavior
    from framework.model.resources import Resources
    from framework.scheduling.settings import Settings
    from framework.simulation import trace
    from framework.simulation.replay import Replay

    if plot:
        _check_plot(plot)
    if nodes is None and master["master"] is None:
        raise click.UsageError("give --nodes, or --master to take them from a live cluster")
    for output in filter(None, (placements, plot)):
        if output.resolve() in (each.resolve() for each in (tasks, nodes, quotas) if each):
            raise click.UsageError(f"{output} is an input, and would be overwritten")
    reserve = Resources(*gpu_reserve) if gpu_reserve else None
    try:
        arrivals = trace.read_tasks(tasks)
        if unknown := sorted(set(preemptible_qos) - {each.qos for each in arrivals}):
            cause = f"no task in {tasks} has the qos {unknown[0]!r}"
            raise click.BadParameter(cause, param_hint="--preemptible-qos")
        by_team = trace.read_quotas(quotas) if quotas else {}
        if unknown := sorted(by_team.keys() - {each.team for each in arrivals}):
            cause = f"no task in {tasks} is of the team {unknown[0]!r}"
            click.echo(printable(f"warning: {quotas}: {cause}"), err=True)
        cluster = trace.read_nodes(nodes) if nodes else _live_nodes(master)
        replays = {}
        for name in dict.fromkeys(behaviors or Behavior):
            settings = Settings(job_behavior=Behavior(name), reserve=reserve, exclusive=True)
            replay = Replay(cluster, arrivals, settings, preemptible_qos, by_team, eviction_grace)
            replays[str(name)] = replay.run()
        _report(replays, len(cluster), as_json=as_json)
        if placements:
            _write_placements(next(iter(replays.values())), placements)
        if plot:
            from framework.simulation.plot import draw

            draw(replays, plot)
    except trace.TraceError as error:
        raise Failure(str(error)) from None
    except OSError as error:
        raise Failure(f"cannot write {error.filename}: {error.strerror}") from None


def _check_plot(path: Path) -> None:
    """Before the replay, which may take minutes."""
    if path.suffix.lower() not in PLOT_FORMATS:
        raise click.BadParameter(f"end it in {', '.join(PLOT_FORMATS)}", param_hint="--plot")
    if find_spec("matplotlib") is None:
        raise Failure("--plot needs matplotlib: pip install 'mesos-gpu-framework[plot]'")


def _live_nodes(options: dict[str, Any]) -> list["Capacity"]:
    from executor.protocol.mesos.transport import RefusedError, UnreachableError
    from framework.clusters.cluster import ClusterError
    from framework.clusters.mesos.agents import read_capacity
    from framework.clusters.mesos.master import Master
    from framework.model.node import Capacity
    from framework.model.offer import UNRESERVED

    master = Master(access_to_master(options))
    try:
        master.find()
        reply = master.ask(master.session(), "GET_AGENTS")
    except (UnreachableError, RefusedError, ClusterError) as error:
        raise Failure(f"cannot list the agents of {master.access}: {error}") from None
    agents = (read_capacity(each, [UNRESERVED]) for each in reply["get_agents"].get("agents", []))
    return [Capacity(each.node, each.total) for each in agents]


def _report(replays: dict[str, "ReplayMetrics"], nodes: int, *, as_json: bool) -> None:
    from attrs import asdict

    def as_row(figures: Any) -> dict[str, Any]:
        return {camel_case(key): value for key, value in asdict(figures).items()}

    rows: list[dict[str, Any]] = [
        {"behavior": name, **as_row(each.figures()), "teams": list(map(as_row, each.by_team()))}
        for name, each in replays.items()
    ]
    first = next(iter(replays.values()))
    if not as_json:
        how = "with times: GPU figures are means" if first.is_timed else "each tried once"
        say(f"{len(first.arrivals):,} tasks on {nodes:,} nodes with {first.gpus:,} GPUs, {how}")
    show_listing(rows, COLUMNS, as_json=as_json)
    if not as_json and len(rows[0]["teams"]) > 1:
        say("")
        teams = [row | team for row in rows for team in row["teams"]]
        show_listing(teams, TEAM_COLUMNS, as_json=False)


def _write_placements(metrics: "ReplayMetrics", path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(("name", "node"))
        writer.writerows(
            (a.name, "|".join(metrics.hosts.get(row, ()))) for row, a in enumerate(metrics.arrivals)
        )


def _seconds(value: float | None) -> str | None:
    return None if value is None else f"{value:,.0f} s"
