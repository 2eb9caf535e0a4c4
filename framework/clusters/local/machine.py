"""This machine, as the nodes of a cluster."""

import os
import shutil
from pathlib import Path

import psutil
from attrs import frozen

from executor.gpus.declaration import Gpus
from executor.protocol.gpus import MIB
from framework.model.node import Node
from framework.model.offer import ResourceSlice
from framework.model.resources import Ports, Resources

PORTS = (31000, 32000)  # as a Mesos agent offers
HOSTNAME = "localhost"  # tasks are probed there, and the machine's own name may not resolve


@frozen
class Share:
    """A part of the machine that is offered as one node."""

    node: Node
    slice: ResourceSlice


def measure(sandboxes: Path, cpus: float | None, mem: float | None) -> Resources:
    return Resources(
        cpus=cpus or len(os.sched_getaffinity(0)),
        mem=mem or psutil.virtual_memory().total // MIB,
        disk=shutil.disk_usage(sandboxes).free // MIB,
    )


def divide(machine: Resources, gpus: Gpus, pool: str | None, share: float) -> list[Share]:
    """With GPUs there are two nodes, so that `restricted` leaves other work somewhere to run.

    The GPUs get `share` of the cpus and memory. That never changes while the scheduler runs, as
    holds, evictions and "it can never start" all rest on a node's size.
    """
    first, last = PORTS
    common = {"pool": pool} if pool else {}
    if not gpus.count:
        return [Share(Node("local", HOSTNAME, common), ResourceSlice(machine, Ports((PORTS,))))]
    part = Resources(round(machine.cpus * share, 3), machine.mem * share // 1, machine.disk // 2)
    middle = (first + last) // 2
    with_gpus = ResourceSlice(part + Resources(gpus=gpus.count), Ports(((first, middle),)))
    rest = ResourceSlice(machine - part, Ports(((middle + 1, last),)))
    return [
        Share(Node("local-gpu", HOSTNAME, common | gpus.attributes), with_gpus),
        Share(Node("local-cpu", HOSTNAME, common), rest),
    ]
