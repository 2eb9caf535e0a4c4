"""No number of connections, and no step of the scheduler, keeps the API from answering."""

import socket
import threading
from contextlib import ExitStack
from urllib.parse import urlsplit

import requests

from framework.api import connections
from framework.service import heartbeat
from tests.support.needs import program
from tests.support.waiting import until


def connect(api):
    return socket.create_connection(("127.0.0.1", urlsplit(api.url).port), 30)


def test_more_idle_connections_than_files_cost_only_the_longest_idle(serve):
    framework = serve(under=[program("prlimit"), "--nofile=128:128"])
    with ExitStack() as stack:
        oldest, *_, newest = (stack.enter_context(connect(framework)) for _ in range(200))
        framework.add("/a")
        framework.await_running("/a")
        newest.sendall(b"GET /ping HTTP/1.0\r\n\r\n")
        assert (oldest.recv(1), newest.recv(12)) == (b"", b"HTTP/1.0 200")
    assert "open files" not in framework.log.read_text()


def test_with_every_connection_in_use_one_more_is_told_so(start_api, monkeypatch):
    monkeypatch.setattr(connections, "MOST_CONNECTIONS", connections.SPARE + 1)
    api = start_api()
    with requests.get(f"{api.url}/v2/events", stream=True) as stream, ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(connect(api))
        refused = api.call("GET", "/v2/apps")
        assert refused.status_code == 503 and "All 9 connections are in use" in refused.text
        assert api.call("GET", "/ping").ok and b"event: event_stream_attached" in stream.iter_lines(
            1
        )
    until(lambda: api.call("GET", "/v2/apps").ok)


def test_a_request_that_never_comes_is_not_waited_for(api, monkeypatch):
    monkeypatch.setattr(connections, "REQUEST_PATIENCE", 0.2)
    for sent in (b"", b"GET /v2/apps HTTP/1.1\r\nHo", b"GET /ping HTTP/1.1\r\nHost: a\r\n\r\n"):
        with connect(api) as connection:
            connection.sendall(sent)
            assert connection.makefile("rb").read().endswith(b"pong" if b"ping" in sent else b"")


def test_ping_answers_during_a_long_step_until_that_is_a_hang(api, monkeypatch):
    entered, released = threading.Event(), threading.Event()
    step = threading.Thread(target=api.on_loop, args=[lambda: entered.set() or released.wait(60)])
    step.start()
    entered.wait(60)
    assert api.call("GET", "/ping").text == "pong" and step.is_alive()
    released.set()
    step.join()

    released.clear()
    monkeypatch.setattr(heartbeat, "HUNG_AFTER", heartbeat.BEAT)
    api.on_loop(lambda: api._loop.call_later(0.05, released.wait, 60))
    until(lambda: "has hung" in api.call("GET", "/ping").text)
    released.set()
    until(lambda: api.call("GET", "/v2/apps").ok)
