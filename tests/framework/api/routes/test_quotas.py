"""/v2/quotas, and the commands on top of it."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from framework.api.access.admission import Access
from framework.api.access.credentials import Credentials
from framework.store.sqlite import SqliteStore
from tests.support.api.people import ADMIN, READER, TEXT
from tests.support.api.served import app, job, share
from tests.support.waiting import until

NODES = [share("gpu", cpus=8, mem=8192, gpus=6)]


def settings(api, team="vision"):
    reply = api.get(f"/v2/quotas/{team}")
    return [reply[key] for key in ("gpus", "limit", "weight", "maxPriority")]


def test_a_second_change_keeps_what_it_does_not_name(api, monkeypatch):
    monkeypatch.setenv("FRAMEWORK_GPUS", "7")  # of `framework run`
    api.command("quota", "set", "vision", "--gpus", 1, "--limit", 4)
    api.command("quota", "set", "/vision", "--weight", "0.5", "--max-priority", "-1")
    assert settings(api) == [1, 4, 0.5, -1]
    api.command("quota", "set", "vision", "--limit", "none", "--weight", "None", "--gpus", 0)
    assert settings(api) == [0, None, 1, -1]
    api.put("/v2/quotas/vision", api.get("/v2/quotas/vision") | {"limit": 2})
    assert settings(api) == [0, 2, 1, -1]
    api.command("quota", "remove", "vision")
    assert api.get("/v2/quotas") == {"quotas": []}
    assert "'vision' has no quota" in api.command("quota", "remove", "vision", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["vision"], "give --gpus, --limit"),
        (["vision", "--gpus", "1.5"], "'1.5' is not a whole number"),
        (["vision", "--gpus", "-1"], "/gpus: must be a whole number of at least 0"),
        (["vision", "--weight", "0"], "/weight: must be a number of at least 0.001"),
        (["vision", "--weight", "nan"], "'nan' is not a number"),
        (["vision", "--limit", "0"], "the guarantee of 1 is above the limit of 0"),
        (["Vision", "--limit", "1"], "must be a team's name"),
        (["vision/api", "--limit", "1"], "is not a top-level group's name"),
    ],
)
def test_a_bad_quota_changes_nothing(api, arguments, said):
    api.put("/v2/quotas/vision", {"gpus": 1})
    is_usage = said.startswith(("give", "'", "is not"))
    assert said in api.command("quota", "set", *arguments, status=1 + is_usage).stderr
    assert settings(api) == [1, None, 1, None] and len(api.get("/v2/quotas")["quotas"]) == 1


def test_a_key_that_would_do_nothing_is_refused(api):
    refused = api.call("PUT", "/v2/quotas/vision", {"guarantee": 1})
    assert refused.status_code == 422 and 'did you mean "gpus"' in refused.json()["message"]


def test_what_each_team_holds_and_waits_for_stands_beside_its_quota(start_api):
    api = start_api(nodes=NODES)
    api.put("/v2/quotas/vision", {"gpus": 2, "limit": 4})
    api.add("/vision/a", gpus=2, instances=3, labels={"PREEMPTIBLE": "true"})
    api.add("/solo", gpus=1)
    api.add("/web/a")
    api.await_running("/vision/a", 2)
    api.await_running("/solo")
    assert [line.split() for line in api.command("quota", "list").stdout.splitlines()[1:]] == [
        ["default", "-", "-", "1", "-", "1", "0", "0"],
        ["vision", "2", "4", "1", "-", "4", "2", "2"],
    ]
    assert json.loads(api.command("quota", "list", "--json").stdout)[1]["waitingTasks"] == 1
    families = text_string_to_metric_families(api.call("GET", "/metrics/prometheus").text)
    assert {
        (each.name.removeprefix("framework_team_gpus_"), each.labels["team"]): each.value
        for family in families
        for each in family.samples
        if each.name.startswith("framework_team_gpus_")
    } == {
        ("held", "default"): 1,
        ("waiting", "default"): 0,
        ("held", "vision"): 4,
        ("waiting", "vision"): 2,
        ("guaranteed", "vision"): 2,
        ("limit", "vision"): 4,
    }
    assert "vision holds 4 of its 4" in api.command("why", "/vision/a").stdout
    more = json.dumps(app("/vision/b", gpus=1))
    assert (
        "vision holds 4 of its 4" in api.command("app", "add", "--dry-run", "-", input=more).stdout
    )
    api.command("quota", "set", "vision", "--limit", 6)
    until(lambda: "needs 2 GPUs on one node" in api.command("why", "/vision/a").stdout)


def test_a_quota_that_cannot_hold_yet_is_set_with_a_warning(start_api):
    api = start_api(nodes=NODES)
    api.add("/vision/a", gpus=1, instances=5)
    api.await_running("/vision/a", 5)
    for team, option, count, said in (
        ("vision", "--limit", 4, "vision holds 5 GPUs, above its limit of 4"),
        ("audio", "--gpus", 2, "leave audio 1 of its 2 GPUs"),
        ("audio", "--gpus", 7, "the guarantees add up to 7 GPUs, and there are 6"),
        ("audio", "--gpus", 1, ""),
    ):
        warned = api.command("quota", "set", team, option, count).stderr
        assert said in warned and bool(warned) == bool(said)
    assert len(api.running("/vision/a")) == 5


def test_only_an_admin_of_everything_changes_one(start_api):
    ada = ("ada", "vision-secret-0123456789")
    api = start_api(access=Access(Credentials.parse(f"{TEXT}ada admin:/vision {ada[1]}")))
    api.session.auth = ADMIN
    api.put("/v2/quotas/vision", {"limit": 1})
    for api.session.auth in (ada, READER):
        assert api.call("PUT", "/v2/quotas/vision", {"limit": 9}).status_code == 403
        assert api.call("DELETE", "/v2/quotas/vision").status_code == 403
        assert settings(api) == [None, 1, 1, None]


def test_quotas_are_stored_exported_and_restored(start_api, tmp_path):
    first, second, backup = (tmp_path / name for name in ("first.db", "second.db", "backup"))
    api = start_api(store=lambda: SqliteStore(first))
    api.put("/v2/quotas/vision", {"gpus": 0, "limit": 3, "weight": 2.5, "maxPriority": 0})
    api.put("/v2/quotas/gone", {"limit": 1})
    api.delete("/v2/quotas/gone")
    api.command("state", "export", backup, "--state", first)
    api.command("state", "import", backup, "--state", second)
    restored = start_api(store=lambda: SqliteStore(second))
    assert restored.get("/v2/quotas") == api.get("/v2/quotas")
    assert settings(restored) == [0, 3, 2.5, 0]


@pytest.mark.parametrize(("team", "warns"), [("visoin", 1), ("vision.train", 1), ("audio", 0)])
def test_a_mistyped_team_is_pointed_out(api, team, warns):
    api.post("/v1/jobs", job("vision.train"))
    said = api.command("quota", "set", team, "--limit", 1).stderr
    assert said == f"warning: no app or job belongs to {team}: did you mean vision?\n" * warns


@pytest.mark.parametrize(("guarantee", "borrowed"), [(None, 0), (1, 0), (2, 1), (4, 3), (9, 4)])
def test_a_team_with_no_guarantee_borrows_those_of_others(start_api, guarantee, borrowed):
    api = start_api(nodes=NODES)
    api.add("/audio/a", gpus=4, labels={"PREEMPTIBLE": "true"})
    api.add("/text/a", gpus=1)
    api.await_running("/audio/a")
    api.await_running("/text/a")
    api.put("/v2/quotas/vision", {"gpus": guarantee})
    listed = {each["team"]: each["borrowedGpus"] for each in api.get("/v2/quotas")["quotas"]}
    assert (listed["audio"], listed["text"]) == (borrowed, 0)


@pytest.mark.parametrize(("guarantee", "borrowed"), [(1, 2), (2, 2), (3, 1), (4, 0)])
def test_what_cannot_be_taken_back_is_not_called_borrowed(start_api, guarantee, borrowed):
    api = start_api(nodes=NODES)
    for id, labels in (("/audio/lasting", {}), ("/audio/spare", {"PREEMPTIBLE": "true"})):
        api.add(id, gpus=2, labels=labels)
        api.await_running(id)
    api.put("/v2/quotas/audio", {"gpus": guarantee})
    assert api.get("/v2/quotas/audio")["borrowedGpus"] == borrowed
