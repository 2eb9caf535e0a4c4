"""What holds for every route."""

import asyncio
import json
import logging
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import jsonschema
import pytest
import requests

from framework import definitions
from framework.api import call, replies
from framework.api.access.admission import Access
from framework.api.routes import ROUTES
from framework.api.server import LeaderSwitch, opened
from tests.support.api.served import app, job
from tests.support.needs import ROOT


def test_ping_info_and_leader(api):
    assert api.call("GET", "/ping").text == "pong"
    assert (
        api.session.get(f"{api.url}/ping", headers={"Accept": "application/json"}).json() == "pong"
    )
    info, address = api.get("/v2/info"), urlsplit(api.url).netloc
    assert (info["frameworkId"], info["leader"]) == ("framework-1", address)
    assert api.get("/v2/leader") == api.get("/leader") == {"leader": address}
    assert api.call("DELETE", "/v2/leader").status_code == 409


@pytest.mark.parametrize("path", ["/ui", "/ui/"])
def test_the_address_of_marathons_dashboard_leads_to_ours(api, path):
    reply = api.call("GET", path)
    assert reply.url == f"{api.url}/" and not reply.history[0].headers["Location"].startswith("/")


def test_pods_say_that_they_are_not_supported(api):
    assert api.get("/v2/pods") == []
    for method, path in (("POST", "/v2/pods"), ("PUT", "/v2/pods/a"), ("GET", "/v2/pods/a")):
        assert "not supported" in api.call(method, path, {}).json()["message"]


def test_paths_methods_and_parameters(api):
    api.deployed("/a")
    assert api.get("//v2/apps///a/")["app"]["id"] == "/a"
    assert api.call("HEAD", "/v2/events").status_code == 200
    assert "/openapi.json" in api.call("GET", "/v3").json()["message"]
    wrong = api.call("DELETE", "/v2/apps/")
    assert (wrong.status_code, wrong.headers["Allow"]) == (405, "GET,PATCH,POST,PUT")
    unsure = api.call("DELETE", "/v2/apps/a", force="maybe")
    assert (unsure.status_code, unsure.json()["message"]) == (400, "?force= must be true or false")


def test_changes_wait_a_while_for_the_framework_to_have_an_id(start_api, monkeypatch):
    api = start_api(connects=False)
    with monkeypatch.context() as hurried:
        hurried.setattr(call, "REGISTRATION_PATIENCE", 0.05)
        assert api.call("POST", "/v2/apps", app("a")).status_code == 503
        assert api.call("POST", "/v1/jobs", job("a")).status_code == 503
    assert api.get("/v2/apps") == {"apps": []}
    api.on_loop(lambda: asyncio.get_running_loop().call_later(0.3, api.cluster.connect))
    assert api.call("POST", "/v2/apps", app("a")).status_code == 201


def test_a_body_for_a_route_that_takes_none_is_refused_unless_it_says_nothing(api):
    api.post("/v1/jobs", job("j"))
    api.add("/a")
    refused = api.call("POST", "/v2/apps/a/restart", {"env": {"A": "1"}})
    assert refused.status_code == 400 and "takes no body" in refused.text
    assert api.call("POST", "/v1/jobs/j/runs", {"cpus": 2}).status_code == 422
    assert api.get("/v1/jobs/j/runs") == []
    for body in (None, {}, "j"):
        api.post("/v1/jobs/j/runs", body)


def test_while_a_large_document_is_read_only_other_changes_wait(api, monkeypatch):
    entered, released, read = threading.Event(), threading.Event(), definitions.update_group
    monkeypatch.setattr(
        definitions,
        "update_group",
        lambda *given: (entered.set(), released.wait(60), read(*given))[2],
    )
    large = {"apps": [app("a", "x" * call.LARGE_BODY)]}
    with ThreadPoolExecutor() as pool:
        first = pool.submit(requests.put, f"{api.url}/v2/groups/g", json=large)
        entered.wait(60)
        second = pool.submit(requests.delete, f"{api.url}/v2/apps/g/a")
        assert api.get("/v2/apps") == {"apps": []} and not first.done()
        released.set()
    assert (first.result().status_code, second.result().status_code) == (200, 200)


def test_a_taken_port_is_an_os_error(api):
    async def listen():
        async with opened(LeaderSwitch(), "127.0.0.1", urlsplit(api.url).port, Access()):
            pass

    with pytest.raises(OSError):
        asyncio.run(listen())


def test_broken_requests_are_refused_without_a_traceback(api, caplog):
    url = f"{api.url}/v2/apps"
    with caplog.at_level(logging.INFO):
        assert api.session.post(url, b" " * (2**25 + 1)).status_code == 413
        assert api.session.post(url, b"{}", headers={"Content-Encoding": "gzip"}).status_code == 400
        with socket.create_connection(("127.0.0.1", urlsplit(api.url).port)) as connection:
            connection.sendall(b"\x16\x03\x01 this is not HTTP\r\n\r\n")
            assert b" 400 " in connection.recv(100)
    assert "Traceback" not in caplog.text


def test_a_long_listing_takes_turns_with_other_work(monkeypatch):
    monkeypatch.setattr(replies, "LONGEST_TURN", -1)
    turns = []

    def items():
        for number in range(3):
            asyncio.get_running_loop().call_soon(turns.append, number)
            yield {"seen": len(turns), "nested": (each for each in "ab")}

    response = asyncio.run(replies.response(replies.Reply({"items": items(), "more": None})))
    expected = [{"seen": number, "nested": ["a", "b"]} for number in range(3)]
    assert json.loads(response.body) == {"items": expected, "more": None}


def test_the_description_has_every_route_and_sound_schemas(api):
    description = api.get("/openapi.json")
    operations = {(m.upper(), path) for path, item in description["paths"].items() for m in item}
    assert operations == {(route.method, route.path) for route in ROUTES.table}
    assert len(operations) == len(ROUTES.table)
    assert all(each["summary"] for item in description["paths"].values() for each in item.values())
    schemas = description["components"]["schemas"]
    references = set(re.findall(r'"\$ref": "([^"]+)"', json.dumps(description)))
    assert references == {f"#/components/schemas/{name}" for name in schemas}
    for schema in schemas.values():
        jsonschema.Draft202012Validator.check_schema(schema)
    update = {**description, "$ref": "#/components/schemas/groupUpdate"}
    jsonschema.validate({"apps": [app("a")]}, update)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"apps": [app("a", gpus=0.5)]}, update)
    put = description["paths"]["/v2/apps/{app_id}"]["put"]
    assert [each["name"] for each in put["parameters"]] == ["app_id", "force", "partialUpdate"]


def test_no_route_hides_another():
    for route in ROUTES.table:
        path = re.sub(r"\{\w+\}", "x", route.path)
        assert next(r for r, _ in ROUTES.matching(path) if r.method == route.method) is route


def test_the_manual_names_every_public_route():
    manual = re.sub(r"\{\w+\}", "{}", (ROOT / "docs" / "api.md").read_text())
    paths = {re.sub(r"\{\w+\}", "{}", route.path) for route in ROUTES.table}
    public = {path for path in paths if not path.startswith("/v2/dashboard/")}
    assert {path for path in public if f"`{path}`" not in manual} == set()
