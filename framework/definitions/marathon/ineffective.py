"""Warnings for keys that are valid, but that another key leaves without effect.

Replies spell out the defaults, and clients send them back. So a default earns no warning, and nor
does a value that asks for what happens anyway.
"""

from difflib import get_close_matches
from typing import Any

from executor.protocol.gpus import VISIBLE_DEVICES
from executor.protocol.schema.faults import Place, shown
from framework.definitions.common import is_archive
from framework.definitions.context import Context
from framework.definitions.marathon.rules import secret_uses, uses_docker, usual_upgrade
from framework.definitions.video import warn_about_memory
from framework.model import labels
from framework.model.app import App, Upgrade
from framework.model.app_parts.network import NetworkMode
from framework.model.behavior import Behavior
from framework.model.job import Job, RestartPolicy
from framework.model.labels import Label

# These are short enough for someone's own label to resemble them by chance.
SHORT_LABELS = (labels.PRIORITY, labels.POOL, labels.GPU_MODEL)
LONG_LABELS = [each.name for each in labels.ALL if each not in SHORT_LABELS]


def warn_about_app(app: App, place: Place, context: Context) -> None:
    _labels(app, place / "labels")
    for label in (each for each in _given(app) if each.only_for_jobs):
        (place / "labels" / label.name).warn("has no effect on an app: use a job")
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
        (place / "labels" / labels.PREEMPTIBLE.name).warn(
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


def _given(app: App) -> list[Label[Any]]:
    return [each for each in labels.ALL if each.name in app.labels]


def _labels(app: App, place: Place) -> None:
    _misspelt_labels(app, place)
    for label in _given(app):
        there, value = place / label.name, shown(app.labels[label.name])
        if label.needs_gpus and not app.resources.gpus:
            there.warn("is ignored, as gpus is 0")
        elif label.of(app.labels) is None:
            there.warn(f"{value} is ignored: use {label.value.described}")
    _overruled_labels(app, place)


def _misspelt_labels(app: App, place: Place) -> None:
    for name in (each for each in app.labels if each not in LONG_LABELS):
        spelling = name[:50].upper().replace("-", "_")
        if (with_unit := f"{spelling}_SECONDS") in LONG_LABELS:
            spelling = with_unit
        for meant in get_close_matches(spelling, LONG_LABELS, 1, 0.9):
            (place / name).warn(f'has no effect: did you mean "{meant}"?')


def _overruled_labels(app: App, place: Place) -> None:
    def ignored(label: Label[Any], cause: str) -> None:
        (place / label.name).warn(f"{shown(app.labels[label.name])} is ignored: {cause}")

    if app.gpu_behavior not in (None, Behavior.UNRESTRICTED):
        if app.preemptible:
            ignored(labels.BEHAVIOR, f"a {labels.PREEMPTIBLE} task may use any node")
        elif app.resources.gpus and not (app.video and app.video.cpu_fallback):
            ignored(labels.BEHAVIOR, "it is for tasks that need no GPU")
    for label in (labels.PREEMPTIBLE, labels.IDLE_RECLAIM):
        if label.of(app.labels) and app.persistent_volumes:
            (place / label.name).warn("a task with persistent volumes is never evicted")
    if app.gpu_profile and app.idle_reclaim:
        there = place / labels.IDLE_RECLAIM.name
        there.warn("has no effect, as a MIG slice does not tell its use")
    if app.gpu_profile and labels.GPU_MEMORY.name in app.labels:
        ignored(labels.GPU_MEMORY, f"{labels.GPU_PROFILE} decides the memory")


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
