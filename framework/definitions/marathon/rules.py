"""Rules that tie one key of an app to another."""

from collections.abc import Callable, Iterator

from executor.protocol.schema.faults import Place, shown
from framework.definitions.common import LONGEST_ID
from framework.definitions.context import Context
from framework.model import ids
from framework.model.app import App, Upgrade
from framework.model.app_parts.checks import CheckType, IpProtocol, Protocol
from framework.model.app_parts.container import (
    Containerizer,
    CsiVolume,
    ExternalVolume,
    Mode,
    SecretVolume,
    Volume,
)
from framework.model.labels import GPU_PROFILE
from framework.model.offer import UNRESERVED

Rule = Callable[[App, Place], None]

SINGLE_INSTANCE_LABEL = "MARATHON_SINGLE_INSTANCE_APP"
RESERVED_NAMES = ("restart", "tasks", "versions")  # they would clash with routes of the API

_RULES: list[tuple[Rule, set[str]]] = []


def check_app(app: App, place: Place, context: Context, unreadable: set[str]) -> None:
    """Apply each rule whose keys could be read, so that one mistake is reported once."""
    for rule, keys in _RULES:
        if keys.isdisjoint(unreadable):
            rule(app, place)
    if app.persistent_volumes and (app.role or context.role) == UNRESERVED:
        (place / "role").refuse(
            'persistent volumes need a role other than "*": start the framework with --role'
        )


def _reads(*keys: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.append((rule, set(keys)))
        return rule

    return register


def _is_single_instance(app: App) -> bool:
    return app.labels.get(SINGLE_INSTANCE_LABEL) == "true"


def uses_docker(app: App) -> bool:
    return app.container is not None and app.container.type is Containerizer.DOCKER


def check_name(id: str, place: Place) -> None:
    if len(id) > LONGEST_ID:
        place.refuse(f"must be at most {LONGEST_ID} characters long, with its groups")
    if id.rpartition("/")[2] in RESERVED_NAMES:
        place.refuse(f"must not end with a reserved keyword: {', '.join(RESERVED_NAMES)}")


@_reads("id")
def _id(app: App, place: Place) -> None:
    if app.id == ids.ROOT:
        (place / "id").refuse("must name the app: / is the root group")
    check_name(app.id, place / "id")


@_reads("id")
def _dependencies(app: App, place: Place) -> None:
    for dependency in app.dependencies:
        if ids.is_within(app.id, dependency):
            (place / "dependencies").refuse(f"{dependency} makes the app depend on itself")


@_reads("cmd", "args", "container", "video")
def _something_to_run(app: App, place: Place) -> None:
    wire = "AppDefinition must either contain one of 'cmd' or 'args', and/or a 'container'."
    if app.video:
        if app.cmd or app.args or app.has_custom_executor:
            (place / "video").refuse("takes the place of cmd, args and executor: remove them")
    elif app.cmd and app.args:
        place.refuse_as_marathon(wire, "this has both cmd and args")
    elif app.cmd and len(app.cmd) < 2:
        (place / "cmd").refuse("must be at least 2 characters long")
    elif not (app.cmd or app.args):
        if app.container is None:
            place.refuse_as_marathon(wire, "this has nothing to run")
        elif not (app.container.image or uses_docker(app) or app.has_custom_executor):
            place.warn("with no cmd, args or image, its tasks have nothing to run")


@_reads()
def _gpus(app: App, place: Place) -> None:
    if app.resources.gpus and uses_docker(app):
        place.refuse_as_marathon(
            "GPU resources only work with the Mesos containerizer",
            'gpus needs container.type "MESOS", which runs Docker images too',
        )


@_reads()
def _profile(app: App, place: Place) -> None:
    check_profile(app, place / "labels")


def check_profile(app: App, labels: Place) -> None:
    if app.gpu_profile and app.resources.gpus > 1:
        (labels / GPU_PROFILE.name).refuse("needs gpus to be 1: a task gets one MIG slice")


@_reads("cpus", "mem")
def _limits(app: App, place: Place) -> None:
    for name, limit in app.limits.items():
        request = getattr(app.resources, name)
        if not request:
            (place / "resourceLimits" / name).refuse(f"needs {name} to be more than 0")
        elif limit is not None and limit < request:
            (place / "resourceLimits" / name).refuse(f"must be at least {name}, {request:g}")


def secret_uses(app: App, place: Place, volumes: Place) -> Iterator[tuple[str, Place]]:
    for variable, secret in app.secret_env.items():
        yield secret, place / "env" / variable
    for index, volume in enumerate(app.volumes):
        if isinstance(volume, SecretVolume):
            yield volume.secret, volumes / index / "secret"
    if app.container and app.container.image and app.container.image.pull_secret:
        yield app.container.image.pull_secret, place / "container" / "docker" / "pullConfig"


@_reads("secrets")
def _secrets(app: App, place: Place) -> None:
    for secret, there in secret_uses(app, place, place / "container" / "volumes"):
        if secret not in app.secrets:
            there.refuse(f"refers to the secret {shown(secret)}, which is not in secrets")


@_reads()
def _fetch(app: App, place: Place) -> None:
    check_fetch(app, place / "fetch")


def check_fetch(app: App, place: Place) -> None:
    for index, fetch in enumerate(app.fetch):
        path = fetch.dest_path or ""
        if path.startswith("/") or ".." in path.split("/"):
            (place / index / "destPath").refuse("must be a relative path inside the sandbox")


@_reads("networks")
def _docker_networks(app: App, place: Place) -> None:
    if uses_docker(app) and len(app.networks) > 1:
        (place / "networks").refuse(
            "may only specify a single container network when using the Docker container engine"
        )


@_reads("networks")
def _checked_ports(app: App, place: Place) -> None:
    def check_index(index: int, there: Place) -> None:
        if index >= len(app.ports):
            there.refuse(
                f"portIndex is {index}, counting from 0, but the app has {len(app.ports)} ports",
                "Health check port indices must address an element of the ports array "
                "or container port mappings.",
            )

    for index, health in enumerate(app.health_checks):
        if health.protocol is not Protocol.COMMAND and not health.port:
            check_index(health.port_index, place / "healthChecks" / index)
    if app.check and app.check.type is not CheckType.COMMAND and not app.check.port:
        check_index(app.check.port_index, place / "check")
    for index, readiness in enumerate(app.readiness_checks):
        if readiness.port_name not in (port.name for port in app.ports):
            (place / "readinessChecks" / index / "portName").refuse(
                f"No port definition reference for portName {readiness.port_name}"
            )


@_reads("container")
def _checks(app: App, place: Place) -> None:
    health = place / "healthChecks"
    by_mesos = [(i, c) for i, c in enumerate(app.health_checks) if not c.protocol.by_scheduler]
    if sum(check.protocol is not Protocol.COMMAND for _, check in by_mesos) > 1:
        health.refuse("AppDefinition can contain at most one Mesos health check")
    else:
        for index, _ in by_mesos[1:]:
            (health / index).warn("is not run: Mesos runs only the first COMMAND or MESOS_* check")
    for index, check in enumerate(app.health_checks):
        over_network = check.protocol.startswith("MESOS_")
        if check.ip_protocol is IpProtocol.V6 and not (over_network and uses_docker(app)):
            (health / index / "ipProtocol").refuse(
                "IPv6 can only be used for container type DOCKER "
                "and Mesos http/https/tcp health checks"
            )
    if len(app.readiness_checks) > 1:
        (place / "readinessChecks").refuse("must hold at most one check")
    if app.check and uses_docker(app):
        (place / "check").refuse('needs container type "MESOS": use healthChecks with DOCKER')


@_reads()
def _unreachable(app: App, place: Place) -> None:
    if app.unreachable and app.unreachable.inactive_after > app.unreachable.expunge_after:
        (place / "unreachableStrategy").refuse(
            "inactiveAfterSeconds must not be more than expungeAfterSeconds"
        )


@_reads()
def _single_instance(app: App, place: Place) -> None:
    if _is_single_instance(app):
        if app.instances > 1:
            (place / "instances").refuse_as_marathon(
                "Single instance app may only have one instance", f"see {SINGLE_INSTANCE_LABEL}"
            )
        if app.upgrade != Upgrade(0, 0):
            (place / "upgradeStrategy").refuse(f"must be 0 and 0 under {SINGLE_INSTANCE_LABEL}")


@_reads()
def _resident(app: App, place: Place) -> None:
    if not app.persistent_volumes:
        return
    if app.upgrade.maximum_over:
        (place / "upgradeStrategy" / "maximumOverCapacity").refuse(
            "must be 0 with persistent volumes, as a new task takes over the old one's"
        )
    if app.unreachable:
        (place / "unreachableStrategy").refuse('must be "disabled" with persistent volumes')
    if app.accepted_roles not in (None, (UNRESERVED,)):
        (place / "acceptedResourceRoles").refuse('must be absent or ["*"] with persistent volumes')


def _is_unshared(volume: Volume) -> bool:
    """Whether it is an external volume that two tasks cannot use at once."""
    if isinstance(volume, CsiVolume):
        single_writer = "SINGLE_WRITER" in volume.access_mode and volume.mode is Mode.RW
        return single_writer or volume.access_mode.startswith("SINGLE_NODE")
    return isinstance(volume, ExternalVolume) and not volume.shared


def usual_upgrade(app: App) -> Upgrade:
    if _is_single_instance(app) or any(map(_is_unshared, app.volumes)):
        return Upgrade(0.0, 0.0)
    return Upgrade(0.5, 0.0) if app.persistent_volumes else Upgrade()


@_reads("upgradeStrategy")
def _external_volumes(app: App, place: Place) -> None:
    if any(map(_is_unshared, app.volumes)):
        if app.instances > 1:
            (place / "instances").refuse("must be at most 1 with an unshared external volume")
        if app.upgrade.maximum_over:
            (place / "upgradeStrategy").refuse(
                "must have maximumOverCapacity 0 with an unshared external volume"
            )
