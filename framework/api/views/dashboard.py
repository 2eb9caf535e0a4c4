"""What the dashboard's pages show, short enough to be asked for at every change."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from attrs import asdict

from framework.api.replies import Json
from framework.api.views.apps import counts
from framework.api.views.common import amounts
from framework.api.views.deployments import app_progress, current_step
from framework.api.views.insight import work_json
from framework.api.views.jobs import history_summary, schedule_json
from framework.api.views.progress import waits_as
from framework.model import gang
from framework.model.deployment import Release
from framework.model.job import Job
from framework.model.task import Task
from framework.model.work import History
from framework.scheduling.nodes import traits
from framework.scheduling.reports import failures
from framework.scheduling.reports.explain import explain
from framework.scheduling.reports.gpu_status import GpuState, NodeStatus
from framework.scheduling.state.view import View

T = TypeVar("T")

MOST_CELLS = 64  # a node may declare any number of GPUs


def one_page(rows: Sequence[T], page: int, size: int) -> Sequence[T]:
    """Pages count from 1. One beyond the end is the last."""
    start = size * max(min(page - 1, (len(rows) - 1) // size), 0)
    return rows[start : start + size]


def status_json(state: View) -> Json:
    return {
        "master": state.connection and state.connection.master,
        "behavior": state.settings.app_behavior,
        "counts": {
            "cluster": len(state.nodes.capacities),
            "apps": len(state.apps),
            "jobs": len(state.jobs),
            "waiting": len({waits_as(state, owner) for owner in state.queue}),
            "deployments": len(state.deployments),
        },
    }


def node_summary(counted: NodeStatus) -> Json:
    capacity, node, gpus = counted.capacity, counted.capacity.node, counted.gpus
    return {
        "id": node.id,
        "hostname": node.hostname,
        "state": counted.state,
        "pool": node.attributes.get(traits.POOL),
        "gpuModel": node.attributes.get(traits.GPU_MODEL),
        "total": amounts(capacity.total),
        "used": amounts(capacity.used),
        "states": Counter(gpu.state for gpu in gpus),
        "heldGeneric": sum(gpu.allocated for gpu in gpus if gpu.state is GpuState.GENERIC),
        "cells": [[g.state, g.task and g.task.owner, g.allocated] for g in gpus[:MOST_CELLS]],
    }


def app_summary(state: View, release: Release) -> Json:
    app, tasks = release.app, counts(state.tasks.of(release.owner))
    return {
        "id": app.id,
        "status": _status(state, release, tasks),
        "instances": app.instances,
        **amounts(app.resources),
        **tasks,
        "video": app.video is not None,
    }


def standing_json(state: View, release: Release) -> Json:
    """One app's status, why it waits, and its own part in its deployment."""
    id = release.owner
    why = explain(state, id) or failures.loop(state, release)
    standing = app_summary(state, release) | {
        "why": why and asdict(why),
        "isDelayed": id in state.queue and state.delayed_until(id) is not None,
        "outdated": _outdated(state, release),
        "deployment": None,
    }
    if deployment := state.deployment_of(id):
        verb = current_step(deployment).get(id)
        standing["deployment"] = {
            "id": deployment.id,
            "affectedApps": list(deployment.apps_before),
            "currentStep": deployment.step + 1,
            "totalSteps": len(deployment.steps),
            "own": verb and app_progress(state, id, verb),
        }
    return standing


def _status(state: View, release: Release, tasks: dict[str, int]) -> str:
    id, work = release.owner, state.work.get(release.owner)
    if work and work.configured == release.configured and work.ended_at is not None:
        return "succeeded" if work.succeeded else "failed"
    if id in state.streaks and failures.loop(state, release):
        return "failing"
    if tasks["unhealthy"]:
        return "unhealthy"
    if id in state.queue and state.delayed_until(id):
        return "delayed"
    if id in state.queue and not (release.app.video and tasks["running"]):
        return "waiting"
    if id in state.locks:
        return "deploying"
    if not release.app.instances:
        return "suspended"
    if _outdated(state, release):
        return "outdated"
    serving = sum(task.serving for task in state.tasks.of(id))
    return (
        "running" if serving >= (1 if release.app.video else release.app.instances) else "starting"
    )


def _outdated(state: View, release: Release) -> list[str]:
    return [t.id for t in state.tasks.of(release.owner) if t.configured != release.configured]


def job_summary(state: View, job: Job) -> Json:
    runs = state.runs.of(job.id)
    return {
        "id": job.id,
        "description": job.description,
        "gpus": job.run.resources.gpus,
        "gangSize": gang.size_of(job.run) if gang.is_gang(job.run) else None,
        "schedules": [schedule_json(state, job, each) for each in job.schedules],
        "history": history_summary(state.histories.get(job.id, History())),
        "isActive": bool(runs),
        "hasTasks": any(state.tasks.of(run.key) for run in runs),
    }


def workers_json(state: View, release: Release, now: float) -> Json:
    """Video work, with each of its workers."""
    workers = [_worker(state, task, now) for task in state.tasks.of(release.owner)]
    return work_json(state, release) | {"workerTasks": workers}


def resting_json(state: View, job: Job) -> Json:
    """A video job between its runs. Of the last one, only how it ended is known."""
    past = state.histories.get(job.id, History())
    runs = (*past.succeeded[:1], *past.failed[:1])
    last = max(runs, key=lambda run: run.ended_at or 0, default=None)
    return {
        "id": job.id,
        "status": "never run" if last is None else "succeeded" if last.error is None else "failed",
        "output": job.run.video and job.run.video.output,
        "error": last and last.error,
    }


def _worker(state: View, task: Task, now: float) -> Json:
    leases = state.leases.get(task.owner)
    progress = leases.progress.get(task.id) if leases else None
    pace = state.metrics.frames_per_second(task.id, now)
    return {
        "id": task.id,
        "host": task.node.hostname,
        "state": task.state,
        "framesPerSecond": pace and round(pace, 1),  # or its fading would be a change for ever
        "frames": progress.frames if progress else 0,
        "decoders": progress.decoders if progress else (),
        "recording": progress.recording if progress else "",
    }
