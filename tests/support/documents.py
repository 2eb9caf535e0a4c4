"""Definitions that between them use every key, and small helpers for reading them."""

from pathlib import Path

import pytest

from framework.clusters.taskinfo import Launch, task_info
from framework.definitions import Context, Invalid, read_definition

ANYWHERE = Context(default_network="overlay", directory=Path("/data"))

HOST_APP = {
    "id": "shop/web",
    "cmd": "serve --port $PORT0",
    "instances": 3,
    "cpus": 0.5,
    "mem": 256,
    "disk": 10,
    "gpus": 2,
    "resourceLimits": {"cpus": "unlimited", "mem": 512},
    "user": "nobody",
    "env": {"MODE": "live", "TOKEN": {"secret": "token"}},
    "secrets": {"token": {"source": "/shop/token"}},
    "labels": {"team.name": "shop", "GPU_SCHEDULING_BEHAVIOR": "unrestricted"},
    "fetch": [{"uri": "http://files.test/a.tgz", "cache": True, "destPath": "lib/a.tgz"}],
    "portDefinitions": [
        {"port": 8080, "name": "http-api", "labels": {"VIP_0": "web:80"}},
        {"protocol": "udp,tcp"},
    ],
    "role": "shop",
    "acceptedResourceRoles": ["*", "shop"],
    "constraints": [["hostname", "UNIQUE"], ["rack", "LIKE", "r[1-3]"]],
    "healthChecks": [
        {"protocol": "HTTP", "path": "/up", "ignoreHttp1xx": True, "port": 81},
        {"protocol": "MESOS_HTTPS", "path": "health", "portIndex": 1, "intervalSeconds": 5},
    ],
    "readinessChecks": [{"path": "/ready", "httpStatusCodesForReady": [200, 204]}],
    "check": {"http": {"path": "/status"}, "delaySeconds": 1},
    "backoffSeconds": 2,
    "backoffFactor": 1.5,
    "maxLaunchDelaySeconds": 60,
    "upgradeStrategy": {"minimumHealthCapacity": 0.5, "maximumOverCapacity": 0.2},
    "unreachableStrategy": {"inactiveAfterSeconds": 10, "expungeAfterSeconds": 20},
    "killSelection": "OLDEST_FIRST",
    "taskKillGracePeriodSeconds": 30,
    "dependencies": ["/shop/db"],
}
OLD_DOCKER_APP = {
    "id": "/proxy",
    "args": ["--verbose"],
    "uris": ["http://files.test/a.zip?v=1", "http://files.test/b.jar"],
    "container": {
        "docker": {
            "image": "proxy:1",
            "network": "BRIDGE",
            "privileged": True,
            "forcePullImage": True,
            "parameters": [{"key": "cap-add", "value": "NET_ADMIN"}],
            "portMappings": [
                {"containerPort": 80, "servicePort": 10080, "name": "http"},
                {"containerPort": 0, "hostPort": 53, "protocol": "udp,tcp"},
            ],
        },
        "volumes": [{"containerPath": "/etc/proxy", "hostPath": "/srv/proxy", "mode": "RO"}],
    },
    "healthChecks": [{"protocol": "MESOS_TCP", "ipProtocol": "IPv6", "maxConsecutiveFailures": 0}],
}
DVDI = {
    "name": "archive",
    "provider": "dvdi",
    "size": 5,
    "options": {"dvdi/driver": "rexray", "dvdi/iops": "100"},
}
CSI = {
    "name": "vol-1",
    "provider": "csi",
    "options": {
        "pluginName": "nfs",
        "capability": {
            "accessMode": "MULTI_NODE_READER_ONLY",
            "accessType": "mount",
            "fsType": "nfs",
            "mountFlags": ["noatime"],
        },
        "nodeStageSecret": {"user": "/nfs/user"},
        "nodePublishSecret": {"key": "/nfs/key"},
        "volumeContext": {"server": "nas"},
    },
}
MESOS_APP = {
    "id": "/trainer",
    "tty": True,
    "secrets": {"pull": {"source": "/registry"}, "key": {"source": "/key"}},
    "networks": [{"name": "front", "labels": {"tier": "1"}}, {"mode": "container", "name": "back"}],
    "container": {
        "type": "MESOS",
        "docker": {"image": "trainer:2", "pullConfig": {"secret": "pull"}},
        "linuxInfo": {
            "seccomp": {"profileName": "strict.json"},
            "ipcInfo": {"mode": "PRIVATE", "shmSize": 64},
        },
        "portMappings": [
            {"containerPort": 6006, "hostPort": 0, "networkNames": ["front"]},
            {"containerPort": 0, "name": "peer"},
        ],
        "volumes": [
            {"containerPath": "key.pem", "secret": "key"},
            {"containerPath": "archive", "mode": "RW", "external": DVDI},
            {"containerPath": "models", "mode": "RO", "external": CSI},
        ],
    },
    "healthChecks": [{"protocol": "COMMAND", "command": {"value": "test -f alive"}}],
    "check": {"exec": {"command": {"argv": ["ls", "-l"]}}},
}
DISK = {"type": "mount", "size": 100, "maxSize": 200, "constraints": [["path", "LIKE", ".*ssd.*"]]}
RESIDENT_APP = {
    "id": "/db",
    "cmd": "it's on",
    "executor": "/opt/my executor",
    "executorResources": {"cpus": 0.2},
    "ports": [5432],
    "requirePorts": True,
    "container": {
        "type": "MESOS",
        "volumes": [{"containerPath": "data", "mode": "RW", "persistent": DISK}],
    },
    "check": {"tcp": {"port": 5433}},
}
OLD_ADDRESS_APP = {
    "id": "/pinger",
    "args": ["ping", "gateway"],
    "ipAddress": {
        "networkName": "lab",
        "labels": {"zone": "a"},
        "discovery": {"ports": [{"number": 7, "name": "echo", "protocol": "udp"}]},
    },
}
VIDEO = {"inputs": ["in/*.mp4", "s3://cameras/a"], "output": "out", "tensors": {"size": [8, 4]}}
VIDEO_APP = {"id": "/frames", "gpus": 1, "video": VIDEO}
TUNED_VIDEO_APP = {
    "id": "/cameras",
    "gpus": 1,
    "video": VIDEO
    | {
        "cpuFallback": True,
        "fps": 2,
        "watch": True,
        "keyframesOnly": True,
        "mask": [[0.0, 0.9, 0.25, 0.1]],
        "pathPattern": "{camera}/%s",
        "timezone": "Europe/Berlin",
        "localClock": True,
        "from": 1.5,
        "to": 60.0,
        "stream": 1,
        "exclude": ["*_sub.mp4"],
        "settleSeconds": 2.0,
        "tensors": {
            "size": [8, 4],
            "fit": "crop",
            "dtype": "float16",
            "mean": [0.5, 0.5, 0.5],
            "std": [0.2, 0.2, 0.2],
            "store": False,
        },
        "thumbnails": {"width": 64, "quality": 70},
        "contactSheet": True,
        "plugin": [
            "models:embed",
            {
                "function": "models:Detect",
                "args": {"labels": ["person"], "threshold": 0.5},
                "version": "2",
                "tensors": {"size": [16, 8]},
                "batchSize": 4,
                "when": "moving",
            },
        ],
        "replace": True,
    },
}
TIMES = {"intervalSeconds": 9, "timeoutSeconds": 3}
TUNED_APP = {
    "id": "/tuned",
    "cmd": "serve",
    "portDefinitions": [{"name": "admin"}, {}],
    "container": {"type": "MESOS", "linuxInfo": {"seccomp": {"unconfined": True}}},
    "healthChecks": [
        {"protocol": "MESOS_TCP", "gracePeriodSeconds": 7, "delaySeconds": 1, **TIMES}
    ],
    "readinessChecks": [
        {
            "name": "warm",
            "protocol": "HTTPS",
            "portName": "admin",
            "preserveLastResponse": True,
            **TIMES,
        }
    ],
    "check": {"tcp": {"portIndex": 1}, **TIMES},
}
SHARED_VOLUME_APP = {
    "id": "/viewer",
    "cmd": "view",
    "container": {
        "type": "MESOS",
        "volumes": [
            {"containerPath": "archive", "mode": "RO", "external": DVDI | {"shared": True}}
        ],
    },
    "check": {"exec": {"command": {"shell": "ls archive"}}},
}
APPS = [HOST_APP, OLD_DOCKER_APP, MESOS_APP, RESIDENT_APP, OLD_ADDRESS_APP, VIDEO_APP]
APPS += [TUNED_VIDEO_APP, TUNED_APP, SHARED_VOLUME_APP]

GROUP = {
    "id": "shop",
    "enforceRole": True,
    "apps": [{"id": "web", "cmd": "serve", "dependencies": ["store", "/elsewhere"]}],
    "groups": [
        {"id": "store", "apps": [{"id": "db", "cmd": "db"}, {"id": "cache", "cmd": "cache"}]},
        {"id": "/shop/batch", "dependencies": ["../web"], "apps": [{"id": "mail", "cmd": "mail"}]},
    ],
}

SIZE = {"cpus": 1, "mem": 64, "disk": 0}
UCR_JOB = {
    "id": "prod.report",
    "description": "Sums up the day",
    "labels": {"team": "data"},
    "run": {
        **SIZE,
        "gpus": 1,
        "cmd": "report",
        "user": "batch",
        "env": {"DAY": "today", "KEY": {"secret": "key"}},
        "secrets": {"key": {"source": "/key"}, "cert": {"source": "/cert"}},
        "artifacts": [{"uri": "http://files.test/report", "executable": True, "extract": False}],
        "ucr": {"image": {"id": "report:3", "kind": "docker", "forcePull": True}},
        "volumes": [
            {"containerPath": "/out", "hostPath": "/srv/out", "mode": "RW"},
            {"containerPath": "cert.pem", "secret": "cert"},
        ],
        "networks": [{"mode": "container", "name": "batch"}],
        "placement": {"constraints": [{"attribute": "rack", "operator": "EQ", "value": "r 1"}]},
        "maxLaunchDelay": 120,
        "restart": {"policy": "ON_FAILURE", "activeDeadlineSeconds": 600},
        "taskKillGracePeriodSeconds": 2.5,
    },
    "schedules": [
        {
            "id": "nightly",
            "cron": "0 3 * * MON-FRI",
            "timezone": "Asia/Tokyo",
            "startingDeadlineSeconds": 60,
            "concurrencyPolicy": "FORBID",
            "enabled": False,
        }
    ],
}
DOCKER_JOB = {
    "id": "cleanup",
    "dependencies": [{"id": "prod.report"}],
    "run": {**SIZE, "args": ["--all"], "docker": {"image": "cleanup", "privileged": True}},
}
VIDEO_JOB = {"id": "frames", "run": {**SIZE, "mem": 512, "video": VIDEO | {"plugin": "a:b"}}}
DOCUMENTS = [*APPS, GROUP, UCR_JOB, DOCKER_JOB, VIDEO_JOB]


def app(**keys):
    return {"id": "/a", "cmd": "sleep 9", **keys}


def job(**run):
    return {"id": "a", "run": {**SIZE, "cmd": "true", **run}}


def read(document, context=ANYWHERE):
    return read_definition(document, context).value


def warnings(document, context=ANYWHERE):
    return {each.path: each.message for each in read_definition(document, context).warnings}


def refusal(document, context=ANYWHERE):
    with pytest.raises(Invalid) as caught:
        read_definition(document, context)
    return caught.value


def faults(document, context=ANYWHERE):
    return {fault.path: fault.message for fault in refusal(document, context).faults}


def apps_of(definition):
    return getattr(definition, "all_apps", [getattr(definition, "run", definition)])


def launched(app, id="t1", **settings):
    """The app's TaskInfo, where the offer's ports start at 31000."""
    ports = tuple(31000 + i if port == 0 else port for i, port in enumerate(app.host_ports))
    return task_info(app, Launch(id, "2024-01-01T00:00:00.000Z", "n1", "a1", ports, **settings))


def mesos(**keys):
    return {"type": "MESOS", **keys}


def volume(mode="RW", path="data", **keys):
    return mesos(volumes=[{"containerPath": path, "mode": mode, **keys}])


def docker(**keys):
    return {"docker": {"image": "x", **keys}}
