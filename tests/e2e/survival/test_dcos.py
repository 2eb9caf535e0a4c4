"""Real Mesos behind a mock of Admin Router."""

import json
import time
from contextlib import closing

import pytest
import requests

from executor.protocol.mesos.transport import RefusedError, UnreachableError
from framework.clusters.cluster import ClusterError
from framework.clusters.mesos.login import ServiceAccount
from framework.clusters.mesos.master import Master, MasterAccess
from tests.support.admin_router import UID, AdminRouter, new_key
from tests.support.needs import ROOT
from tests.support.running import run, write
from tests.support.waiting import until


@pytest.fixture
def router(mesos, tmp_path):
    with closing(AdminRouter(tmp_path, mesos)) as router:
        yield router


def caller(router, **access):
    access = access or {"service_account": ServiceAccount.read(router.account)}
    master = Master(MasterAccess(f"{router.url}/mesos", ca_bundle=router.ca_bundle, **access))
    master.find()
    return lambda: master.call(master.session(), "/api/v1", {"type": "GET_HEALTH"}).json()


def test_a_token_is_reused_and_renewed_when_it_is_refused_or_about_to_expire(router, monkeypatch):
    call = caller(router)
    assert call() == call() and (router.logins, router.refusals) == (1, 0)
    router.tokens.clear()
    assert call()["get_health"] and (router.logins, router.refusals) == (2, 1)
    later = time.time() + 3000
    monkeypatch.setattr(time, "time", lambda: later)
    assert call() == call() and (router.logins, router.refusals) == (3, 1)


def test_a_login_service_that_is_down_is_tried_again_and_a_wrong_key_is_final(router, tmp_path):
    call = caller(router)
    router.is_login_down = True
    with pytest.raises(UnreachableError, match=f"cannot log in as {UID} .* HTTP 502"):
        call()
    router.is_login_down = False
    assert call()["get_health"]
    write(router.account, json.loads(router.account.read_text()) | {"private_key": new_key()[1]})
    options = ["--service-account", router.account, "--ca-bundle", router.ca_bundle]
    refused = run("run", "--listen", "127.0.0.1:0", "--master", f"{router.url}/mesos", *options)
    assert refused.returncode == 1 and "HTTP 401 Unauthorized: Invalid cred" in refused.stderr


def test_a_token_file_may_be_renewed_and_may_be_missing_meanwhile(router, tmp_path):
    call = caller(router, token_file=(token := tmp_path / "token"))
    with pytest.raises(UnreachableError, match="cannot read"):
        call()
    token.write_text("expired\n")
    with pytest.raises(RefusedError, match="401"):
        call()
    token.write_text(f"“{router.issue()}”", "utf-8")
    with pytest.raises(UnreachableError, match="must hold one token"):
        call()
    token.write_text(f"{router.issue()}\r\n", "utf-8-sig")
    assert call()["get_health"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("-----BEGIN s3cret", "must be JSON"),
        ('{"uid": "a",\n"private_key": s3cret}', "line 2 column 16"),
        ('["s3cret"]', "must be JSON"),
        ('{"uid": "a", "private_key": "s3cret"}', "no text under login_endpoint"),
        ('{"uid": "a", "login_endpoint": "b", "private_key": "s3cret"}', "not an RSA key"),
    ],
)
def test_a_bad_service_account_is_refused_without_being_quoted(text, cause, tmp_path):
    (tmp_path / "account").write_text(text)
    with pytest.raises(ClusterError, match=cause) as refusal:
        ServiceAccount.read(tmp_path / "account")
    assert "s3cret" not in str(refusal.value)


def test_the_example_runs_as_a_service_and_works_under_its_prefix(mesos, router, serve, zk_url):
    """Another instance stands in for Marathon. Only the cluster's own names are replaced."""
    mesos.add_agent("a", "cpus:2;mem:2048")
    example = json.loads((ROOT / "examples/dcos-service.json").read_text())
    here = {
        "FRAMEWORK_MASTER": f"{router.url}/mesos",
        "FRAMEWORK_STATE": zk_url,
        "FRAMEWORK_SERVICE_ACCOUNT": str(router.account),
        "FRAMEWORK_CA_BUNDLE": str(router.ca_bundle),
    }
    assert here.keys() <= example["env"].keys()
    del example["secrets"], example["container"]  # this Mesos has no store of secrets
    marathon = serve("--master", mesos.address, "--name", "marathon")
    marathon.post("/v2/apps", example | {"instances": 1, "env": example["env"] | here})
    until(lambda: marathon.app("/gpu-framework")["tasksHealthy"] and len(mesos.frameworks()) == 2)
    assert [each["framework_info"].get("principal") for each in mesos.frameworks()].count(UID) == 1

    router.tokens.clear()
    base, session = f"{router.url}/service/gpu-framework", requests.Session()
    session.trust_env, session.verify = False, str(router.ca_bundle)
    session.headers.update(Authorization=f"token={router.issue()}", Host="dcos.example.com")
    hello = {"id": "/hello", "cmd": "echo hello; sleep 600", "cpus": 0.1, "mem": 32}
    until(lambda: session.post(f"{base}/v2/apps", json=hello).status_code == 201)
    until(lambda: session.get(f"{base}/v2/apps/hello").json()["app"]["tasksRunning"])
    client = {"FRAMEWORK_TOKEN": router.issue(), "FRAMEWORK_CA_BUNDLE": str(router.ca_bundle)}
    (task,) = session.get(f"{base}/v2/apps/hello/tasks").json()["tasks"]
    until(lambda: any(b"hello" in log.read_bytes() for log in mesos.folder.rglob("stdout")))
    shown = run("task", "log", task["id"], "--url", base, environment=client)
    assert "hello" in shown.stdout, shown.stderr
    assert router.logins == 2 and any(path.startswith("/agent/") for path in router.paths)
