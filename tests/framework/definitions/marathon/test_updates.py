import pytest
from attrs import evolve

from framework.definitions import (
    Context,
    Invalid,
    replacing,
    rollback_version,
    update_app,
    write_app,
)
from tests.support.documents import (
    ANYWHERE,
    APPS,
    HOST_APP,
    OLD_DOCKER_APP,
    RESIDENT_APP,
    VIDEO_APP,
    app,
    read,
)


def updated(document, changes, **options):
    return update_app(read(document), changes, ANYWHERE, **options).value


@pytest.mark.parametrize("document", APPS)
def test_scaling_changes_nothing_else(document):
    changes = {"instances": 0, "gpus": None, "id": "/other"}
    assert updated(document, changes) == evolve(read(document), instances=0)


@pytest.mark.parametrize("document", APPS)
def test_a_reply_sent_back_changes_nothing(document):
    old = read(document)
    assert updated(document, write_app(old)) == old


def test_an_app_that_waits_for_a_foreign_role_can_be_scaled():
    ours = Context(role="*")
    old = read(app(acceptedResourceRoles=["public"]), ours)
    assert update_app(old, {"instances": 2}, ours).value == evolve(old, instances=2)


def test_a_key_is_replaced_whole():
    new = updated(HOST_APP, {"env": {"A": "b"}, "constraints": []})
    assert (new.env, new.secret_env, new.constraints) == ({"A": "b"}, {}, ())


def test_a_full_update_starts_from_the_defaults():
    assert updated(HOST_APP, {"cmd": "true"}, partial=False) == read(
        {"id": "/shop/web", "cmd": "true", "portDefinitions": [{"port": 8080, "name": "default"}]}
    )


def test_one_way_to_run_replaces_another():
    assert updated(app(), {"args": ["true"]}).cmd is None
    assert updated(app(), {"args": []}).cmd == "sleep 9"
    assert updated(VIDEO_APP, {"cmd": "true"}).video is None


def test_old_spellings_replace_new_ones():
    assert [each.uri for each in updated(HOST_APP, {"uris": ["u"]}).fetch] == ["u"]
    assert updated(HOST_APP, {"uris": []}).fetch == read(HOST_APP).fetch
    assert updated(app(), {"ports": [1, 2]}).service_ports == (1, 2)
    assert updated(app(), {"ipAddress": {"networkName": "lab"}}).networks[0].name == "lab"
    bridged = updated(app(ports=[1, 2, 3]), {"container": OLD_DOCKER_APP["container"]})
    assert (bridged.network_mode, bridged.host_ports) == ("container/bridge", (0, 53))


@pytest.mark.parametrize("changes", [{"gpus": 1}, {"gpus": 0.5}, {"ports": 1}, [], None])
def test_the_result_is_checked(changes):
    with pytest.raises(Invalid):
        updated(OLD_DOCKER_APP, changes)


def test_assigned_service_ports_are_kept_where_they_are_free():
    old = read(app(ports=[0, 0])).with_service_ports([10000, 10001])
    assert replacing(old, read(app(ports=[0, 0]))) == old
    assert replacing(old, read(app(ports=[0, 0, 10000]))).service_ports == (0, 10001, 10000)


@pytest.mark.parametrize(
    ("changes", "path"),
    [
        ({"mem": 256}, "/mem"),
        ({"ports": [1]}, "/"),
        ({"container": {"type": "MESOS"}}, "/container/volumes"),
    ],
)
def test_a_reservation_cannot_change(changes, path):
    with pytest.raises(Invalid) as caught:
        updated(RESIDENT_APP, changes)
    assert [fault.path for fault in caught.value.faults] == [path]


def test_rollback():
    assert rollback_version({"id": "/a", "version": "v1", "cmd": None, "args": []}) == "v1"
    assert rollback_version({"instances": 1, "version": None}) is None
    for body in ({"version": "v1", "instances": 0}, {"version": 1}):
        with pytest.raises(Invalid, match="version"):
            rollback_version(body)
