"""`framework quota`"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from executor.protocol.text import camel_case
from framework.cli.client.http import Client
from framework.cli.client.options import connected, id_argument, json_option, url_option
from framework.cli.client.output import Columns, say, show_json, show_listing
from framework.cli.options import Decorator

COLUMNS: Columns = {
    "TEAM": lambda each: each["team"],
    "GUARANTEE": lambda each: each["gpus"],
    "LIMIT": lambda each: each["limit"],
    "WEIGHT": lambda each: each["weight"],
    "MAX PRIORITY": lambda each: each["maxPriority"],
    "HELD": lambda each: each["heldGpus"],
    "BORROWED": lambda each: each["borrowedGpus"],
    "WAITING": lambda each: each["waitingGpus"],
}
NONE = "none"


@click.group()
@url_option
def quota() -> None:
    """Guarantee, limit and weigh the GPUs of teams.

    A team is an app's top-level group, or the first name of a job's id.
    """


def _teams(client: Client) -> list[str]:
    return [each["team"] for each in client.get("/v2/quotas")["quotas"]]


def _path(team: str) -> str:
    """The credentials file spells a team as its group, so that is taken too."""
    if not (name := team.strip("/")) or "/" in name:
        raise click.BadParameter(f"{team!r} is not a top-level group's name", param_hint="TEAM")
    return f"/v2/quotas/{name}"


def _setting(flag: str, metavar: str, kind: Callable[[str], float], help: str) -> Decorator:
    """Not read from the environment, where FRAMEWORK_GPUS is meant for `framework run`."""

    def read(_: click.Context, __: click.Parameter, text: str | None) -> Any:
        if text is None or text.lower() == NONE:
            return text and NONE
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := kind(text)):
                return number
        raise click.BadParameter(f"{text!r} is not a {'whole ' * (kind is int)}number, or {NONE}")

    return click.option(flag, metavar=metavar, callback=read, help=help)


@quota.command("set")
@id_argument(_teams, name="team")
@_setting("--gpus", "N", int, "Its guarantee. Only preemptible work goes above it.")
@_setting("--limit", "M", int, "The most GPUs that its apps and jobs hold together.")
@_setting("--weight", "W", float, "Its share is in proportion to this. Default: 1.")
@_setting("--max-priority", "P", int, "A higher PRIORITY counts as this one.")
@json_option
@url_option
def set_quota(team: str, as_json: bool, **settings: Any) -> None:
    """Change a team's quota. What is not named stays, and `none` clears."""
    given = {name: value for name, value in settings.items() if value is not None}
    if not given:
        raise click.UsageError("give --gpus, --limit, --weight or --max-priority")
    body = {camel_case(name): None if value == NONE else value for name, value in given.items()}
    reply = connected().call("PUT", _path(team), body)
    return show_json(reply) if as_json else show_listing([reply], COLUMNS, as_json=False)


@quota.command("list")
@json_option
@url_option
def list_quotas(as_json: bool) -> None:
    """List the teams, with the GPUs that each holds and waits for."""
    show_listing(connected().get("/v2/quotas")["quotas"], COLUMNS, as_json=as_json)


@quota.command()
@id_argument(_teams, name="team")
@url_option
def remove(team: str) -> None:
    """Remove a team's quota. Its tasks go on."""
    say(f"Removed the quota of {connected().call('DELETE', _path(team))['team']}.")
