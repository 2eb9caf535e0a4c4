"""With no credentials, the user at the other end of the connection decides the role."""

import json
import os
import pwd
import socket
import subprocess

import pytest
import requests

from framework.api.access import admission, local_users
from framework.api.access.admission import Access
from tests.support.api.served import app
from tests.support.needs import program

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")


def as_nobody(url, body=None):
    """The status and the body."""
    command = [program("curl"), "-qs", "--noproxy", "*", "-w", "\n%{http_code}", url]
    command += ["-d", json.dumps(body)] if body else []
    said = subprocess.run(command, user="nobody", capture_output=True, text=True, check=True)
    text, _, status = said.stdout.rpartition("\n")
    return int(status), json.loads(text)


@as_root
def test_another_user_only_reads_unless_everyone_is_let_in(serve):
    framework = serve()
    framework.add("/ours", instances=0, env={"KEY": "secret"})
    status, body = as_nobody(f"{framework.url}/v2/apps", app("theirs", instances=0))
    assert status == 403 and "nobody has the role reader" in body["message"]
    assert "--credentials or --no-auth" in body["message"]
    assert as_nobody(f"{framework.url}/v2/apps/ours")[1]["app"]["env"] == {"KEY": "***"}
    assert "user=nobody from=127.0.0.1 method=POST" in framework.log.read_text()
    assert as_nobody(f"{serve('--no-auth').url}/v2/apps", app("theirs", instances=0))[0] == 201


@as_root
def test_a_standby_lends_nobody_its_own_user(api, stand_by):
    url, _ = stand_by(api, Access())
    assert as_nobody(f"{url}/v2/apps", app("a"))[0] == 403
    assert as_nobody(f"{url}/v2/whoami")[1]["role"] == "reader"
    assert requests.post(f"{url}/v2/apps", json=app("a")).status_code == 201


def test_a_proxys_clients_and_unknown_users_only_read(api, start_api, monkeypatch):
    def post(api, **headers):
        return requests.post(f"{api.url}/v2/tasks/delete", '{"ids": []}', headers=headers)

    open_to_all = start_api(access=Access(is_open=True))
    for name in admission.PROXY_HEADERS:
        assert post(api, **{name: "127.0.0.1"}).status_code == 403
        assert post(open_to_all, **{name: "127.0.0.1"}).status_code == 200
    monkeypatch.setattr("framework.api.connections.uid_at_other_end", lambda _: None)
    assert "whose user cannot be found" in post(api).json()["message"]


@pytest.fixture(params=["netlink", "/proc"])
def either_source(request, monkeypatch):
    def refuse(*_):
        raise PermissionError

    if request.param == "/proc":
        monkeypatch.setattr(local_users, "ask_netlink", refuse)


@pytest.mark.parametrize("reached_at", ["127.0.0.1", "::1", "::ffff:127.0.0.1"])
def test_the_kernel_names_a_live_socket_and_a_closed_one_is_not_roots(either_source, reached_at):
    host = reached_at.removeprefix("::ffff:")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        server = socket.create_server((host, 0), family=family)
        client = socket.create_connection((reached_at, server.getsockname()[1]))
    except OSError:
        pytest.skip("this machine has no IPv6")
    with server, server.accept()[0] as accepted:
        with client:
            uid = os.geteuid() or pwd.getpwnam("nobody").pw_uid
            os.fchown(client.fileno(), uid, -1)
            assert local_users.uid_at_other_end(accepted) == uid
        assert local_users.uid_at_other_end(accepted) is None
