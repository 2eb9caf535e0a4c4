"""`framework schema`"""

import json

import click


@click.command()
def schema() -> None:
    """Print the JSON Schema of apps, groups and jobs, for editors."""
    from framework.definitions import json_schema

    click.echo(json.dumps(json_schema(), indent=2))
