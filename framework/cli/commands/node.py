"""`framework node`"""

import click

from framework.cli.client.gpus import GPU_COLUMNS, NODE_COLUMNS, each_gpu
from framework.cli.client.http import Client
from framework.cli.client.options import (
    connected,
    id_argument,
    json_option,
    url_option,
    wait_options,
)
from framework.cli.client.output import counted, say, show_listing
from framework.cli.client.waiting import Waiter
from framework.model import durations


@click.group()
@url_option
def node() -> None:
    """List the cluster's nodes and their GPUs, and drain them."""


@node.command("list")
@json_option
@url_option
def list_nodes(as_json: bool) -> None:
    """List the nodes, with what is used of each, by any framework."""
    show_listing(connected().get("/v2/nodes")["nodes"], NODE_COLUMNS, as_json=as_json)


@node.command()
@json_option
@url_option
def gpus(as_json: bool) -> None:
    """List every GPU, with who holds it and how busy it is."""
    show_listing(each_gpu(connected().get("/v2/nodes")["nodes"]), GPU_COLUMNS, as_json=as_json)


def _hosts(client: Client) -> list[str]:
    return [each[key] for each in client.get("/v2/nodes")["nodes"] for key in ("hostname", "id")]


def _path(host: str) -> str:
    if not host or "/" in host:
        raise click.BadParameter(f"{host!r} is no hostname or node id", param_hint="HOST")
    return f"/v2/nodes/{host}/drain"


@node.command()
@id_argument(_hosts, name="host")
@click.option(
    "--deadline", metavar="TIME", help="End the runs that are left after this, such as 2h."
)
@wait_options
@url_option
def drain(host: str, deadline: str | None, wait: bool, timeout: float | None) -> None:
    """Empty a host, or one node by its id, and keep new tasks off it.

    Services move within their minimum health. Runs may finish first.
    """
    if deadline is not None and durations.seconds(deadline) is None:
        cause = f"{deadline!r} is no length of time, such as 90s, 15m or 2h"
        raise click.BadParameter(cause, param_hint="--deadline")
    client = connected()
    found = client.call("PUT", _path(host), deadline=deadline)
    until = f", and its runs have until {found['deadline']}" if found["deadline"] else ""
    say(f"{found['host']} is draining, with {counted(len(found['tasks']), 'task')} on it{until}")
    if wait or timeout:
        Waiter(client, timeout).drain(found["host"])


@node.command()
@id_argument(_hosts, name="host")
@url_option
def undrain(host: str) -> None:
    """Let a drained host take tasks again."""
    say(f"{connected().call('DELETE', _path(host))['host']} is undrained")
