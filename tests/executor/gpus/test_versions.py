"""Doctor names a clash of versions as one."""

from importlib import metadata

import pytest

from executor.gpus.doctor.host import Host
from executor.gpus.doctor.trials import _fix_for
from executor.gpus.doctor.versions import clashes

OURS = ["numba-cuda[cu12]>=0.30; extra == 'gpu'", "numba-cuda[cu13]>=0.30; extra == 'gpu-cu13'"]
NUMBA_CUDA = [
    *("cuda-bindings<13; extra == 'cu12'", "nvidia-nvjitlink-cu12; extra == 'cu12'"),
    *("cuda-bindings==13.*; extra == 'cu13'", "nvidia-nvjitlink>=13; extra == 'cu13'"),
]


def found(folder, extra, **packages):
    everything = {"mesos_gpu_framework": ("0.1", OURS), "numba_cuda": ("0.30.4", NUMBA_CUDA)}
    for name, (version, needs) in (everything | packages).items():
        (folder / f"{name}-{version}.dist-info").mkdir()
        lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {n}" for n in needs)]
        (folder / f"{name}-{version}.dist-info/METADATA").write_text("\n".join(lines))
    return clashes(metadata.distributions(path=[str(folder)]), extra)


def test_cuda_12_packages_installed_over_pytorchs(tmp_path):
    torch = ("2.11.0", ["cuda-bindings>=13.0.3", "sympy>=99", "not a requirement"])
    assert found(tmp_path, "gpu", torch=torch, cuda_bindings=("12.9.1", []), sympy=("1", [])) == [
        "torch needs cuda-bindings>=13.0.3, and 12.9.1 is installed"
    ]


def test_what_an_extra_of_an_extra_needs(tmp_path):
    packages = {"cuda_bindings": ("13.0.3", []), "nvidia_nvjitlink": ("12.9", [])}
    assert found(tmp_path, "gpu-cu13", **packages) == [
        "numba-cuda needs nvidia-nvjitlink>=13, and 12.9 is installed"
    ]


def test_packages_that_agree_or_are_absent(tmp_path):
    assert found(tmp_path, "gpu", cuda_bindings=("12.9.1", [])) == []


@pytest.mark.parametrize(
    ("clash", "error", "fix"),
    [
        ((), "module 'numpy' has no attribute 'row_stack'", "in a package, not the card"),
        (("numba needs numpy<2.6",), "cannot use the GPU: ImportError", "numba needs numpy<2.6"),
        (("numba needs numpy<2.6",), "the GPU failed: CUDA_ERROR_LAUNCH_FAILED", "dmesg"),
    ],
)
def test_only_the_cards_own_errors_send_anyone_to_dmesg(clash, error, fix):
    assert fix in _fix_for(Host(clashes=clash), error)
