"""`framework doctor --master`: how a cluster's GPUs are set up."""

import re
import socket
from collections.abc import Iterator

from executor.protocol.gpus import Inventory
from executor.protocol.mesos.bundled import parse_duration
from executor.protocol.mesos.needs import LEAST_MESOS, MANIFESTS, PULL_TIMEOUT
from executor.protocol.mesos.transport import RefusedError, UnreachableError
from executor.protocol.recordio import Json
from executor.protocol.verdicts import Check, failed, ok, skipped, warning
from framework.clusters.cluster import ClusterError
from framework.clusters.mesos.agents import read_capacity
from framework.clusters.mesos.isolation import ISOLATOR, Flags, ask_agents, flags_in, has_isolator
from framework.clusters.mesos.master import Master
from framework.clusters.resource_slices import read_slices
from framework.model.node import Node
from framework.model.offer import total

USE_FLAGS = "restart it with what `framework doctor --agent-flags` prints there"
_NO_ANSWER = (UnreachableError, RefusedError, ClusterError, ValueError, KeyError, TypeError)


def check_cluster(master: Master, here: Inventory) -> Iterator[Check]:
    """`here` is this machine's own, for an agent that runs on it."""
    try:
        master.find()
        agents = _ask(master, "GET_AGENTS")["get_agents"].get("agents", [])
    except _NO_ANSWER as error:
        cause = f"cannot list the agents of {master.access}: {error}"
        yield failed("master", cause, "check the address, and --principal or --dcos-token-file")
        return
    with_gpus = [agent for agent in agents if _gpus(agent) or _claims_gpus(_node(agent))]
    gpus = sum(map(_gpus, agents))
    yield ok("master", f"agents: {len(agents)}, with GPUs: {len(with_gpus)}, GPUs: {gpus}")
    yield _version(master)
    yield _filter(master)
    for agent, flags in zip(with_gpus, ask_agents(master, with_gpus), strict=True):
        node = _node(agent)
        name = f"{node.hostname}:{agent['agent_info'].get('port', 5051)}"
        yield _isolator(f"{name}: isolator", flags)
        if not isinstance(flags, str) and flags.get("image_providers"):
            yield _images(f"{name}: images", flags)
        yield _count(f"{name}: count", node, _gpus(agent), here)
        yield _attributes(f"{name}: attributes", node)


def _ask(master: Master, call: str) -> Json:
    with master.session() as session:
        return master.ask(session, call)


def _node(agent: Json) -> Node:
    return read_capacity(agent, ()).node


def _gpus(agent: Json) -> int:
    return total(read_slices(agent.get("total_resources", []))).gpus


def _claims_gpus(node: Node) -> bool:
    return "gpu_model" in node.attributes or "gpu_count" in node.attributes


def _version(master: Master) -> Check:
    name, least = "version", ".".join(map(str, LEAST_MESOS))
    try:
        version = _ask(master, "GET_VERSION")["get_version"]["version_info"]["version"]
    except _NO_ANSWER as error:
        return skipped(name, f"needs {least} or later; cannot read the master's: {error}")
    if tuple(map(int, re.findall(r"[0-9]+", version))) >= LEAST_MESOS:
        return ok(name, f"needs {least} or later, and the master is {version}")
    fix = "upgrade to Mesos 1.11 or to Clusterd"
    return failed(name, f"needs {least} or later, and the master is {version}", fix)


def _images(name: str, flags: Flags) -> Check:
    timeout = flags.get("executor_registration_timeout", "1mins")
    if parse_duration(timeout) > 60:
        return ok(name, f"a pull may take {timeout}; {MANIFESTS}")
    detail = f"a task fails if its image takes over {timeout} to pull; {MANIFESTS}"
    return warning(name, detail, f"restart it with --executor_registration_timeout={PULL_TIMEOUT}")


def _filter(master: Master) -> Check:
    name = "GPU filter"
    try:
        is_on = flags_in(_ask(master, "GET_FLAGS")).get("filter_gpu_resources") != "false"
    except _NO_ANSWER as error:
        return skipped(name, f"cannot read the master's flags: {error}")
    if is_on:
        return ok(name, "GPU agents are offered only to frameworks that can use GPUs, as this can")
    return warning(
        name,
        "any framework may fill a GPU agent's cpus and memory, and so strand its GPUs",
        "start the master with --filter_gpu_resources=true (DC/OS: gpus_are_scarce: true)",
    )


def _isolator(name: str, flags: Flags | str) -> Check:
    if isinstance(flags, str):
        fix = "let the framework read the agent's flags, or give `run` --gpu-isolation"
        return warning(name, f"cannot read its flags: {flags}", fix)
    if has_isolator(flags):
        return ok(name, f"{ISOLATOR} gives each task its own cards")
    detail = f"no {ISOLATOR}: only framework-executor binds cards there, and only for our tasks"
    return warning(name, detail, f"{USE_FLAGS}, or install this package there")


def _count(name: str, node: Node, counted: int, here: Inventory) -> Check:
    stated = node.attributes.get("gpu_count")
    if stated is not None and stated != str(counted):
        detail = f"it counts {counted} GPUs, but its attribute gpu_count says {stated}"
        return failed(name, detail, USE_FLAGS)
    if not counted:
        return failed(name, "it has a gpu_model, but counts no GPUs", USE_FLAGS)
    is_here = node.hostname in ("localhost", "127.0.0.1", socket.gethostname())
    if is_here and (shortfall := here.shortfall(counted)):
        detail = f"it runs on this machine, and not all of its GPUs are real: {shortfall}"
        return failed(name, detail, USE_FLAGS)
    if is_here:
        return ok(name, f"it counts {counted}, and NVML shows {len(here.cards)}")
    if stated is None:
        return skipped(name, f"it counts {counted}; run the doctor there to compare with NVML")
    return ok(name, f"it counts {counted}, as its attribute gpu_count says")


def _attributes(name: str, node: Node) -> Check:
    names = ("gpu_model", "gpu_memory_mib")
    if missing := [each for each in names if each not in node.attributes]:
        detail = f"no {' or '.join(missing)}, so tasks that ask for a kind of GPU never go there"
        return warning(name, detail, USE_FLAGS)
    return ok(name, "{}, {} MiB".format(*(node.attributes[each] for each in names)))
