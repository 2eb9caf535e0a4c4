"""`framework state`"""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import click

from framework.cli.backend import backend_options, one_line_errors, read_backend
from framework.cli.client.output import Failure, counted
from framework.cli.options import option
from framework.daemon import state_files
from framework.daemon.backend import Backend


@click.group()
def state() -> None:
    """Back the state up, move it, or fill it from Marathon.

    Name the state as for `framework run`: by --state, or else by --master and --name.
    """


@state.command()
@click.argument("file", default="-")
@backend_options
def export(file: str, **options: Any) -> None:
    """Write the whole state to FILE or to stdout. The framework may be running."""
    from framework.store import backup, sqlite

    backend = _chosen(options)
    with one_line_errors():
        if file != "-" and sqlite.is_database(Path(file)):
            raise Failure(f"{file} is a database, and would be lost: to export it, use --state")
        rows = backend.peek()
        lines = backup.export(rows)
        if file == "-" or (Path(file).exists() and not Path(file).is_file()):
            with click.open_file(file, "w") as stream:
                stream.writelines(lines)
        else:
            _replace(Path(file).resolve(), lines)
    click.echo(f"Exported {counted(len(rows), 'row')} from {backend.where}.", err=True)


@state.command("import")
@click.argument("source")
@option("--replace", is_flag=True, help="Replace what the state holds already.")
@option("--partial", is_flag=True, help="From a URL: leave out what cannot be imported.")
@option("--default-network", help="From a URL: the container network of apps that name none.")
@backend_options
def import_(
    source: str, replace: bool, partial: bool, default_network: str | None, **options: Any
) -> None:
    """Fill the state of a stopped framework.

    SOURCE is a file from `framework state export`, - for stdin, or a URL. From a running
    Marathon this copies the apps and groups, and from a running Metronome the jobs.
    """
    from framework.cli import marathon
    from framework.definitions import Context
    from framework.store import backup

    backend = _chosen(options)
    with one_line_errors():
        if source.startswith(("http://", "https://")):
            context = Context(backend.role, default_network=default_network)
            found = marathon.fetch(backend.access(source), context, partial=partial)
            with backend.opened_store() as store:
                if isinstance(found, list):
                    marathon.add_jobs(store, found, backend.role, replace=replace)
                    count, what = len(found), "job"
                else:
                    marathon.deploy(store, found, backend.role, replace=replace)
                    count, what = len(found.all_apps), "app"
        else:
            rows = backup.parse(_contents(source), source, time.time())
            with backend.opened_store() as store:
                if not replace and any(store.read()):
                    raise Failure(f"{backend.where} is not empty: add --replace")
                warnings = backup.restore(store, rows)
            for warning in warnings:
                click.echo(f"warning: {warning}", err=True)
            count, what = len(rows), "row"
    click.echo(f"Imported {counted(count, what)} into {backend.where}.")


def _chosen(options: dict[str, Any]) -> Backend:
    """Warns if the state was not named, and another may have been meant."""
    backend = read_backend(options)
    is_named = backend.state or backend.master
    if not is_named and (others := state_files.besides(backend.state_path())):
        click.echo(
            f"warning: with no --master or --state, this uses {backend.where}, the state of a "
            f"scheduler without Mesos. There are other states: {', '.join(map(str, others))}. "
            "To use one, give its scheduler's --master and --name, or its path as --state",
            err=True,
        )
    return backend


def _contents(file: str) -> bytes:
    try:
        with click.open_file(file, "rb") as stream:
            data: bytes = stream.read()
    except OSError as error:
        name = file.rpartition("@")[2] if ":" in file else file  # it may hold a password
        hint = ". A URL starts with http:// or https://" if ":" in file else ""
        raise Failure(f"cannot read the file {name}: {error.strerror}{hint}") from None
    return data


def _replace(path: Path, lines: Iterator[str]) -> None:
    """An older backup stays until the new one is whole. Only its owner may read it."""
    draft = None
    try:
        with NamedTemporaryFile("w", dir=path.parent, prefix=".", delete=False) as stream:
            draft = Path(stream.name)
            stream.writelines(lines)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        if draft:
            draft.unlink()
        raise Failure(f"cannot write {path}: {error.strerror}") from None
