"""Explanations and video work."""

from collections import Counter

from attrs import asdict

from framework.api.replies import Json
from framework.api.views.common import instant
from framework.api.views.queue import refusals
from framework.api.views.tasks import failure_json
from framework.model.deployment import Release
from framework.model.job import Job
from framework.model.work import Work
from framework.scheduling.reports import failures
from framework.scheduling.reports.dry_run import Preview
from framework.scheduling.reports.explain import explain
from framework.scheduling.reports.explanation import Explanation
from framework.scheduling.state.view import View
from framework.scheduling.workloads.kinds import in_force
from framework.scheduling.workloads.work import progress_of, warnings_of


def why_json(state: View, owner: str) -> Json:
    explanation, pending = explain(state, owner), state.queue.get(owner)
    release, standing = in_force(state, owner), _standing(state, owner)
    failed = failures.of(state, release, standing) if release else None
    return {
        "id": owner,
        "waiting": explanation is not None,
        **asdict(explanation or failed or Explanation(standing)),
        "refusals": refusals(pending) if pending else [],
        "failures": [failure_json(f) for f in failures.recent(state, release)] if release else [],
    }


def _standing(state: View, owner: str) -> str:
    work, tasks = state.work.get(owner), state.tasks.of(owner)
    if work and work.ended_at is not None:
        return "its work is done" if work.error is None else f"its work failed: {work.error}"
    if not tasks:
        return "it has no tasks, and wants none"
    word = "running" if owner in state.runs else "serving"
    return f"{sum(task.serving for task in tasks)} of {len(tasks)} {word}"


def why_idle(state: View, job: Job) -> Json:
    if job.id in state.next_runs:
        reason = f"its next run is due at {instant(state.next_runs[job.id])}"
    elif job.dependencies:
        reason = f"it runs after each success of {', '.join(job.dependencies)}"
    elif job.schedules:
        reason = (
            "its schedule has no time left" if job.schedules[0].enabled else "its schedule is off"
        )
    else:
        reason = "it has no schedule, and runs only when asked to"
    nothing: Json = {"waiting": False, "refusals": [], "failures": []}
    return {"id": job.id, **asdict(Explanation(reason)), **nothing}


def preview_json(preview: Preview) -> Json:
    counts = Counter((node.id, node.hostname) for node in preview.nodes)
    return {
        "id": preview.app_id,
        "nodes": [{"id": id, "host": host, "tasks": n} for (id, host), n in counts.items()],
        "waiting": preview.waiting,
        "explanation": asdict(preview.explanation) if preview.explanation else None,
    }


def work_json(state: View, release: Release) -> Json:
    owner, video = release.owner, release.app.video
    work = state.work.get(owner) or Work(owner, release.configured)
    progress = progress_of(state, owner)
    workers = sum(task.serving for task in state.tasks.of(owner))
    if work.ended_at is not None:
        status = "succeeded" if work.succeeded else "failed"
    elif release.app.instances:
        status = "running" if workers else "waiting"
    else:
        status = "suspended"
    return {
        "id": owner,
        "status": status,
        "output": video and video.output,
        "watch": bool(video and video.watch),
        "workers": workers,
        "beganAt": instant(work.began_at),
        "endedAt": instant(work.ended_at),
        "progress": {
            "recordings": progress.recordings,
            "totalBytes": progress.total,
            "doneBytes": progress.done_before + progress.done_here,
            "frames": progress.frames,
            "decoders": progress.decoders,
        },
        "summary": work.summary and asdict(work.summary),
        "warnings": warnings_of(state, owner),
        "error": work.error,
    }
