"""Credentials, roles, and pages of other sites."""

import base64
import re

import pytest
import requests
from marathon import MarathonClient
from marathon.exceptions import MarathonHttpError

from framework.api.access import failed_logins
from framework.api.access.admission import Access
from framework.api.access.credentials import Credentials
from framework.api.listener import HEADERS
from framework.api.routes import ROUTES
from tests.support.api.people import ACCESS, ADMIN, READER
from tests.support.api.served import app

EVERY_ROUTE = [(route, re.sub(r"\{\w+\}", "x", route.path)) for route in ROUTES.table]


@pytest.fixture
def guarded(start_api):
    return start_api(access=ACCESS)


def basic(name, secret):
    return "Basic " + base64.b64encode(f"{name}:{secret}".encode()).decode()


def test_without_credentials_only_ping_answers(guarded):
    for route, path in EVERY_ROUTE:
        reply = guarded.call(route.method, path)
        assert reply.status_code == (200 if path == "/ping" else 401), path
    for method, path in (("GET", "/nowhere"), ("POST", "/ping"), ("GET", "/ping%2F..%2Fv2/apps")):
        reply = guarded.call(method, path)
        assert (reply.status_code, reply.headers["WWW-Authenticate"][:6]) == (401, "Basic ")


def test_each_form_of_credentials_names_its_user(guarded):
    for (name, secret), role in ((ADMIN, "admin"), (READER, "reader")):
        for header in (
            f"token={secret}",
            f"Bearer {secret}",
            f"bearer {secret}",
            basic(name, secret),
        ):
            reply = guarded.session.get(
                f"{guarded.url}/v2/whoami", headers={"Authorization": header}
            )
            assert reply.json() == {"name": name, "role": role}


def test_near_misses_are_refused_alike(guarded, monkeypatch):
    monkeypatch.setattr(failed_logins, "PAUSE", 0)
    name, secret = ADMIN
    headers = [
        *("", "token=", secret, f"token={secret[:-1]}", f"token={secret}x", f"Digest {secret}"),
        *(basic(name, ""), basic("", secret), basic(name, READER[1]), basic(READER[0], secret)),
        *("Basic !", "Basic /w==", "token=\xff"),
    ]
    replies = [guarded.session.get(guarded.url, headers={"Authorization": h}) for h in headers]
    assert {(each.status_code, each.json()["message"]) for each in replies} == {
        (401, "These credentials are not known")
    }


def test_an_address_that_keeps_failing_is_answered_in_turn_until_it_stops():
    logins = failed_logins.FailedLogins()
    pauses = [logins.pause_after("a", 0) for _ in range(22)]
    assert pauses == [*[0] * 10, *range(1, 11), 10, 10]
    assert [logins.pause_after(*each) for each in (("b", 0), ("a", 20), ("a", 90))] == [0, 1, 0]


def test_a_failed_login_waits_and_a_right_one_does_not(guarded, monkeypatch):
    for name, value in (("FREE_FAILURES", 0), ("PAUSE", 600), ("LONGEST_PAUSE", 600)):
        monkeypatch.setattr(failed_logins, name, value)
    with pytest.raises(requests.ReadTimeout):
        requests.get(f"{guarded.url}/v2/apps", auth=(ADMIN[0], "wrong"), timeout=(60, 0.3))
    assert requests.get(f"{guarded.url}/v2/apps", auth=ADMIN, timeout=60).ok


def test_marathons_client_gets_in_both_ways(guarded):
    assert MarathonClient(guarded.url, *ADMIN).list_apps() == []
    assert MarathonClient(guarded.url, auth_token=READER[1]).list_apps() == []
    with pytest.raises(MarathonHttpError, match="Credentials are needed"):
        MarathonClient(guarded.url).list_apps()


def test_a_reader_can_change_nothing_and_read_no_log(guarded):
    guarded.session.auth = READER
    refused = {
        (route.method, route.path)
        for route, path in EVERY_ROUTE
        if path != "/v2/events" and guarded.call(route.method, path, {}).status_code == 403
    }
    writing = {(route.method, route.path) for route in ROUTES.table if route.method != "GET"}
    assert writing <= refused
    private = {"{stream}", "thumbnail", "picture", "clip", "row", "events"}
    assert {path.rpartition("/")[2] for _, path in refused - writing} == private


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nobody\n", "names nobody"),
        ("\nsecret-0123456789\n", "line 2: expected NAME ROLE SECRET"),
        ("a secret-0123456789 admin", "line 1: the role must be admin or reader"),
        ("a admin secret-0", "16 or more"),
        ("a:b admin secret-0123456789", "a name is"),
        ("a admin secret-0123456789\nb reader secret-0123456789", "line 2: an earlier line"),
    ],
)
def test_a_faulty_file_of_credentials_is_refused_and_not_quoted(text, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        Credentials.parse(text)
    assert "secret-0" not in str(refusal.value)


def test_a_name_may_have_an_old_and_a_new_secret():
    credentials = Credentials.parse("a admin old-0123456789abc\r\na admin new-0123456789abc\r\n")
    assert all(credentials.user(basic("a", f"{age}-0123456789abc")) for age in ("old", "new"))


FOREIGN = [
    {"Origin": "http://other.example"},
    {"Origin": "null"},
    {"Origin": "http://127.0.0.1:1"},  # another port is another site's, too
    {"Sec-Fetch-Site": "cross-site"},
    {"Sec-Fetch-Site": "same-site"},
    {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},  # a form
]


@pytest.mark.parametrize("access", [None, ACCESS], ids=["open", "guarded"])
def test_another_sites_page_changes_nothing_even_with_the_browsers_credentials(start_api, access):
    api = start_api(access=access)
    api.session.auth = ADMIN
    for headers in FOREIGN:
        for method in ("POST", "OPTIONS"):
            reply = api.session.request(
                method, f"{api.url}/v2/apps", json=app("a"), headers=headers
            )
            assert reply.status_code == 403, headers
            assert not [name for name in reply.headers if name.startswith("Access-Control")]
    assert api.get("/v2/apps") == {"apps": []}


def test_our_own_page_links_to_it_and_plain_clients_pass(api):
    def status(method="POST", **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        url = f"{api.url}/v2/tasks" + "/delete" * (method == "POST")
        return requests.request(method, url, data=b'{"ids": []}', headers=named).status_code

    assert status() == status(Content_Type="application/x-www-form-urlencoded") == 200
    assert status(Origin=api.url) == 200
    assert status(Origin="https://dcos.example", Sec_Fetch_Site="same-origin") == 200
    assert status(Origin="http://dcos.example", X_Forwarded_Host="dcos.example") == 200
    assert status("GET", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document") == 200
    assert status("GET", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="iframe") == 403


def test_a_name_that_was_rebound_to_our_address_gets_nothing(start_api):
    def status(api, host, path="/v2/apps"):
        return api.session.get(api.url + path, headers={"Host": host}).status_code

    api = start_api(access=Access(hosts=("Gpu.example", "*.mesos")))
    for host in (
        "localhost:80",
        "LOCALHOST.",
        "[::1]:8080",
        "10.1.2.3",
        "gpu.example",
        "a.mesos:1",
    ):
        assert status(api, host) == 200, host
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example", "a:b", ""):
        assert status(api, host) == 403, host
    assert status(api, "other.example", "/ping") == 200
    guarded = start_api(access=ACCESS)
    guarded.session.auth = READER
    assert status(guarded, "other.example") == 200


def test_every_kind_of_reply_has_the_headers_that_confine_a_browser(guarded):
    replies = [guarded.call("GET", "/ping"), guarded.call("GET", "/v2/apps")]
    replies += [requests.head(guarded.url + p, auth=ADMIN) for p in ("/v2/events", "/nowhere")]
    for reply in replies:
        assert HEADERS.keys() <= reply.headers.keys()
        assert "frame-ancestors 'none'" in reply.headers["Content-Security-Policy"]


def test_a_standby_may_be_reached_by_a_name_that_the_leader_does_not_know(api, stand_by):
    url, _ = stand_by(api, Access(hosts=("standby.example",)))

    def status(host, origin, forwarded=None):
        headers = {"Host": host, "Origin": f"http://{origin}", "X-Forwarded-Host": forwarded}
        return requests.post(f"{url}/v2/tasks/delete", '{"ids": []}', headers=headers).status_code

    assert status("standby.example", "standby.example") == 200
    assert status("standby.example", "proxy.example", "proxy.example") == 200
    assert status("standby.example", "other.example") == 403
    assert status("other.example", "other.example") == 403


def test_an_event_stream_through_a_standby_ends_when_another_instance_leads(api, stand_by):
    url, follow = stand_by(api, Access())
    with requests.get(f"{url}/v2/events", stream=True, timeout=20) as stream:
        follow("")
        with pytest.raises(requests.exceptions.ChunkedEncodingError):
            list(stream.iter_lines())


def test_a_standby_keeps_the_same_guard_and_the_leader_audits_once(guarded, stand_by, caplog):
    url, _ = stand_by(guarded, ACCESS)
    attempts = [(None, url), (ADMIN, "http://other.example"), (READER, url), (ADMIN, url)]
    replies = [
        requests.post(f"{url}/v2/apps", json=app("a"), auth=auth, headers={"Origin": origin})
        for auth, origin in attempts
    ]
    assert [each.status_code for each in replies] == [401, 403, 403, 201]
    lines = [each.getMessage() for each in caplog.records if each.name == "framework.audit"]
    assert [line.split()[1] for line in lines] == [
        "user=-",
        "user=-",
        "user=viewer",
        "user=operator",
    ]
    assert " for=127.0.0.1 " in lines[-1]
