"""Metronome's job JSON to a Job and back."""

from collections.abc import Mapping
from typing import Any

from attrs import asdict, evolve

from executor.protocol.schema.faults import Invalid, Place, Read
from executor.protocol.schema.shapes import (
    INT32_MAX,
    Choice,
    Converted,
    Deferred,
    Flag,
    Json,
    Key,
    Many,
    Number,
    Record,
    Text,
    integer,
    wrapped,
)
from executor.protocol.text import printable
from executor.protocol.video_json import VIDEO
from framework.definitions import common
from framework.definitions.constraints import PLACEMENT
from framework.definitions.context import Context
from framework.definitions.embedded import report_beyond_embedded
from framework.definitions.marathon.containers import IMAGE_KEYS
from framework.definitions.marathon.ineffective import warn_about_job
from framework.definitions.marathon.networks import NETWORKS, checked_networks
from framework.definitions.marathon.rules import (
    check_fetch,
    check_profile,
    secret_uses,
    uses_docker,
)
from framework.definitions.marathon.volumes import JobVolume
from framework.definitions.metronome.schedules import SCHEDULE
from framework.definitions.video import located
from framework.model import gang
from framework.model.app import App, Backoff
from framework.model.app_parts.container import Container, Containerizer, Image, SecretVolume
from framework.model.app_parts.network import NetworkMode
from framework.model.job import Job, Restart, RestartPolicy
from framework.model.labels import GANG_SIZE
from framework.model.resources import Resources

USUAL_MAX_LAUNCH_DELAY = 3600

_RESTART = Record(
    {
        "policy": Key(Choice(RestartPolicy), "policy", "`NEVER` or `ON_FAILURE`.", required=True),
        "activeDeadlineSeconds": Key(
            integer(), "deadline", "No retry starts later than this after the run was created."
        ),
    },
    Restart,
    closed=True,
)
_UCR_IMAGE = Record(
    {
        "id": Key(common.WORD, "name", required=True),
        "kind": Key(Choice(("docker",))),
        "forcePull": Key(Flag(), "force_pull"),
    },
    closed=True,
)


def _ucr(found: Json, place: Place) -> Image:
    if privileged := found.get("privileged", False):
        (place / "privileged").warn("has no effect with ucr")
    return Image(**_UCR_IMAGE.attributes(found["image"]), privileged=privileged)


def _ucr_json(image: Image) -> Json:
    return {"image": _UCR_IMAGE.values(image) | {"kind": "docker"}, "privileged": image.privileged}


_UCR = Record({"image": Key(_UCR_IMAGE, required=True), "privileged": Key(Flag())}, closed=True)
_RUN = Record(
    {
        "cmd": Key(common.WORD, "cmd", "A command for the shell."),
        "args": Key(Many(Text()), "args", "Arguments for the image's entry point.", sparse=True),
        "video": Key(VIDEO, "video", "Video work without `watch`, in place of `cmd`."),
        "cpus": Key(Number(0.01), about="At least 0.01.", required=True),
        "mem": Key(Number(32), about="Memory in MiB, at least 32.", required=True),
        "disk": Key(Number(), about="Disk in MiB.", required=True),
        "gpus": Key(common.GPUS, about="Whole GPUs. An image must then be given under `ucr`."),
        "user": Key(common.USER, "user", "The Unix user to run as."),
        "env": Key(
            common.ENV, about='Environment variables. A value is a string or `{"secret": name}`.'
        ),
        "secrets": Key(
            common.SECRETS,
            "secrets",
            '`{name: {"source": path}}`. Every secret must be both defined and used.',
        ),
        "artifacts": Key(
            common.FETCH, "fetch", "Files to download into the sandbox, like an app's `fetch`."
        ),
        "docker": Key(
            Record(IMAGE_KEYS, Image, closed=True),
            about="An image that Docker runs: `{image, forcePullImage, privileged, parameters}`.",
        ),
        "ucr": Key(
            Converted(_UCR, _ucr, _ucr_json),
            about="An image that the Mesos containerizer runs: `{image: {id, forcePull}}`.",
        ),
        "volumes": Key(
            Many(JobVolume()),
            about="Each is `{containerPath, hostPath, mode}`, or without `docker`, "
            "`{containerPath, secret}`.",
        ),
        "networks": Key(
            NETWORKS, about="As in an app. Any but the host's network needs an image.", sparse=True
        ),
        "placement": Key(
            PLACEMENT,
            "constraints",
            "`{constraints: [{attribute, operator, value}]}`, with `IS` (or `EQ`), `LIKE` or "
            "`UNLIKE`.",
        ),
        "maxLaunchDelay": Key(integer(1), about="The longest delay before a retry, in seconds."),
        "restart": Key(_RESTART, about="Whether a run that fails is retried."),
        "taskKillGracePeriodSeconds": Key(
            Number(0, INT32_MAX),
            "kill_grace",
            "The time from SIGTERM to SIGKILL: by default the executor's, which is 3.",
        ),
    },
    closed=True,
    hints={
        "command": "cmd",
        "memory": "mem",
        "fetch": "artifacts",
        "uris": "artifacts",
        "container": "ucr",
        "constraints": "placement.constraints",
    },
)
JOB = Record(
    {
        "id": Key(
            common.JOB_ID,
            about="A name such as `reports.daily`: parts of `a-z`, `0-9` and `-`, joined by dots.",
            required=True,
        ),
        "description": Key(Text(), about="Any text."),
        "labels": Key(
            common.LABELS, about="Strings. Some of them set its priority, its time limit and more."
        ),
        "dependencies": Key(
            Many(wrapped("id", common.JOB_ID)),
            about='The jobs that it runs after, as `[{"id": ...}]`. It cannot have a schedule too.',
        ),
        "run": Key(Deferred(_RUN), about="What to run, and its resources.", required=True),
        "schedules": Key(Many(SCHEDULE), about="At most one schedule."),
    },
    closed=True,
    ignored=("$schema", "activeRuns", "arrays", "history", "historySummary"),
    hints={name.lower(): f"run.{name}" for name in _RUN.keys},
)


def read_job(document: Any, context: Context) -> Read[Job]:
    """Raises Invalid, with every fault."""
    place = Place()
    found, _ = JOB.read_each(document, place)
    if "run" not in found:
        raise Invalid(place.faults, place.warnings)
    if isinstance(found["run"], dict):
        common.check_size(found["run"], place / "run")
    run, unreadable = _RUN.read_each(found["run"], place / "run")
    id = found.get("id", "")
    app = _assembled(run, id, found.get("labels", {}), place / "run", context)
    _check_run(app, run, unreadable, place / "run")
    if context.embedded:
        report_beyond_embedded(app, place / "run", job=True)
    job = Job(
        id,
        app,
        found.get("description"),
        tuple(dict.fromkeys(found.get("dependencies", ()))),
        found.get("schedules", ()),
        run.get("restart", Restart()),
    )
    _check_starts(job, place)
    _check_gang(app, place / "labels" / GANG_SIZE.name)
    check_profile(app, place / "labels")
    if not unreadable:  # else a default stands in for what was meant
        warn_about_job(job, place, context)
    return place.outcome(job)


def check_job(job: Job, stored: Mapping[str, Job]) -> None:
    """Raises Invalid unless `job` can join the stored jobs, or replace the one with its id."""
    place = Place()
    _check_starts(job, place)
    jobs = {**stored, job.id: job}
    if unknown := ", ".join(id for id in job.dependencies if id not in jobs):
        (place / "dependencies").refuse(f"Dependencies contain unknown jobs. unknown=[{unknown}]")
    place.outcome(job)
    if cycle := common.cycle_in({id: each.dependencies for id, each in jobs.items()}):
        (place / "dependencies").refuse_as_marathon("Dependencies have a cycle.", cycle)
    place.outcome(job)


def _assembled(run: Json, id: str, labels: Json, place: Place, context: Context) -> App:
    image, volumes = run.get("docker") or run.get("ucr"), run.get("volumes", ())
    containerizer = Containerizer.DOCKER if "docker" in run else Containerizer.MESOS
    return evolve(
        App(f"/{id}", **_RUN.attributes(run), **common.split_env(run.get("env", {}))),
        video=located(run.get("video"), place / "video", context),
        labels=labels,
        resources=Resources(*(run.get(name, 0) for name in ("cpus", "mem", "disk", "gpus"))),
        container=Container(containerizer, image, volumes) if image or volumes else None,
        networks=checked_networks(run.get("networks", ()), place / "networks", context),
        backoff=Backoff(max_seconds=run.get("maxLaunchDelay", USUAL_MAX_LAUNCH_DELAY)),
    )


def _check_run(app: App, run: Json, unreadable: set[str], place: Place) -> None:
    given = run.keys() | unreadable
    if given.isdisjoint({"cmd", "docker", "ucr", "video"}):
        place.refuse("Cmd, Docker or UCR image must be specified")
    if "docker" in run and "ucr" in run:
        place.refuse("Either Docker or UCR should be provided, but not both")
    if app.video and (app.cmd or app.args):
        (place / "video").refuse("takes the place of cmd and args: remove them")
    elif app.video and app.video.watch:
        (place / "video" / "watch").refuse("never ends, as a job must: use an app, or a schedule")
    elif app.cmd and app.args:
        effect = "cmd is the program" if given & {"docker", "ucr"} else "cmd is ignored"
        (place / "args").warn(f"are run with no shell, and {effect}")
    if uses_docker(app):
        if app.resources.gpus:
            (place / "gpus").refuse_as_marathon(
                "GPUs are not supported with Docker", "give the image under ucr"
            )
        if any(isinstance(volume, SecretVolume) for volume in app.volumes):
            (place / "volumes").refuse("File based secrets are only supported by UCR")
        if len(app.networks) > 1:
            (place / "networks").refuse("Docker does not allow specification of multiple networks")
    if app.network_mode is not NetworkMode.HOST and given.isdisjoint({"docker", "ucr"}):
        (place / "networks").refuse("Only containers may join container or bridge networks")
    if unreadable.isdisjoint({"secrets", "env", "volumes"}):
        _check_secrets(app, place)
    check_fetch(app, place / "artifacts")


def _check_secrets(app: App, place: Place) -> None:
    uses = list(secret_uses(app, place, place / "volumes"))
    for secret, there in uses:
        if secret not in app.secrets:
            there.refuse(
                f"The following secrets are referenced, but undefined: {printable(secret)}"
            )
    if unused := printable(", ".join(sorted(app.secrets.keys() - dict(uses).keys()))):
        (place / "secrets").refuse(
            f"The following secrets are defined, but not referenced: {unused}"
        )


def _check_gang(app: App, place: Place) -> None:
    """Faults and not warnings, as a member that started alone would wait for its peers."""
    if GANG_SIZE.name not in app.labels:
        return
    if app.video:
        place.refuse("is not for video work, whose workers need not start together")
    elif not gang.is_gang(app):
        place.refuse(f"must be {GANG_SIZE.value.described}")
    elif app.network_mode is not NetworkMode.HOST:
        place.refuse("needs the host's network, where the members' addresses are known at launch")


def _check_starts(job: Job, place: Place) -> None:
    if len(job.schedules) > 1:
        (place / "schedules").refuse("must hold at most one schedule")
    if job.schedules and job.dependencies:
        place.refuse("Jobs may not have both dependencies and schedules specified")
    if job.id in job.dependencies:
        (place / "dependencies").refuse("a job cannot depend on itself")


def write_job(job: Job, *, schedules: bool = False) -> Json:
    """Metronome's reply, which holds `schedules` only when asked to."""
    app = job.run
    image = app.container and app.container.image
    run = _RUN.values(app) | {
        **asdict(app.resources),
        "env": common.joined_env(app),
        "docker" if uses_docker(app) else "ucr": image,
        "volumes": app.volumes,
        "networks": () if app.network_mode is NetworkMode.HOST else app.networks,
        "maxLaunchDelay": app.backoff.max_seconds,
        "restart": job.restart,
    }
    return JOB.write(
        {
            "id": job.id,
            "description": job.description,
            "labels": job.labels,
            "dependencies": job.dependencies,
            "run": run,
            "schedules": job.schedules if schedules else None,
        }
    )
