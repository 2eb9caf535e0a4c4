"""Drains, and the labels that decide on a task's time and its kind of GPU."""

import jsonschema
import pytest

from framework.cli.client import waiting
from framework.cli.client.http import Client
from framework.cli.client.output import Failure
from tests.support.api.served import app, job
from tests.support.waiting import until

DRAIN = "/v2/nodes/cpu-1/drain"


def test_a_drain_is_set_shown_and_lifted_as_described(api, monkeypatch):
    components = api.get("/openapi.json")["components"]

    def checked(name, reply):
        schema = {"$ref": f"#/components/schemas/{name}", "components": components}
        jsonschema.validate(reply, schema)
        return reply

    api.add("/a")
    api.await_running("/a")
    assert checked("drain", api.put(DRAIN, None))["deadline"] is None
    drain = checked("drain", api.put(DRAIN, None, deadline="0s"))
    assert drain["draining"] and [each["owner"] for each in drain["tasks"]] == ["/a"]
    cpu, gpu = checked("nodes", api.get("/v2/nodes"))["nodes"]
    assert (cpu["state"], cpu["drain"]) == ("draining", {"deadline": drain["deadline"]})
    assert (gpu["state"], gpu["drain"]) == ("ready", None)
    monkeypatch.setattr(waiting, "STUCK_AFTER", 0)
    with pytest.raises(Failure, match="the deadline has passed, and /a cannot leave cpu-1"):
        waiting.Waiter(Client(api.url), 30).drain("cpu-1")
    assert not checked("drain", api.delete(DRAIN))["draining"]
    until(lambda: not api.get("/v2/queue")["queue"])


def test_a_drain_that_cannot_be_meant_changes_nothing(api):
    for deadline in ("2", "-1h", "soon", "999w"):
        assert api.call("PUT", DRAIN, deadline=deadline).status_code == 400
    assert api.call("PUT", DRAIN, {"deadline": "2h"}).status_code == 400
    assert api.call("PUT", "/v2/nodes/cpu-9/drain").status_code == 404
    assert not api.get(DRAIN)["draining"]


def test_nobody_gets_two_slices(api):
    labels = {"labels": {"GPU_PROFILE": "1g.10gb"}}
    run = {"id": "j", "run": job("j")["run"] | {"gpus": 2}}
    for path, body in (("/v2/apps", app("/a", gpus=2)), ("/v1/jobs", run)):
        reply = api.call("POST", path, body | labels)
        assert reply.status_code == 422 and "a task gets one MIG slice" in reply.text


@pytest.mark.parametrize(
    ("labels", "gpus", "warning"),
    [
        ({"MAX_RUNTIME_SECONDS": "60"}, 0, "has no effect on an app"),
        ({"IDLE_RECLAIM_SECONDS": "10 min"}, 1, "use a number of seconds above 0"),
        ({"IDLE_RECLAIM_SECONDS": "0m"}, 1, "use a number of seconds above 0"),
        ({"MAX_RUNTIME": "60"}, 1, "did you mean"),
        ({"gang-size": "2"}, 1, "did you mean"),
        ({"preemptible": "true"}, 1, "did you mean"),
        ({"IDLE_RECLAIM_SECONDS": "0"}, 1, "use a number of seconds above 0"),
        ({"IDLE_RECLAIM_SECOND": "60"}, 1, "did you mean"),
        ({"IDLE_RECLAIM_SECONDS": "60", "GPU_PROFILE": "1g.10gb"}, 1, "does not tell its use"),
        ({"GPU_PROFILE": "1g.10gb"}, 0, "as gpus is 0"),
    ],
)
def test_a_label_with_no_effect_earns_a_warning(api, labels, gpus, warning):
    reply = api.call("POST", "/v2/apps", app("/a", gpus=gpus) | {"labels": labels})
    assert warning in reply.headers["Framework-Warnings"]
