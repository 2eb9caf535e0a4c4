"""What the embedded back end cannot do. It runs plain processes, as the framework's own user."""

from executor.protocol.schema.faults import Place
from framework.model.app import App
from framework.model.app_parts.container import Containerizer
from framework.model.app_parts.network import NetworkMode


def report_beyond_embedded(app: App, place: Place, *, job: bool = False) -> None:
    """For a job, `place` is its `run`."""
    container = app.container
    if job:
        is_docker = container and container.type is Containerizer.DOCKER
        image, volumes = place / ("docker" if is_docker else "ucr"), place / "volumes"
    else:
        image, volumes = place / "container" / "docker", place / "container" / "volumes"
    features = [
        (container and container.image, image, "run images"),
        (app.volumes, volumes, "mount volumes"),
        (container and container.linux, place / "container" / "linuxInfo", "isolate tasks"),
        (app.network_mode is not NetworkMode.HOST, place / "networks", "leave the host's network"),
        (app.secrets, place / "secrets", "resolve secrets"),
        (app.user, place / "user", "run tasks as another user"),
        (app.has_custom_executor, place / "executor", "start custom executors"),
        (app.limits, place / "resourceLimits", "enforce limits"),
        (app.tty, place / "tty", "give a task a terminal"),
    ]
    for wanted, there, deed in features:
        if wanted:
            there.refuse(f"the embedded back end cannot {deed}: that needs Mesos (--master)")
    imageless = container and container.type is Containerizer.MESOS and not container.image
    if imageless and not (app.cmd or app.args or app.video):
        (place / "cmd").refuse("is required, as there is no image to take a command from")
