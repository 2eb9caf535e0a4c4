"""Warnings for keys that are valid, but that another key leaves without effect.

Replies spell out the defaults, and clients send them back. So a default earns no warning, and nor
does a value that asks for what happens anyway.
"""

from difflib import get_close_matches

from executor.protocol.gpus import VISIBLE_DEVICES
from executor.protocol.schema.faults import Place, shown
from framework.definitions.common import is_archive
from framework.definitions.context import Context
from framework.definitions.marathon.rules import secret_uses, uses_docker, usual_upgrade
from framework.definitions.video import warn_about_memory
from framework.model import gang
from framework.model.app import (
    BEHAVIOR_LABEL,
    IDLE_RECLAIM_LABEL,
    MAX_RUNTIME_LABEL,
    MIN_HEALTHY_LABEL,
    PROFILE_LABEL,
    SHUTDOWN_DELAY_LABEL,
    App,
    Behavior,
    Upgrade,
    seconds,
    time_limit,
    whole_number,
)
from framework.model.app_parts.network import NetworkMode
from framework.model.job import Job, RestartPolicy

ROLLOUT_LABELS = (MIN_HEALTHY_LABEL, SHUTDOWN_DELAY_LABEL)
TIME_LIMITS = (MAX_RUNTIME_LABEL, IDLE_RECLAIM_LABEL)
# Too long for another label to be near by chance.
LONG_LABELS = (
    BEHAVIOR_LABEL,
    "PREEMPTIBLE",
    "GANG_SIZE",
    "GPU_MEMORY_MIB",
    PROFILE_LABEL,
    *ROLLOUT_LABELS,
    *TIME_LIMITS,
)


def warn_about_app(app: App, place: Place, context: Context) -> None:
    _labels(app, place / "labels")
    for name in (each for each in (gang.SIZE_LABEL, MAX_RUNTIME_LABEL) if each in app.labels):
        (place / "labels" / name).warn("has no effect on an app: use a job")
    _gpus(app, place)
    warn_about_memory(app, place)
    _docker(app, place)
    _fetch(app, place / "fetch", context)
    if app.executor_resources and not app.has_custom_executor:
        (place / "executorResources").warn("has no effect without a custom executor")
    if app.video and app.upgrade not in (usual_upgrade(app), Upgrade(0, 0)):
        (place / "upgradeStrategy").warn("has no effect on video: old workers always end first")
    is_evictable = app.preemptible and not (app.video or app.persistent_volumes)
    if is_evictable and app.upgrade.minimum_health == 1:
        (place / "labels" / "PREEMPTIBLE").warn(
            "no task is evicted until its replacement serves elsewhere, so GPUs may be stranded: "
            "set upgradeStrategy.minimumHealthCapacity to 0"
        )
    used = dict(secret_uses(app, place, place))
    for name in app.secrets:
        if name not in used:
            (place / "secrets" / name).warn("has no effect, as no variable or volume refers to it")


def warn_about_job(job: Job, place: Place, context: Context) -> None:
    run = place / "run"
    _labels(job.run, place / "labels")
    _gpus(job.run, run)
    warn_about_memory(job.run, run)
    _docker(job.run, run)
    _fetch(job.run, run / "artifacts", context)
    if job.restart.policy is RestartPolicy.NEVER and job.restart.deadline:
        (run / "restart" / "activeDeadlineSeconds").warn(
            "has no effect with policy NEVER: it ends retries, and kills nothing"
        )


def _labels(app: App, place: Place) -> None:
    def ignored(name: str, advice: str) -> None:
        (place / name).warn(f"{shown(app.labels[name])} is ignored: {advice}")

    for name in (each for each in app.labels if each not in LONG_LABELS):
        spelling = name[:50].upper().replace("-", "_")
        if (with_unit := f"{spelling}_SECONDS") in LONG_LABELS:
            spelling = with_unit
        for meant in get_close_matches(spelling, LONG_LABELS, 1, 0.9):
            (place / name).warn(f'has no effect: did you mean "{meant}"?')
    if BEHAVIOR_LABEL in app.labels and app.gpu_behavior is None:
        ignored(BEHAVIOR_LABEL, f"use {' or '.join(Behavior)}")
    elif app.gpu_behavior not in (None, Behavior.UNRESTRICTED):
        if app.preemptible:
            ignored(BEHAVIOR_LABEL, "a PREEMPTIBLE task may use any node")
        elif app.resources.gpus and not (app.video and app.video.cpu_fallback):
            ignored(BEHAVIOR_LABEL, "it is for tasks that need no GPU")
    for name in ("PRIORITY", "GPU_MEMORY_MIB"):
        if name in app.labels and whole_number(app.labels[name]) is None:
            ignored(name, "use a whole number")
    for name in ROLLOUT_LABELS:
        if name in app.labels and seconds(app.labels[name]) is None:
            ignored(name, "use a number of seconds, below a million")
    for name in TIME_LIMITS:
        if name in app.labels and time_limit(app.labels[name]) is None:
            ignored(name, "use a number of seconds above 0, or a length of time such as 2h")
    if app.labels.get("PREEMPTIBLE", "false").lower() not in ("true", "false"):
        ignored("PREEMPTIBLE", "use true")
    if app.preemptible and app.persistent_volumes:
        (place / "PREEMPTIBLE").warn("a task with persistent volumes is never evicted")
    if IDLE_RECLAIM_LABEL in app.labels and app.persistent_volumes:
        (place / IDLE_RECLAIM_LABEL).warn("a task with persistent volumes is never evicted")
    elif app.gpu_profile and app.idle_reclaim:
        (place / IDLE_RECLAIM_LABEL).warn("has no effect, as a MIG slice does not tell its use")
    if app.gpu_profile and "GPU_MEMORY_MIB" in app.labels:
        ignored("GPU_MEMORY_MIB", f"{PROFILE_LABEL} decides the memory")
    for name in ("GPU_MODEL", "GPU_MEMORY_MIB", PROFILE_LABEL, IDLE_RECLAIM_LABEL):
        if name in app.labels and not app.resources.gpus:
            (place / name).warn("is ignored, as gpus is 0")


def _gpus(app: App, place: Place) -> None:
    if app.video and app.resources.gpus > 1:
        (place / "gpus").warn("a video worker uses one GPU, and would hold the others idle")
    there = place / "env" / VISIBLE_DEVICES
    if app.resources.gpus and VISIBLE_DEVICES in app.env:
        there.warn("is replaced wherever the task is bound to cards of its own")
    elif app.env.get(VISIBLE_DEVICES, "") not in ("", "-1"):
        there.warn("is emptied, as gpus is 0")


def _docker(app: App, place: Place) -> None:
    """What Mesos accepts for its Docker containerizer, and then does not hand to Docker."""
    if not (uses_docker(app) and app.container and app.container.image):
        return
    for variable in app.secret_env:
        (place / "env" / variable).warn("the Docker containerizer resolves no secrets")
    if app.tty:
        (place / "tty").warn("the Docker containerizer attaches no terminal")
    if app.user and "user" not in dict(app.container.image.parameters):
        (place / "user").warn('does not apply inside the container: add the parameter "user"')
    if app.network_mode is NetworkMode.BRIDGE and app.networks[0].labels:
        (place / "networks").warn("Docker's bridge takes no labels, so they are ignored")


def _fetch(app: App, place: Place, context: Context) -> None:
    for index, fetch in enumerate(app.fetch):
        if fetch.cache and context.embedded:
            (place / index / "cache").warn("has no effect: the embedded back end keeps no cache")
        if fetch.executable and fetch.extract and is_archive(fetch.dest_path or fetch.uri):
            (place / index / "executable").warn("keeps this archive from being unpacked")
