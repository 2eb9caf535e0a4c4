"""`framework output`"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from framework.cli.access import api_options, take_access
from framework.cli.client.output import Failure, counted, say, show_json
from framework.cli.options import host_and_port, option

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_MOST_NAMED = 20


@contextmanager
def _one_line_errors() -> Iterator[None]:
    from executor.protocol.video_work import WorkError

    try:
        yield
    except WorkError as error:
        raise Failure(str(error)) from error


def _duration(context: Any, parameter: Any, text: str | None) -> float | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhdw])", text.strip())):
        raise click.BadParameter(f"must be a number with s, m, h, d or w, such as 30d, not {text}")
    return float(found[1]) * _SECONDS[found[2]]


@click.group()
def output() -> None:
    """Look at the output of video work, verify it, or prune it. OUT is a folder or URL."""


@output.command()
@click.argument("out")
@option("--json", "as_json", is_flag=True, help="Print JSON.")
def show(out: str, as_json: bool) -> None:
    """Its settings, counts and size, and the recordings that are gone."""
    from attrs import asdict
    from rich.filesize import decimal

    from executor.video.output.model.settings import UNKNOWN, called
    from executor.video.output.upkeep import describe

    with _one_line_errors():
        found = describe(out)
    if as_json:
        return show_json(asdict(found))
    say(f"format      {found.format or 'unknown'}")
    for part, values in found.settings.items():
        shown = "not recorded" if UNKNOWN in values else json.dumps(values)
        say(f"settings    {called(part)}: {shown}")
    say(f"columns     {', '.join(found.columns)}")
    say(f"recordings  {found.recordings:,} ({found.failed:,} failed, {len(found.gone):,} gone)")
    say(f"frames      {found.frames:,}")
    say(f"size        {decimal(found.bytes)} in {counted(found.files, 'file')}")
    if found.replaced_bytes:
        say(f"set aside   {decimal(found.replaced_bytes)}")
    return _list("gone", found.gone)


@output.command()
@click.argument("out")
# Not from FRAMEWORK_LISTEN, which is the scheduler's.
@click.option(
    "--listen",
    metavar="HOST:PORT",
    default="127.0.0.1:0",
    help="Default: a free port of 127.0.0.1.",
)
@api_options
def view(out: str, listen: str, **options: Any) -> None:
    """Serve its cameras and recordings to a browser, with no scheduler."""
    import asyncio
    import signal

    from executor.protocol.locations import is_stored
    from executor.protocol.redact import masked
    from executor.video.output.dataset import DataSet
    from framework.api import viewing

    if not is_stored(out):
        raise Failure(f"{masked(out)} is neither a folder nor in an object store")
    host, port = host_and_port(listen)
    access = take_access(options, host)
    with _one_line_errors():
        location = DataSet.existing(out).output.location
    viewing.tables.warm_up(location, "cameras")
    from framework.api import viewer  # which takes as long, on another core

    async def serve() -> None:
        ending = asyncio.Event()
        for each in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(each, ending.set)
        async with viewer.opened(location, host, port, access) as url:
            click.echo(f"{masked(location)} is at {url}/ until you press Ctrl+C")
            await ending.wait()

    try:
        asyncio.run(serve())
    except OSError as error:
        raise Failure(f"cannot listen on {listen}: {error.strerror or error}") from error


@output.command()
@click.argument("out")
def verify(out: str) -> None:
    """Exit with 1 if one of its files is missing or broken."""
    from executor.video.output import upkeep

    with _one_line_errors():
        faults = upkeep.verify(out)
    for line in faults:
        say(line)
    if faults:
        raise Failure(
            f"{counted(len(faults), 'fault')}. Delete any file that is broken, and run the work"
            " again. What belongs to a recording that is gone can only be pruned, with --missing"
        )
    say("Every file is whole.")


@output.command()
@click.argument("out")
@click.option("--missing", is_flag=True, help="The recordings whose files are gone.")
@click.option(
    "--unreachable",
    is_flag=True,
    help="With --missing: also those whose disk is not mounted, or whose URL had a secret.",
)
@click.option("--replaced", is_flag=True, help="The work that was set aside.")
@click.option(
    "--older-than",
    metavar="30d",
    callback=_duration,
    help="Only what is older than this. Alone: every recording that is.",
)
@option("--dry-run", is_flag=True, help="Say what would be deleted.")
def prune(out: str, **choice: Any) -> None:
    """Delete finished work, which nothing else does."""
    from executor.video.output import upkeep

    if not (choice["missing"] or choice["replaced"] or choice["older_than"] is not None):
        raise click.UsageError("say what to delete: --missing, --replaced or --older-than")
    if choice["unreachable"] and not choice["missing"]:
        raise click.UsageError("--unreachable goes with --missing")
    with _one_line_errors():
        pruned = upkeep.prune(out, **choice)
    _list("recording", pruned.recordings)
    _list("set aside", pruned.replaced)
    say(
        f"{'Would delete' if choice['dry_run'] else 'Deleted'}"
        f" {counted(len(pruned.recordings), 'recording')} with {counted(pruned.frames, 'frame')},"
        f" and {counted(len(pruned.replaced), 'folder')} of work that was set aside."
    )
    if pruned.out_of_reach:
        _list("kept", pruned.out_of_reach)
        say(
            f"Kept {counted(len(pruned.out_of_reach), 'recording')} that may still exist, on a disk"
            " that is not mounted or behind a URL's secret. --unreachable deletes those too."
        )


def _list(title: str, names: list[str]) -> None:
    for name in names[:_MOST_NAMED]:
        say(f"{title:12}{name}")
    if len(names) > _MOST_NAMED:
        say(f"{title:12}and {len(names) - _MOST_NAMED:,} more")
