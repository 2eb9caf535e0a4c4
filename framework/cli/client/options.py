"""Options that recur, and the completion of ids."""

import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from executor.protocol.text import NotTextError, decoded
from framework.cli.client.http import DEFAULT_URL, Client
from framework.cli.options import Command, option, together

SETTINGS, CLIENT = "framework.settings", "framework.client"

Names = Callable[[Client], Iterable[str]]


def _note(ctx: click.Context, parameter: click.Parameter, value: str | None) -> None:
    """These options may stand before or after the subcommand."""
    name, noted = str(parameter.name), ctx.meta.setdefault(SETTINGS, {})
    if name not in noted or ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE:
        noted[name] = value


_noted = partial(option, expose_value=False, callback=_note)
# Where the framework is, and how to be let in. No option takes a secret: `ps` shows them.
url_option = together(
    _noted(
        "--url",
        default=DEFAULT_URL,
        show_default=True,
        metavar="URL",
        help="Where the framework listens.",
    ),
    _noted("--token-file", type=click.Path(), help="Holds your secret. Default: FRAMEWORK_TOKEN."),
    _noted("--ca-bundle", type=click.Path(), help="The authorities that vouch for an https URL."),
)
json_option = option("--json", "as_json", is_flag=True, help="Print JSON.")
force_option = option("--force", is_flag=True, help="Override a deployment that is under way.")


def wait_options(command: Command) -> Command:
    seconds = click.FloatRange(0, min_open=True)
    limit = option(
        "--timeout", type=seconds, metavar="SECONDS", help="Wait, but at most this long."
    )
    wait = option("--wait", is_flag=True, help="Show the progress, and exit when it is over.")
    return wait(limit(command))


def pairs_option(flag: str, help: str) -> Callable[[Command], Command]:
    """One that repeats, and gives a dict."""

    def read(_: click.Context, __: click.Parameter, given: Iterable[str]) -> dict[str, str]:
        pairs = [each.partition("=") for each in given]
        for name, sign, value in pairs:
            if not (name and sign):
                raise click.BadParameter(f"{name + sign + value!r} is not NAME=VALUE")
        return {name: value for name, _sign, value in pairs}

    return click.option(flag, multiple=True, metavar="NAME=VALUE", callback=read, help=help)


def connected() -> Client:
    ctx = click.get_current_context()
    client: Client | None = ctx.meta.get(CLIENT)
    if client is None:
        client = ctx.meta[CLIENT] = _client(ctx)
        client.tells_of_outage = True
    return client


def _client(ctx: click.Context, timeout: float = 60) -> Client:
    noted = ctx.meta.get(SETTINGS, {})
    token = _token(noted.get("token_file"))
    return Client(noted.get("url") or DEFAULT_URL, timeout, token, noted.get("ca_bundle"))


def _token(file: str | None) -> str:
    try:
        text = decoded(Path(file).read_bytes()) if file else os.environ.get("FRAMEWORK_TOKEN", "")
    except (OSError, NotTextError) as error:
        cause = getattr(error, "strerror", error)
        raise click.BadParameter(f"{file}: {cause}", param_hint="--token-file") from None
    token = text.removeprefix("\ufeff").strip()  # which `$(cat FILE)` keeps
    if (file or token) and not re.fullmatch("[!-~]+", token):
        raise click.UsageError(
            f"{file or 'FRAMEWORK_TOKEN'} must hold just a token, one ASCII word"
        )
    return token


def id_argument(*sources: Names, name: str = "id", **settings: Any) -> Callable[[Command], Command]:
    """An argument that the shell completes with ids from the running framework."""

    def complete(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
        try:
            client = _client(ctx, timeout=2)
            known = [each for source in sources for each in source(client)]
        except click.ClickException:
            return []
        # An app's leading slash may be left out.
        spelt = (id.lstrip("/") if typed and not typed.startswith("/") else id for id in known)
        return sorted({id for id in spelt if id.startswith(typed)})

    return click.argument(name, shell_complete=complete, **settings)


def app_ids(client: Client) -> list[str]:
    return [app["id"] for app in client.get("/v2/apps")["apps"]]


def job_ids(client: Client) -> list[str]:
    return [job["id"] for job in client.get("/v1/jobs")]


def task_ids(client: Client) -> list[str]:
    return [task["id"] for task in client.get("/v2/tasks", embed="runs")["tasks"]]


def deployment_ids(client: Client) -> list[str]:
    return [deployment["id"] for deployment in client.get("/v2/deployments")]
