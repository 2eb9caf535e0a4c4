import pytest
from attrs import evolve

from framework.definitions import (
    Invalid,
    check_job,
    metronome_reply,
    read_schedule,
    write_job,
    write_schedule,
)
from framework.model.app_parts.constraint import Constraint, Operator
from framework.model.job import Restart, Schedule
from framework.model.resources import Resources
from tests.support.documents import (
    ANYWHERE,
    DOCKER_JOB,
    UCR_JOB,
    VIDEO,
    faults,
    job,
    read,
    refusal,
    warnings,
)

SCHEDULE = {"id": "s", "cron": "0 0 * * *"}
SECRET = {"s": {"source": "/s"}}
DOCKER = {"image": "x"}


def test_a_job_holds_an_app_to_run():
    report = read(UCR_JOB)
    run = report.run
    assert (run.id, run.instances, run.ports) == ("/prod.report", 1, ())
    assert (run.resources, run.kill_grace) == (Resources(1, 64, 0, 1), 2.5)
    assert report.labels == run.labels == {"team": "data"}
    assert run.constraints == (Constraint("rack", Operator.IS, "r 1"),)
    assert (run.backoff.max_seconds, report.restart) == (120, Restart("ON_FAILURE", 600))
    assert report.schedules == (
        Schedule("nightly", "0 3 * * MON-FRI", "Asia/Tokyo", 60, "FORBID", enabled=False),
    )


def test_defaults_are_metronomes():
    assert write_job(read(job() | {"schedules": [SCHEDULE]})) == {
        "id": "a",
        "labels": {},
        "dependencies": [],
        "run": {
            **job()["run"],
            "gpus": 0,
            "env": {},
            "secrets": {},
            "artifacts": [],
            "volumes": [],
            "placement": {"constraints": []},
            "maxLaunchDelay": 3600,
            "restart": {"policy": "NEVER"},
        },
    }
    assert write_schedule(read_schedule(SCHEDULE | {"nextRunAt": "soon"}).value) == SCHEDULE | {
        "timezone": "UTC",
        "startingDeadlineSeconds": 900,
        "concurrencyPolicy": "ALLOW",
        "enabled": True,
    }


@pytest.mark.parametrize(
    ("document", "path", "words"),
    [
        (job() | {"id": "/a"}, "/id", "joined by dots"),
        (job() | {"run": []}, "/run", "must be an object"),
        ({"id": "a", "schedules": []}, "/run", "required"),
        (job() | {"gpus": 1}, "/gpus", 'did you mean "run.gpus"?'),
        (job(gpu=1), "/run/gpu", 'did you mean "gpus"?'),
        (job(gpus=0.5), "/run/gpus", "TASK_ERROR"),
        (job(disk=None), "/run/disk", "required"),
        (job(mem=31), "/run/mem", "at least 32"),
        (job(cmd=None, args=["x"]), "/run", "Cmd, Docker or UCR image must be specified"),
        (job(docker=DOCKER, ucr={"image": {"id": "x"}}), "/run", "not both"),
        (job(video=VIDEO), "/run/video", "takes the place of cmd"),
        (job(cmd=None, video=VIDEO | {"watch": True}), "/run/video/watch", "never ends"),
        (job(secrets=SECRET), "/run/secrets", "defined, but not referenced: s"),
        (job(env={"A": {"secret": "s"}}), "/run/env/A", "referenced, but undefined: s"),
        (
            job(docker=DOCKER, secrets=SECRET, volumes=[{"containerPath": "s", "secret": "s"}]),
            "/run/volumes",
            "only supported by UCR",
        ),
        (job(networks=[{"mode": "container/bridge"}]), "/run/networks", "Only containers"),
        (job() | {"schedules": [SCHEDULE] * 2}, "/schedules", "at most one"),
        (DOCKER_JOB | {"schedules": [SCHEDULE]}, "/", "both dependencies and schedules"),
        (
            job() | {"schedules": [SCHEDULE | {"cron": "0 0 30 2 *"}]},
            "/schedules/0/cron",
            "no such",
        ),
        (job() | {"schedules": [SCHEDULE | {"timezone": "../x"}]}, "/schedules/0/timezone", "IANA"),
        (
            job() | {"schedules": [SCHEDULE | {"concurrencyPolicy": "REPLACE"}]},
            "/schedules/0/concurrencyPolicy",
            "FORBID",
        ),
    ],
)
def test_one_mistake_is_one_fault(document, path, words):
    [fault] = refusal(document).faults
    assert fault.path == path
    assert words in fault.message


def test_the_reply_is_in_metronomes_words():
    reply = metronome_reply(refusal(job(gpus=1, docker=DOCKER, cpus=0)))
    assert reply["message"].startswith("Object is not valid: ")
    assert reply["details"] == [
        {"path": "/run/cpus", "errors": ["must be a number of at least 0.01, not 0"]},
        {"path": "/run/gpus", "errors": ["GPUs are not supported with Docker"]},
    ]


def test_a_constraint_with_no_value_is_dropped_aloud():
    document = job(placement={"constraints": [{"attribute": "rack", "operator": "LIKE"}]})
    assert read(document).run.constraints == ()
    assert list(warnings(document)) == ["/run/placement/constraints/0"]


def test_what_has_no_effect_is_named_by_a_jobs_own_keys():
    document = job(
        restart={"policy": "NEVER", "activeDeadlineSeconds": 60},
        artifacts=[{"uri": "a.tgz", "executable": True}],
        docker=DOCKER,
        user="nobody",
    )
    assert set(warnings(document | {"labels": {"PRIORITY": "high"}})) == {
        "/run/restart/activeDeadlineSeconds",
        "/run/artifacts/0/executable",
        "/run/user",
        "/labels/PRIORITY",
    }


def test_the_embedded_back_end_names_a_jobs_own_keys():
    embedded = evolve(ANYWHERE, embedded=True)
    assert set(faults(DOCKER_JOB, embedded)) == {"/run/docker"}
    assert set(faults(UCR_JOB, embedded)) == {
        f"/run/{key}" for key in ("ucr", "volumes", "networks", "secrets", "user")
    }


def test_dependencies_among_stored_jobs():
    report, cleanup = evolve(read(UCR_JOB), schedules=()), read(DOCKER_JOB)
    check_job(cleanup, {report.id: report})
    with pytest.raises(Invalid, match=r"unknown=\[prod.report\]"):
        check_job(cleanup, {})
    with pytest.raises(Invalid, match="have a cycle"):
        check_job(
            evolve(report, dependencies=("cleanup",)), {"cleanup": cleanup, report.id: report}
        )
