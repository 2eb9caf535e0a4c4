"""What nodes and their executors would tell the scheduler, for a cluster that only pretends."""

import time
import uuid

from executor.protocol.gpus import Binding, Card, Devices, Finding, Inventory, Reading
from executor.protocol.messages import Report, Usage
from executor.protocol.video_work import Progress
from framework.clusters.local.machine import Share
from framework.model.node import Node
from framework.model.offer import ResourceSlice
from framework.model.resources import Ports, Resources
from framework.model.task import TaskState
from framework.model.teams import team_of
from framework.model.usage import Account, Period, Use
from framework.scheduling.events import WorkerSaid
from tests.support.api.served import app, job


def node(name, cpus=8, gib=32, gpus=0, **attributes):
    resources = Resources(cpus, gib * 1024, 100_000, gpus)
    return Share(
        Node(f"{name}-id", name, attributes), ResourceSlice(resources, Ports(((31000, 32000),)))
    )


def tasks_of(api, id):
    return api.on_loop(api.service.state.tasks.of, id)


def _cards(api, task):
    count = api.service.state.nodes.capacities[task.node.id].total.gpus
    model = task.node.attributes.get("gpu_model", "Made-up card").replace("_", " ")
    ids = (uuid.uuid5(uuid.NAMESPACE_DNS, f"{n}.{task.node.hostname}") for n in range(count))
    return tuple(Card(f"GPU-{id}", model, 24 * 2**30) for id in ids)


def bind(api, id, *, idle=False):
    """Give each of an app's tasks real cards, which are busy or have long been idle."""
    for task in tasks_of(api, id):
        everyone = api.on_loop(list, api.service.state.tasks.values())
        taken = {card for each in everyone if each.devices for card in each.devices.cards}
        cards = _cards(api, task)
        own = tuple(card for card in cards if card not in taken)[: task.resources.gpus]
        finding = Finding(Devices(Binding.BOUND, own), Inventory(cards))
        api.report(task.id, TaskState.RUNNING, finding=finding)
    report_use(api, id, idle=idle)


def report_use(api, id, *, idle):
    use = (0, 0, 2**30, 2700) if idle else (87, 0, 17 * 2**30, 0)
    for task in tasks_of(api, id):
        say(api, Usage(task.id, tuple(Reading(card.uuid, *use) for card in task.devices.cards)))


def past_use(api, id, hours, user=None):
    """`hours` has, by how many hours ago, the GPUs that an app held, idled and left unmeasured."""
    account, usage = Account(team_of(id), id, user), api.service.state.usage
    for ago, gpus in hours.items():
        start = Period.HOUR.start(time.time() - ago * 3600)
        use = Use(account, Period.HOUR, start, *(each * 3600.0 for each in gpus))
        api.on_loop(usage.add, use)


def leave_unbound(api, id):
    """Have an app's tasks find no hardware behind their node's GPUs."""
    cause = "no NVIDIA driver is loaded"
    finding = Finding(Devices(Binding.GENERIC, cause=cause), Inventory(trouble=cause))
    for task in tasks_of(api, id):
        api.report(task.id, TaskState.RUNNING, finding=finding)


def say(api, message):
    api.cluster.post(WorkerSaid(message))
    api.on_loop(lambda: None)  # by then it has been handled


def report_progress(api, task, warnings=(), **progress):
    progress = Progress(**{"recordings": 4, "total": 4000, **progress})
    say(api, Report(task.id, progress, (), warnings))


def video_app(id, output, **fields):
    video = {"inputs": ["/recordings"], "output": str(output)}
    return app(id, cmd=None, video=video, **fields)


def video_job(id, output):
    definition = job(id, cmd=None)
    definition["run"]["video"] = video_app(id, output)["video"]
    return definition


def worker_of(api, output):
    """Of a new app, /frames."""
    api.post("/v2/apps", video_app("/frames", output))
    api.await_running("/frames")
    return tasks_of(api, "/frames")[0]


def crowd(start_api, nodes=1000, apps=2000):
    """A fifth of the nodes have GPUs, and a tenth of the apps can never start."""
    api = start_api(
        nodes=[
            node(f"node-{n}", 64, 256, gpus=0 if n % 5 else 8, pool=f"pool-{n % 10}")
            for n in range(nodes)
        ]
    )
    asks = [{"gpus": 9}, {"gpus": 1}, *[{}] * 8]
    api.put("/v2/apps", [app(f"/team-{n % 40}/app-{n}", **asks[n % 10]) for n in range(apps)])
    return api
