"""`framework run`"""

import logging
import os
import re
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from framework.cli.access import api_options, take_access
from framework.cli.backend import (
    AN_AMOUNT,
    backend_options,
    blaming_the_secret_file,
    pool_name,
    read_backend,
)
from framework.cli.logbook import log_options, never_blocking, set_up_logging
from framework.cli.options import BEHAVIORS, host_and_port, option, reserve_option
from framework.daemon.backend import GPU_NODE_SHARE, ISOLATION

if TYPE_CHECKING:
    from framework.daemon.finite import Result
    from framework.daemon.options import RunOptions
    from framework.model.work import Work

log = logging.getLogger("framework")

ADDRESS = "127.0.0.1:8080"
ORIGIN = re.compile(r"https?://(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?/?")
HEADINGS = {  # by the first option under each
    "gpu_scarce": "GPUs",
    "listen": "The API",
    "state": "The state",
    "master": "Mesos",
    "cpus": "This machine, without --master",
    "log_format": "Other options",
}


class _WithHeadings(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        heading = ""
        for each in self.get_params(ctx):
            heading = HEADINGS.get(str(each.name), heading)
            if isinstance(each, click.Option) and (record := each.get_help_record(ctx)):
                sections.setdefault(heading, []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=24)


def _a_share(_: click.Context, __: click.Parameter, share: float | None) -> float | None:
    if share is not None and not 0 < share <= 1:
        raise click.BadParameter("give a number above 0 and up to 1, such as 0.9")
    return share


@click.command(cls=_WithHeadings)
@click.argument("files", metavar="[FILE]...", nargs=-1)
@option("--gpu-scarce/--no-gpu-scarce", default=True, help="Keep GPU nodes for GPU work (default).")
@option("--gpu-scheduling-behavior", type=BEHAVIORS, help="Where apps with no GPU may run.")
@option("--job-gpu-scheduling-behavior", type=BEHAVIORS, help="The same for jobs, if it differs.")
@reserve_option
@option(
    "--gpu-isolation",
    type=click.Choice(list(ISOLATION)),
    default="auto",
    help="Whether agents run Mesos's gpu/nvidia isolator. auto (default) reads each agent's flags.",
)
@option(
    "--require-gpu-binding", is_flag=True, help="Never run a GPU task without cards of its own."
)
@option(
    "--listen",
    metavar="HOST:PORT",
    default=ADDRESS,
    help=f"Where the API and the dashboard are served. Default: {ADDRESS}.",
)
@option("--advertise", metavar="URL", help="Where others reach the API, if not as in --listen.")
@api_options
@backend_options
@option("--user", metavar="NAME", help="Whom tasks run as, unless they name one. Default: you.")
@option(
    "--executor-command",
    metavar="COMMAND",
    default="framework-executor",
    help="Starts the executor on an agent, in a shell. Default: framework-executor.",
)
@option("--executor-uri", metavar="URI", help="An archive of the executor, for agents to fetch.")
@option("--default-network", metavar="NAME", help="The container network of apps that name none.")
@option("--cpus", type=AN_AMOUNT, metavar="N", help="This machine's cpus. Default: all.")
@option("--mem", type=AN_AMOUNT, metavar="MIB", help="This machine's memory. Default: all.")
@option(
    "--gpu-node-share",
    type=float,
    metavar="SHARE",
    callback=_a_share,
    help="The share of this machine's cpus and memory that is for GPU tasks. The rest is for CPU "
    f"work. Default: {GPU_NODE_SHARE}.",
)
@option("--pool", metavar="NAME", callback=pool_name, help="This machine's pool.")
@log_options
def run(
    files: tuple[str, ...],
    gpu_scarce: bool,
    gpu_scheduling_behavior: str | None,
    job_gpu_scheduling_behavior: str | None,
    gpu_reserve: tuple[float, float] | None,
    require_gpu_binding: bool,
    listen: str,
    advertise: str | None,
    default_network: str | None,
    log_format: str,
    log_level: str | None,
    **backend: Any,
) -> None:
    """Run the scheduler, with each FILE's apps, groups and jobs.

    If every FILE is finite work (video without `watch`, or a job without a schedule), this shows
    progress and a summary, and exits: 0 if all of it succeeded. Otherwise it serves until it is
    signalled.
    """
    from executor.gpus.declaration import DeclarationError, read_declaration
    from framework.daemon.options import RunOptions
    from framework.model.behavior import Behavior
    from framework.model.resources import Resources
    from framework.scheduling.settings import Settings

    set_up_logging(log_format, log_level, brief=True)
    if not gpu_scarce and gpu_scheduling_behavior not in (None, "unrestricted"):
        raise click.UsageError(f"--no-gpu-scarce means unrestricted, not {gpu_scheduling_behavior}")
    apps = Behavior(gpu_scheduling_behavior or ("restricted" if gpu_scarce else "unrestricted"))
    settings = Settings(
        role=backend["role"],
        app_behavior=apps,
        job_behavior=Behavior(job_gpu_scheduling_behavior or apps),
        reserve=Resources(*gpu_reserve) if gpu_reserve else None,
        exclusive=backend["master"] is None,
        require_binding=require_gpu_binding,
    )
    host, port = host_and_port(listen)
    origin = ORIGIN.fullmatch(advertise or "")
    if advertise and not origin:
        raise click.BadParameter("give http://HOST:PORT or https://...", param_hint="--advertise")
    try:
        backend["declared"] = read_declaration(os.environ)
    except DeclarationError as error:
        raise click.UsageError(str(error)) from None
    access = take_access(backend, host, *([origin["host"]] if origin else ()))
    source = click.get_current_context().get_parameter_source("listen")
    options = RunOptions(
        files=files,
        backend=read_backend(backend | {"is_shared": access.is_shared}),
        settings=settings,
        address=(host, port),
        insists_on_address=source is not ParameterSource.DEFAULT,
        default_network=default_network,
        access=access,
        advertise=advertise,
    )
    with blaming_the_secret_file():
        raise SystemExit(_carry_out(options, log_format, log_level))


def _carry_out(options: "RunOptions", log_format: str, log_level: str | None) -> int:
    """Returns the exit status."""
    import asyncio

    from framework.cli.report import ProgressBars
    from framework.daemon import finite, hosting, serving
    from framework.daemon.options import load

    loaded = load(options)
    if loaded is None:
        return 1
    is_finite = bool(loaded) and all(map(finite.is_finite, loaded))
    set_up_logging(log_format, log_level, brief=is_finite)
    with never_blocking():
        try:
            if not is_finite:
                return asyncio.run(serving.serve(options, loaded))
            display = finite.Display(ProgressBars, _echo_output)
            results = asyncio.run(finite.finish(options, loaded, display))
        except hosting.EXPECTED as error:
            log.error("%s", error)
            return 1
    return _summarize(results)


def _echo_output(stream: str, text: bytes) -> None:
    click.echo(text, nl=False, err=stream == "stderr")


def _summarize(results: list["Result"]) -> int:
    """Prints how each piece of work ended, and returns the exit status."""
    for each in results:
        if each.work is None:
            log.error("%s: interrupted", each.id)
        elif each.app.video and each.work.summary:
            click.echo(each.id)
            click.echo("\n".join(_video_summary(each.work, each.app.video.output)))
        elif each.work.error:
            log.error("%s: %s", each.id, each.work.error)
        else:
            click.echo(f"{each.id}: succeeded")
    return int(not all(each.work and each.work.succeeded for each in results))


def _video_summary(result: "Work", output: str) -> list[str]:
    from framework.cli.report import summary_lines

    assert result.summary and result.ended_at is not None
    return summary_lines(
        result.summary,
        output=output,
        new_frames=result.progress.frames if result.progress else 0,
        seconds=result.ended_at - (result.began_at or result.ended_at),
        warnings=result.warnings,
    )
