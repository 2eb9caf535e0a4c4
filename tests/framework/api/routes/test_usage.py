"""Accounts, in the API, the command and Prometheus."""

import json
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from framework.api.access.admission import Access
from framework.api.access.credentials import Credentials
from framework.model.usage import DAY, HOUR, Account, Period, Use
from framework.scheduling import accounts
from tests.support.api.people import ADMIN, READER, TEXT
from tests.support.api.served import job
from tests.support.dashboard.staging import node
from tests.support.waiting import until


def test_work_is_charged_to_the_caller_and_a_reader_sees_it_everywhere(start_api):
    api = start_api(nodes=[node("a", 8, 32, 4)], access=Access(Credentials.parse(TEXT)))
    api.session.auth = ADMIN
    began = time.time()
    api.deployed("/vision/a", gpus=2)
    api.post("/v1/jobs", {"id": "audio.j", "run": job("j")["run"] | {"gpus": 1}})
    api.post("/v1/jobs/audio.j/runs")
    until(lambda: len(api.get("/v2/usage")["usage"]) == 2)
    api.on_loop(accounts.count, api.service.state)
    api.session.auth = READER
    [item] = api.get("/v2/usage", by="user")["usage"]
    assert item["user"] == ADMIN[0] and 0 < item["gpuSeconds"] <= 3 * (time.time() - began)
    assert item["unmeasuredGpuSeconds"] == item["gpuSeconds"]  # no card is bound
    families = text_string_to_metric_families(api.call("GET", "/metrics/prometheus").text)
    [counter] = (each for each in families if each.name == "framework_gpu_seconds")
    assert [each.labels for each in counter.samples] == [
        {"team": "audio", "app": "audio.j", "user": ADMIN[0]},
        {"team": "vision", "app": "/vision/a", "user": ADMIN[0]},
    ]
    assert 0 < sum(each.value for each in counter.samples) <= item["gpuSeconds"] + 0.001


def test_the_command_and_the_series(api):
    today = Period.DAY.start(time.time())
    for team, user, days, hours in (("a", "ada", 40, 10), ("a", None, 5, 2), ("b", "ada", 5, 3)):
        account = Account(team, f"/{team}/x", user)
        use = Use(account, Period.DAY, today - days * DAY, hours * HOUR, HOUR / 2, HOUR)
        api.on_loop(api.service.state.usage.add, use)
    assert json.loads(api.command("usage", "--json").stdout) == [
        {"team": "a", "gpuSeconds": 43200, "idleGpuSeconds": 3600, "unmeasuredGpuSeconds": 7200},
        {"team": "b", "gpuSeconds": 10800, "idleGpuSeconds": 1800, "unmeasuredGpuSeconds": 3600},
    ]
    *table, last = api.command("usage", "--since", "30d", "--by", "user").stdout.splitlines()
    assert [line.split() for line in table[1:]] == [
        ["ada", "3.00", "0.50", "1.00"],
        ["-", "2.00", "0.50", "1.00"],
    ]
    day = time.strftime("%Y-%m-%d", time.gmtime(today - 5 * DAY))
    assert last == f"Since {day} 00:00 UTC."
    [item] = api.get("/v2/usage", since=day, step="hour", team="/a")["usage"]
    assert (item["start"], item["gpuSeconds"]) == (f"{day}T00:00:00.000Z", 7200)
    assert item["end"] == time.strftime("%Y-%m-%dT00:00:00.000Z", time.gmtime(today - 4 * DAY))
    assert "such as 30d" in api.command("usage", "--since", "30", status=1).stderr


@pytest.mark.parametrize("query", [{"by": "node"}, {"step": "week"}, {"since": "last week"}])
def test_a_bad_query_is_named(api, query):
    reply = api.call("GET", "/v2/usage", **query)
    assert reply.status_code == 400 and next(iter(query)) in reply.json()["message"]
