import pytest

from framework import definitions
from framework.definitions import Context, marathon_reply, parse, write_app
from tests.support.documents import (
    CSI,
    DISK,
    DVDI,
    RESIDENT_APP,
    VIDEO,
    app,
    docker,
    faults,
    mesos,
    read,
    refusal,
    volume,
    warnings,
)
from tests.support.world import PREEMPTIBLE

DOCKER = {"docker": {"image": "x"}}
BRIDGE = [{"mode": "container/bridge"}]
TWO_NETWORKS = [{"name": "a"}, {"name": "b"}]
SINGLE = {"MARATHON_SINGLE_INSTANCE_APP": "true"}
SURGE = {"minimumHealthCapacity": 1, "maximumOverCapacity": 1}
COMMAND = {"protocol": "COMMAND", "command": {"value": "true"}}
HALF = {"minimumHealthCapacity": 0.5, "maximumOverCapacity": 0}
SECRET = {"s": {"source": "/s"}}
LAB = {"networkName": "lab"}
CARDS, BEHAVIOR = "CUDA_VISIBLE_DEVICES", "GPU_SCHEDULING_BEHAVIOR"


def with_gpus(spelling):
    return parse(b'{"id": "a", "cmd": "true", "gpus": %s}' % spelling.encode())


@pytest.mark.parametrize("spelling", ["1", "1.0", "1e0", "10e-1", "0.1e1"])
def test_whole_gpus_in_any_spelling(spelling):
    assert repr(read(with_gpus(spelling)).resources.gpus) == "1"


@pytest.mark.parametrize(
    ("spelling", "code"),
    [
        *((s, "error.expected.int") for s in ("0.5", "1.0001", "3000000000", "1e999", "1e-999")),
        ("1.00000000000000000001", "error.expected.int"),
        ("1e-99999999999999999999", "error.expected.int"),
        pytest.param("9" * 5000, "error.expected.int", id="long"),
        *((s, "error.expected.jsnumber") for s in ('"1"', "true", "[]")),
        ("-1", "error.min"),
    ],
)
def test_other_gpus_are_refused(spelling, code):
    refused = refusal(with_gpus(spelling))
    reply = marathon_reply(refused)
    assert reply["details"] == [{"path": "/gpus", "errors": [code]}]
    assert reply["message"].startswith("Invalid JSON: /gpus: must be a whole number")
    assert "TASK_ERROR" in reply["message"]


def test_gpus_under_docker_name_the_fix():
    reply = marathon_reply(refusal(app(gpus=1, container=DOCKER)))
    errors = ["GPU resources only work with the Mesos containerizer"]
    assert reply["details"] == [{"path": "/", "errors": errors}]
    assert reply["message"].startswith("Object is not valid: ")
    assert 'container.type "MESOS"' in reply["message"]


@pytest.mark.parametrize(
    ("keys", "path", "code"),
    [
        ({"id": None}, "/id", "error.path.missing"),
        ({"id": "A"}, "/id", "error.pattern"),
        ({"cpus": 0}, "/cpus", "error.min"),
        ({"mem": 1e13}, "/mem", "error.max"),
        ({"instances": "2"}, "/instances", "error.expected.jsnumber"),
        ({"cmd": 1}, "/cmd", "error.expected.jsstring"),
        ({"cmd": ""}, "/cmd", "error.minLength"),
        ({"cmd": "a\0b"}, "/cmd", "error.pattern"),
        ({"labels": {"a": "\ud800"}}, "/labels/a", "error.pattern"),
        ({"labels": []}, "/labels", "error.expected.jsobject"),
        ({"env": {"N": 1}}, "/env/N", "error.expected.jsstring"),
        ({"env": {"A=B": "c"}}, "/env/A=B", "error.pattern"),
        ({"args": "x"}, "/args", "error.expected.jsarray"),
        ({"tty": 1}, "/tty", "error.expected.jsboolean"),
        ({"fetch": [{"uri": "u" * 1025}]}, "/fetch(0)/uri", "error.maxLength"),
        ({"killSelection": "X"}, "/killSelection", "error.unknown.enum.literal"),
        ({"acceptedResourceRoles": []}, "/acceptedResourceRoles", "error.minLength"),
    ],
)
def test_wire_codes(keys, path, code):
    assert marathon_reply(refusal(app(**keys)))["details"] == [{"path": path, "errors": [code]}]


@pytest.mark.parametrize(
    ("keys", "path", "words"),
    [
        ({"cpus": "0.5"}, "/cpus", "remove the quotes"),
        ({"env": {"a/b": 5}}, "/env/a~1b", "put it in double quotes"),
        ({"cmd": None}, "/", "nothing to run"),
        ({"cmd": "w"}, "/cmd", "at least 2"),
        ({"args": ["x"]}, "/", "both cmd and args"),
        ({"video": VIDEO}, "/video", "takes the place of cmd"),
        ({"cmd": None, "video": VIDEO | {"inputs": [1]}}, "/video/inputs/0", "must be"),
        ({"containers": []}, "/containers", "pods are not supported"),
        ({"dependencies": ["/a"]}, "/dependencies", "depend on itself"),
        ({"resourceLimits": {"mem": 64}}, "/resourceLimits/mem", "at least mem, 128"),
        ({"resourceLimits": {"mem": 64}, "mem": 0}, "/resourceLimits/mem", "more than 0"),
        ({"env": {"A": {"secret": "s"}}}, "/env/A", "not in secrets"),
        ({"fetch": [{"uri": "u", "destPath": "../x"}]}, "/fetch/0/destPath", "inside the sandbox"),
        ({"fetch": [{"uri": "u"}], "uris": ["u"]}, "/uris", "conjunction with fetch"),
        ({"unreachableStrategy": {"inactiveAfterSeconds": 1}}, "/unreachableStrategy", "expunge"),
        ({"labels": SINGLE, "instances": 2}, "/instances", "only have one"),
        ({"labels": SINGLE, "upgradeStrategy": SURGE}, "/upgradeStrategy", "0 and 0"),
        ({"constraints": [["a"]]}, "/constraints/0", "OPERATOR"),
        ({"constraints": [["a", "unique"]]}, "/constraints/0/1", "UNIQUE"),
        ({"constraints": [["a", "UNIQUE", "1"]]}, "/constraints/0", "does not accept"),
        ({"constraints": [["a", "LIKE"]]}, "/constraints/0", "regular expression"),
        ({"constraints": [["a", "UNLIKE", "("]]}, "/constraints/0", "not a valid regular"),
        ({"constraints": [["a", "MAX_PER", "x"]]}, "/constraints/0", "integer"),
        ({"constraints": [["a", "GROUP_BY", "1.5"]]}, "/constraints/0", "integer"),
        ({"constraints": [["a", "IS", "a b"]]}, "/constraints/0", "LIKE"),
        ({"container": {}}, "/container/docker", "required for type DOCKER"),
        ({"container": docker(credential={})}, "/container/docker/credential", "pullConfig"),
        ({"container": mesos(**docker(network="HOST"))}, "/container/docker/network", "networks"),
        ({"container": DOCKER | {"linuxInfo": {}}}, "/container/linuxInfo", "MESOS"),
        ({"container": mesos(linuxInfo={"seccomp": {}})}, "/container/linuxInfo/seccomp", "either"),
        ({"container": volume(secret="s")}, "/container/volumes/0/secret", "not in secrets"),
        ({"container": volume(None, hostPath="x")}, "/container/volumes/0/mode", "required"),
        ({"container": volume(external=CSI)}, "/container/volumes/0/mode", '"RO"'),
        ({"container": volume(external=DVDI), "instances": 2}, "/instances", "at most 1"),
        ({"container": volume("RO", persistent=DISK)}, "/container/volumes/0/mode", '"RW"'),
        (
            {"container": volume(path="/d", persistent=DISK)},
            "/container/volumes/0/containerPath",
            "plain name",
        ),
        (
            {"container": volume(persistent={"size": 1, "maxSize": 2})},
            "/container/volumes/0/persistent/maxSize",
            "Only mount",
        ),
        (
            {"container": volume(external=DVDI | {"options": {}})},
            "/container/volumes/0/external/options",
            "dvdi/driver",
        ),
        (RESIDENT_APP | {"role": "*"}, "/role", "--role"),
        (RESIDENT_APP | {"upgradeStrategy": SURGE}, "/upgradeStrategy/maximumOverCapacity", "be 0"),
        (RESIDENT_APP | {"unreachableStrategy": {}}, "/unreachableStrategy", "disabled"),
        (RESIDENT_APP | {"acceptedResourceRoles": ["x"]}, "/acceptedResourceRoles", "absent"),
        ({"networks": [{"mode": "host"}, *BRIDGE]}, "/networks", "single host network"),
        ({"networks": [{"mode": "host", "name": "a"}]}, "/networks/0", "may not have names"),
        ({"networks": [{"name": "a"}, {"name": "a"}]}, "/networks/1", "Duplicate"),
        ({"networks": TWO_NETWORKS, "container": DOCKER}, "/networks", "single container"),
        ({"networks": BRIDGE, "ipAddress": {}}, "/", "both networks and ipAddress"),
        ({"networks": BRIDGE, "container": docker(network="HOST")}, "/", "both container.docker"),
        ({"ipAddress": {}, "ports": [1]}, "/ports", "both an IP address and port"),
        ({"ports": [1], "portDefinitions": [{"port": 2}]}, "/ports", "numbers differ"),
        ({"ports": [0, 0, 1, 1]}, "/ports/3", "unique"),
        ({"portDefinitions": [{"name": "a"}] * 2}, "/portDefinitions/1", "names must be unique"),
        (
            {"networks": TWO_NETWORKS, "container": mesos(portMappings=[{"hostPort": 0}])},
            "/container/portMappings/0/networkNames",
            "must name one network",
        ),
        (
            {"networks": BRIDGE, "container": mesos(portMappings=[{"hostPort": 80}] * 2)},
            "/container/portMappings/1/hostPort",
            "mapped twice",
        ),
        (
            {"networks": BRIDGE, "container": docker(portMappings=[{}]) | {"portMappings": [{}]}},
            "/container/docker/portMappings",
            "given twice",
        ),
        ({"healthChecks": [{"portIndex": 1}]}, "/healthChecks/0", "portIndex is 1"),
        ({"healthChecks": [{"protocol": "MESOS_TCP"}], "ports": []}, "/healthChecks/0", "0 ports"),
        ({"healthChecks": [{"protocol": "MESOS_TCP"}] * 2}, "/healthChecks", "at most one"),
        ({"healthChecks": [{"protocol": "COMMAND"}]}, "/healthChecks/0/command", "required"),
        ({"healthChecks": [COMMAND | {"protocol": "TCP"}]}, "/healthChecks/0/command", "COMMAND"),
        ({"healthChecks": [{"ipProtocol": "IPv6"}]}, "/healthChecks/0/ipProtocol", "DOCKER"),
        ({"readinessChecks": [{}]}, "/readinessChecks/0/portName", "http-api"),
        ({"readinessChecks": [{"portName": "default"}] * 2}, "/readinessChecks", "at most one"),
        (
            {"readinessChecks": [{"portName": "default", "intervalSeconds": 10}]},
            "/readinessChecks/0/timeoutSeconds",
            "less than intervalSeconds",
        ),
        ({"check": {"tcp": {}, "http": {}}}, "/check", "exactly one"),
        ({"check": {"tcp": {}}, "container": DOCKER}, "/check", "MESOS"),
        ({"check": {"exec": {"command": {}}}}, "/check/exec/command", "shell or argv"),
    ],
)
def test_one_mistake_is_one_fault(keys, path, words):
    [fault] = refusal(app(**keys)).faults
    assert fault.path == path
    assert words in fault.message


def test_every_fault_is_reported_together():
    document = app(
        cpus=-1,
        env={"A": 1, "B": True},
        gpus=1,
        container=DOCKER,
        ports=[1, 1],
        constraints=[["a", "NEAR"], ["b", "MAX_PER"]],
    )
    assert set(faults(document)) == {
        *("/cpus", "/env/A", "/env/B", "/", "/ports/1", "/constraints/0/1", "/constraints/1")
    }


@pytest.mark.parametrize(
    ("keys", "path", "words"),
    [
        ({"gpu": 1}, "/gpu", 'did you mean "gpus"?'),
        ({"memory": 1}, "/memory", '"mem"'),
        ({"health_checks": []}, "/health_checks", '"healthChecks"'),
        ({"CPUs": 1}, "/CPUs", '"cpus"'),
        ({"image": "x"}, "/image", '"container.docker.image"'),
        ({"healthChecks": [{"pth": "/"}]}, "/healthChecks/0/pth", '"path"'),
        ({"\x1b[2J": 1}, "/\\x1b[2J", "unknown key, ignored"),
        ({"cmd": None, "video": VIDEO | {"fsp": 1}}, "/video/fsp", "fps"),
        ({"cmd": None, "video": VIDEO, "gpus": 2}, "/gpus", "one GPU"),
        ({"cmd": None, "container": mesos()}, "/", "nothing to run"),
        ({"storeUrls": ["u"]}, "/storeUrls", "obsolete"),
        (
            {"labels": {"GPU_SCHEDULING_BEHAVIOR": "x"}},
            "/labels/GPU_SCHEDULING_BEHAVIOR",
            "ignored",
        ),
        ({"executorResources": {}}, "/executorResources", "no effect"),
        ({"container": mesos(portMappings=[{}])}, "/container/portMappings", "ignored"),
        ({"container": mesos(**docker(privileged=True))}, "/container/docker/privileged", "effect"),
        ({"networks": BRIDGE, "requirePorts": True}, "/requirePorts", "hostPort"),
        ({"networks": BRIDGE, "ports": [80]}, "/ports", "portMappings"),
        ({"ipAddress": {"groups": ["g"]}}, "/ipAddress/groups", "ignored"),
        ({"healthChecks": [COMMAND] * 2}, "/healthChecks/1", "not run"),
        ({"healthChecks": [{"delaySeconds": 60}]}, "/healthChecks/0/delaySeconds", "MESOS_HTTP"),
        ({"healthChecks": [{"protocol": "TCP", "path": "/up"}]}, "/healthChecks/0/path", "TCP"),
        ({"healthChecks": [COMMAND | {"port": 80}]}, "/healthChecks/0/port", "COMMAND"),
        ({"healthChecks": [COMMAND | {"portIndex": 1}]}, "/healthChecks/0/portIndex", "COMMAND"),
        ({"healthChecks": [{"port": 80, "portIndex": 1}]}, "/healthChecks/0/portIndex", "beside"),
        ({"check": {"tcp": {"port": 80, "portIndex": 1}}}, "/check/tcp/portIndex", "beside"),
        (
            {"healthChecks": [{"protocol": "MESOS_HTTP", "ignoreHttp1xx": True}]},
            "/healthChecks/0/ignoreHttp1xx",
            "MESOS_HTTP",
        ),
        ({"cmd": None, "video": VIDEO, "executorResources": {}}, "/executorResources", "effect"),
        ({"cmd": None, "video": VIDEO, "upgradeStrategy": HALF}, "/upgradeStrategy", "end first"),
        ({"fetch": [{"uri": "a.zip?v=1", "executable": True}]}, "/fetch/0/executable", "unpacked"),
        ({"labels": {"PREEMPTABLE": "true"}}, "/labels/PREEMPTABLE", 'mean "PREEMPTIBLE'),
        (
            {"labels": {"GPU_SCHEDULING_BEHAVIOUR": ""}},
            "/labels/GPU_SCHEDULING_BEHAVIOUR",
            BEHAVIOR,
        ),
        ({"secrets": SECRET}, "/secrets/s", "refers to it"),
        ({"env": {CARDS: "0"}}, f"/env/{CARDS}", "gpus is 0"),
        ({"env": {CARDS: "0"}, "gpus": 1}, f"/env/{CARDS}", "replaced"),
        ({"labels": {BEHAVIOR: "headroom"}, "gpus": 1}, f"/labels/{BEHAVIOR}", "need no GPU"),
        (
            {
                "labels": {BEHAVIOR: "restricted", **PREEMPTIBLE},
                "upgradeStrategy": {"minimumHealthCapacity": 0},
            },
            f"/labels/{BEHAVIOR}",
            "any node",
        ),
        ({"labels": PREEMPTIBLE}, "/labels/PREEMPTIBLE", "minimumHealthCapacity to 0"),
        ({"labels": {"MIN_HEALTHY_SECONDS": "1m"}}, "/labels/MIN_HEALTHY_SECONDS", "seconds"),
        (RESIDENT_APP | {"labels": PREEMPTIBLE}, "/labels/PREEMPTIBLE", "never evicted"),
        ({"container": DOCKER, "tty": True}, "/tty", "no terminal"),
        ({"container": DOCKER, "user": "nobody"}, "/user", "parameter"),
        (
            {"container": DOCKER, "env": {"A": {"secret": "s"}}, "secrets": SECRET},
            "/env/A",
            "no secrets",
        ),
        (
            {"container": DOCKER, "networks": [BRIDGE[0] | {"labels": {"a": "b"}}]},
            "/networks",
            "no labels",
        ),
        ({"container": docker(network="HOST"), "ipAddress": LAB}, "/ipAddress", "ignored"),
        (
            {"container": docker(network="BRIDGE"), "ipAddress": LAB},
            "/ipAddress/networkName",
            "USER",
        ),
    ],
)
def test_nothing_is_dropped_in_silence(keys, path, words):
    [(found, message)] = warnings(app(**keys)).items()
    assert found == path
    assert words in message


@pytest.mark.parametrize(
    "keys",
    [
        {"healthChecks": [{"protocol": "HTTP"}, {"protocol": "TCP", "path": "/"}, COMMAND]},
        {"healthChecks": [{"delaySeconds": 0}, {"protocol": "MESOS_TCP", "delaySeconds": 60}]},
        {"fetch": [{"uri": "tool", "executable": True, "cache": True}]},
        {"env": {CARDS: ""}, "labels": {BEHAVIOR: "headroom"}},
        {"env": {CARDS: "-1"}, "labels": {"GPU_SCHEDULER": "ours"}},
        {
            "cmd": None,
            "video": VIDEO | {"cpuFallback": True},
            "gpus": 1,
            "labels": {BEHAVIOR: "headroom"},
        },
        {"user": "nobody", "container": docker(parameters=[{"key": "user", "value": "nobody"}])},
    ],
)
def test_what_takes_effect_earns_no_warning_and_nor_do_the_defaults_in_its_reply(keys):
    assert not warnings(app(**keys))
    assert not warnings(write_app(read(app(**keys)), video=True))


def test_a_listing_of_apps_is_told_how_to_become_a_group():
    with pytest.raises(definitions.Invalid, match='add "id": "/"'):
        definitions.read_definition({"apps": []}, definitions.Context())


def test_only_mesos_has_a_cache():
    cached = app(fetch=[{"uri": "u", "cache": True}])
    assert list(warnings(cached, Context(embedded=True))) == ["/fetch/0/cache"]


def test_a_key_that_cannot_be_read_causes_no_warning_about_another():
    assert not refusal(app(gpus="1", labels={"GPU_MODEL": "L4"})).warnings


def test_a_refusal_keeps_the_warning_that_explains_it():
    [warning] = refusal({"id": "a", "command": "true"}).warnings
    assert str(warning) == '/command: unknown key, ignored: did you mean "cmd"?'
