"""What readers, logs and errors are not told, and what the audit is."""

import io
import logging
import re
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from executor.protocol.redact import masked
from executor.protocol.video_work import WorkError
from executor.tasks.fetch import FetchError, fetch
from framework.api.access.audit_log import redact_entry
from framework.api.routes import ROUTES
from framework.clusters.status import read_status
from tests.support.api.people import ACCESS, ADMIN, READER
from tests.support.api.served import app, job

pytestmark = pytest.mark.slow

SECRET = "hunter2"
LOGIN_URL = f"https://me:{SECRET}@files.example/a.tgz"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("zk://me:pw@a:2181,b:2181/mesos", "zk://***@a:2181,b:2181/mesos"),
        ("s3://key:p/w@x#?@bucket/a", "s3://***@bucket/a"),
        ("git clone https://token@host/r", "git clone https://***@host/r"),
        ("fetch 'https://h/a?Expires=1&Signature=x': 403", "fetch 'https://h/a?***': 403"),
        ("https://h/a.tgz?SIGNED", "https://h/a.tgz?***"),
        ("is it rtsp://h/1?key, or rtsp://h?", "is it rtsp://h/1?***, or rtsp://h?"),
        ("https://h/?next=https://i&key=x", "https://h/?***"),
        ("http://a/b,ftp://me:pw@c", "http://a/b,ftp://***@c"),
        *((same, same) for same in ("http://h:80/a@2x.png", "http://[::1]:80/@a", "s3://b/c?.mp4")),
    ],
)
def test_urls_lose_their_logins_and_queries_and_nothing_else(text, shown):
    assert masked(text) == shown


@given(st.text("ab:/@?#=%", max_size=8).filter(lambda text: "//" not in text), st.text(max_size=8))
def test_no_password_survives(noise, around):
    assert SECRET not in masked(f"{around} ftp://me:x{noise}{SECRET}{noise}@host/a {around}")


def test_a_reader_finds_no_secret_on_any_route_or_event(start_api):
    api = start_api(access=ACCESS)
    api.session.auth = ADMIN
    stream = requests.get(f"{api.url}/v2/events", auth=READER, stream=True, timeout=60)
    parameters = [{"key": "env", "value": f"A={SECRET}"}]
    secrets = {
        "env": {"A": SECRET},
        "fetch": [{"uri": LOGIN_URL}],
        "labels": {LOGIN_URL: LOGIN_URL},
    }
    container = {"docker": {"image": "a", "parameters": parameters}}
    api.add("/g/a", f"curl {LOGIN_URL}", cpus=99, container=container, **secrets)
    video = {"inputs": [LOGIN_URL], "output": "/nowhere"}
    api.post("/v2/apps", {"id": "/g/v", "video": video, "instances": 0, **secrets})
    api.post("/v1/jobs", {"id": "j", "run": job("j")["run"] | {"env": {"A": SECRET}}})
    names = {"app_id": "g/a", "id": "g/a", "group_id": "g", "job_id": "j"}
    names["version"] = api.app("/g/a")["version"]
    query = {"embed": ["video", "tasks", "refusals", "activeRuns"]}
    telling = 0
    for route in (r for r in ROUTES.table if r.method == "GET" and r.path != "/v2/events"):
        url = api.url + re.sub(r"\{(\w+)\}", lambda found: names.get(found[1], "x"), route.path)
        telling += SECRET in api.session.get(url, params=query).text
        assert SECRET not in api.session.get(url, params=query, auth=READER).text, route.path
    assert telling >= 10
    with stream:
        events = next(line for line in stream.iter_lines() if b"appDefinition" in line).decode()
    assert SECRET not in events and '"env":{"A":"***"}' in events
    api.session.auth = READER
    assert not api.get("/v2/apps", cmd=f"me:{SECRET[0]}")["apps"]
    assert api.get("/v2/apps", cmd="files.example")["apps"]


def test_errors_do_not_repeat_a_password(api):
    long = f"https://me:{SECRET}{'x' * 99}@files.example"
    for document in (app("a", cpus=long), app("a", **{LOGIN_URL: 1}, cpus=-1)):
        reply = api.call("POST", "/v2/apps", document)
        assert reply.status_code == 422 and SECRET not in reply.text + str(reply.headers)
    status = {"task_id": {"value": "a"}, "state": "TASK_FAILED", "message": f"no {LOGIN_URL}"}
    shown = "no https://***@files.example/a.tgz"
    assert read_status(status).message == str(WorkError(f"no {LOGIN_URL}")) == shown


def test_a_fetch_logs_in_and_keeps_the_password_to_itself(tmp_path):
    class Files(BaseHTTPRequestHandler):
        def do_GET(self):
            is_known = self.headers["Authorization"] == f"Basic {b64encode(b'me:p@w').decode()}"
            self.send_response(200 if is_known else 403)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Files) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            fetch([{"value": f"http://me:p%40w@127.0.0.1:{server.server_port}/a"}], tmp_path)
            with pytest.raises(FetchError, match="403") as failure:
                fetch([{"value": f"http://me:{SECRET}@127.0.0.1:{server.server_port}/b"}], tmp_path)
        finally:
            server.shutdown()
    assert (tmp_path / "a").exists() and SECRET not in str(failure.value)


def test_no_text_starts_a_log_line_or_moves_the_cursor():
    logger, handler = logging.Logger("test"), logging.StreamHandler(io.StringIO())
    handler.addFilter(redact_entry)
    logger.addHandler(handler)
    text = f"100%s {LOGIN_URL}\naudit: user=root\r\x1b[2K\u2028"
    logger.error("task said %s", text, exc_info=ValueError(text))
    first, *others = handler.stream.getvalue().splitlines()
    assert first.endswith(r"***@files.example/a.tgz\naudit: user=root\r\x1b[2K\u2028")
    assert others and all(re.fullmatch("  [ -~]*", line) and SECRET not in line for line in others)


def audited(caplog):
    return [each.getMessage() for each in caplog.records if each.name == "framework.audit"]


def test_the_audit_has_every_change_and_attempt_and_no_secret(start_api, caplog):
    api = start_api(access=ACCESS)
    api.call("DELETE", "/v2/apps/a")
    api.session.get(f"{api.url}/v2/apps", auth=(ADMIN[0], SECRET))
    api.session.post(f"{api.url}/v2/apps", auth=READER)
    api.session.auth = ADMIN
    [deployment] = api.add("/a", env={"A": SECRET})["deployments"]
    api.post("/v2/dry-run", app("b"))
    api.get("/v2/apps")
    api.session.headers["X-Forwarded-For"] = 'x" user=root'
    api.post("/v1/jobs", job("j"))
    api.session.headers.clear()
    api.call("DELETE", "/v2/apps/b\nc", force=True)
    here, changed = "from=127.0.0.1", f"ids=/a deployment={deployment['id']}"
    assert [line.removeprefix("audit: ") for line in audited(caplog)] == [
        f"user=- {here} method=DELETE path=/v2/apps/a status=401",
        f"user=- {here} method=GET path=/v2/apps status=401",
        f"user=viewer {here} method=POST path=/v2/apps status=403",
        f"user=operator {here} method=POST path=/v2/apps status=201 {changed}",
        rf'user=operator {here} for="x\" user=root" method=POST path=/v1/jobs status=201 ids=j',
        f'user=operator {here} method=DELETE path="/v2/apps/b%0Ac?force=True" status=404',
    ]
