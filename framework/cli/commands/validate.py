"""`framework validate`"""

import json
from pathlib import Path

import click

from framework.cli.options import option


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@option("--json", "as_json", is_flag=True, help="Print the normal form of each valid file.")
def validate(files: tuple[str, ...], as_json: bool) -> None:
    """Check apps, groups and jobs without running them.

    They are judged for Mesos, with any role and a default network. A FILE of - is standard input.
    The exit status is 0 if all are valid, and 1 if not.
    """
    from framework import definitions

    context = definitions.Context(default_network="default", directory=Path.cwd())
    all_valid = True
    for file in files:
        try:
            read = definitions.load("/dev/stdin" if file == "-" else file, context)
        except definitions.Invalid as refusal:
            all_valid = False
            for line in definitions.report(file, refusal.faults, refusal.warnings):
                click.echo(line, err=True)
            continue
        for line in definitions.report(file, (), read.warnings):
            click.echo(line, err=True)
        if as_json:
            click.echo(json.dumps(definitions.write_definition(read.value), indent=2))
        else:
            kind = type(read.value).__name__.lower()
            click.echo(f"{click.format_filename(file)}: valid {kind} {read.value.id}")
    raise SystemExit(0 if all_valid else 1)
