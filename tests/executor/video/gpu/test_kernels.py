import importlib
import os
import pkgutil
import re

import numpy as np
import pytest
from attrs import evolve
from hypothesis import given, settings
from hypothesis import strategies as st

import executor.video.engines.gpu
from executor.protocol.video_spec import Tensors
from executor.video.engines.contract import SUMS, Layout, Picture
from executor.video.engines.rendering import View
from tests.support.gpu.child import Child
from tests.support.gpu.equipment import require_gpu_extra
from tests.support.gpu.reference import CASES, Case

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@pytest.fixture(scope="module")
def simulator():
    require_gpu_extra()
    with Child(os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}) as child:
        yield child


def simulate(case):
    """Also returns the names of the kernels that were launched."""
    from numba import cuda

    from executor.video.engines.gpu import kernels, launches

    stream, rendering, count = cuda.stream(), case.rendering, case.count
    packing, surfaces = launches.Packing(case.layout, with_chroma=True), case.surfaces()
    samples = cuda.to_device(np.concatenate([surfaces[0, : packing.luma], surfaces.ravel()]))
    sums = cuda.to_device(np.zeros(count * SUMS * kernels.PARTS, np.int64))
    launches.measure(packing, samples, count, True, sums, stream)
    renderer = launches.Renderer(rendering, stream)
    narrowed = cuda.device_array(count * packing.narrowed_size(rendering), np.int16)
    images = cuda.device_array(count * np.prod(rendering.shape), renderer.dtype)
    renderer.render(packing, samples, count, narrowed, images, 0)
    return (
        sums.copy_to_host().reshape(count, SUMS, -1).sum(axis=2).tolist(),
        images.copy_to_host().view(rendering.dtype).reshape(count, *rendering.shape),
        {name for name, kernel in vars(kernels).items() if getattr(kernel, "grid_dim", None)},
    )


def run_compiled(case, batch_size=2):
    from numba import cuda

    from executor.video.engines.gpu import batches, memory

    stream, surfaces = cuda.stream(), case.surfaces()
    on_device, batch = cuda.to_device(surfaces), batches.Batches(stream)
    sums, images = [], []
    for index in range(case.count):
        address = memory.address_of(on_device) + index * surfaces[0].nbytes
        batch.add(Picture(index, case.layout, address), (case.rendering,))
        if (index + 1) % batch_size == 0 or index + 1 == case.count:
            results = batch.submit()()
            sums += results.sums.tolist()
            images += list(results.on_host[0].copy())
    return sums, np.array(images)


def every_kernel():
    """Wherever in the package it is defined."""
    from numba.cuda.dispatcher import CUDADispatcher

    package = executor.video.engines.gpu
    names = [m.name for m in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")]
    return {
        value.__name__: value
        for module in map(importlib.import_module, names)
        for value in vars(module).values()
        if isinstance(value, CUDADispatcher) and not value.targetoptions.get("device")
    }


def kernel_names():
    return set(every_kernel())


def compile_for(capability):
    """For each kernel, the PTX, cubin and linker's log of every signature that the cases need."""
    for case in CASES.values():
        run_compiled(case)
    built = {}
    for name, kernel in every_kernel().items():
        built[name] = [
            (each.inspect_asm(capability), *link(each.library.get_ltoir(capability), capability))
            for each in kernel.overloads.values()
        ]
    return built


def link(code, capability):
    """As Numba does, with link-time optimisation, but with a log."""
    from cuda.bindings import nvjitlink

    options = ["-arch=sm_{}{}".format(*capability), "-lto", "-verbose", "-no-cache"]
    linker = nvjitlink.create(len(options), options)
    nvjitlink.add_data(linker, nvjitlink.InputType.LTOIR, code, len(code), "kernel")
    nvjitlink.complete(linker)
    cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
    log = bytearray(nvjitlink.get_info_log_size(linker))
    nvjitlink.get_linked_cubin(linker, cubin)
    nvjitlink.get_info_log(linker, log)
    nvjitlink.destroy(linker)
    return bytes(cubin), log.decode()


def assert_right(case, sums, images):
    assert sums == case.sums()
    np.testing.assert_array_equal(images, case.images(), strict=True)


@pytest.mark.parametrize("capability", [(7, 5), (9, 0)], ids=["sm_75", "sm_90"])
def test_every_kernel_compiles_with_no_float64_and_no_spills(stand_in, capability):
    built = stand_in(compile_for, capability)

    assert built
    for name, variants in built.items():
        assert variants, f"no case launches {name}"
        for ptx, cubin, log in variants:
            assert cubin.startswith(b"\x7fELF")
            assert ".target sm_{}{}".format(*capability) in ptx
            assert ".f64" not in ptx, name
            assert not re.search(r"\b(div|rem)\.[su]", ptx), f"{name} divides, which is slow"
            assert set(re.findall(r"(\d+) bytes (?:spill|stack frame)", log)) == {"0"}, log
            assert int(re.search(r"[Uu]sed (\d+) registers", log)[1]) <= 64, log


def test_every_kernel_equals_numpy_in_the_simulator(simulator, stand_in):
    for case in (evolve(each, count=2) for each in CASES.values()):
        sums, images, launched = simulator(simulate, case)
        assert_right(case, sums, images)
    assert launched == stand_in(kernel_names)


@each_case
def test_compiled_kernels_equal_numpy(on_gpu, case):
    assert_right(case, *on_gpu(run_compiled, case))


def test_sums_do_not_overflow_on_the_largest_harshest_picture(on_gpu):
    case = Case(Layout(4096, 512, depth=12), Tensors((2, 2)), count=1)
    assert_right(case, *on_gpu(run_compiled, case))


@st.composite
def cases(draw):
    shift = draw(st.sampled_from([(1, 1), (1, 0), (0, 0)]))
    width, height = draw(st.integers(1, 150)) << shift[0], draw(st.integers(1, 80)) << shift[1]
    tags = draw(st.sampled_from([1, 2, 9])), draw(st.booleans())
    target = Tensors(
        (draw(st.integers(1, 140)), draw(st.integers(1, 40))),
        draw(st.sampled_from(["stretch", "crop", "letterbox"])),
        draw(st.sampled_from(["uint8", "float16", "float32"])),
    )
    view = View(*(draw(st.booleans()) for _ in range(3)), draw(st.sampled_from([1.0, 4 / 3])))
    layout = Layout(width, height, draw(st.sampled_from([8, 10, 12])), shift, *tags)
    return Case(layout, target, view, draw(st.integers(1, 5)))


@settings(max_examples=60)
@given(case=cases(), batch_size=st.integers(1, 5))
def test_compiled_kernels_equal_numpy_at_any_size(on_gpu, case, batch_size):
    assert_right(case, *on_gpu(run_compiled, case, batch_size))
