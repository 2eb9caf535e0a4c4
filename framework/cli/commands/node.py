"""`framework node`"""

import click

from framework.cli.client.gpus import GPU_COLUMNS, NODE_COLUMNS, each_gpu
from framework.cli.client.options import connected, json_option, url_option
from framework.cli.client.output import show_listing


@click.group()
@url_option
def node() -> None:
    """List the cluster's nodes and their GPUs."""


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
