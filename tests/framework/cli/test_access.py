"""The options of `framework run`, and of its clients."""

import json

import click
import pytest
import trustme

from executor.protocol.mesos.transport import UnreachableError
from framework.cli.access import take_access
from framework.cli.backend import access_to_master
from framework.clusters.mesos.login import TokenFile
from tests.support.api.people import ACCESS, ADMIN, READER, credentials_file
from tests.support.api.served import app, command
from tests.support.dcos import Dcos
from tests.support.running import lines_of, write


def decided(host, *names, **given):
    """Only the decision: nothing listens."""
    unset = dict.fromkeys(["credentials", "no_auth", "tls_cert", "tls_key"]) | {"allowed_host": ()}
    return take_access(unset | given, host, *names)


@pytest.mark.parametrize(
    "host", ["0.0.0.0", "::", "192.0.2.1", "gpu.example", "127.1.example", "0"]
)
def test_beyond_loopback_takes_credentials_or_the_opt_out(host, tmp_path, caplog):
    with pytest.raises(click.UsageError, match="give --credentials FILE, or --no-auth"):
        decided(host)
    assert decided(host, no_auth=True).credentials is None
    assert decided(host, credentials=credentials_file(tmp_path)).credentials == ACCESS.credentials
    assert "in the clear" in caplog.text


@pytest.mark.parametrize("host", ["127.0.0.1", "127.8.9.1", "::1", "localhost"])
def test_loopback_needs_neither(host):
    assert decided(host).credentials is None


def test_it_answers_to_the_name_that_it_advertises():
    access = decided("localhost", "gpu.example")
    assert access.admit("GET", {"Host": "gpu.example"}, lambda: 0)


def test_exposed_secrets_earn_warnings(tmp_path, caplog, monkeypatch):
    file = credentials_file(tmp_path)
    file.chmod(0o644)
    monkeypatch.setattr("sys.argv", ["framework", "run", "--state=zk://me:hunter2@a/b"])
    decided("localhost", credentials=file)
    said = caplog.text
    assert "chmod 600" in said and "--state=zk://***@a/b" in said and "hunter2" not in said


def test_faulty_options_are_usage_errors(tmp_path):
    file, empty = credentials_file(tmp_path), tmp_path / "empty"
    empty.touch()
    for options, cause in [
        ({"credentials": file, "no_auth": True}, "contradict"),
        ({"credentials": empty}, "names nobody"),
        ({"tls_key": file}, "needs --tls-cert"),
        ({"tls_cert": file}, "not a PEM certificate"),
    ]:
        with pytest.raises(click.UsageError, match=cause):
            decided("localhost", **options)


def test_clients_take_a_token_from_a_file_or_the_environment(start_api, tmp_path, monkeypatch):
    api, token = start_api(access=ACCESS), tmp_path / "token"
    definition = write(tmp_path / "a.json", app("a"))
    assert "needs a token: set FRAMEWORK_TOKEN" in api.command("app", "list", status=1).stderr
    monkeypatch.setenv("FRAMEWORK_TOKEN", "wrong")
    assert "does not know this token" in api.command("app", "list", status=1).stderr
    monkeypatch.setenv("FRAMEWORK_TOKEN", READER[1])
    assert "may only read" in api.command("app", "add", definition, status=1).stderr
    token.write_text(f"{ADMIN[1]}\n")
    api.command("app", "--token-file", token, "add", definition)
    assert "/a" in api.command("app", "list").stdout
    token.write_text("hunter2\nmore")
    refusals = [
        api.command("app", "list", "--token-file", token, status=2).stderr,
        command("app", "list", url=api.url.replace("//", "//me:hunter2@"), status=2).stderr,
    ]
    assert all("token" in each and "hunter2" not in each for each in refusals)


def test_files_of_secrets_may_have_a_bom_and_crlf(start_api, tmp_path):
    token, users = tmp_path / "token", credentials_file(tmp_path)
    token.write_text(f"{ADMIN[1]}\r\n", "utf-8-sig")
    users.write_text(users.read_text(), "utf-8-sig")
    api = start_api(access=decided("localhost", credentials=users))
    api.command("app", "list", "--token-file", token)
    assert access_with(token).secret == ADMIN[1]


@pytest.mark.parametrize(
    ("encoding", "cause"),
    [
        ("utf-16", "line 1 is not UTF-8 text"),
        ("utf-16-le", "it has NUL bytes, as UTF-16 does"),
        ("cp1252", "line 2 is not UTF-8 text"),
    ],
)
def test_a_file_of_secrets_that_is_not_utf_8_is_told_so(encoding, cause, api, tmp_path):
    file = tmp_path / "secrets"
    file.write_text(f"\n{ADMIN[1]}{'é' * (encoding == 'cp1252')}\n", encoding)
    said = [api.command("app", "list", "--token-file", file, status=2).stderr]
    for read, refusal in (
        (lambda: decided("localhost", credentials=file), click.BadParameter),
        (lambda: access_with(file), click.BadParameter),
        (lambda: TokenFile(file)(None), UnreachableError),
    ):
        with pytest.raises(refusal) as caught:
            read()
        said.append(str(caught.value))
    for message in said:
        assert f"{file}: {cause}: save the file as UTF-8" in message and ADMIN[1] not in message


def test_an_empty_token_file_is_not_taken_for_no_token(api, tmp_path):
    (file := tmp_path / "token").write_text("\n")
    refused = api.command("app", "list", "--token-file", file, status=2)
    assert f"{file} must hold just a token" in refused.stderr


def access_with(secret_file):
    unset = dict.fromkeys(["dcos_token_file", "ca_bundle"])
    return access_to_master(
        {"master": "127.0.0.1:1", "principal": "us", "secret_file": secret_file, **unset}
    )


@pytest.mark.parametrize("content", [b"", "no\xa0break".encode(), b"two\nlines"])
def test_a_secret_file_without_a_secret_is_a_usage_error(content, tmp_path):
    (tmp_path / "secret").write_bytes(content)
    with pytest.raises(click.UsageError, match="must hold one line of text"):
        access_with(tmp_path / "secret")


def test_dcos_gets_in_with_its_token(start_api, tmp_path):
    dcos = Dcos(tmp_path, start_api(access=ACCESS).url, token=ADMIN[1])
    assert "Created deployment" in dcos(
        "marathon", "app", "add", write(tmp_path / "a.json", app("a"))
    )


def test_a_real_server_with_tls_and_credentials(serve, tmp_path, monkeypatch):
    authority, bundle, chain = trustme.CA(), tmp_path / "ca.pem", tmp_path / "chain.pem"
    authority.cert_pem.write_to_path(bundle)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(chain)
    monkeypatch.setenv("FRAMEWORK_TOKEN", ADMIN[1])
    framework = serve("--credentials", credentials_file(tmp_path), "--tls-cert", chain)
    url = framework.url.replace("http", "https")
    assert "cannot trust" in command("app", "list", url=url, status=1).stderr
    assert "no answer" in command("app", "list", url=framework.url, status=1).stderr
    assert "PEM" in command("app", "list", "--ca-bundle", tmp_path, url=url, status=2).stderr

    monkeypatch.setenv("FRAMEWORK_CA_BUNDLE", str(bundle))
    text, seen = "$(echo ran) `echo ran` '\" ; |", tmp_path / "seen"
    script = f'echo "${{FRAMEWORK_TOKEN-unset}} $MARATHON_APP_LABEL_A" > {seen}; sleep 600'
    document = app("a", script, labels={"A": text}, **{"x\naudit: ftp://me:hunter2@h": 1})
    command("app", "add", "-", url=url, input=json.dumps(document))
    assert lines_of(seen) == [f"unset {text}"]
    log = framework.log.read_text()
    assert f"serving on {url}" in log and "unknown key" in log
    assert log.count(" audit: user=operator ") == 1 and "\naudit" not in log
    assert "hunter2" not in log and ADMIN[1] not in log
