import os
import subprocess

import pytest

from tests.support.documents import (
    DOCKER_JOB,
    HOST_APP,
    MESOS_APP,
    OLD_ADDRESS_APP,
    OLD_DOCKER_APP,
    RESIDENT_APP,
    UCR_JOB,
    VIDEO_APP,
    app,
    job,
    launched,
    read,
)

CPUS = [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 0.5}}]
TIMING = {"delay_seconds": 15, "interval_seconds": 60, "timeout_seconds": 20}


def task(document, **settings):
    return launched(read(document), **settings)


def environment(command):
    variables = command["environment"]["variables"]
    found = {each["name"]: each.get("value", each.get("secret")) for each in variables}
    assert len(found) == len(variables)
    return found


def ports_of(document):
    variables = environment(task(document)["command"])
    return {name: value for name, value in variables.items() if name.startswith("PORT")}


def labels(**pairs):
    return {"labels": [{"key": key, "value": value} for key, value in pairs.items()]}


def secret(source):
    return {"type": "REFERENCE", "reference": {"name": source}}


def mapping(host, container, protocol="tcp"):
    return {"host_port": host, "container_port": container, "protocol": protocol}


def test_the_dcos_space_is_the_apps_or_the_jobs_and_no_label_of_its_own_widens_it():
    info = task(app(id="/a/b", labels={"DCOS_SPACE": "/"}), executor_command="ours")
    assert info["labels"] == info["executor"]["labels"] == labels(DCOS_SPACE="/a/b")
    assert task(app(id="/a.b"), run_id="r")["labels"] == labels(DCOS_SPACE="/a/b")


@pytest.mark.parametrize(
    ("fetch", "name", "cache"),
    [
        ({"uri": "https://a/b.tar.gz?key=c/d.e"}, "b.tar.gz", None),
        ({"uri": "https://a/b.zip#c"}, "b.zip", None),
        ({"uri": "https://a/get?id=1", "destPath": "c/d.tgz"}, "c/d.tgz", None),
        ({"uri": "https://a/b.tgz"}, None, True),
        ({"uri": "https://a/b.txt?c=d"}, None, True),
        ({"uri": "https://a/b.tgz?c=d", "extract": False}, None, True),
    ],
)
def test_an_archive_behind_a_query_is_named_so_that_mesos_unpacks_it(fetch, name, cache):
    (uri,) = task(app(fetch=[fetch | {"cache": True}]))["command"]["uris"]
    assert (uri["value"], uri.get("output_file"), uri.get("cache")) == (fetch["uri"], name, cache)


def test_a_command_on_the_host():
    info = task(HOST_APP, resources=CPUS)
    del info["command"]["environment"]
    uri = {"value": "http://files.test/a.tgz", "extract": True, "executable": False}
    http = {"number": 31000, "protocol": "tcp", "name": "http-api"}
    assert info == {
        "name": "web.shop",
        "task_id": {"value": "t1"},
        "agent_id": {"value": "a1"},
        "resources": CPUS,
        "limits": {"cpus": {"value": "Infinity"}, "mem": {"value": 512}},
        "labels": labels(**HOST_APP["labels"], DCOS_SPACE="/shop/web"),
        "command": {
            "shell": True,
            "value": "serve --port $PORT0",
            "user": "nobody",
            "uris": [uri | {"cache": True, "output_file": "lib/a.tgz"}],
        },
        "discovery": {
            "name": "web.shop",
            "visibility": "FRAMEWORK",
            "ports": {
                "ports": [
                    http | {"labels": labels(VIP_0="web:80")},
                    {"number": 31001, "protocol": "udp"},
                    {"number": 31001, "protocol": "tcp"},
                ]
            },
        },
        "health_check": {
            **TIMING,
            "type": "HTTP",
            "http": {"scheme": "https", "port": 31001, "path": "/health", "protocol": "IPv4"},
            "interval_seconds": 5,
            "grace_period_seconds": 300,
            "consecutive_failures": 3,
        },
        "check": TIMING
        | {"type": "HTTP", "http": {"port": 31000, "path": "/status"}, "delay_seconds": 1},
        "kill_policy": {"grace_period": {"nanoseconds": 30_000_000_000}},
    }


def test_the_environment():
    assert environment(task(HOST_APP)["command"]) == {
        "MESOS_TASK_ID": "t1",
        "MARATHON_APP_ID": "/shop/web",
        "MARATHON_APP_VERSION": "2024-01-01T00:00:00.000Z",
        "MARATHON_APP_ENFORCE_GROUP_ROLE": "FALSE",
        "MARATHON_APP_RESOURCE_CPUS": "0.5",
        "MARATHON_APP_RESOURCE_MEM": "256.0",
        "MARATHON_APP_RESOURCE_DISK": "10.0",
        "MARATHON_APP_RESOURCE_GPUS": "2",
        "MARATHON_APP_LABELS": "TEAM_NAME GPU_SCHEDULING_BEHAVIOR",
        "MARATHON_APP_LABEL_TEAM_NAME": "shop",
        "MARATHON_APP_LABEL_GPU_SCHEDULING_BEHAVIOR": "unrestricted",
        "HOST": "n1",
        **dict.fromkeys(["PORT", "PORT0", "PORT_8080", "PORT_HTTP-API", "PORT_HTTP_API"], "31000"),
        **dict.fromkeys(["PORT1", "PORT_31001"], "31001"),
        "PORTS": "31000,31001",
        "MODE": "live",
        "TOKEN": secret("/shop/token"),
    }


def test_who_wins_in_the_environment():
    document = app(env={"HOST": "mine", "CARD": "mine"}, labels={"a": "x" * 512, "b": "x" * 511})
    found = environment(task(document, environment={"CARD": "0"})["command"])
    assert (found["HOST"], found["CARD"], found["MARATHON_APP_LABELS"]) == ("mine", "0", "B")


def test_port_variables():
    assert ports_of(app(ports=[])) == {}
    assert ports_of(OLD_DOCKER_APP) == {
        **dict.fromkeys(["PORT", "PORT0", "PORT_80", "PORT_HTTP"], "31000"),
        **dict.fromkeys(["PORT1", "PORT_53"], "53"),
        "PORTS": "31000,53",
    }
    assert ports_of(OLD_ADDRESS_APP) == dict.fromkeys(
        ["PORT", "PORTS", "PORT0", "PORT_7", "PORT_ECHO"], "7"
    )


@pytest.mark.parametrize(
    ("document", "program"),
    [
        (OLD_ADDRESS_APP, {"value": "ping", "arguments": ["ping", "gateway"]}),
        (OLD_DOCKER_APP, {"arguments": ["--verbose"]}),
        (MESOS_APP, {}),
    ],
)
def test_args_run_with_no_shell(document, program):
    command = task(document)["command"]
    assert command["shell"] is False
    assert {key: command[key] for key in ("value", "arguments") if key in command} == program


def test_a_docker_container():
    info = task(OLD_DOCKER_APP)
    assert info["container"] == {
        "type": "DOCKER",
        "volumes": [{"container_path": "/etc/proxy", "host_path": "/srv/proxy", "mode": "RO"}],
        "docker": {
            "image": "proxy:1",
            "network": "BRIDGE",
            "privileged": True,
            "force_pull_image": True,
            "parameters": [
                {"key": "cap-add", "value": "NET_ADMIN"},
                {"key": "label", "value": "MESOS_TASK_ID=t1"},
            ],
            "port_mappings": [mapping(31000, 80), mapping(53, 53, "udp"), mapping(53, 53)],
        },
    }
    assert environment(info["command"])["MARATHON_APP_DOCKER_IMAGE"] == "proxy:1"
    assert info["health_check"]["tcp"] == {"port": 80, "protocol": "IPv6"}
    assert info["health_check"]["consecutive_failures"] > 10**9


def test_docker_on_a_named_network_with_a_name_parameter():
    docker = {"image": "x", "parameters": [{"key": "name", "value": "mine"}]}
    container = task(app(container={"docker": docker}, networks=[{"name": "lab"}]))["container"]
    assert (container["docker"]["network"], container["network_infos"]) == (
        "USER",
        [{"name": "lab"}],
    )
    assert [each["key"] for each in container["docker"]["parameters"]] == ["label"]


def test_a_mesos_container():
    info = task(MESOS_APP)
    dvdi = {"driver": "rexray", "name": "archive"}
    dvdi["driver_options"] = {"parameter": labels(iops="100", size="5")["labels"]}
    provisioning = {
        "volume_id": "vol-1",
        "volume_capability": {
            "mount": {"fs_type": "nfs", "mount_flags": ["noatime"]},
            "access_mode": {"mode": "MULTI_NODE_READER_ONLY"},
        },
        "node_stage_secrets": {"user": secret("/nfs/user")},
        "node_publish_secrets": {"key": secret("/nfs/key")},
        "volume_context": {"server": "nas"},
    }
    csi = {"plugin_name": "nfs", "static_provisioning": provisioning}
    docker = {"name": "trainer:2", "config": secret("/registry")}
    front = {"name": "front", "labels": labels(tier="1"), "port_mappings": [mapping(31000, 6006)]}
    assert info["container"] == {
        "type": "MESOS",
        "mesos": {"image": {"type": "DOCKER", "docker": docker, "cached": True}},
        "tty_info": {},
        "linux_info": {
            "seccomp": {"profile_name": "strict.json", "unconfined": False},
            "ipc_mode": "PRIVATE",
            "shm_size": 64,
        },
        "network_infos": [front | {"ip_addresses": [{}]}, {"name": "back", "ip_addresses": [{}]}],
        "volumes": [
            {"container_path": path, "mode": mode, "source": {"type": kind, kind.lower(): source}}
            for path, mode, kind, source in [
                ("key.pem", "RO", "SECRET", secret("/key")),
                ("archive", "RW", "DOCKER_VOLUME", dvdi),
                ("models", "RO", "CSI_VOLUME", csi),
            ]
        ],
    }
    ports = info["discovery"]["ports"]["ports"]
    assert [(p["number"], [each["value"] for each in p["labels"]["labels"]]) for p in ports] == [
        (31000, ["host"]),
        (10000, ["container", "front"]),
        (10000, ["container", "back"]),
    ]
    assert info["health_check"]["command"] == {"shell": True, "value": "test -f alive"}
    program = {"shell": False, "value": "ls", "arguments": ["ls", "-l"]}
    assert info["check"] == TIMING | {"type": "COMMAND", "command": {"command": program}}


def test_bridge_mode_under_the_mesos_containerizer():
    [network] = task(app(networks=[{"mode": "container/bridge"}]))["container"]["network_infos"]
    assert (network["name"], network["port_mappings"]) == ("mesos-bridge", [mapping(31000, 31000)])


def test_no_grace_is_not_the_default_grace():
    assert "kill_policy" not in task(app())
    policy = task(app(taskKillGracePeriodSeconds=0))["kill_policy"]
    assert policy == {"grace_period": {"nanoseconds": 0}}


def test_a_custom_executor_takes_the_container():
    info = task(RESIDENT_APP, executor_resources=CPUS)
    assert not {"command", "container"} & set(info)
    assert info["executor"]["executor_id"] == {"value": "marathon-t1"}
    assert info["executor"]["container"] == {"type": "MESOS", "mesos": {}}
    assert info["executor"]["resources"] == CPUS
    assert info["check"]["tcp"] == {"port": 5433}


def test_a_custom_executors_path_and_args_stay_text(tmp_path):
    path = tmp_path / "it's $an executor"
    path.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    arguments = ["a b", "$(false)", "'"]
    line = task(app(cmd=None, args=arguments, executor=str(path)))["executor"]["command"]["value"]
    assert not os.access(path, os.X_OK)
    assert subprocess.check_output(["sh", "-c", line], text=True).splitlines() == arguments


def test_our_own_executor():
    document = VIDEO_APP | {"user": "video", "uris": ["u"], "taskKillGracePeriodSeconds": 60}
    info = task(document, executor_command="exec framework-executor")
    command = info["executor"]["command"]
    assert "command" not in info
    assert (command["value"], command["user"]) == ("exec framework-executor", "video")
    assert (command["uris"][0]["value"], environment(command)["HOST"]) == ("u", "n1")
    assert info["executor"]["shutdown_grace_period"]["nanoseconds"] > 60 * 10**9


def test_a_jobs_run():
    info = launched(read(UCR_JOB).run, run_id="20240101030000abcde")
    assert info["name"] == "20240101030000abcde.report.prod"
    assert environment(info["command"])["MARATHON_APP_ID"] == "/prod/report/20240101030000abcde"
    assert info["container"]["mesos"]["image"]["cached"] is False
    assert info["kill_policy"] == {"grace_period": {"nanoseconds": 2_500_000_000}}
    assert launched(read(DOCKER_JOB).run)["container"]["docker"]["network"] == "HOST"


def test_a_job_with_no_image_keeps_its_volumes():
    volumes = [{"containerPath": "out", "hostPath": "/srv", "mode": "RW"}]
    assert (
        launched(read(job(volumes=volumes)).run)["container"]["volumes"][0]["host_path"] == "/srv"
    )
