"""A real Traefik, which finds the tasks through Marathon's API."""

import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager

import pytest
import requests

from tests.support.needs import program
from tests.support.running import TIED_TO_US
from tests.support.waiting import free_port, until


@contextmanager
def traefik(framework, folder):
    address = f"127.0.0.1:{free_port()}"
    flags = [
        f"--entrypoints.web.address={address}",
        f"--providers.marathon.endpoint={framework.url}",
        "--providers.marathon.defaultRule=PathPrefix(`/`)",
        "--global.checkNewVersion=false",
        "--global.sendAnonymousUsage=false",
    ]
    with subprocess.Popen([*TIED_TO_US, program("traefik"), *flags], cwd=folder) as process:
        try:
            yield f"http://{address}/version"
        finally:
            process.kill()


def answer(url):
    try:
        reply = requests.get(url, timeout=10)
    except requests.ConnectionError:
        return None
    return reply.text.strip() if reply.ok else reply.status_code


def server(version, slow_by=0):
    serving = f"{sys.executable} -m http.server --bind 127.0.0.1 $PORT0"
    return f"sleep {slow_by}; echo {version} > version; exec {serving}"


@pytest.mark.slow
def test_a_rolling_upgrade_drops_no_request(serve, tmp_path):
    """At the default delay, with a version that listens only well after Traefik could know it."""
    framework = serve("--cpus", "1")
    check = {"protocol": "HTTP", "path": "/version", "intervalSeconds": 1}
    framework.add("/web", server("one"), instances=2, healthChecks=[check])
    framework.await_deployments()
    with traefik(framework, tmp_path) as url:
        until(lambda: answer(url) == "one")
        framework.put("/v2/apps/web", {"cmd": server("two", slow_by=3)})
        answers, listings = Counter(), set()
        while framework.get("/v2/deployments"):
            answers[answer(url)] += 1
            every = (framework.get("/v2/tasks", embed=embed)["tasks"] for embed in ("", "details"))
            listings.add(tuple(map(len, every)))
            time.sleep(0.02)
        answers.update(answer(url) for _ in range(10))
    assert answers.keys() == {"one", "two"}, answers
    assert (2, 4) in listings
