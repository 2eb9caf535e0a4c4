"""`framework doctor`: whole over the stand-in driver, and its judgement of each kind of node."""

import json
import os

import pytest
from attrs import evolve

from executor.gpus.declaration import DeclarationError, Gpus, disagreements, read_declaration
from executor.gpus.doctor.agent_flags import agent_flags
from executor.gpus.doctor.diagnosis import judge
from executor.gpus.doctor.host import CUDA, DECODE, ENCODE, LIBRARIES, Host, examine
from executor.gpus.doctor.trials import _judge_gpu
from executor.protocol.gpus import Card, Inventory
from tests.support.gpu.child import Child
from tests.support.gpu.rig import uuid
from tests.support.running import run

T4 = Card("GPU-a", "Tesla T4", 15 * 2**30)
WELL = Host(
    inventory=Inventory((T4,)),
    driver="550.54.14",
    positions={T4.uuid: 3},
    generations={T4.uuid: (7, 5)},
    packages={"PyNvVideoCodec": "3.0.0", "numba-cuda": "0.30.4", "cuda-bindings": "12.9.0"},
    has_devices_cgroup=True,
)
BARE = Host(
    inventory=Inventory(trouble="no driver"), nvml_error=12, missing_libraries=frozenset(LIBRARIES)
)
IMEX = "/dev/nvidia-caps-imex-channels"
COUNT, MEMORY, MODEL = "FRAMEWORK_GPU_COUNT", "FRAMEWORK_GPU_MEMORY_BYTES", "FRAMEWORK_GPU_MODEL"


def checks_of(environment):
    done = run("doctor", "--json", environment=environment)
    reply = json.loads(done.stdout)
    assert reply["ok"] == (done.returncode == 0)
    return reply["ok"], {check["name"]: check for check in reply["checks"]}


def test_it_really_decodes_on_each_card_and_notices_one_that_computes_wrongly(whole_driver):
    node = whole_driver(cards="glg", engines=3)
    node["CUDA_VISIBLE_DEVICES"] = "2,1"
    is_ok, checks = checks_of(node)
    assert uuid(2) in checks["card 0"]["detail"]
    assert checks["card 0: H.264 decoder"]["detail"].startswith("3 engines; 48x16 to 4096x4096")
    assert checks["card 0: NVDEC and kernels"]["status"] == "ok"
    assert [name for name in checks if checks[name]["status"] == "failed"] == ["card 1"]
    assert not is_ok
    _, checks = checks_of(node | {"STAND_IN_SKIP_KERNELS": "1"})
    assert "wrong sum" in checks["card 0: NVDEC and kernels"]["detail"]


def test_figures_that_differ_from_the_cpus_fail():
    _, check = _judge_gpu(WELL, ["caps", "trial"], {"sums": [[1, 2]]}, {"sums": [[1, 3]]})
    assert check.status == "failed" and check.fix


def test_with_no_gpu_it_lists_every_check_calmly_and_tries_the_cpu():
    if (here := examine(os.environ)).has_pci_card or here.driver:
        pytest.skip("this machine has an NVIDIA card")
    done = run("doctor")
    assert done.returncode == 0 and "failed" not in done.stdout and "fix:" not in done.stdout
    lines = {" ".join(line.split()) for line in done.stdout.splitlines()}
    for start in ("ok CPU decoding 8 frames", "ok NPP not needed", "skipped NVDEC and kernels"):
        assert any(line.startswith(start) for line in lines)
    assert all(check.name in done.stdout for check in judge(WELL) if check.name != "card 0")


def examined(**settings):
    os.environ.update({f"STAND_IN_{name.upper()}": value for name, value in settings.items()})
    return examine({})


def test_the_machine_is_read_through_nvml(rig):
    with Child(rig.environment()) as child:
        host = child(examined, cards="fgm", capability="120", driver="535.54.03")
        mismatched = child(examined, nvml_error="18")
    assert host.driver == "535.54.03"
    assert (host.positions, host.generations) == ({uuid(1): 1}, {uuid(1): (12, 0)})
    first = next(judge(mismatched))
    assert first.status == "failed" and first.fix.startswith("reboot")


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        (WELL, {}),
        (BARE, {}),
        (evolve(BARE, has_pci_card=True), {"NVML": "install NVIDIA's driver"}),
        (evolve(BARE, has_pci_card=True, nvml_error=9), {"NVML": "modprobe"}),
        (evolve(BARE, has_pci_card=True, in_container=True), {"NVML": "--gpus all"}),
        (evolve(WELL, driver="530.41.03"), {}),
        (evolve(WELL, driver="530.30.02"), {"driver for PyNvVideoCodec": "530.41.03"}),
        (
            evolve(WELL, driver="340.9"),
            {
                "driver for Mesos": "340.29",
                "driver for PyNvVideoCodec": "530",
                "driver for numba-cuda": "525",
            },
        ),
        (evolve(WELL, generations={T4.uuid: (10, 0)}), {"driver for PyNvVideoCodec": "570.153"}),
        (evolve(WELL, generations={T4.uuid: (6, 1)}), {"card 0": "GPU_MODEL"}),
        (
            evolve(WELL, packages={"numba-cuda": "0.30", "cuda-bindings": "13.0.1"}),
            {"driver for numba-cuda": "580", "PyNvVideoCodec": "[gpu-cu13]"},
        ),
        (evolve(WELL, clashes=("a needs b",)), {"package versions": "gpu-cu13"}),
        (evolve(WELL, missing_libraries={DECODE}), {DECODE: "libnvidia-decode-550"}),
        (evolve(WELL, missing_libraries={CUDA}), {CUDA: "libnvidia-compute-550"}),
        (evolve(WELL, in_container=True), {}),
        (
            evolve(WELL, missing_libraries={ENCODE}, in_container=True),
            {ENCODE: "add `video`", "video capability": "compute,utility,video"},
        ),
        (evolve(WELL, inventory=Inventory((T4,), {T4.uuid: "Xid"})), {"card 0": "--gpu-reset"}),
        (evolve(WELL, inventory=Inventory(trouble="hidden")), {"cards": "CUDA_VISIBLE_DEVICES"}),
        (evolve(WELL, device_folders=("/dev/nvidia-caps",)), {}),
        (evolve(WELL, device_folders=(IMEX,)), {"images on Mesos": f"rm -r {IMEX}"}),
        (evolve(WELL, can_lock=False), {"card locks": "FRAMEWORK_GPU_LOCK_DIR"}),
        (evolve(WELL, environment={COUNT: "1"}), {"declared GPUs": "go together"}),
        (evolve(WELL, environment={COUNT: "2", MEMORY: "16000000000"}), {"declared GPUs": "unset"}),
    ],
)
def test_each_fault_is_found_alone_and_names_its_fix(host, expected):
    faults = {c.name: c.fix for c in judge(host) if c.status in ("failed", "warning")}
    assert faults.keys() == expected.keys()
    assert all(expected[name] in fix for name, fix in faults.items())


def test_agent_flags_name_the_cards_by_nvmls_index():
    made = agent_flags(WELL, "lab")
    assert made.flags["isolation"].endswith(",gpu/nvidia") and not made.notes
    assert (made.flags["resources"], made.flags["nvidia_gpu_devices"]) == ("gpus:1", "3")
    assert (
        made.flags["attributes"] == "pool:lab;gpu_model:Tesla_T4;gpu_memory_mib:15360;gpu_count:1"
    )
    assert agent_flags(BARE, None).flags == {}


@pytest.mark.parametrize(
    ("host", "needed", "cause"),
    [
        (WELL, "Mesos 1.9", ""),
        (evolve(WELL, device_folders=("/dev/nvidia-caps",)), "Mesos 1.11", ""),
        (evolve(WELL, has_devices_cgroup=False), "Clusterd", "cgroups"),
        (evolve(WELL, has_old_ld_cache=False), "Clusterd", "glibc"),
    ],
)
def test_it_says_which_mesos_can_isolate_the_cards(host, needed, cause):
    (detail,) = (check.detail for check in judge(host) if check.name == "Mesos")
    assert f"needs {needed}" in detail and cause in detail
    made = agent_flags(host, None)
    assert "gpu/nvidia" in made.flags["isolation"] and made.notes == [detail] * bool(cause)


@pytest.mark.parametrize(
    ("host", "cause"),
    [
        (evolve(WELL, inventory=Inventory((evolve(T4, uuid="MIG-a"),))), "MIG"),
        (evolve(WELL, positions={}), "lost"),
        (evolve(BARE, environment={COUNT: "1", MEMORY: "2000000", MODEL: "a;b:{c}"}), "not show"),
    ],
)
def test_agent_flags_leave_out_an_isolator_that_could_not_work(host, cause):
    made = agent_flags(host, None)
    assert list(made.flags) == ["resources", "attributes"] and cause in made.notes[-1]
    attributes = dict(each.split(":") for each in made.flags["attributes"].split(";"))
    assert len(attributes) == 3 + (cause == "MIG")


def test_agent_flags_count_the_slices_and_describe_the_whole_cards():
    names = ("1g.10gb", "1g.10gb+me", "1g.10gb")
    cards = [Card(f"MIG-{n}", f"NVIDIA A100 MIG {name}", 2**33) for n, name in enumerate(names)]
    made = agent_flags(evolve(WELL, inventory=Inventory((T4, *cards))), None)
    assert made.flags["attributes"] == (
        "gpu_model:Tesla_T4;gpu_memory_mib:15360;gpu_profiles:2x1g.10gb/1x1g.10gb_me;gpu_count:4"
    )


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        ({MEMORY: "2000000"}, f"without {COUNT}:"),
        ({MODEL: "T4"}, f"without {COUNT} and {MEMORY}"),
        *(
            ({COUNT: bad, MEMORY: "2000000"}, f"{COUNT} must be")
            for bad in ("-1", "0.5", "²", "9999")
        ),
        *(({COUNT: "1", MEMORY: bad}, f"{MEMORY} must be") for bad in ("16G", "16")),
    ],
)
def test_a_bad_declaration_names_its_variable(environment, cause):
    with pytest.raises(DeclarationError, match=cause):
        read_declaration(environment)


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        (Gpus(1, 16 * 2**30, "t4"), []),
        (Gpus(0), [f"{COUNT} is 0, but NVML shows 1"]),
        (
            Gpus(3, 2**30, "A100"),
            [
                f"{COUNT} is 3, but NVML shows 1. So 2 are generic: counted, not bound",
                f"{MEMORY} is 1073741824, but NVML shows 16106127360",
                f"{MODEL} is 'A100', but NVML shows 'Tesla T4'",
            ],
        ),
    ],
)
def test_a_declaration_is_compared_with_nvml(declared, expected):
    assert list(disagreements(declared, WELL.inventory)) == expected
