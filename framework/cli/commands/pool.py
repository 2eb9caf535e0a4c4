"""`framework pool`"""

import click

from framework.cli.client.gpus import (
    GPU_COLUMNS,
    NODE_COLUMNS,
    by_state,
    each_gpu,
    share,
    show_below,
)
from framework.cli.client.http import Client, Json
from framework.cli.client.options import connected, id_argument, json_option, url_option
from framework.cli.client.output import Columns, Failure, explained, say, show_json, show_listing

POOL_COLUMNS: Columns = {
    "POOL": lambda each: each["name"],
    "NODES": lambda each: len(each["nodes"]),
    "RUNNING": lambda each: each["running"],
    "WORKERS": lambda each: each["workers"],
    "WAITING": lambda each: sum(work["count"] for work in each["waiting"]),
    "CPUS": lambda each: share(each, "cpus"),
    "GPUS": lambda each: share(each, "gpus"),
    "MODELS": lambda each: ",".join(each["gpuModels"]),
    "STATE": lambda each: by_state(each["gpus"]),
}
WAITING_COLUMNS: Columns = {
    "WAITING": lambda each: each["id"],
    "TASKS": lambda each: each["count"],
    "GPUS": lambda each: each["gpus"],
    "WHY": explained,
}


@click.group()
@url_option
def pool() -> None:
    """List pools: nodes that share their attribute `pool`."""


def _names(client: Client) -> list[str]:
    return [each["name"] for each in client.get("/v2/pools")["pools"] if each["name"]]


def _show(pools: list[Json]) -> None:
    show_listing(pools, POOL_COLUMNS, as_json=False)
    for each in pools:
        if each["note"]:
            say(f"{each['name'] or 'no pool'}: {each['note']}")


@pool.command("list")
@json_option
@url_option
def list_pools(as_json: bool) -> None:
    """List the pools. The row `-` has the nodes in none, and the waiting work that names none."""
    (show_json if as_json else _show)(connected().get("/v2/pools")["pools"])


@pool.command()
@id_argument(_names, name="name")
@json_option
@url_option
def show(name: str, as_json: bool) -> None:
    """Show a pool's nodes, its GPUs, and why work waits for it."""
    if not name.strip("/"):
        raise Failure("give a pool's name: see `framework pool list`")
    reply = connected().get(f"/v2/pools/{name}")
    if as_json:
        return show_json(reply)
    _show([reply["pool"]])
    show_below(reply["nodes"], NODE_COLUMNS)
    show_below(each_gpu(reply["nodes"]), GPU_COLUMNS)
    return show_below(reply["pool"]["waiting"], WAITING_COLUMNS)
