import pytest
from attrs import evolve

from framework.definitions import Context, write_app
from framework.model.app import Backoff, Fetch, Unreachable, Upgrade
from framework.model.app_parts.network import Network, NetworkMode, Port
from framework.model.behavior import Behavior
from framework.model.resources import Resources
from tests.support.documents import (
    ANYWHERE,
    DVDI,
    HOST_APP,
    MESOS_APP,
    OLD_ADDRESS_APP,
    OLD_DOCKER_APP,
    RESIDENT_APP,
    VIDEO,
    VIDEO_APP,
    app,
    faults,
    mesos,
    read,
    volume,
    warnings,
)

BRIDGE = [{"mode": "container/bridge"}]
DNS, UDP = {"hostPort": 53, "servicePort": 53}, {"protocol": "udp"}
SINGLE = {"MARATHON_SINGLE_INSTANCE_APP": "true"}


def test_defaults_are_marathons():
    assert write_app(read(app()), role="*") == {
        "id": "/a",
        "cmd": "sleep 9",
        "instances": 1,
        "cpus": 1,
        "mem": 128,
        "disk": 0,
        "gpus": 0,
        "executor": "",
        "labels": {},
        "networks": [{"mode": "host"}],
        "portDefinitions": [{"port": 0, "name": "default", "protocol": "tcp"}],
        "requirePorts": False,
        "role": "*",
        "backoffSeconds": 1,
        "backoffFactor": 1.15,
        "maxLaunchDelaySeconds": 300,
        "upgradeStrategy": {"minimumHealthCapacity": 1, "maximumOverCapacity": 1},
        "unreachableStrategy": {"inactiveAfterSeconds": 0, "expungeAfterSeconds": 0},
        "killSelection": "YOUNGEST_FIRST",
    }


def test_what_the_scheduler_reads():
    web = read(HOST_APP)
    assert (web.id, web.instances, web.resources) == ("/shop/web", 3, Resources(0.5, 256, 10, 2))
    assert (web.backoff, web.upgrade) == (Backoff(2, 1.5, 60), Upgrade(0.5, 0.2))
    assert (web.unreachable, web.kill_selection) == (Unreachable(10, 20), "OLDEST_FIRST")
    assert (web.host_ports, web.service_ports) == ((0, 0), (8080, 0))
    assert web.gpu_behavior is Behavior.UNRESTRICTED
    assert [str(each) for each in web.constraints] == ["hostname UNIQUE", "rack LIKE r[1-3]"]
    assert web.readiness_checks[0].ready_statuses == (200, 204)


def test_null_is_the_same_as_absent():
    nulls = dict.fromkeys([*HOST_APP, *MESOS_APP, *OLD_ADDRESS_APP, "stray"])
    assert read(nulls | app()) == read(app())
    assert not warnings(nulls | app())


@pytest.mark.parametrize("id", ["a/b", "/a/b/", "//a//b", "/a/c/../b", "./a/b"])
def test_spellings_of_an_id(id):
    assert read(app(id=id)).id == "/a/b"


@pytest.mark.parametrize(
    "id", ["", "/", "A", "a_b", "-a", "a-", "a..b", "a\n", "a/tasks", "a" * 181]
)
def test_bad_ids(id):
    assert list(faults(app(id=id))) == ["/id"]


def test_what_clients_send_back_earns_no_warning():
    sent = app(tasksRunning=1, deployments=[], storeUrls=[], uris=[], ports=[], version="v")
    assert not warnings(sent | {"portDefinitions": [{"port": 80}]})
    assert read(sent | {"portDefinitions": [{"port": 80}]}).service_ports == (80,)


def test_old_spellings():
    proxy = read(OLD_DOCKER_APP)
    assert [fetch.extract for fetch in proxy.fetch] == [True, False]
    assert proxy.fetch[1] == Fetch("http://files.test/b.jar", extract=False)
    assert proxy.networks == (Network(NetworkMode.BRIDGE),)
    assert (proxy.host_ports, proxy.service_ports) == ((0, 53), (10080, 0))
    pinger = read(OLD_ADDRESS_APP)
    assert pinger.networks == (Network(NetworkMode.CONTAINER, "lab", {"zone": "a"}),)
    assert pinger.ports == (Port(name="echo", protocol="udp", container_port=7, host_port=None),)
    assert pinger.container.type == "MESOS"
    assert read(app(ipAddress={"networkName": "mesos-bridge"})).network_mode == "container/bridge"


@pytest.mark.parametrize(
    ("keys", "host_ports"),
    [
        ({}, (0,)),
        ({"portDefinitions": []}, ()),
        ({"ports": [80, 0]}, (0, 0)),
        ({"ports": [80, 0], "requirePorts": True}, (80, 0)),
        ({"networks": BRIDGE}, (0,)),
        ({"networks": BRIDGE, "ports": [1, 2, 3]}, (0, 0, 0)),
        ({"networks": BRIDGE, "container": mesos(portMappings=[DNS, DNS | UDP])}, (53, 53)),
        ({"networks": [{}]}, (None,)),
        ({"networks": [{}], "container": mesos(portMappings=[])}, ()),
        ({"networks": [{}], "container": mesos(portMappings=[{"hostPort": 5}, {}])}, (5, None)),
        ({"cmd": None, "video": VIDEO}, ()),
        ({"cmd": None, "video": VIDEO, "networks": BRIDGE}, ()),
        ({"cmd": None, "video": VIDEO, "ports": [0]}, (0,)),
    ],
)
def test_host_ports(keys, host_ports):
    assert read(app(**keys)).host_ports == host_ports


def test_a_service_port_never_becomes_a_required_host_port():
    assert read(app()).with_service_ports([10000]).service_ports == (10000,)
    assert read(app(requirePorts=True)).with_service_ports([10000]).host_ports == (0,)


def test_a_container_network_takes_the_default_name_or_is_refused():
    assert read(app(networks=[{}])).networks[0].name == "overlay"
    assert "name must be specified" in faults(app(networks=[{}]), Context())["/networks/0"]


def test_defaults_that_depend_on_other_keys():
    resident = read(RESIDENT_APP)
    assert (resident.upgrade, resident.unreachable) == (Upgrade(0.5, 0), None)
    assert read(app(labels=SINGLE)).upgrade == Upgrade(0, 0)
    assert read(app(container=volume(external=DVDI))).upgrade == Upgrade(0, 0)


def test_roles():
    ours = Context(role="prod")
    assert read(app(role="prod"), ours) == read(app(), ours)
    assert read(app(id="/team/a", role="team"), ours).role == "team"
    assert "framework's role" in faults(app(role="team"), ours)["/role"]
    enforced = evolve(ours, enforced_groups=frozenset({"/team"}))
    assert read(app(id="/team/a"), enforced).role == "team"
    assert "enforceRole" in faults(app(id="/team/a", role="prod"), enforced)["/role"]
    assert "--role" in faults(RESIDENT_APP, Context(role="*"))["/role"]


def test_foreign_accepted_roles():
    ours = Context(role="*")
    some, none = (app(acceptedResourceRoles=roles) for roles in (["public", "*"], ["public"]))
    assert read(some, ours).accepted_roles == ("*",)
    assert "dropped" in warnings(some, ours)["/acceptedResourceRoles"]
    assert read(none, ours).accepted_roles == ("public",)
    assert "will wait" in warnings(none, ours)["/acceptedResourceRoles"]
    assert not warnings(some, ANYWHERE)


def test_video_paths_are_anchored_or_refused():
    frames = read(VIDEO_APP)
    assert frames.video.inputs == ("/data/in/*.mp4", "s3://cameras/a")
    assert frames.video.output == "/data/out"
    assert set(faults(VIDEO_APP, Context())) == {"/video/inputs/0", "/video/output"}
    assert "video" not in write_app(frames)


@pytest.mark.parametrize(
    ("document", "paths"),
    [
        (HOST_APP, {"/secrets", "/user", "/resourceLimits"}),
        (OLD_DOCKER_APP, {"/container/docker", "/container/volumes", "/networks"}),
        (RESIDENT_APP, {"/executor", "/container/volumes"}),
        (app(tty=True, container=mesos(linuxInfo={})), {"/tty", "/container/linuxInfo"}),
        (app(cmd=None, container=mesos()), {"/cmd"}),
    ],
)
def test_the_embedded_back_end_refuses_by_name(document, paths):
    assert set(faults(document, evolve(ANYWHERE, embedded=True))) == paths


def test_the_embedded_back_end_runs_the_rest():
    plain = app(container=mesos(), executor="//cmd", uris=["u"], healthChecks=[{}], gpus=1)
    assert read(plain, evolve(ANYWHERE, embedded=True)) == read(plain)


def test_video_work_has_enough_memory_by_default_and_too_little_is_named():
    assert read({"id": "a", "video": VIDEO, "gpus": 1}).resources.mem == 1024
    assert not warnings({"id": "a", "video": VIDEO, "gpus": 1})
    assert not warnings({"id": "a", "video": VIDEO, "mem": 512})
    assert "need 512 MiB" in warnings({"id": "a", "video": VIDEO, "mem": 511})["/mem"]
    assert "need 1024 MiB" in warnings({"id": "a", "video": VIDEO, "mem": 512, "gpus": 1})["/mem"]
    large = VIDEO | {"tensors": {"size": [4096, 4096]}}
    assert "need 608 MiB" in warnings({"id": "a", "video": large, "mem": 512})["/mem"]
