"""Marathon's app JSON to an App and back."""

from functools import partial
from typing import Any

from attrs import evolve

from executor.protocol.schema.faults import Place, Read
from executor.protocol.schema.shapes import (
    Choice,
    Converted,
    Either,
    Flag,
    Json,
    Key,
    Many,
    Number,
    Record,
    Text,
    integer,
)
from executor.protocol.video_json import VIDEO
from framework.definitions import common
from framework.definitions.constraints import CONSTRAINTS
from framework.definitions.context import Context
from framework.definitions.embedded import report_beyond_embedded
from framework.definitions.limits import MOST_INSTANCES
from framework.definitions.marathon.checks import CHECK, HEALTH_CHECKS, READINESS_CHECKS
from framework.definitions.marathon.containers import CONTAINER, read_container
from framework.definitions.marathon.ineffective import warn_about_app
from framework.definitions.marathon.networks import (
    IP_ADDRESS,
    NETWORKS,
    PORT,
    PORT_DEFINITIONS,
    read_networks,
    read_ports,
)
from framework.definitions.marathon.roles import read_roles
from framework.definitions.marathon.rules import check_app, usual_upgrade
from framework.definitions.video import USUAL_MEM, located
from framework.model import ids
from framework.model.app import (
    DEFAULT_RESOURCES,
    App,
    Backoff,
    Fetch,
    KillSelection,
    Unreachable,
)
from framework.model.app_parts.container import Container
from framework.model.app_parts.network import NetworkMode
from framework.model.resources import Resources

_REPLY_KEYS = (
    *("version", "versionInfo", "deployments", "tasks", "lastTaskFailure"),
    *("tasksStaged", "tasksRunning", "tasksHealthy", "tasksUnhealthy"),
    *("taskStats", "tasksStats", "readinessCheckResults"),
)
_OBSOLETE_KEYS = ("storeUrls", "taskRateLimit", "residency")
_NETWORK_KEYS = {"container", "networks", "ipAddress", "ports", "portDefinitions", "video"}

_RESOURCES = Record(
    {
        "cpus": Key(Number(0.001), "cpus", "Cpus for each task."),
        "mem": Key(
            Number(), "mem", "Memory for each task, in MiB. Video work gets 1024 by default."
        ),
        "disk": Key(Number(), "disk", "Disk for each task, in MiB."),
        "gpus": Key(
            common.GPUS, "gpus", "Whole GPUs for each task. A container must be of type `MESOS`."
        ),
    }
)
_BACKOFF = Record(
    {
        "backoffSeconds": Key(
            integer(),
            "seconds",
            "The delay before a task that exited is replaced. A failing task is relaunched at "
            "most once a second.",
        ),
        "backoffFactor": Key(
            Number(1), "factor", "The delay is multiplied by this at each failure."
        ),
        "maxLaunchDelaySeconds": Key(
            integer(),
            "max_seconds",
            "The longest delay. The delay is reset by an update, or by this long with no failure.",
        ),
    }
)
_EXECUTOR_RESOURCES = Record(
    {
        "cpus": Key(Number(0.1), "cpus"),
        "mem": Key(Number(32), "mem"),
        "disk": Key(Number(), "disk"),
    },
    partial(Resources, cpus=0.1, mem=32.0, disk=10.0),
)
_LIMIT = Key(Either(Choice(("unlimited",)), Number()))
_LIMITS = Converted(
    Record({"cpus": _LIMIT, "mem": _LIMIT}),
    lambda found, _: {name: None if v == "unlimited" else v for name, v in found.items()},
    lambda limits: {name: "unlimited" if v is None else v for name, v in limits.items()},
)
_UPGRADE = Record(
    {
        "minimumHealthCapacity": Key(
            Number(0, 1), "minimum_health", "The share of `instances` that must stay healthy."
        ),
        "maximumOverCapacity": Key(
            Number(0, 1), "maximum_over", "The share of `instances` that may run in addition."
        ),
    }
)
_UNREACHABLE = Record(
    {
        "inactiveAfterSeconds": Key(
            integer(), "inactive_after", "The task is replaced after this long."
        ),
        "expungeAfterSeconds": Key(
            integer(), "expunge_after", "The task is forgotten after this long."
        ),
    },
    Unreachable,
)
_INSTANCES = integer(0, MOST_INSTANCES)
_SECONDS = Converted(integer(), lambda seconds, _: float(seconds), round)

APP = Record(
    {
        "id": Key(
            common.PATH_ID,
            "id",
            "A path such as `/models/classifier`, of `a-z`, `0-9`, `-` and `.`. Its last part "
            "may not be `restart`, `tasks` or `versions`.",
            required=True,
        ),
        "cmd": Key(common.WORD, "cmd", "A command for the shell."),
        "args": Key(
            Many(Text()),
            "args",
            "A program and its arguments, in place of `cmd`. With an image, the arguments for "
            "its entry point.",
            sparse=True,
        ),
        "video": Key(VIDEO, "video", "Video work, in place of `cmd`."),
        "instances": Key(
            _INSTANCES,
            "instances",
            "How many tasks to run, or the most workers for video. 0 suspends the app.",
        ),
        **{name: evolve(key, attribute=None) for name, key in _RESOURCES.keys.items()},
        "resourceLimits": Key(
            _LIMITS,
            "limits",
            'The `cpus` and `mem` that a task may burst to: a number, or `"unlimited"`.',
            sparse=True,
        ),
        "executor": Key(Text(), "executor", "The path of a custom executor."),
        "executorResources": Key(
            _EXECUTOR_RESOURCES,
            "executor_resources",
            "Its `cpus`, `mem` and `disk`: by default 0.1, 32 and 10.",
        ),
        "user": Key(common.USER, "user", "The Unix user to run as."),
        "tty": Key(Flag(), "tty", "Whether to attach a terminal.", sparse=True),
        "env": Key(
            common.ENV,
            about='Environment variables. A value is a string or `{"secret": name}`.',
            sparse=True,
        ),
        "secrets": Key(
            common.SECRETS,
            "secrets",
            '`{name: {"source": path}}`. The agent\'s secret resolver looks up the path.',
            sparse=True,
        ),
        "labels": Key(
            common.LABELS, "labels", "Strings. Some of them are settings of the scheduler."
        ),
        "fetch": Key(
            common.FETCH,
            "fetch",
            "Files to download into the sandbox: `[{uri, extract: true, executable: false, "
            "cache: false, destPath}]`.",
            sparse=True,
        ),
        "container": Key(CONTAINER, about="An image and volumes."),
        "networks": Key(NETWORKS, about="The networks to join. By default, the host's."),
        "portDefinitions": Key(
            PORT_DEFINITIONS,
            about="The ports on the host's network. By default one, and none with `[]`.",
        ),
        "requirePorts": Key(
            Flag(),
            "require_ports",
            "Whether to bind the declared ports, instead of any that are offered.",
        ),
        "role": Key(
            common.WORD,
            "role",
            "The Mesos role: by default the framework's. It may also be the name of the app's "
            "top-level group.",
        ),
        "acceptedResourceRoles": Key(
            common.distinct(Many(common.WORD, least=1)),
            "accepted_roles",
            "Whether to use resources that are reserved for its role, unreserved ones (`*`), or "
            "both, which is the default.",
        ),
        "constraints": Key(
            CONSTRAINTS,
            "constraints",
            "Rules on where tasks may run, each `[field, OPERATOR, value]`.",
            sparse=True,
        ),
        "healthChecks": Key(
            HEALTH_CHECKS, "health_checks", "A task that fails these is replaced.", sparse=True
        ),
        "readinessChecks": Key(
            READINESS_CHECKS,
            "readiness_checks",
            "An update waits until new tasks pass these.",
            sparse=True,
        ),
        "check": Key(CHECK, "check", "A check whose result is only reported."),
        **{name: evolve(key, attribute=None) for name, key in _BACKOFF.keys.items()},
        "upgradeStrategy": Key(_UPGRADE, about="How an update replaces the tasks."),
        "unreachableStrategy": Key(
            Either(Choice(("disabled",)), _UNREACHABLE),
            about='What becomes of a task on an unreachable node. `"disabled"` waits for ever.',
        ),
        "killSelection": Key(
            Choice(KillSelection),
            "kill_selection",
            "Which tasks go first in a scale-down: `YOUNGEST_FIRST` or `OLDEST_FIRST`.",
        ),
        "taskKillGracePeriodSeconds": Key(
            _SECONDS,
            "kill_grace",
            "The time from SIGTERM to SIGKILL: by default the executor's, which is 3.",
        ),
        "dependencies": Key(
            Many(common.PATH_ID),
            "dependencies",
            "Apps or groups that are deployed before this one, when one deployment changes both.",
            sparse=True,
        ),
        "uris": Key(Many(common.URI), about="An old spelling of `fetch`."),
        "ports": Key(Many(PORT), about="An old spelling of `portDefinitions`."),
        "ipAddress": Key(IP_ADDRESS, about="An old spelling of `networks`."),
    },
    App,
    ignored=("$schema", *_REPLY_KEYS, *_OBSOLETE_KEYS),
    hints={
        "command": "cmd",
        "memory": "mem",
        "replicas": "instances",
        "environment": "env",
        "image": "container.docker.image",
        "docker": "container.docker",
        "volumes": "container.volumes",
        "portmappings": "container.portMappings",
    },
)


def read_app(document: Any, context: Context) -> Read[App]:
    """Raises Invalid, with every fault."""
    place = Place()
    return place.outcome(app_at(document, place, context))


def app_at(document: Any, place: Place, context: Context, group: str = ids.ROOT) -> App | None:
    """The app as far as it can be read. Whether it is valid, the place's faults tell."""
    if isinstance(document, dict) and isinstance(document.get("containers"), list):
        (place / "containers").refuse("pods are not supported: define each container as an app")
        return None
    found, unreadable = APP.read_each(document, place)
    if not isinstance(document, dict):
        return None
    common.check_size(document, place)
    for name in filter(document.get, _OBSOLETE_KEYS):
        (place / name).warn("is obsolete, and ignored")
    app = _assembled(found, place, group)
    app = evolve(app, video=located(app.video, place / "video", context))
    if unreadable.isdisjoint(_NETWORK_KEYS):
        app = _connected(app, found, place, context)
    else:
        unreadable |= {"networks"}
    if unreadable.isdisjoint({"id", "role"}):
        app = read_roles(app, place, context)
    check_app(app, place, context, unreadable)
    if not unreadable:  # else a default stands in for what was meant
        warn_about_app(app, place, context)
    if context.embedded:
        report_beyond_embedded(app, place)
    return None if "id" in unreadable else app


def _assembled(found: Json, place: Place, group: str) -> App:
    def part(record: Record) -> Json:
        return record.attributes({name: found[name] for name in record.keys if name in found})

    settings = APP.attributes(found) | common.split_env(found.get("env", {}))
    settings["id"] = ids.resolve(found.get("id", ids.ROOT), group)
    resources = evolve(DEFAULT_RESOURCES, mem=USUAL_MEM) if "video" in found else DEFAULT_RESOURCES
    app = evolve(
        App(**settings),
        resources=evolve(resources, **part(_RESOURCES)),
        backoff=Backoff(**part(_BACKOFF)),
        fetch=_fetch(found, place),
        dependencies=common.resolved(found.get("dependencies", ()), group),
    )
    if "container" in found:
        app = evolve(app, container=read_container(found["container"], place / "container"))
    usual = "disabled" if app.persistent_volumes else Unreachable()
    unreachable = found.get("unreachableStrategy", usual)
    return evolve(
        app,
        unreachable=None if unreachable == "disabled" else unreachable,
        upgrade=evolve(usual_upgrade(app), **_UPGRADE.attributes(found.get("upgradeStrategy", {}))),
    )


def _fetch(found: Json, place: Place) -> tuple[Fetch, ...]:
    fetch: tuple[Fetch, ...] = found.get("fetch", ())
    uris = found.get("uris", ())
    if uris and fetch:
        (place / "uris").refuse("may not be set in conjunction with fetch")
    return fetch or tuple(Fetch(uri, common.is_archive(uri)) for uri in uris)


def _connected(app: App, found: Json, place: Place, context: Context) -> App:
    networks = read_networks(found, place, context)
    app = evolve(app, networks=networks, ports=read_ports(found, networks, place))
    if app.network_mode is NetworkMode.HOST:
        return app
    if app.require_ports:
        (place / "requirePorts").warn("is ignored off the host's network: set a mapping's hostPort")
    return evolve(app, container=app.container or Container(), require_ports=False)


def write_app(app: App, *, video: bool = False, role: str | None = None) -> Json:
    """Marathon's reply, less the versions and counts.

    Its clients reject keys that they don't know, so `video` is written only when asked for, and the
    keys of late releases only when set. `role` is shown for an app that has none of its own.
    """
    on_host = app.network_mode is NetworkMode.HOST
    container = app.container and (
        CONTAINER.values(app.container) | {"portMappings": None if on_host else app.ports}
    )
    unreachable = _UNREACHABLE.write(app.unreachable) if app.unreachable else "disabled"
    return APP.write(
        APP.values(app)
        | _RESOURCES.values(app.resources)
        | _BACKOFF.values(app.backoff)
        | {
            "video": app.video if video else None,
            "role": app.role or role,
            "env": common.joined_env(app),
            "container": container,
            "networks": app.networks,
            "portDefinitions": app.ports if on_host else None,
            "upgradeStrategy": app.upgrade,
            "unreachableStrategy": unreachable,
        }
    )
