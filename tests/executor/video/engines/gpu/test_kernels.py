import random
import re

import numpy as np
import pytest

from executor.protocol.video_spec import Tensors
from executor.video.engines.contract import Picture, Request
from executor.video.formats import Layout, Orientation
from executor.video.stages.measures import TERMS
from tests.support.gpu.reference import CASES, Case
from tests.support.video.terms import BASIC, EVERY, GRIDS, expected_cells, expected_rows, rows_of

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def each_result(case, request, batch_size):
    """It needs no decoder."""
    from executor.video.engines.gpu.batches import Batches
    from executor.video.engines.gpu.cuda import Stream

    stream, surfaces = Stream(), case.surfaces()
    on_device, batch = stream.upload(surfaces), Batches(stream)
    for index in range(case.count):
        batch.add(
            Picture(index, case.layout, on_device.address + index * surfaces[0].nbytes), request
        )
        if (index + 1) % batch_size == 0 or index + 1 == case.count:
            yield batch.submit()()


def run_compiled(case, batch_size=2, terms=BASIC):
    sums, images = [], []
    for results in each_result(case, Request(terms, (case.rendering,), cells=True), batch_size):
        sums += rows_of(results, terms)
        images += list(results.on_host[case.rendering].copy())
    return sums, np.array(images)


def cells_of(case, with_images):
    request = Request(BASIC, (case.rendering,) * with_images, cells=True)
    return [cells for results in each_result(case, request, 2) for cells in results.cells.tolist()]


def with_every_term(case):
    return run_compiled(case, terms=EVERY)


def compile_for(capabilities):
    """The name, capability, PTX, cubin and linker's log of each kernel that a run may need."""
    from executor.video.engines.gpu import cuda, kernels

    cuda.use_card()
    parameters = {
        "sum_term": [(size, term) for size in (1, 2) for term in TERMS],
        "average_cells": [(1,), (2,)],
        "resize_down": [(1,), (2,)],
        "resize_across_to_rgb": [(1,), (2,), (4,)],
        "repeat": [()],
    }
    own = (
        each
        for each in vars(kernels).values()
        if getattr(each, "__module__", "") == kernels.__name__
    )
    assert {each.__name__ for each in own if each.__name__[0] != "_"} == set(parameters)
    return [
        (name, wanted, each.inspect_asm(wanted), *link(each.library.get_ltoir(wanted), wanted))
        for name, variants in parameters.items()
        for variant in variants
        for each in getattr(kernels, name)(*variant).overloads.values()
        for wanted in capabilities
    ]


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


def test_every_kernel_compiles_with_no_float64_and_no_spills(stand_in):
    for name, capability, ptx, cubin, log in stand_in(compile_for, [(7, 5), (9, 0)]):
        assert cubin.startswith(b"\x7fELF")
        assert ".target sm_{}{}".format(*capability) in ptx
        assert ".f64" not in ptx, name
        assert not re.search(r"\b(div|rem)\.[su]", ptx), f"{name} divides, which is slow"
        assert set(re.findall(r"(\d+) bytes (?:spill|stack frame)", log)) == {"0"}, log
        assert int(re.search(r"[Uu]sed (\d+) registers", log)[1]) <= 64, log


@pytest.mark.parametrize("depth", [8, 10])
def test_any_term_is_summed_exactly(on_cuda, depth):
    case = Case(Layout(134, 70, depth), Tensors((2, 2)))
    sums, _ = on_cuda(with_every_term, case)
    assert sums == expected_rows([y for y, _, _ in case.pictures()], depth, EVERY)


@pytest.mark.parametrize("depth", [8, 10])
def test_cells_are_exact(on_cuda, depth):
    for width, height, side in GRIDS[:-1]:  # the largest is slow on the stand-in
        case = Case(Layout(width, height, depth), Tensors((2, 2)), count=3 if side < 16 else 1)
        expected = [expected_cells(y, depth, side) for y, _, _ in case.pictures()]
        assert on_cuda(cells_of, case, side == 8) == expected


@each_case
def test_compiled_kernels_equal_numpy(on_cuda, case):
    assert_right(case, *on_cuda(run_compiled, case))


def test_sums_do_not_overflow_on_the_largest_harshest_picture(on_cuda):
    case = Case(Layout(4096, 512, depth=12), Tensors((2, 2)), count=1)
    assert_right(case, *on_cuda(run_compiled, case))


def random_case(draw):
    shift = draw.choice([(1, 1), (1, 0), (0, 0)])

    def side(most):
        return draw.choice([1, 2, draw.randint(1, most), draw.randint(1, most), most])

    target = Tensors(
        (side(140), side(40)),
        draw.choice(["stretch", "crop", "letterbox"]),
        draw.choice(["uint8", "float16", "float32"]),
    )
    view = Orientation(*(draw.random() < 0.5 for _ in range(3)), draw.choice([1.0, 4 / 3]))
    size = side(150) << shift[0], side(80) << shift[1]
    tags = draw.choice([1, 2, 9]), draw.random() < 0.5
    layout = Layout(*size, draw.choice([8, 10, 12]), shift, *tags)
    return Case(layout, target, view, draw.randint(1, 5))


def test_compiled_kernels_equal_numpy_at_any_size(on_cuda):
    draw = random.Random(0)
    for _ in range(60):
        case, batch_size = random_case(draw), draw.randint(1, 5)
        print(case, batch_size)
        assert_right(case, *on_cuda(run_compiled, case, batch_size))
