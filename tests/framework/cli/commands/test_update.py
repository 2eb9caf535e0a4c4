"""`app update` and `job update`, with keys that would change nothing."""

import pytest

from tests.support.api.served import job


@pytest.mark.parametrize(
    ("assignment", "said"),
    [
        ("instnces=3", '/instnces: unknown key: did you mean "instances"?'),
        ("instnces=null", "/instnces: unknown key"),
        ("upgradeStrategy.maximumOverCapacty=0", "/upgradeStrategy/maximumOverCapacty: unknown"),
        (
            'healthChecks=[{"protocol": "TCP", "intervall": 1}]',
            "/healthChecks/0/intervall: unknown",
        ),
        ("tasksRunning=3", "tasksRunning cannot be set"),
        ("id=/b", "id cannot be set"),
    ],
)
def test_an_unknown_key_is_refused_and_nothing_is_deployed(api, assignment, said):
    api.deployed("/a")
    assert said in api.command("app", "update", "/a", "mem=64", assignment, status=1).stderr
    assert len(api.get("/v2/apps/a/versions")["versions"]) == 1


def test_so_is_one_of_a_job(api):
    api.post("/v1/jobs", job("j"))
    said = api.command("job", "update", "j", "run.cpu=null", status=1).stderr
    assert 'unknown key: did you mean "cpus"?' in said
