"""Past each limit comes a refusal that names it, and the framework goes on."""

import gzip
import json
import socket
from urllib.parse import urlsplit

import pytest
import requests

from executor.protocol.schema.faults import MOST_FINDINGS
from framework.api import bus, connections, listener
from framework.api.access import failed_logins
from framework.definitions import Context, Invalid, limits, parse, read_app, read_group, syntax
from framework.model.app_parts import regex
from tests.support.api.served import app, job, share
from tests.support.needs import ROOT


def like(pattern):
    return app("a", constraints=[["hostname", "LIKE", pattern]])


def nested(depth):
    return {"id": "g", "groups": [nested(depth - 1)]} if depth else {"id": "g"}


@pytest.mark.parametrize(
    ("path", "document", "cause"),
    [
        (
            "apps",
            app("a", instances=2**31 - 1),
            "/instances: must be a whole number of at most 100000",
        ),
        ("apps", app("a", mem=1e300), "/mem: must be a number of at most"),
        ("apps", app("a", env={"A": "x" * 2**20}), "is over 1 MiB"),
        ("apps", app("a" * 181), "at most 180 characters"),
        ("apps", app("a", labels={"\ud800": ""}), "which is not text"),
        ("apps", app("a", ports=[0] * 1001), "/ports: must have at most 1,000 items"),
        ("apps", app("a", constraints=[["a", "UNIQUE"]] * 51), "at most 50 items"),
        ("apps", like("(.{1000}){9}|" + ".{999}" * 9), "/constraints/0: is not a valid"),
        ("apps", like(".{999}" * 9), "the limit is 20,000 instructions"),
        ("apps", like("(?!gpu).*"), "use LIKE and UNLIKE together"),
        ("groups", nested(40), "nested more than 64 levels"),
        (
            "groups",
            {"id": "g", "groups": [{"apps": [{}] * 6000}] * 2},
            "over 10,000 apps and groups",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_definition_past_a_limit(api, path, document, cause):
    reply = api.call("POST", f"/v2/{path}", document)
    assert reply.status_code in (400, 422) and cause in reply.json()["message"]


def test_no_way_of_updating_gets_round_a_limit(api):
    api.add("/g/a", "stall", cpus=8, instances=limits.MOST_INSTANCES)
    assert "at most 100000" in api.call("PUT", "/v2/groups/g", {"scaleBy": 2}, force=True).text
    assert "over 1 MiB" in api.call("POST", "/v1/jobs", job("j", "x" * 2**20)).text
    assert "over 10,000 apps" in api.call("PUT", "/v2/apps", [{}] * 10_001).text
    assert "at most 180" in api.call("PUT", "/v2/groups/" + "g/" * 3000, {}).text


def test_an_expression_that_would_backtrack_for_ever_is_just_matched(start_api):
    api = start_api(nodes=[share("a" * 60, cpus=1, mem=99)])
    api.post("/v2/apps", like("(a*)*(a|aa)+b"))
    assert "constraint" in api.get("/v2/why/a")["why"][0]["reason"]
    api.add("/b", constraints=[["hostname", "UNLIKE", "(a*)*b"]])
    api.await_running("/b")


def test_expressions_of_real_size_and_javas_spelling_pass():
    hosts = [rf"gpu-{number:04}\.rack\.example" for number in range(1000)]
    assert regex.fault("|".join(hosts)) is None
    assert regex.matches("|".join(hosts), "gpu-0999.rack.example")
    assert regex.matches(r"(?i)\Qa.b\E\d+", "A.B12") and not regex.matches(r"\Qa.b\E", "axb")


def test_reading_stops_when_enough_is_wrong(monkeypatch):
    with pytest.raises(Invalid) as refusal:
        read_group({"id": "g", "apps": [{}] * 9000}, Context())
    assert len(refusal.value.faults) == MOST_FINDINGS
    unknown = {f"key{number}": 0 for number in range(9000)}
    assert len(read_app(app("a", **unknown), Context()).warnings) == MOST_FINDINGS
    monkeypatch.setattr(syntax, "MOST_TOKENS", 9)
    assert parse(b"[1,2,3,4]")
    with pytest.raises(Invalid, match="over 9 tokens"):
        parse(b"[1,2,3,4,5]")


def answer_to(api, request):
    with socket.create_connection(("127.0.0.1", urlsplit(api.url).port), 60) as connection:
        connection.sendall(request)
        return int(connection.recv(100).split()[1])


def test_bodies_that_are_too_large_or_too_slow(api, monkeypatch):
    start = b"POST /v2/apps HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n{"
    assert answer_to(api, start % (limits.LARGEST_FILE + 1)) == 413  # before it is sent
    packed = gzip.compress(b" " * (limits.LARGEST_FILE + 1), 1)
    reply = requests.post(f"{api.url}/v2/apps", packed, headers={"Content-Encoding": "gzip"})
    assert (reply.status_code, reply.json()) == (413, {"message": "The body is over 32 MiB"})
    assert answer_to(api, b"GET /%s HTTP/1.1\r\n\r\n" % (b"x" * 8200)) == 400
    monkeypatch.setattr(listener, "BODY_PATIENCE", 0.01)
    assert answer_to(api, start % 2) == 408


def test_one_reader_of_events_too_many(api, monkeypatch):
    monkeypatch.setattr(bus, "MOST_READERS", 1)
    with requests.get(f"{api.url}/v2/events", stream=True) as first:
        second = api.call("GET", "/v2/events")
    assert (first.status_code, second.status_code) == (200, 503)
    assert "its limit" in json.loads(second.text)["message"]


def test_the_manual_states_the_limits():
    table = (ROOT / "docs" / "security.md").read_text().partition("## Limits")[2]
    counts = [value for name, value in vars(limits).items() if name.startswith(("MOST", "DEEP"))]
    counts += [regex.LARGEST_PROGRAM, bus.MOST_READERS, listener.BODY_PATIENCE]
    counts += [connections.MOST_CONNECTIONS, connections.REQUEST_PATIENCE]
    counts += [connections.REPLY_PATIENCE, failed_logins.FREE_FAILURES]
    sizes = [
        f"{each >> 20} MiB"
        for each in (limits.LARGEST_FILE, limits.LARGEST_APP, bus.LARGEST_BACKLOG)
    ]
    assert [
        each for each in [*map("{:,}".format, counts), *sizes] if f"| {each} " not in table
    ] == []
